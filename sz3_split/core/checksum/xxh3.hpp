// The parts of the 64-bit XXH3 hash, with a seed, for the CPU and the GPU alike.
//
// An input of over 240 bytes is read in stripes of 64, each of which adds to eight accumulators.
// After each block of 16 stripes those are scrambled. Only the scrambling must be done in order.
#pragma once

#include "common/shared.hpp"

namespace xxh3 {

constexpr int kLongestShortInput = 240;
constexpr int kAccumulators = 8, kStripeBytes = 64, kBlockStripes = 16;

constexpr u64 kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F;
constexpr u64 kPrime3 = 0x165667B19E3779F9, kPrime4 = 0x85EBCA77C2B2AE63;
constexpr u64 kPrime5 = 0x27D4EB2F165667C5;

SHARED u64 read(const u8* from, int width = 8) {
  u64 word = 0;
  memcpy(&word, from, width);
  return word;
}

// The hash's 192 bytes of key. Long inputs use it with the seed mixed in.
struct Secret {
  static constexpr int kWords = 24;
  u64 words[kWords];

  SHARED explicit Secret(u64 seed)
      : words{0xBE4BA423396CFEB8, 0x1CAD21F72C81017C, 0xDB979083E96DD4DE, 0x1F67B3B7A4A44072,
              0x78E5C0CC4EE679CB, 0x2172FFCC7DD05A82, 0x8E2443F7744608B8, 0x4C263A81E69035E0,
              0xCB00C391BB52283C, 0xA32E531B8B65D088, 0x4EF90DA297486471, 0xD8ACDEA946EF1938,
              0x3F349CE33F76FAA8, 0x1D4F0BC7C7BBDCF9, 0x3159B4CD4BE0518A, 0x647378D9C97E9FC8,
              0xC3EBD33483ACC5EA, 0xEB6313FAFFA081C5, 0x49DAF0B751DD0D17, 0x9E68D429265516D3,
              0xFCA1477D58BE162B, 0xCE31D07AD1B8F88F, 0x280416958F3ACB45, 0x7E404BBBCAFBD7AF} {
    for (int i = 0; i < kWords; ++i) words[i] += i % 2 ? 0 - seed : seed;
  }

  SHARED u64 at(int byte) const { return read(reinterpret_cast<const u8*>(words) + byte); }

  // Where the key of the last stripe starts, and that of the scrambling.
  static constexpr int kLastStripe = 121, kScrambling = 128;
};

SHARED u64 folded_product(u64 a, u64 b) {
#ifdef DEVICE
  return a * b ^ __umul64hi(a, b);
#else
  return a * b ^ u64(static_cast<unsigned __int128>(a) * b >> 64);
#endif
}

SHARED u64 avalanche(u64 hash) {
  hash = (hash ^ hash >> 37) * 0x165667919E3779F9;
  return hash ^ hash >> 32;
}

SHARED u64 swap_bytes(u64 word) {
  u64 swapped = 0;
  for (int i = 0; i < 8; ++i) swapped = swapped << 8 | (word >> 8 * i & 0xFF);
  return swapped;
}

SHARED u64 hash_tiny(const u8* in, u64 size, u64 seed, const Secret& key) {
  if (size > 8) {
    const u64 low = read(in) ^ ((key.at(24) ^ key.at(32)) + seed);
    const u64 high = read(in + size - 8) ^ ((key.at(40) ^ key.at(48)) - seed);
    return avalanche(size + swap_bytes(low) + high + folded_product(low, high));
  }
  if (size >= 4) {
    constexpr u64 kMixer = 0x9FB21C651E98DF25;
    seed ^= swap_bytes(u32(seed));
    u64 hash = (read(in + size - 4, 4) + (read(in, 4) << 32)) ^ ((key.at(8) ^ key.at(16)) - seed);
    hash = (hash ^ (hash << 49 | hash >> 15) ^ (hash << 24 | hash >> 40)) * kMixer;
    hash = (hash ^ ((hash >> 35) + size)) * kMixer;
    return hash ^ hash >> 28;
  }
  u64 hash = seed ^ key.at(56) ^ key.at(64);
  if (size > 0) {
    const u64 bytes = u64{in[0]} << 16 | u64{in[size / 2]} << 24 | in[size - 1] | size << 8;
    hash = bytes ^ (u32(key.at(0) ^ key.at(4)) + seed);
  }
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

SHARED u64 hash_short(const u8* in, u64 size, u64 seed) {
  const Secret key(0);
  if (size <= 16) return hash_tiny(in, size, seed, key);
  const auto mix = [&](u64 place, int key_place) {
    return folded_product(read(in + place) ^ (key.at(key_place) + seed),
                          read(in + place + 8) ^ (key.at(key_place + 8) - seed));
  };
  u64 hash = size * kPrime1;
  if (size <= 128) {
    for (u64 i = 0; 32 * i < size; ++i)
      hash += mix(16 * i, 32 * i) + mix(size - 16 * (i + 1), 32 * i + 16);
    return avalanche(hash);
  }
  for (int i = 0; i < 8; ++i) hash += mix(16 * i, 16 * i);
  hash = avalanche(hash);
  for (u64 i = 8; i < size / 16; ++i) hash += mix(16 * i, 16 * (i - 8) + 3);
  return avalanche(hash + mix(size - 16, 119));
}

SHARED u64 first_accumulator(int index) {
  const u64 values[] = {0xC2B2AE3D, kPrime1,    kPrime2, kPrime3,
                        kPrime4,    0x85EBCA77, kPrime5, 0x9E3779B1};
  return values[index];
}

// A word of a stripe adds this to its own accumulator, and itself to that of its neighbour.
SHARED u64 keyed_product(u64 word, u64 key) { return u64{u32(word ^ key)} * ((word ^ key) >> 32); }

// For one accumulator, or a vector of them.
template <class T>
SHARED T scrambled(T accumulator, T key) {
  return (accumulator ^ accumulator >> 47 ^ key) * 0x9E3779B1;
}

SHARED u64 merged(const u64* accumulators, u64 size, const Secret& key) {
  u64 hash = size * kPrime1;
  for (int i = 0; i < kAccumulators; i += 2)
    hash += folded_product(accumulators[i] ^ key.at(11 + 8 * i),
                           accumulators[i + 1] ^ key.at(19 + 8 * i));
  return avalanche(hash);
}

}  // namespace xxh3
