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

template <int kFrom>
SHARED double taylor_series(double r) {
  constexpr double kCoefficient = 1 / factorial(kFrom);
  if constexpr (kFrom == 13) {
    return kCoefficient;
  } else {
    return taylor_series<kFrom + 1>(r) * r + kCoefficient;
  }
}

SHARED double exponential(double x) {
  x = x > -750 ? x : -750;  // Also catches NaN.
  x = x < 750 ? x : 750;
  const double k = x * 0x1.71547652b82fep0 + kRounder - kRounder;
  const double half = k * 0.5 + kRounder - kRounder;
  const double r = x - k * kLn2High - k * kLn2Low;
  return taylor_series<0>(r) * power_of_two(half) * power_of_two(k - half);
}
