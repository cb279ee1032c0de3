// Takes the groups of the difference form apart into their parts, and back, on the CPU.
//
// A group's top bits and its highest low bits go through one vector together, a byte for each
// value. No branch depends on the width, which is hard to predict, unless it is over 12.
#pragma once

#include "common/reals.hpp"
#include "spline/differences/task.hpp"

namespace spline::differences {
namespace {

using i32x8 = i32 __attribute__((vector_size(32)));
using u8x32 = u8 __attribute__((vector_size(32)));

struct Group {
  u32x8 first, second;
};

// Wider groups first lose whole bytes of their low bits.
constexpr u32 kWidestAtOnce = 12;

// What is needed for groups of one width.
struct alignas(64) Format {
  u64 gaps[4];  // The unused bits of a byte: for the top bits of each half, and for the low ones.
  u32 top_bits, low_bits, top_mask, low_mask, sign;
  u8 width, bytes[kParts];
};

struct Formats {
  Format of[kWidestAtOnce + 1] = {};

  constexpr Formats() {
    for (u32 bits = 0; bits <= kWidestAtOnce; ++bits) {
      const u32 top = top_bits_of(bits), low = low_bits_of(bits);
      of[bits] = {{8 - top, 8 - top, 8 - low, 8 - low},
                  top,
                  low,
                  (1u << top) - 1,
                  (1u << low) - 1,
                  1u << (top + low) >> 1,
                  u8(top + low),
                  {}};
      for (int part = 0; part < kParts; ++part) of[bits].bytes[part] = bytes_in(part, bits);
    }
  }
};
constexpr Formats kFormats;

// Within each 16 bytes, taken as four rows of four.
struct Transposed {
  static constexpr int of(int lane, int) { return lane / 16 * 16 + lane % 4 * 4 + lane / 4 % 4; }
};
struct HalvesInTurns {
  static constexpr int of(int lane, int) { return lane / 2 + lane % 2 * 4; }
};
struct HalvesApart {
  static constexpr int of(int lane, int) { return lane % 4 * 2 + lane / 4; }
};

template <class Pattern, class V>
INLINE V permuted(V vector) {
  return shuffled<Pattern>(vector, vector);
}

// Word j gets byte j of every lane.
INLINE u64x4 to_words(u32x8 lanes) {
  return u64x4(permuted<HalvesInTurns>(u32x8(permuted<Transposed>(u8x32(lanes)))));
}

INLINE u32x8 to_lanes(u64x4 words) {
  return u32x8(permuted<Transposed>(u8x32(permuted<HalvesApart>(u32x8(words)))));
}

constexpr u64 kLowHalves[] = {0x00FF00FF00FF00FF, 0x0000FFFF0000FFFF, 0x00000000FFFFFFFF};

// Closes the gaps between the bytes of each word. Those must hold zeros.
INLINE u64x4 squeezed(u64x4 words, u64x4 gaps) {
  for (int level = 0; level < 3; ++level)
    words = (words & kLowHalves[level]) | (words & ~kLowHalves[level]) >> (gaps << level);
  return words;
}

// Opens them again, and leaves any bits in them.
INLINE u64x4 spread(u64x4 words, u64x4 gaps) {
  for (int level = 2; level >= 0; --level)
    words = (words & kLowHalves[level]) | (words << (gaps << level) & ~kLowHalves[level]);
  return words;
}

template <int kDistance>
struct Swapped {
  static constexpr int of(int lane, int) { return lane ^ kDistance; }
};

INLINE u32 bits_needed(const Group& group) {
  u32x8 marks = width_marks(group.first) | width_marks(group.second);
  marks |= permuted<Swapped<4>>(marks);
  marks |= permuted<Swapped<2>>(marks);
  const u64 both = u64x4(marks)[0];
  return 63 - __builtin_clzll(u64{u32(both | both >> 32)} << 1 | 1);
}

// It may write 8 bytes past the end of each part.
class GroupWriter {
 public:
  GroupWriter(u8* widths, u8* const (&parts)[kParts])
      : widths_(widths), quads_(parts[kQuads]), pairs_(parts[kPairs]), low_(parts[kLowBits]) {}

  INLINE void put(Group group) {
    u32 bits = bits_needed(group), taken = 0;
    for (; __builtin_expect(bits > kWidestAtOnce, false); bits -= 8, taken += 8, low_ += kGroup) {
      const u64x4 words = to_words((group.first & 0xFF) | group.second << 8);
      store(low_, words[0]), store(low_ + 8, words[1]);
      group = {group.first >> 8, group.second >> 8};
    }
    const Format& format = kFormats.of[bits];
    const auto fields = [&](u32x8 half) INLINED {
      return (half >> format.low_bits & format.top_mask) | (half & format.low_mask) << 16;
    };
    const u64x4 words = squeezed(to_words(fields(group.first) | fields(group.second) << 8),
                                 load<u64x4>(format.gaps));
    const u64 tops = words[0] | words[1] << 8 * format.top_bits;
    store(quads_, tops), store(pairs_, tops);
    store(low_, words[2]), store(low_ + format.low_bits, words[3]);
    *widths_++ = format.width + taken;
    quads_ += format.bytes[kQuads], pairs_ += format.bytes[kPairs], low_ += format.bytes[kLowBits];
  }

  u8* end_of(int part) const { return part == kQuads ? quads_ : part == kPairs ? pairs_ : low_; }

 private:
  u8 *widths_, *quads_, *pairs_, *low_;
};

// The widths must suit the parts. It may read 8 bytes past the end of each.
class GroupReader {
 public:
  explicit GroupReader(const Task& task)
      : widths_(task.widths),
        quads_(task.parts[kQuads].data),
        pairs_(task.parts[kPairs].data),
        low_(task.parts[kLowBits].data) {}

  INLINE Group take() {
    const u32 width = *widths_++;
    if (__builtin_expect(width <= kWidestAtOnce, true)) return take(kFormats.of[width]);
    const int bytes = (width - kWidestAtOnce + 7) / 8;
    const u8* const first = std::exchange(low_, low_ + kGroup * bytes);
    Group group = take(kFormats.of[width - 8 * bytes]);
    for (int byte = bytes - 1; byte >= 0; --byte) {
      const u8* const own = first + kGroup * byte;
      const u32x8 lanes = to_lanes(u64x4{load<u64>(own), load<u64>(own + 8), 0, 0});
      group = {group.first << 8 | (lanes & 0xFF), group.second << 8 | lanes >> 8};
    }
    return group;
  }

 private:
  INLINE Group take(const Format& format) {
    const u64 is_quiet = -u64{format.bytes[kQuads] != 0};
    const u64 tops = (load<u64>(quads_) & is_quiet) | (load<u64>(pairs_) & ~is_quiet);
    const u64x4 words{tops, tops >> 8 * format.top_bits, load<u64>(low_),
                      load<u64>(low_ + format.low_bits)};
    quads_ += format.bytes[kQuads], pairs_ += format.bytes[kPairs], low_ += format.bytes[kLowBits];
    const auto half = [&](u32x8 fields) INLINED {
      const u32x8 bits =
          (fields & format.top_mask) << format.low_bits | (fields >> 16 & format.low_mask);
      return (bits ^ format.sign) - format.sign;
    };
    const u32x8 lanes = to_lanes(spread(words, load<u64x4>(format.gaps)));
    return {half(lanes), half(lanes >> 8)};
  }

  const u8 *widths_, *quads_, *pairs_, *low_;
};

}  // namespace
}  // namespace spline::differences
