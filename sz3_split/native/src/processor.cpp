// What the processor can do, and its floating-point mode.
#include "common.hpp"

EXPORT i64 szs_has_avx2() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt");
#else
  return 0;
#endif
}

// DefaultFloatMode for code outside the core: NumPy, SZ3 and ZFP obey the same thread's mode.
EXPORT void* szs_enter_default_float_mode() { return new DefaultFloatMode; }
EXPORT void szs_leave_default_float_mode(void* mode) {
  delete static_cast<DefaultFloatMode*>(mode);
}
