// How a batch of arrays falls into chunks, segments and rows. See docs/rans-stream.md.
//
// A row is 128 values, of which lane l holds 4l to 4l + 3. A stretch is the values whose
// planes are one segment each. A bundle is the stretches that one block codes, a team each.
#pragma once

#include "common/kernel.hpp"
// After kernel.hpp, which it builds on.
#include "rans/gpu/items.hpp"
#include "tile/numbers.hpp"

// A kernel's variant is the width of its values.
template <int kWidth>
using WordOfWidth = typename Integers<kWidth>::Unsigned;

constexpr u32 kRow = 4 * kLanes;
constexpr u32 kConstantBytes = 2;

template <class T>
DEVICE T raw_bytes(T symbols) {
  return round_up(symbols, 2);
}

DEVICE u32 table_bytes(u32 symbols) { return round_up(2 + symbols, 2); }

struct Item : ItemFields {
  DEVICE const u8* head() const { return reinterpret_cast<const u8*>(this) + head_offset; }
  DEVICE u8* bare_stream() const { return in_global_memory(stream) + head_size; }
  DEVICE u32 segment() const { return 1 << segment_bits; }
  DEVICE u64 start_of(u32 stretch) const { return u64(stretch) << segment_bits; }
  DEVICE u32 stretches() const { return (count + segment() - 1) >> segment_bits; }
  DEVICE u32 chunks_per_plane() const { return ceil_div(stretches(), kSegmentsPerChunk); }

  DEVICE u32 chunk_of(u32 plane, u32 stretch) const {
    return plane * chunks_per_plane() + stretch / kSegmentsPerChunk;
  }

  DEVICE u32 size_of(u32 stretch) const {
    return lesser<u64>(segment(), count - start_of(stretch));
  }

  DEVICE u32 segments_in_chunk_of(u32 stretch) const {
    return lesser(kSegmentsPerChunk, stretches() - stretch / kSegmentsPerChunk * kSegmentsPerChunk);
  }

  template <class Word>
  DEVICE Word* values_of(u32 stretch) const {
    return reinterpret_cast<Word*>(in_global_memory(values)) + start_of(stretch);
  }
};

// The item that holds a stretch or a bundle, by `first`.
DEVICE const Item& find_item(const Item* items, u32 count, u32 ItemFields::*first, u32 number) {
  u32 low = 0;
  for (u32 high = count; high - low > 1;) {
    const u32 middle = (low + high) / 2;
    if (items[middle].*first <= number) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return items[low];
}

// A lane's four values.
template <class Word>
struct alignas(sizeof(Word) < 4 ? 4 * sizeof(Word) : 16) Four {
  static constexpr u32 kWidth = sizeof(Word);

  u32 words[kWidth];

  // For the end of an array, and arrays that are not aligned for a whole load. The rest is zero.
  static DEVICE Four load_some(const Word* values, i32 count) {
    Four four{};
#pragma unroll
    for (i32 i = 0; i < 4; ++i) {
      const Word value = i < count ? values[i] : 0;
      four.words[i * kWidth / 4] |= u32(value) << 8 * kWidth * i % 32;
      if constexpr (kWidth == 8) four.words[2 * i + 1] = value >> 32;
    }
    return four;
  }

  DEVICE void store_some(Word* values, i32 count) const {
#pragma unroll
    for (i32 i = 0; i < 4; ++i) {
      Word value = words[i * kWidth / 4] >> 8 * kWidth * i % 32;
      if constexpr (kWidth == 8) value |= Word(words[2 * i + 1]) << 32;
      if (i < count) values[i] = value;
    }
  }

  // Rotates each value by 0 or 1 bits. Single bytes are never rotated.
  DEVICE Four rotated_left(u32 by) const {
    if constexpr (kWidth == 1) return *this;
    const u32 carried = by * kLowestBits;
    Four four;
#pragma unroll
    for (u32 i = 0; i < kWidth; ++i)
      four.words[i] = (words[i] << by & ~carried) | (words[i ^ kWidth / 8] >> kTopBit & carried);
    return four;
  }

  DEVICE Four rotated_right(u32 by) const {
    if constexpr (kWidth == 1) return *this;
    const u32 carried = by * kLowestBits << kTopBit;
    Four four;
#pragma unroll
    for (u32 i = 0; i < kWidth; ++i)
      four.words[i] = (words[i] >> by & ~carried) | (words[i ^ kWidth / 8] << kTopBit & carried);
    return four;
  }

  // Byte `number` of each value.
  DEVICE u32 plane(u32 number) const {
    if constexpr (kWidth == 1) {
      return words[0];
    } else if constexpr (kWidth == 2) {
      return __byte_perm(words[0], words[1], 0x6420 + 0x1111 * number);
    } else if constexpr (kWidth == 4) {
      return column(words[0], words[1], words[2], words[3], number);
    } else {
      return number < 4 ? column(words[0], words[2], words[4], words[6], number)
                        : column(words[1], words[3], words[5], words[7], number - 4);
    }
  }

  // The same as rotated_left(by).plane(number), in fewer steps where only one plane is wanted.
  DEVICE u32 rotated_plane(u32 by, u32 number) const {
    if constexpr (kWidth == 1) return words[0];
    const u32 carried = by * 0x01010101;
    return (plane(number) << by & ~carried) | (plane((number - 1) % kWidth) >> 7 & carried);
  }

  static DEVICE Four from_planes(const u32* planes) {
    Four four;
#pragma unroll
    for (u32 i = 0; i < kWidth; ++i) {
      if constexpr (kWidth == 1) {
        four.words[i] = planes[0];
      } else if constexpr (kWidth == 2) {
        four.words[i] = __byte_perm(planes[0], planes[1], 0x5140 + 0x2222 * i);
      } else {
        const u32* half = planes + 4 * i % kWidth;
        four.words[i] = column(half[0], half[1], half[2], half[3], 4 * i / kWidth);
      }
    }
    return four;
  }

 private:
  static constexpr u32 kLowestBits = kWidth == 2 ? 0x10001 : 1;
  static constexpr u32 kTopBit = kWidth == 2 ? 15 : 31;

  static DEVICE u32 column(u32 a, u32 b, u32 c, u32 d, u32 byte) {
    const u32 pair = 0x40 + 0x11 * byte;
    return __byte_perm(__byte_perm(a, b, pair), __byte_perm(c, d, pair), 0x5410);
  }
};

// How many of a stretch's values can be moved whole, `batch` at a time.
template <class Word>
DEVICE u32 whole_part(const Word* values, u32 size, u32 batch) {
  return aligned_for<Four<Word>>(values) ? size / batch * batch : 0;
}
