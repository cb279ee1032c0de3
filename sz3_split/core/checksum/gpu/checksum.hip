// XXH3 on the GPU. A block of threads hashes one run of bytes, 32 KiB at a time: eight threads add
// up each block of the input, one for each accumulator, and the first eight then scramble in order.
#include "common/kernel.hpp"
// After kernel.hpp, which they build on.
#include "checksum/xxh3.hpp"
#include "tile/tasks.hpp"

using namespace xxh3;

constexpr u32 kBlocksAtOnce = kThreads / kAccumulators;

KERNEL(5) checksums(const ChecksumTask* tasks, u32, u64* hashes) {
  __shared__ u64 sums[kBlocksAtOnce][kAccumulators], keys[Secret::kWords];
  const ChecksumTask task = tasks[blockIdx.x];
  const u8* const in = in_global_memory(task.bytes.data);
  if (task.bytes.size <= kLongestShortInput) {
    if (threadIdx.x == 0) hashes[blockIdx.x] = hash_short(in, task.bytes.size, task.seed);
    return;
  }
  Secret& secret = *reinterpret_cast<Secret*>(keys);
  if (threadIdx.x == 0) secret = Secret(task.seed);
  __syncthreads();

  const u32 own = threadIdx.x % kAccumulators, own_block = threadIdx.x / kAccumulators;
  const i64 stripes = (task.bytes.size - 1) / kStripeBytes, whole_blocks = stripes / kBlockStripes;
  const u64 scrambling_key = keys[Secret::kScrambling / 8 + own];
  u64 accumulator = first_accumulator(own);
  for (i64 first = 0; first <= whole_blocks; first += kBlocksAtOnce) {
    const i64 first_stripe = (first + own_block) * kBlockStripes;
    const u8* const words = in + first_stripe * kStripeBytes + 8 * own;
    u64 products = 0, plain = 0;
    const auto add = [&](u64 word, int stripe) {
      products += keyed_product(word, keys[stripe + own]);
      plain += word;
    };
    if (first_stripe + kBlockStripes < stripes) {
#pragma unroll
      for (int s = 0; s < kBlockStripes; ++s) add(load_anywhere(words + s * kStripeBytes), s);
    } else if (first_stripe < stripes) {
      // The last stripe is read byte by byte, so that no load leaves the input.
      const int last = stripes - 1 - first_stripe;
      u64 loaded[kBlockStripes - 1];
#pragma unroll
      for (int s = 0; s + 1 < kBlockStripes; ++s)
        loaded[s] = s < last ? load_anywhere(words + s * kStripeBytes) : 0;
      add(read(words + last * kStripeBytes), last);
#pragma unroll
      for (int s = 0; s + 1 < kBlockStripes; ++s)
        if (s < last) add(loaded[s], s);
    }
    sums[own_block][own] = products + from_lane(plain, lane() ^ 1);
    __syncthreads();
    if (own_block == 0) {
      const u32 scrambled_blocks = lesser<i64>(whole_blocks - first, kBlocksAtOnce);
#pragma unroll
      for (u32 block = 0; block < kBlocksAtOnce; ++block) {
        accumulator += sums[block][own];
        if (block < scrambled_blocks) accumulator = scrambled(accumulator, scrambling_key);
      }
    }
    __syncthreads();
  }

  const u8* const last = in + task.bytes.size - kStripeBytes;
  accumulator += keyed_product(read(last + 8 * own), secret.at(Secret::kLastStripe + 8 * own));
  if (own_block == 0) sums[0][own] = accumulator + read(last + 8 * (own ^ 1));
  __syncthreads();
  if (threadIdx.x == 0) hashes[blockIdx.x] = merged(sums[0], task.bytes.size, secret);
}
