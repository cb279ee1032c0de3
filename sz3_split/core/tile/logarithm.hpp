// Natural logarithm and exponential from IEEE basic operations alone. Those of libm and NumPy
// differ between processors, and would change a container's bytes and its decoded values.
#pragma once

#include "common/shared.hpp"

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double kLn2High = 0x1.62e42fee00000p-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
// Added to a small double, it rounds it to a whole number and leaves that in the low bits.
constexpr double kRounder = 0x1.8p52;

// ln |value|, for a finite value other than 0.
SHARED double logarithm(double value) {
  const double magnitude = absolute(value);
  const bool tiny = magnitude < 0x1p-1000;
  const u64 bits = bit_cast<u64>(magnitude * (tiny ? 0x1p100 : 1.0));
  // magnitude = m * 2^k, with m from sqrt(1/2) to sqrt(2).
  constexpr u64 kOne = u64{1023} << 52, kRootOfHalf = 0x3FE6A09E667F3BCD;
  const u64 biased = (bits + kOne - kRootOfHalf) >> 52;
  const double m = bit_cast<double>(bits + kOne - (biased << 52));
  const double k =
      bit_cast<double>(bit_cast<u64>(kRounder) + biased) - kRounder - (tiny ? 1123.0 : 1023.0);
  const double s = (m - 1) / (m + 1), square = s * s;
  double series = 1.0 / 21;
  UNROLLED
  for (int odd = 19; odd >= 1; odd -= 2) series = series * square + 1.0 / odd;
  return k * kLn2High + (2 * s * series + k * kLn2Low);
}

SHARED double power_of_two(double whole) {
  return bit_cast<double>((bit_cast<u64>(whole + kRounder) + 1023) << 52);
}

SHARED constexpr double factorial(int n) {
  double product = 1;
  for (; n > 1; --n) product *= n;
  return product;
}

// Of exp(r), from the term with the power kFrom, as if that were the first.
template <int kFrom, int kTo, class Real>
SHARED Real taylor_series(Real r) {
  constexpr Real kCoefficient = Real(1 / factorial(kFrom));
  if constexpr (kFrom == kTo) {
    return kCoefficient;
  } else {
    return taylor_series<kFrom + 1, kTo>(r) * r + kCoefficient;
  }
}

SHARED double exponential(double x) {
  x = x > -750 ? x : -750;  // Also catches NaN.
  x = x < 750 ? x : 750;
  const double k = x * 0x1.71547652b82fep0 + kRounder - kRounder;
  const double half = k * 0.5 + kRounder - kRounder;
  const double r = x - k * kLn2High - k * kLn2Low;
  return taylor_series<0, 13>(r) * power_of_two(half) * power_of_two(k - half);
}

// The same two in float32, for sizes within e^kShortReach of 1. They are several times as quick.
// Beside the rounding of the logarithm itself, the two together are off by less than this.
constexpr double kShortError = 0x1p-20;
constexpr float kShortReach = 80;
constexpr float kShortLn2High = 0x1.62e4p-1f, kShortLn2Low = 0x1.7f7d1cp-20f;

SHARED float short_logarithm(float value) {
  constexpr u32 kOne = 127 << 23, kRootOfHalf = 0x3F3504F3;
  const u32 bits = bit_cast<u32>(absolute(value)), biased = (bits + kOne - kRootOfHalf) >> 23;
  const float m = bit_cast<float>(bits + kOne - (biased << 23)), k = float(i32(biased) - 127);
  const float s = (m - 1) / (m + 1), square = s * s;
  const float series = ((square * (2.0f / 7) + 2.0f / 5) * square + 2.0f / 3) * square + 2;
  return k * kShortLn2High + (s * series + k * kShortLn2Low);
}

SHARED float short_exponential(float x) {
  constexpr float kShortRounder = 0x1.8p23f;
  x = clamped(x, -kShortReach, kShortReach);
  const float raised = x * 0x1.715476p0f + kShortRounder, k = raised - kShortRounder;
  const float r = x - k * kShortLn2High - k * kShortLn2Low;
  const float series = taylor_series<0, 6>(r);
  return bit_cast<float>(bit_cast<u32>(series) + (bit_cast<u32>(raised) << 23));
}
