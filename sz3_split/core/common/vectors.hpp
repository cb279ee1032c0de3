// Eight 32-bit lanes. The compiler maps the operators to the instruction set of the build; the few
// operations that it cannot express are written here, once for AVX2 and once portably.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "common/host.hpp"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

using u32x8 = u32 __attribute__((vector_size(32)));
using i32x8 = i32 __attribute__((vector_size(32)));
using u64x4 = u64 __attribute__((vector_size(32)));
using f32x8 = float __attribute__((vector_size(32)));

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

constexpr i32x8 kLaneIndex = {0, 1, 2, 3, 4, 5, 6, 7};

#if defined(__AVX2__)

// Lane l gets value_of(l).
template <class ValueOf>
INLINE u32x8 collect(ValueOf value_of) {
  const auto pair = [&](int lane) {
    return _mm256_blend_epi32(_mm256_set1_epi32(value_of(lane)),
                              _mm256_set1_epi32(value_of(lane + 1)), 0xAA);
  };
  return u32x8(_mm256_blend_epi32(_mm256_blend_epi32(pair(0), pair(2), 0xCC),
                                  _mm256_blend_epi32(pair(4), pair(6), 0xCC), 0xF0));
}

// Keeps the compiler from moving the value's computation past that of a later one.
INLINE u32x8 in_order(u32x8 value) {
  asm volatile("" : "+x"(value));
  return value;
}

INLINE bool any(u32x8 bits) { return !_mm256_testz_si256(__m256i(bits), __m256i(bits)); }

INLINE u64x4 product_of_halves(u64x4 words) {
  return u64x4(_mm256_mul_epu32(__m256i(words), __m256i(words >> 32)));
}

INLINE f32x8 to_floats(i32x8 whole) { return _mm256_cvtepi32_ps(__m256i(whole)); }

INLINE u32x8 load_widened(const u16* from) {
  return u32x8(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}

// Every so many of the 32-bit values from each of two places, four from each.
template <int kStride>
INLINE __m256 take_strided(const float* low, const float* high) {
  if constexpr (kStride == 1) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(low)), _mm_loadu_ps(high), 1);
  } else {
    return _mm256_shuffle_ps(take_strided<kStride / 2>(low, high),
                             take_strided<kStride / 2>(low + 2 * kStride, high + 2 * kStride),
                             0x88);
  }
}

struct Pairs {
  f32x8 even, odd;
};

// Of 16 values that lie so far apart. The compiler would cross the halves of vectors, which is
// slow.
template <int kStride, class Value>
INLINE Pairs load_pairs(const Value* values) {
  const float* from = reinterpret_cast<const float*>(values);
  const __m256 first = take_strided<kStride>(from, from + 8 * kStride);
  const __m256 second = take_strided<kStride>(from + 4 * kStride, from + 12 * kStride);
  const auto floats = [](__m256 bits) {
    return std::is_integral_v<Value> ? _mm256_cvtepi32_ps(__m256i(bits)) : bits;
  };
  return {floats(_mm256_shuffle_ps(first, second, 0x88)),
          floats(_mm256_shuffle_ps(first, second, 0xDD))};
}

INLINE void store_pairs(float* to, const Pairs& pairs) {
  const __m256 low = _mm256_unpacklo_ps(pairs.even, pairs.odd);
  const __m256 high = _mm256_unpackhi_ps(pairs.even, pairs.odd);
  store(to, _mm256_permute2f128_ps(low, high, 0x20));
  store(to + 8, _mm256_permute2f128_ps(low, high, 0x31));
}

// The quotient or one more, for numerators below 2^31 and quotients below 2^22: the float quotient
// is then off by less than a half.
INLINE u32x8 estimate_quotient(u32x8 numerator, u32x8 denominator) {
  return u32x8(_mm256_cvtps_epi32(_mm256_div_ps(_mm256_cvtepi32_ps(__m256i(numerator)),
                                                _mm256_cvtepi32_ps(__m256i(denominator)))));
}

