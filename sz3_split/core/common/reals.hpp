// Vectors of floats at the width of the build's instruction set: AVX-512, AVX2, or the 16 bytes of
// SSE2 and NEON. The compiler maps all of this to instructions.
#pragma once

#include <utility>

#include "common/shared.hpp"
#include "common/vectors.hpp"

template <class T, int kCount>
struct VectorType {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};

template <class Real>
constexpr int kLanesOf = kVectorBytes / sizeof(Real);

// As many of T as a vector has of Real.
template <class Real, class T = Real>
using Vector = typename VectorType<T, kLanesOf<Real>>::Type;

template <class Real>
INLINE Vector<Real> load_vector(const Real* from) {
  return load<Vector<Real>>(from);
}

// Lane l gets lane Pattern::of(l) of the two vectors laid end to end.
template <class Pattern, class V, int... kLane>
INLINE V shuffled(V one, V other, std::integer_sequence<int, kLane...>) {
  constexpr int kCount = sizeof...(kLane);
#if defined(__clang__)
  return __builtin_shufflevector(one, other, Pattern::of(kLane, kCount)...);
#else
  return __builtin_shuffle(one, other, decltype(one < other){Pattern::of(kLane, kCount)...});
#endif
}

template <class Pattern, class V>
INLINE V shuffled(V one, V other) {
  return shuffled<Pattern>(one, other,
                           std::make_integer_sequence<int, sizeof(V) / sizeof(one[0])>{});
}

template <int kParity>
struct EverySecond {
  static constexpr int of(int lane, int) { return 2 * lane + kParity; }
};

template <int kHalf>
struct InTurns {
  static constexpr int of(int lane, int count) {
    return (kHalf * count + lane) / 2 + lane % 2 * count;
  }
};

struct OneLater {
  static constexpr int of(int lane, int) { return lane + 1; }
};

// The even and the odd values of a run that is two vectors long.
template <class V>
struct EvenOdd {
  V even, odd;
};

template <class Real>
INLINE EvenOdd<Vector<Real>> load_split(const Real* from) {
  const Vector<Real> one = load_vector(from), other = load_vector(from + kLanesOf<Real>);
  return {shuffled<EverySecond<0>>(one, other), shuffled<EverySecond<1>>(one, other)};
}

template <class Real, class V>
INLINE void store_in_turns(Real* to, V even, V odd) {
  store(to, shuffled<InTurns<0>>(even, odd));
  store(to + kLanesOf<Real>, shuffled<InTurns<1>>(even, odd));
}

// Reads up to kStride - 1 values past the last that it takes.
template <int kStride, class Real>
INLINE Vector<Real> load_strided(const Real* from) {
  if constexpr (kStride == 1) {
    return load_vector(from);
  } else {
    return shuffled<EverySecond<0>>(load_strided<kStride / 2>(from),
                                    load_strided<kStride / 2>(from + kStride / 2 * kLanesOf<Real>));
  }
}

// 0, 1, 2 and so on.
template <class Real>
INLINE Vector<Real> lane_numbers() {
  Vector<Real> numbers{};
  UNROLLED
  for (int lane = 0; lane < kLanesOf<Real>; ++lane) numbers[lane] = lane;
  return numbers;
}

template <class Mask>
INLINE bool any_lane(Mask mask) {
#if defined(__AVX2__)
  return any(u32xN(mask));
#else
  const auto halves = Vector<u64>(mask);
  return halves[0] | halves[1];
#endif
}

// Bit l is set if lane l is, in a mask that fills a vector.
template <class Mask>
INLINE u64 lane_bits(Mask mask) {
  constexpr int kWidth = sizeof(mask[0]);
#if defined(__AVX512F__)
  const __m512i all = __m512i(mask);
  return kWidth == 8   ? _mm512_movepi64_mask(all)
         : kWidth == 4 ? _mm512_movepi32_mask(all)
         : kWidth == 2 ? _mm512_movepi16_mask(all)
                       : _mm512_movepi8_mask(all);
#elif defined(__AVX2__)
  const __m256i all = __m256i(mask);
  const __m128i halves[] = {_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1)};
  return u32(kWidth == 8   ? _mm256_movemask_pd(__m256d(all))
             : kWidth == 4 ? _mm256_movemask_ps(__m256(all))
             : kWidth == 2 ? _mm_movemask_epi8(_mm_packs_epi16(halves[0], halves[1]))
                           : _mm256_movemask_epi8(all));
#else
  u64 bits = 0;
  for (int lane = 0; lane < kVectorBytes / kWidth; ++lane) bits |= u64(mask[lane] & 1) << lane;
  return bits;
#endif
}

// Writes exactly `count` values. Unlike memcpy, it costs nothing to start.
template <class Real>
INLINE void copy_exactly(const Real* from, int count, Real* to) {
  constexpr int kEach = kLanesOf<Real>;
  if (count < kEach) return void(std::memcpy(to, from, count * sizeof(Real)));
  for (int i = 0; i + kEach < count; i += kEach) {
    store(to + i, load_vector(from + i));
    asm("");  // Or the compiler makes one memcpy of the loop.
  }
  store(to + count - kEach, load_vector(from + count - kEach));
}
