// What the tile pipeline needs beside a codec, to keep a batch of tiles on the card.
#include "common/device.hpp"

struct Stretch {
  u8* address;
  u64 size;
};

// The least and greatest value of each tile. Words become unsigned keys of the same order by two
// exclusive-ors, so this serves every type, does no floating-point arithmetic, and leaves NaN
// beyond the infinities. Each team writes one pair of keys, and the host finishes.
template <class Word>
DEVICE void find_extremes(const Stretch* tiles, u32 blocks_per_tile, Word flip,
                          Word flip_if_negative, u64* out) {
  const Stretch tile = tiles[blockIdx.x / blocks_per_tile];
  const Word* words = in_global_memory(reinterpret_cast<const Word*>(tile.address));
  const u64 count = tile.size / sizeof(Word), stride = u64(blocks_per_tile) * kThreads;
  Word least = ~Word(0), greatest = 0;
#pragma unroll 8
  for (u64 i = blockIdx.x % blocks_per_tile * kThreads + threadIdx.x; i < count; i += stride) {
    const Word word = words[i];
    const Word key = word ^ flip ^ (word >> (8 * sizeof(Word) - 1) ? flip_if_negative : 0);
    least = lesser(least, key);
    greatest = key > greatest ? key : greatest;
  }
  u64 low = least, inverted_high = ~u64(greatest);
  for (u32 reach = 1; reach < kLanes; reach *= 2) {
    low = lesser(low, from_lane(low, lane() ^ reach));
    inverted_high = lesser(inverted_high, from_lane(inverted_high, lane() ^ reach));
  }
  if (lane() == 0) {
    u64* pair = out + 2 * (u64(blockIdx.x) * kTeams + team());
    pair[0] = low;
    pair[1] = ~inverted_high;
  }
}

KERNEL(4)
extremes(const Stretch* tiles, u32 blocks_per_tile, u32 width, u64 flip, u64 flip_if_negative,
         u64* out) {
  if (width == 1) find_extremes<u8>(tiles, blocks_per_tile, flip, flip_if_negative, out);
  if (width == 2) find_extremes<u16>(tiles, blocks_per_tile, flip, flip_if_negative, out);
  if (width == 4) find_extremes<u32>(tiles, blocks_per_tile, flip, flip_if_negative, out);
  if (width == 8) find_extremes<u64>(tiles, blocks_per_tile, flip, flip_if_negative, out);
}

struct Copy {
  u64 from, to, size;
};

template <class Word>
DEVICE void copy_words(const u8* from, u8* to, u64 size) {
#pragma unroll 4
  for (u64 i = threadIdx.x * sizeof(Word); i < size; i += kThreads * sizeof(Word))
    store(to + i, load<Word>(from + i));
}

// One block does each copy.
KERNEL(4) scatter(const Copy* copies, const u8* source, u8* target) {
  const Copy copy = copies[blockIdx.x];
  const u8* from = source + copy.from;
  u8* to = target + copy.to;
  if ((u64(from) | u64(to) | copy.size) % 4 == 0) return copy_words<u32>(from, to, copy.size);
  copy_words<u8>(from, to, copy.size);
}
