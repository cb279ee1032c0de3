// Picks the build of the CPU's code that suits this processor.
#include <atomic>

#include "device/device.hpp"

namespace portable {
Cpu& cpu();
}
namespace avx2 {
Cpu& cpu();
}
namespace avx512 {
Cpu& cpu();
}

int best_build() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("popcnt")) return 0;
  // Asking for VBMI2 also rules out the first processors with AVX-512, which that slows down.
  return 1 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
              __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
              __builtin_cpu_supports("avx512vbmi2"));
#else
  return 0;
#endif
}

namespace {

std::atomic<int>& chosen_build() {
  static std::atomic<int> build{best_build()};
  return build;
}

}  // namespace

void choose_build(int build) { chosen_build() = build; }

Cpu& cpu() {
#if defined(__x86_64__)
  if (chosen_build() == 2) return avx512::cpu();
  if (chosen_build() == 1) return avx2::cpu();
#endif
  return portable::cpu();
}
