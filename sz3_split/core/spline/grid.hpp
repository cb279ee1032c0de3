// Rounding to a grid and taking differences, on which three forms of spline build.
#pragma once

#include "spline/tallies.hpp"
#include "spline/tasks.hpp"

namespace spline {

// A set of axes to take differences along is a sum of these.
constexpr u32 kAlongRow = 1, kAcrossRows = 2, kAcrossPlanes = 4;
constexpr int kAxisSets = 8;

// In the units of the view's strides. Planes are counted through its first two axes.
SHARED i64 offset_in(const View& view, i64 plane, i64 row, i64 column) {
  // Most tiles have three axes, and are spared the division.
  const i64 block = view.shape[0] > 1 ? plane / view.shape[1] : 0;
  return block * view.strides[0] + (plane - block * view.shape[1]) * view.strides[1] +
         row * view.strides[2] + column * view.strides[3];
}

template <class Real>
SHARED Real* address_in(const View& view, i64 plane, i64 row, i64 column) {
  return reinterpret_cast<Real*>(view.data + offset_in(view, plane, row, column));
}

template <class Real>
class Grid {
 public:
  SHARED Grid(Real step, Real origin, const Field& field)
      : step(step),
        origin(origin),
        per_step_(1 / step),
        low_(Real(field.low) + 0),
        high_(Real(field.high) + 0) {}

  // How far the nearest point may be from the origin.
  static constexpr i32 kFarthest = sizeof(Real) == 4 ? 1 << 22 : 1 << 29;

  SHARED Real steps_to(Real value) const { return (value - origin) * per_step_; }

  // Of the nearest point. Adding the rounder leaves that in the low bits of the sum.
  SHARED i32 index_of(Real value) const {
    constexpr Real kRounder = Real(1.5) / Traits<Real>::kEpsilon;
    return i32(u32(bits_of(steps_to(value) + kRounder) - bits_of(kRounder)));
  }

  SHARED Real value(i32 index) const {
    return clamped_number(origin + Real(index) * step, low_, high_);
  }

  Real step, origin;

 private:
  Real per_step_, low_, high_;
};

// Corners 1 to 3 of a point are in the row above, the plane behind, and both. `index(corner, back)`
// is that of a corner's point, or of the one before it in its row.
template <class IndexAt>
SHARED i32 difference(u32 axes, IndexAt index) {
  // Masks, and not branches, let a CPU take many points at once.
  const auto if_along = [=](u32 axis, i32 value)
                            INLINED { return value & -i32{(axes & axis) != 0}; };
  const auto along_row = [&](int corner) INLINED {
    return index(corner, 0) - if_along(kAlongRow, index(corner, 1));
  };
  const auto in_plane = [&](int corner) INLINED {
    return along_row(corner) - if_along(kAcrossRows, along_row(corner + 1));
  };
  return in_plane(0) - if_along(kAcrossPlanes, in_plane(2));
}

}  // namespace spline
