// What every form of spline samples and adds up with. All sums are of integers, so that their order
// cannot matter.
#pragma once

#include "tile/numbers.hpp"

namespace spline {

// A number below `limit`, the same for a sample and a purpose wherever it is drawn.
template <class Index>
SHARED Index draw(u32 sample, u32 purpose, Index limit) {
  u32 hash = (4 * sample + purpose + 1) * 0x9E3779B1u;
  hash = (hash ^ hash >> 15) * 0x85EBCA77u;
  return Index(u64(hash >> 8) * u64(limit) >> 24);
}

// About the bits, in 256ths, of an error of so many steps.
template <class Real>
SHARED u32 cost_of(Real steps) {
  // This is log2(1 + size), linear between powers of two.
  return (bits_of(1 + float(lesser(absolute(steps), Real(0x1p60)))) - bits_of(1.0f)) >> 15;
}

// Rounds errors to whole units, which add up the same in any order. T is a Real, or a vector.
template <class Real>
struct ErrorUnits {
  Real rounder;  // Its last place is the unit.

  SHARED explicit ErrorUnits(double unit) : rounder(Real(unit * (1.5 / Traits<Real>::kEpsilon))) {}

  // `Words` are unsigned, so that sums can wrap.
  template <class Words, class T>
  SHARED Words of(T error) const {
    return raised<Words>(error) - raised<Words>(T{});
  }

  // The units plus a constant, which a caller may take off a whole sum at once.
  template <class Words, class T>
  SHARED Words raised(T error) const {
    return Words(pattern_of(error + rounder));
  }
};

}  // namespace spline
