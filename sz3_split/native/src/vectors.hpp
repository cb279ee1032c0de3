// Eight 32-bit lanes. The compiler maps the operators to the instruction set of the build; the few
// operations that it cannot express are written here, once for AVX2 and once portably.
#pragma once

#include "common.hpp"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

using u32x8 = u32 __attribute__((vector_size(32)));
using i32x8 = i32 __attribute__((vector_size(32)));
using f32x8 = float __attribute__((vector_size(32)));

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

INLINE u32x8 load_widened(const u16* from) {
  return u32x8(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}

// The even and the odd ones of 16 floats that lie 1 or 2 apart, in half the compiler's shuffles.
template <int kStride>
INLINE void split_floats(const float* from, float* even, float* odd) {
  const auto eight = [&](int first) {
    const __m256 low = _mm256_loadu_ps(from + kStride * first);
    return kStride == 1 ? low : _mm256_shuffle_ps(low, _mm256_loadu_ps(from + 2 * first + 8), 0x88);
  };
  const auto ordered = [](__m256 values) {
    return kStride == 1 ? __m256(_mm256_permute4x64_pd(__m256d(values), 0xD8))
                        : _mm256_permutevar8x32_ps(values, __m256i(i32x8{0, 4, 1, 5, 2, 6, 3, 7}));
  };
  const __m256 low = eight(0), high = eight(8);
  _mm256_storeu_ps(even, ordered(_mm256_shuffle_ps(low, high, 0x88)));
  _mm256_storeu_ps(odd, ordered(_mm256_shuffle_ps(low, high, 0xDD)));
}

// The quotient or one more, for numerators below 2^31 and quotients below 2^22: the float quotient
// is then off by less than a half.
INLINE u32x8 estimate_quotient(u32x8 numerator, u32x8 denominator) {
  return u32x8(_mm256_cvtps_epi32(_mm256_div_ps(_mm256_cvtepi32_ps(__m256i(numerator)),
                                                _mm256_cvtepi32_ps(__m256i(denominator)))));
}

// For each set of lanes, the shuffles that move 16-bit words between those lanes and a dense run.
struct WordShuffles {
  alignas(32) u8 spread[256][32] = {};
  alignas(16) u8 pack[256][16] = {};

  constexpr WordShuffles() {
    for (int lanes = 0; lanes < 256; ++lanes) {
      int word = 0;
      const int first_packed = 8 - __builtin_popcount(lanes);
      for (int lane = 0; lane < 8; ++lane) {
        for (int byte = 0; byte < 4; ++byte) spread[lanes][4 * lane + byte] = 0x80;
        if (!(lanes >> lane & 1)) continue;
        for (int byte = 0; byte < 2; ++byte) {
          spread[lanes][4 * lane + byte] = 2 * word + byte;
          pack[lanes][2 * (first_packed + word) + byte] = 2 * lane + byte;
        }
        ++word;
      }
    }
  }
};
inline constexpr WordShuffles kWordShuffles;

// Gives each chosen lane the next word, and the others 0. May read 8 words.
INLINE u32x8 take_words(const u16*& words, i32x8 chosen) {
  const unsigned lanes = _mm256_movemask_ps(__m256(chosen));
  const __m256i next = _mm256_broadcastsi128_si256(load<__m128i>(words));
  words += __builtin_popcount(lanes);
  return u32x8(_mm256_shuffle_epi8(next, load<__m256i>(kWordShuffles.spread[lanes])));
}

// Puts the low halves of the other lanes, in order, before `words`. May overwrite 8 words.
INLINE void prepend_words(u16*& words, u32x8 values, i32x8 left_out) {
  const unsigned lanes = _mm256_movemask_ps(__m256(left_out)) ^ 0xFF;
  const __m256i low = __m256i(values & 0xFFFF);
  const __m128i all =
      _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  store(words - 8, _mm_shuffle_epi8(all, load<__m128i>(kWordShuffles.pack[lanes])));
  words -= __builtin_popcount(lanes);
}

#else

template <class ValueOf>
INLINE u32x8 collect(ValueOf value_of) {
  u32x8 values = {};
  for (int lane = 0; lane < 8; ++lane) values[lane] = value_of(lane);
  return values;
}

INLINE u32x8 in_order(u32x8 value) { return value; }

INLINE bool any(u32x8 bits) {
  u32 all = 0;
  for (int lane = 0; lane < 8; ++lane) all |= bits[lane];
  return all != 0;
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
