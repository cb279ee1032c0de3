// Lets a sweep see any view as short, dense and aligned runs of values, which the compiler can
// vectorise. Where the view is not like that itself, a chunk passes through a buffer in the cache.
#pragma once

#include <algorithm>

#include "common/reals.hpp"
#include "tile/tasks.hpp"

namespace ISA {

constexpr int kChunkValues = 2048;

// A byte for each value of a chunk, 0 or 1.
struct alignas(64) Flags {
  u8 of[kChunkValues];

  // Writes the first `count` to a bitmap, and returns how many are set.
  INLINE int pack(int count, u64* words) {
    std::fill(of + count, of + round_up(count, 64), 0);
    int set = 0;
    for (int word = 0; word < bitmap_words(count); ++word) {
      const u64 bits = bits_of_flags(of + 64 * word) | u64{bits_of_flags(of + 64 * word + 32)}
                                                           << 32;
      set += set_bits(words[word] = bits);
    }
    return set;
  }

  // Null stands for a bitmap of zeros.
  INLINE void unpack(int count, const u64* words) {
    if (!words) return void(std::fill_n(of, count, 0));
    for (int i = 0; i < count; i += 8) {
      // Byte b of the product keeps bit b, which the sum then carries to its top.
      const u64 spread = (words[i / 64] >> i % 64 & 0xFF) * 0x0101010101010101 & 0x8040201008040201;
      store(of + i, (spread + 0x7F7F7F7F7F7F7F7F) >> 7 & 0x0101010101010101);
    }
  }
};

// One chunk after another, in C order.
template <class T>
class Chunks {
 public:
  INLINE explicit Chunks(const View& view, i64 start = 0)
      : first(start),
        view_(view.merged(sizeof(T))),
        cursor_(view_, start),
        size_(view.size()),
        has_plain_rows_(view_.strides[kRowAxis] == sizeof(T) && view_.is_aligned(sizeof(T))) {}

  INLINE bool next() {
    first += count;
    if (first < size_) cursor_.advance(count);
    count = std::min<i64>(size_ - first, kChunkValues);
    return count > 0;
  }

  // The chunk's part of a bitmap, which may be null.
  template <class Word>
  INLINE Word* part_of(Word* bitmap) const {
    return bitmap ? bitmap + first / 64 : nullptr;
  }

  // Where to put the chunk's values before calling write().
  INLINE T* room() { return in_place() ? reinterpret_cast<T*>(cursor_.address()) : buffer_; }

  INLINE T* read() {
    if (!in_place()) transfer<false>();
    return room();
  }

  INLINE void write() {
    if (!in_place()) transfer<true>();
  }

  i64 first;
  int count = 0;

 private:
  INLINE bool in_place() const { return has_plain_rows_ && cursor_.left_in_row() >= count; }

  template <bool kWrites>
  __attribute__((noinline)) void transfer() {
    Cursor<i64> cursor = cursor_;
    const i64 stride = view_.strides[kRowAxis];
    const auto move = [](u8* place, T* buffered, size_t values) INLINED {
      kWrites ? std::memcpy(place, buffered, values * sizeof(T))
              : std::memcpy(buffered, place, values * sizeof(T));
    };
    for (i64 done = 0, part; done < count; done += part, cursor.advance(part)) {
      part = std::min<i64>(cursor.left_in_row(), count - done);
      u8* const row = cursor.address();
      if (stride == sizeof(T)) {
        move(row, buffer_ + done, part);
      } else {
        for (i64 i = 0; i < part; ++i) move(row + i * stride, buffer_ + done + i, 1);
      }
    }
  }

  const View view_;
  Cursor<i64> cursor_;
  const i64 size_;
  const bool has_plain_rows_;
  alignas(64) T buffer_[kChunkValues];
};

INLINE int count_set(const u64* words, int count) {
  int set = 0;
  for (int word = 0; words && word < bitmap_words(count); ++word) set += set_bits(words[word]);
  return set;
}

// There must be one.
INLINE int first_unset(const u64* words) {
  int word = 0;
  while (words[word] == ~u64{0}) ++word;
  return 64 * word + __builtin_ctzll(~words[word]);
}

// Writes a bitmap of the places at which `holds`, which takes a value or a vector of them. With
// kAdds, the bits that were set stay so.
template <bool kAdds, class T, class Holds>
INLINE void mark_places(const T* values, int count, u64* places, Holds holds) {
  int i = 0;
  for (; i + 64 <= count; i += 64) {
    u64 bits = kAdds ? places[i / 64] : 0;
    UNROLLED
    for (int at = 0; at < 64; at += kLanesOf<T>)
      bits |= lane_bits(holds(load_vector(values + i + at))) << at;
    places[i / 64] = bits;
  }
  if (!kAdds && i < count) places[i / 64] = 0;
  for (; i < count; ++i) places[i / 64] |= u64(holds(values[i]) != 0) << i % 64;
}

// Copies values, but puts `filler` at some places. `to` may be `from`.
template <class T>
INLINE void copy_filling(const T* from, const u64* places, T filler, int count, T* to) {
  using Word = WordOf<T>;
  constexpr int kEach = sizeof(T) == 8 ? 4 : 8;
  typedef Word Words __attribute__((vector_size(kEach * sizeof(T))));
  Words own_bits{};
  for (int lane = 0; lane < kEach; ++lane) own_bits[lane] = 1 << lane;
  int i = 0;
  for (; i + 64 <= count; i += 64) {
    const u64 bits = places[i / 64];
    UNROLLED
    for (int at = 0; at < 64; at += kEach) {
      const Word own = bits >> at;
      store(to + i + at,
            (own_bits & own) == 0 ? load<Words>(from + i + at) : Words{} + bits_of(filler));
    }
  }
  for (; i < count; ++i) to[i] = places[i / 64] >> i % 64 & 1 ? filler : from[i];
}

// Calls body(first, count) for each run of set bits among `count`. No run crosses a word.
template <class Body>
INLINE void for_each_run(const u64* words, int count, Body body) {
  for (int word = 0; word < bitmap_words(count); ++word) {
    if (words[word] == ~u64{0}) {
      body(64 * word, 64);
      continue;
    }
    for (u64 bits = words[word]; bits; bits &= bits + (bits & -bits)) {
      const int first = __builtin_ctzll(bits), length = __builtin_ctzll(~(bits >> first));
      // A constant length spares a lone value the call to memcpy.
      length == 1 ? body(64 * word + first, 1) : body(64 * word + first, length);
    }
  }
}

}  // namespace ISA
