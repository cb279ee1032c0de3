// Takes the groups of the difference form apart into their parts, and back, on the CPU.
//
// A group's top bits and its highest low bits go through one vector together, a byte for each
// value. No branch depends on the width, which is hard to predict, unless it is over 12.
#pragma once

#include <utility>

#include "common/reals.hpp"
#include "spline/differences/task.hpp"

namespace spline::differences {
namespace {

template <class Word>
using Group = typename VectorType<Word, kGroup>::Type;
using u8x32 = u8 __attribute__((vector_size(32)));

// Wider groups first lose whole bytes of their low bits.
constexpr u32 kWidestAtOnce = 12;

// What is needed for groups of one width. Each half of a vector has eight values: first a byte with
// the top bits of each, and then one with the low bits.
struct alignas(32) Format {
  u64 gaps[3][4];  // The unused bits of a byte, of two and of four.
  u8 masks[32];
  u16 sign;
  u8 top_bits, low_bits, bytes[kParts];
};

struct Formats {
  Format of[kWidestAtOnce + 1] = {};

  constexpr Formats() {
    for (u32 width = 0; width <= kWidestAtOnce; ++width) {
      Format& format = of[width];
      const u32 bits[] = {format.top_bits = top_bits_of(width),
                          format.low_bits = low_bits_of(width)};
      for (int i = 0; i < 12; ++i) format.gaps[i / 4][i % 4] = (8 - bits[i % 2]) << i / 4;
      for (int i = 0; i < 32; ++i) format.masks[i] = (1 << bits[i / 8 % 2]) - 1;
      format.sign = 1 << width_for(width) >> 1;
      for (int part = 0; part < kParts; ++part) format.bytes[part] = bytes_in(part, width);
    }
  }
};
constexpr Formats kFormats;

// These two work within each 16 bytes.
struct EvenBytesFirst {
  static constexpr int of(int lane, int) { return lane / 16 * 16 + lane % 8 * 2 + lane / 8 % 2; }
};
struct BytesInTurns {
  static constexpr int of(int lane, int) { return lane / 16 * 16 + lane % 2 * 8 + lane / 2 % 8; }
};

template <class Pattern, class V>
INLINE V permuted(V vector) {
  return shuffled<Pattern>(vector, vector);
}

constexpr u64 kLowHalves[] = {0x00FF00FF00FF00FF, 0x0000FFFF0000FFFF, 0x00000000FFFFFFFF};

// Closes the gaps between the bytes of each word.
INLINE u64x4 squeezed(u8x32 bytes, const Format& format) {
  u64x4 words = u64x4(bytes & load<u8x32>(format.masks));
  for (int level = 0; level < 3; ++level)
    words = (words & kLowHalves[level]) |
            (words & ~kLowHalves[level]) >> load<u64x4>(format.gaps[level]);
  return words;
}

// Opens them again.
INLINE u8x32 spread(u64x4 words, const Format& format) {
  for (int level = 2; level >= 0; --level)
    words = (words & kLowHalves[level]) |
            (words << load<u64x4>(format.gaps[level]) & ~kLowHalves[level]);
  return u8x32(words) & load<u8x32>(format.masks);
}

// Gives each half of a vector the even 32-bit lanes of that half of two others, or the odd ones.
template <int kParity>
struct EverySecondInHalf {
  static constexpr int of(int lane, int) {
    return lane / 4 * 4 + lane % 2 * 2 + kParity + lane / 2 % 2 * 8;
  }
};
template <int kHalf>
struct SameHalves {
  static constexpr int of(int lane, int) { return lane / 4 * 8 + kHalf * 4 + lane % 4; }
};

// It reads and writes on to a multiple of eight groups.
template <class Word>
INLINE void find_widths(const Word* differences, int groups, u8* widths) {
  using Words = typename VectorType<Word, 32 / sizeof(Word)>::Type;
  using Floats = VectorType<float, 8>::Type;
  using Signed = VectorType<i32, 8>::Type;
  const auto folded = [](u32x8 one, u32x8 other) INLINED {
    return u32x8(shuffled<EverySecondInHalf<0>>(Floats(one), Floats(other))) |
           u32x8(shuffled<EverySecondInHalf<1>>(Floats(one), Floats(other)));
  };
  for (int first = 0; first < groups; first += 8) {
    const auto marks = [&](int group) INLINED {
      const Word* const own = differences + (first + group) * kGroup;
      return u32x8(width_marks(load<Words>(own)) |
                   width_marks(load<Words>(own + kGroup - 32 / sizeof(Word))));
    };
    const auto four = [&](int group) INLINED {
      return folded(folded(marks(group), marks(group + 1)),
                    folded(marks(group + 2), marks(group + 3)));
    };
    const u32x8 early = four(0), late = four(4);
    u32x8 all = shuffled<SameHalves<0>>(early, late) | shuffled<SameHalves<1>>(early, late);
    if (sizeof(Word) == 2) all = (all | all >> 16) & 0xFFFF;
    // A float's exponent gives the length. With no two set bits side by side, it cannot round up.
    const auto floats = __builtin_convertvector(Signed(all & ~(all >> 1)), Floats);
    const u32x8 length =
        Signed(all) < 0 ? u32x8{} + 32 : ((u32x8(floats) >> 23) - 126) & u32x8(all != 0);
    const u32x8 rounded = length + (length & 1 & u32x8(Signed(length) < 4));
    store(widths + first, __builtin_convertvector(rounded, VectorType<u8, 8>::Type));
  }
}

// It may write 8 bytes past the end of each part.
struct GroupWriter {
  u8 *widths, *parts[kParts];

