#include "checksum/cpu/checksum.hpp"

#include "checksum/xxh3.hpp"
#include "common/vectors.hpp"

namespace ISA {
namespace {

using namespace xxh3;

struct Accumulators {
  u64x4 halves[2];

  INLINE void add_stripe(const u8* stripe, const Secret& secret, int key_place) {
    const u8* key = reinterpret_cast<const u8*>(secret.words) + key_place;
    for (int half : {0, 1}) {
      const u64x4 words = load<u64x4>(stripe + 32 * half);
      const u64x4 neighbours = {words[1], words[0], words[3], words[2]};
      halves[half] += product_of_halves(words ^ load<u64x4>(key + 32 * half)) + neighbours;
    }
  }

  INLINE void scramble(const Secret& secret) {
    for (int half : {0, 1})
      halves[half] = scrambled(halves[half], load<u64x4>(secret.words + 16 + 4 * half));
  }
};

}  // namespace

u64 checksum(Bytes bytes, u64 seed) {
  if (bytes.size <= kLongestShortInput) return hash_short(bytes.data, bytes.size, seed);
  const Secret secret(seed);
  Accumulators sums;
  for (int i = 0; i < kAccumulators; ++i) sums.halves[i / 4][i % 4] = first_accumulator(i);
  const i64 stripes = (bytes.size - 1) / kStripeBytes;
  for (i64 stripe = 0; stripe < stripes; ++stripe) {
    sums.add_stripe(bytes.data + stripe * kStripeBytes, secret, 8 * (stripe % kBlockStripes));
    if (stripe % kBlockStripes == kBlockStripes - 1) sums.scramble(secret);
  }
  sums.add_stripe(bytes.data + bytes.size - kStripeBytes, secret, Secret::kLastStripe);
  u64 accumulators[kAccumulators];
  store(accumulators, sums);
  return merged(accumulators, bytes.size, secret);
}

}  // namespace ISA
