// The base of the headers that both the core and the GPU's kernels compile. Those include no
// standard header, and mark their functions SHARED. A kernel includes device.hpp first.
#pragma once

#ifdef DEVICE

#define SHARED DEVICE

template <class To, class From>
SHARED To bit_cast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

SHARED int bit_length(u64 number) { return 64 - __clzll(number); }
SHARED float absolute(float value) { return fabsf(value); }
SHARED double absolute(double value) { return fabs(value); }

#else

#include "common/host.hpp"

#define SHARED INLINE

template <class T>
SHARED T lesser(T a, T b) {
  return a < b ? a : b;
}

SHARED int bit_length(u64 number) { return number ? 64 - __builtin_clzll(number) : 0; }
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
