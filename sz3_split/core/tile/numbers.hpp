// The types that a tile can hold, for the CPU and the GPU alike.
#pragma once

#include "common/shared.hpp"

struct Float16 {
  u16 bits;
};

struct Bfloat16 {
  u16 bits;
};

template <bool kIsWide>
struct Floats {
  using Real = float;
};

template <>
struct Floats<true> {
  using Real = double;
};

// `Number` is the type in which a value takes part in arithmetic, and holds it exactly. `Real` is
// the narrowest float that holds it, or else float64.
template <class T>
struct Traits {
  using Number = T;
  using Real = typename Floats<sizeof(T) >= 4>::Real;
  static constexpr bool kFloat = false;
  static constexpr bool kSigned = T(-1) < T(0);
  static constexpr T kLargest = T(~u64{0} >> (64 - 8 * sizeof(T) + kSigned));
  static constexpr T kLowest = kSigned ? T(-kLargest - 1) : T(0);
};

#define FLOAT_TRAITS(Type, Wide, largest, smallest, epsilon) \
  template <>                                                \
  struct Traits<Type> {                                      \
    using Number = Wide;                                     \
    using Real = Wide;                                       \
    static constexpr bool kFloat = true, kSigned = true;     \
    static constexpr Wide kLargest = largest;                \
    static constexpr Wide kLowest = -largest;                \
    static constexpr Wide kSmallest = smallest;              \
    static constexpr Wide kEpsilon = epsilon;                \
  };

FLOAT_TRAITS(Float16, float, 0x1.ffcp15f, 0x1p-24f, 0x1p-10f)
FLOAT_TRAITS(Bfloat16, float, 0x1.fep127f, 0x1p-133f, 0x1p-7f)
FLOAT_TRAITS(float, float, 0x1.fffffep127f, 0x1p-149f, 0x1p-23f)
FLOAT_TRAITS(double, double, 0x1.fffffffffffffp1023, 0x1p-1074, 0x1p-52)
#undef FLOAT_TRAITS

template <class T>
using NumberOf = typename Traits<T>::Number;

template <int kWidth>
struct Integers;

#define INTEGERS(bits)        \
  template <>                 \
  struct Integers<bits / 8> { \
    using Unsigned = u##bits; \
    using Signed = i##bits;   \
  };

INTEGERS(8)
INTEGERS(16)
INTEGERS(32)
INTEGERS(64)
#undef INTEGERS

// The integers of a type's width.
template <class T>
using WordOf = typename Integers<sizeof(T)>::Unsigned;
template <class T>
using SignedOf = typename Integers<sizeof(T)>::Signed;

template <class T>
SHARED WordOf<T> bits_of(T value) {
  return bit_cast<WordOf<T>>(value);
}

// Tasks hold values of any type as the low bits of a u64.
template <class T>
SHARED T from_bits(u64 bits) {
  return bit_cast<T>(WordOf<T>(bits));
}

template <class T>
SHARED NumberOf<T> number_of(T value) {
  return value;
}

SHARED float number_of(Bfloat16 value) { return bit_cast<float>(u32{value.bits} << 16); }

SHARED float number_of(Float16 value) {
  // With its fields moved to those of a float32, a float16 is too small by the difference of
  // biases.
  const u32 fields = u32(value.bits & 0x7FFF) << 13;
  const u32 size = bits_of(bit_cast<float>(fields) * 0x1p112f);
  const u32 not_finite = fields >= 0x7C00 << 13 ? 0x7F800000 : 0;
  return bit_cast<float>(size | not_finite | u32(value.bits & 0x8000) << 16);
}

// The nearest value of the type, with ties to even. The number lies within the type's range.
template <class T>
SHARED T rounded_to(NumberOf<T> number) {
  return number;
}

template <>
SHARED Bfloat16 rounded_to<Bfloat16>(float number) {
  const u32 bits = bits_of(number);
  return {u16((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
}

template <>
SHARED Float16 rounded_to<Float16>(float number) {
  const float size = absolute(number);
  // The last place of 0.5 is the spacing of subnormal float16, so adding it rounds to those.
  const u32 subnormal = bits_of(size + 0.5f) - bits_of(0.5f);
  const u32 normal = (bits_of(size) - (112 << 23) + 0xFFF + (bits_of(size) >> 13 & 1)) >> 13;
  return {u16((size < 0x1p-14f ? subnormal : normal) | (bits_of(number) >> 16 & 0x8000))};
}

// Unsigned integers that order as the values do, with NaN beyond the infinities.
template <class T>
SHARED WordOf<T> rank_of(T value) {
  constexpr WordOf<T> kSign = WordOf<T>{1} << (8 * sizeof(T) - 1);
  const WordOf<T> bits = bits_of(value);
  if (Traits<T>::kFloat && bits >= kSign) return ~bits;
  return Traits<T>::kSigned ? bits ^ kSign : bits;
}

template <class T>
SHARED T from_rank(u64 rank) {
  constexpr u64 kSign = u64{1} << (8 * sizeof(T) - 1);
  if (Traits<T>::kFloat && rank < kSign) return from_bits<T>(~rank);
  return from_bits<T>(Traits<T>::kSigned ? rank ^ kSign : rank);
}