// The shuffles that move 16-bit words from a dense run to each set of lanes, and to a dense run
// from all lanes but a set. Packing leaves two halves, which add up to the run.
struct WordShuffles {
  alignas(32) u8 spread[256][32] = {};
  alignas(32) u8 pack[256][32] = {};

  constexpr WordShuffles() {
    for (int lanes = 0; lanes < 256; ++lanes) {
      int word = 0;
      const int first_packed = 8 - __builtin_popcount(lanes);
      for (int byte = 0; byte < 32; ++byte) spread[lanes][byte] = pack[255 - lanes][byte] = 0x80;
      for (int lane = 0; lane < 8; ++lane) {
        if (!(lanes >> lane & 1)) continue;
        for (int byte = 0; byte < 2; ++byte) {
          spread[lanes][4 * lane + byte] = 2 * word + byte;
          pack[255 - lanes][lane / 4 * 16 + 2 * (first_packed + word) + byte] = lane % 4 * 4 + byte;
        }
        ++word;
      }
    }
  }
};
inline constexpr WordShuffles kWordShuffles;

// Gives each chosen lane the next word, and the others 0. May read 8 words.
INLINE u32x8 take_words(const u16*& words, i32x8 chosen) {
  const u64 lanes = u32(_mm256_movemask_ps(__m256(chosen)));
  const __m256i next = _mm256_broadcastsi128_si256(load<__m128i>(words));
  words += __builtin_popcountll(lanes);
  return u32x8(_mm256_shuffle_epi8(next, load<__m256i>(kWordShuffles.spread[lanes])));
}

// Puts the low halves of the other lanes, in order, before `words`. May overwrite 8 words.
INLINE void prepend_words(u16*& words, u32x8 values, i32x8 left_out) {
  const u64 lanes = u32(_mm256_movemask_ps(__m256(left_out)));
  const __m256i halves =
      _mm256_shuffle_epi8(__m256i(values), load<__m256i>(kWordShuffles.pack[lanes]));
  store(words - 8, _mm256_castsi256_si128(halves) | _mm256_extracti128_si256(halves, 1));
  words += __builtin_popcountll(lanes) - 8;
}

#else

template <class ValueOf>
INLINE u32x8 collect(ValueOf value_of) {
  u32x8 values = {};
  for (int lane = 0; lane < 8; ++lane) values[lane] = value_of(lane);
  return values;
}

INLINE u32x8 in_order(u32x8 value) { return value; }

INLINE u64x4 product_of_halves(u64x4 words) { return (words & 0xFFFFFFFF) * (words >> 32); }

INLINE bool any(u32x8 bits) {
  u32 all = 0;
  for (int lane = 0; lane < 8; ++lane) all |= bits[lane];
  return all != 0;
}

INLINE f32x8 to_floats(i32x8 whole) {
  return f32x8(collect([&](int lane) { return bit_cast<u32>(float(whole[lane])); }));
}

INLINE u32x8 load_widened(const u16* from) {
  return collect([&](int lane) { return from[lane]; });
}

INLINE u32x8 estimate_quotient(u32x8 numerator, u32x8 denominator) {
  return numerator / denominator;
}

INLINE u32x8 take_words(const u16*& words, i32x8 chosen) {
  u32x8 taken = {};
  for (int lane = 0; lane < 8; ++lane) {
    taken[lane] = *words & chosen[lane];
    words -= chosen[lane];
  }
  return taken;
}

INLINE void prepend_words(u16*& words, u32x8 values, i32x8 left_out) {
  for (int lane = 7; lane >= 0; --lane) {
    words[-1] = values[lane];
    words += ~left_out[lane];
  }
}

#endif

// Eight plain loads beat the gather instruction on AMD's processors, and on Intel's once their
// microcode has mended Downfall. Indices leave the vector sooner in twos.
INLINE u32x8 gather(const u32* table, u32x8 index) {
  const u64x4 twos = u64x4(index);
  return collect([&](int lane) INLINED { return table[u32(twos[lane / 2] >> lane % 2 * 32)]; });
}