  // The widths come first, in a loop of their own, so that the work on each group need not wait.
  template <class Word>
  __attribute__((noinline)) void put(const Word* differences, int groups) {
    GroupWriter own = *this;
    find_widths(differences, groups, widths);
    for (int i = 0; i < groups; ++i) own.put<Word>(load<Group<Word>>(differences + i * kGroup));
    *this = own;
  }

 private:
  template <class Word>
  INLINE void put(Group<Word> group) {
    u8*& low = parts[kLowBits];
    u32 width = *widths++;
    for (; __builtin_expect(width > kWidestAtOnce, false); width -= 8, group >>= 8, low += kGroup)
      store(low, __builtin_convertvector(group, Group<u8>));
    const Format& format = kFormats.of[width];
    const auto narrow = __builtin_convertvector(group, Group<u16>);
    const auto bytes = u8x32((narrow >> format.low_bits & 0xFF) | narrow << 8);
    const u64x4 words = squeezed(permuted<EvenBytesFirst>(bytes), format);
    for (u8* tops : {parts[kQuads], parts[kPairs]})
      store(tops, u32(words[0])), store(tops + format.top_bits, u32(words[2]));
    store(low, words[1]), store(low + format.low_bits, words[3]);
    for (int part = 0; part < kParts; ++part) parts[part] += format.bytes[part];
  }
};

// The widths must suit the parts. It may read 8 bytes past the end of each.
struct GroupReader {
  const u8 *widths, *parts[kParts];

  template <class Word>
  __attribute__((noinline)) void take(Word* differences, int groups) {
    GroupReader own = *this;
    for (int i = 0; i < groups; ++i) store(differences + i * kGroup, own.take<Word>());
    *this = own;
  }

 private:
  template <class Word>
  INLINE Group<Word> take() {
    const u32 width = *widths++;
    if (__builtin_expect(width <= kWidestAtOnce, true)) return take<Word>(kFormats.of[width]);
    const int bytes = (width - kWidestAtOnce + 7) / 8;
    const u8* const first = std::exchange(parts[kLowBits], parts[kLowBits] + kGroup * bytes);
    Group<Word> group = take<Word>(kFormats.of[width - 8 * bytes]);
    for (int byte = bytes - 1; byte >= 0; --byte)
      group =
          group << 8 | __builtin_convertvector(load<Group<u8>>(first + kGroup * byte), Group<Word>);
    return group;
  }

  template <class Word>
  INLINE Group<Word> take(const Format& format) {
    const u64 is_quiet = -u64{format.bytes[kQuads] != 0};
    const auto* const tops = reinterpret_cast<const u8*>((u64(parts[kQuads]) & is_quiet) |
                                                         (u64(parts[kPairs]) & ~is_quiet));
    const u8* const low = parts[kLowBits];
    const u64x4 words{load<u64>(tops), load<u64>(low), load<u64>(tops + format.top_bits),
                      load<u64>(low + format.low_bits)};
    for (int part = 0; part < kParts; ++part) parts[part] += format.bytes[part];
    const auto bytes = Group<u16>(permuted<BytesInTurns>(spread(words, format)));
    const auto bits = (bytes & 0xFF) << format.low_bits | bytes >> 8;
    return __builtin_convertvector(Group<i16>((bits ^ format.sign) - format.sign), Group<Word>);
  }
};

}  // namespace
}  // namespace spline::differences
