// The base of the headers that both the core and the GPU's kernels compile. Those include no
// standard header, and mark their functions SHARED, or OUT_OF_LINE where inlining would only slow
// a kernel's compilation. A kernel includes kernel.hpp first.
#pragma once

#ifdef DEVICE

#define SHARED DEVICE
#define OUT_OF_LINE __device__ __attribute__((noinline))
#define INLINED
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define INDEPENDENT

template <class To, class From>
SHARED To bit_cast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

SHARED int bit_length(u64 number) { return 64 - __clzll(number); }
SHARED int set_bits(u64 word) { return __popcll(word); }
SHARED void add_to(u64& total, u64 part) { atomicAdd(&total, part); }
SHARED double rounded_up(double value) { return ceil(value); }
SHARED double square_root(double value) { return sqrt(value); }
SHARED float absolute(float value) { return fabsf(value); }
SHARED double absolute(double value) { return fabs(value); }

#else

#include "common/host.hpp"

#define SHARED INLINE
#define OUT_OF_LINE
#define UNROLLED _Pragma("GCC unroll 32")
#define ROLLED

template <class T>
SHARED T lesser(T a, T b) {
  return a < b ? a : b;
}

SHARED int bit_length(u64 number) { return number ? 64 - __builtin_clzll(number) : 0; }
SHARED int set_bits(u64 word) { return __builtin_popcountll(word); }
SHARED void add_to(u64& total, u64 part) { total += part; }
SHARED double rounded_up(double value) { return __builtin_ceil(value); }
SHARED double square_root(double value) { return __builtin_sqrt(value); }
SHARED float absolute(float value) { return __builtin_fabsf(value); }
SHARED double absolute(double value) { return __builtin_fabs(value); }

#endif

template <class T>
SHARED T greater(T a, T b) {
  return a > b ? a : b;
}

// NaN becomes `low`.
template <class T>
SHARED T clamped(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

// The same, where the sign of a zero does not matter. That halves the work on a GPU.
template <class T>
SHARED T clamped_number(T value, T low, T high) {
#ifdef __CUDA_ARCH__
  return fmin(fmax(value, low), high);
#else
  return clamped(value, low, high);
#endif
}

// The bits of a float as a signed integer, or those of each lane of a vector.
SHARED i32 pattern_of(float value) { return bit_cast<i32>(value); }
SHARED i64 pattern_of(double value) { return bit_cast<i64>(value); }

template <class Vector>
SHARED auto pattern_of(Vector values) {
  return decltype(values < values)(values);
}

template <class Vector>
SHARED Vector absolute(Vector values) {
  return Vector(pattern_of(values) & ~pattern_of(-Vector{}));
}

// The quiet NaN that has all its bits set.
template <class Real>
SHARED Real not_a_number() {
  if constexpr (sizeof(Real) == 4) {
    return bit_cast<Real>(~u32{0});
  } else {
    return bit_cast<Real>(~u64{0});
  }
}

// A run of bytes in a device's memory.
struct Bytes {
  const u8* data;
  i64 size;
};
