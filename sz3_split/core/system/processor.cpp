// What the processor can do, and its floating-point mode.
#include "common/host.hpp"

// 0 for the portable build, 1 for AVX2 and 2 for AVX-512.
EXPORT i64 szs_best_build() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("popcnt")) return 0;
  // VBMI2 is not used. It rules out the first processors with AVX-512, which that slows down.
  return 1 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
              __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
              __builtin_cpu_supports("avx512vbmi2"));
#else
  return 0;
#endif
}

// DefaultFloatMode for code outside the core: NumPy, SZ3 and ZFP obey the same thread's mode.
EXPORT void* szs_enter_default_float_mode() { return new DefaultFloatMode; }
EXPORT void szs_leave_default_float_mode(void* mode) {
  delete static_cast<DefaultFloatMode*>(mode);
}
