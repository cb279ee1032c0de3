// Vectors of 32-bit lanes: sixteen with AVX-512, and otherwise eight. The compiler maps the
// operators to the instruction set of the build; the few operations that it cannot express are
// written here.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "common/host.hpp"

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

constexpr int kGroupLanes = kVectorBytes == 64 ? 16 : 8;

using u32xN = u32 __attribute__((vector_size(4 * kGroupLanes)));
using i32xN = i32 __attribute__((vector_size(4 * kGroupLanes)));
using f32xN = float __attribute__((vector_size(4 * kGroupLanes)));
using u32x8 = u32 __attribute__((vector_size(32)));
using u64x4 = u64 __attribute__((vector_size(32)));

// Each build has types of its own size under these names, so nothing here may be shared by two.
namespace {

INLINE f32xN to_floats(i32xN whole) { return __builtin_convertvector(whole, f32xN); }

#if defined(__AVX2__)

INLINE u64x4 product_of_halves(u64x4 words) {
  return u64x4(_mm256_mul_epu32(__m256i(words), __m256i(words >> 32)));
}

template <class ValueOf>
INLINE __m256i collect_eight(ValueOf value_of, int first) {
  const auto pair = [&](int lane) {
    return _mm256_blend_epi32(_mm256_set1_epi32(value_of(first + lane)),
                              _mm256_set1_epi32(value_of(first + lane + 1)), 0xAA);
  };
  return _mm256_blend_epi32(_mm256_blend_epi32(pair(0), pair(2), 0xCC),
                            _mm256_blend_epi32(pair(4), pair(6), 0xCC), 0xF0);
}

// Keeps the compiler from moving the value's computation past that of a later one.
template <class Vector>
INLINE Vector in_order(Vector value) {
  asm volatile("" : "+v"(value));
  return value;
}

#endif

#if defined(__AVX512F__)

constexpr i32xN kLaneIndex = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// These do what their namesakes for AVX2 do.

template <class ValueOf>
INLINE u32xN collect(ValueOf value_of) {
  return u32xN(_mm512_inserti32x8(_mm512_castsi256_si512(collect_eight(value_of, 0)),
                                  collect_eight(value_of, 8), 1));
}

INLINE bool any(u32xN bits) { return _mm512_test_epi32_mask(__m512i(bits), __m512i(bits)); }

INLINE u32xN load_widened(const u16* from) {
  return u32xN(_mm512_maskz_cvtepu16_epi32(0xFFFF, load<__m256i>(from)));
}

INLINE u32xN estimate_quotient(u32xN numerator, u32xN denominator) {
  return u32xN(_mm512_maskz_cvtps_epi32(
      0xFFFF, to_floats(i32xN(numerator)) / to_floats(i32xN(denominator))));
}

INLINE u32xN renormalize_decode(const u16*& words, u32xN states, u32 lowest) {
  const __mmask16 low = _mm512_cmplt_epu32_mask(__m512i(states), _mm512_set1_epi32(lowest));
  const __m512i next = _mm512_maskz_expand_epi32(low, __m512i(load_widened(words)));
  words += __builtin_popcount(low);
  return u32xN(_mm512_mask_or_epi32(__m512i(states), low, __m512i(states << 16), next));
}

INLINE u32xN renormalize_encode(u16*& words, u32xN states, u32xN sizes, u32xN limits) {
  const __mmask16 full = _mm512_cmpge_epu32_mask(__m512i(sizes), __m512i(limits));
  const int count = __builtin_popcount(full);
  const __m512i packed = _mm512_maskz_compress_epi32(full, __m512i(states));
  _mm256_mask_storeu_epi16(words -= count, (1 << count) - 1,
                           _mm512_maskz_cvtepi32_epi16(0xFFFF, packed));
  return u32xN(_mm512_mask_srli_epi32(__m512i(states), full, __m512i(states), 16));
}

#elif defined(__AVX2__)

constexpr i32xN kLaneIndex = {0, 1, 2, 3, 4, 5, 6, 7};

// Lane l gets value_of(l).
template <class ValueOf>
INLINE u32xN collect(ValueOf value_of) {
  return u32xN(collect_eight(value_of, 0));
}

INLINE bool any(u32xN bits) { return !_mm256_testz_si256(__m256i(bits), __m256i(bits)); }

INLINE u32xN load_widened(const u16* from) {
  return u32xN(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}

// The quotient or one more, for numerators below 2^31 and quotients below 2^22: the float quotient
// is then off by less than a half.
INLINE u32xN estimate_quotient(u32xN numerator, u32xN denominator) {
  return u32xN(_mm256_cvtps_epi32(_mm256_div_ps(_mm256_cvtepi32_ps(__m256i(numerator)),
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
constexpr WordShuffles kWordShuffles;

// Shifts the next word into each state that is below the lowest. May read a word for each lane.
INLINE u32xN renormalize_decode(const u16*& words, u32xN states, u32 lowest) {
  const i32xN chosen = i32xN(states) < i32(lowest);
  const u64 lanes = u32(_mm256_movemask_ps(__m256(chosen)));
  const __m256i next = _mm256_broadcastsi128_si256(load<__m128i>(words));
  words += __builtin_popcountll(lanes);
  return states << (u32xN(chosen) & 16) |
         u32xN(_mm256_shuffle_epi8(next, load<__m256i>(kWordShuffles.spread[lanes])));
}

// Shifts a word out of each state whose size has reached its limit, and puts those in order before
// `words`. May overwrite a word for each lane.
INLINE u32xN renormalize_encode(u16*& words, u32xN values, u32xN sizes, u32xN limits) {
  const i32xN left_out = i32xN(limits) > i32xN(sizes);
  const u64 lanes = u32(_mm256_movemask_ps(__m256(left_out)));
  const __m256i halves =
      _mm256_shuffle_epi8(__m256i(values), load<__m256i>(kWordShuffles.pack[lanes]));
  store(words - 8, _mm256_castsi256_si128(halves) | _mm256_extracti128_si256(halves, 1));
  words += __builtin_popcountll(lanes) - 8;
  return values >> (~u32xN(left_out) & 16);
}

#else

constexpr i32xN kLaneIndex = {0, 1, 2, 3, 4, 5, 6, 7};

template <class ValueOf>
INLINE u32xN collect(ValueOf value_of) {
  u32xN values = {};
  for (int lane = 0; lane < 8; ++lane) values[lane] = value_of(lane);
  return values;
}

template <class Vector>
INLINE Vector in_order(Vector value) {
  return value;
}

INLINE u64x4 product_of_halves(u64x4 words) { return (words & 0xFFFFFFFF) * (words >> 32); }

INLINE bool any(u32xN bits) {
  u32 all = 0;
  for (int lane = 0; lane < 8; ++lane) all |= bits[lane];
  return all != 0;
}

INLINE u32xN load_widened(const u16* from) {
  return collect([&](int lane) { return from[lane]; });
}

INLINE u32xN estimate_quotient(u32xN numerator, u32xN denominator) {
  return numerator / denominator;
}

INLINE u32xN renormalize_decode(const u16*& words, u32xN states, u32 lowest) {
  for (int lane = 0; lane < 8; ++lane) {
    const bool is_low = states[lane] < lowest;
    states[lane] = is_low ? states[lane] << 16 | *words : states[lane];
    words += is_low;
  }
  return states;
}

INLINE u32xN renormalize_encode(u16*& words, u32xN states, u32xN sizes, u32xN limits) {
  for (int lane = 7; lane >= 0; --lane) {
    words[-1] = states[lane];
    words -= sizes[lane] >= limits[lane];
  }
  return sizes >= limits ? states >> 16 : states;
}

#endif

// Bit b is the low bit of byte b, of 32 that are 0 or 1.
INLINE u32 bits_of_flags(const u8* flags) {
#if defined(__AVX2__)
  return _mm256_movemask_epi8(_mm256_slli_epi16(load<__m256i>(flags), 7));
#else
  u32 bits = 0;
  // The product gathers the low bits of eight bytes in the top byte.
  for (int byte = 0; byte < 4; ++byte)
    bits |= load<u64>(flags + 8 * byte) * 0x0102040810204080 >> 56 << 8 * byte;
  return bits;
#endif
}

// Plain loads beat the gather instruction on AMD's processors, and on Intel's once their microcode
// has mended Downfall. Indices leave the vector sooner in twos.
INLINE u32xN gather(const u32* table, u32xN index) {
  typedef u64 Twos __attribute__((vector_size(sizeof index)));
  const Twos twos = Twos(index);
  return collect([&](int lane) INLINED { return table[u32(twos[lane / 2] >> lane % 2 * 32)]; });
}

INLINE u32xN gather(const u32* table, const u16* index) {
  return collect([&](int lane) INLINED { return table[index[lane]]; });
}

}  // namespace
