// How the spline kernels read one lattice and write the next. On the GPU a lattice is dense.
//
// Passes along the rows and across them differ in every address, so each has code of its own.
#pragma once

#include "spline/gpu/tasks.hpp"

namespace spline {

// A cell's even and odd point.
template <class T>
struct Pair {
  T even, odd;

  DEVICE T operator[](int parity) const { return parity ? odd : even; }
};

// The known points around the fresh points of one row.
template <class Real, bool kAlongRows>
class Stencil {
 public:
  struct Point {
    Features<Real> features;
    Real bend;  // Only if asked for, and the point is enclosed.
    bool is_enclosed;
  };

  DEVICE Stencil(const Pass& pass, const Real* known, const Axes& at)
      : known_(known),
        order_(pass.edge_order),
        last_x_(pass.known[kRowAxis] - 1),
        last_(pass.known[pass.axis] - 1),
        place_(at.pick(pass.axis)) {
    const Axes strides = strides_of(pass.known, last_x_ + 1);
    stride_ = kAlongRows ? 1 : strides.pick(pass.axis);
    line_ = offset_of(at, strides) - at[kRowAxis] - (kAlongRows ? 0 : place_ * stride_);
    sides_[0] = at[2] > 0 ? -strides[2] : 0;
    sides_[1] = at[2] + 1 < pass.known[2] ? strides[2] : 0;
  }

  // A point that the row lacks gets some value.
  DEVICE Pair<Point> cell(Index cell, bool with_bend) const {
    if constexpr (kAlongRows) {
      return cell_along(2 * cell, with_bend);
    } else {
      return cell_across(2 * cell, with_bend);
    }
  }

  DEVICE Pair<Real> interpolate(const Weights<Real>& weights, Index index) const {
    const Pair<Point> points = cell(index, weights.heeds_bend());
    const auto value = [&](const Point& point) {
      return weights.heeds_bend() && point.is_enclosed
                 ? weights.interpolate(point.features, point.bend)
                 : weights.interpolate(point.features);
    };
    return {value(points.even), value(points.odd)};
  }

 private:
  DEVICE Pair<Point> cell_along(Index x, bool with_bend) const {
    Real t[kTaps + 1];
    read_line(line_, x, t);
    Pair<Point> points{{Features<Real>({t[0], t[1], t[2], t[3], t[4], t[5]}), 0, x < last_},
                       {Features<Real>({t[1], t[2], t[3], t[4], t[5], t[6]}), 0, x + 1 < last_}};
    if (!with_bend) return points;
    Real beside[2][3];
#pragma unroll
    for (int k = 0; k < 6; ++k)
      beside[k / 3][k % 3] = known_[line_ + sides_[k / 3] + lesser(x + k % 3, last_)];
    points.even.bend =
        points.even.features.bend(beside[0][0] + beside[0][1], beside[1][0] + beside[1][1]);
    points.odd.bend =
        points.odd.features.bend(beside[0][1] + beside[0][2], beside[1][1] + beside[1][2]);
    return points;
  }

  DEVICE Pair<Point> cell_across(Index x, bool with_bend) const {
    Real even[kTaps], odd[kTaps];
    read_line(line_ + x, place_, even);
    read_line(line_ + lesser(x + 1, last_x_), place_, odd);
    const bool is_enclosed = place_ < last_;
    Pair<Point> points{{Features<Real>(even), 0, is_enclosed},
                       {Features<Real>(odd), 0, is_enclosed}};
    if (!with_bend || !is_enclosed) return points;
    const auto inner = [&](Index other) {
      const Index before = line_ + place_ * stride_ + other;
      return known_[before] + known_[before + stride_];
    };
    points.even.bend =
        points.even.features.bend(inner(greater(x - 1, 0)), points.odd.features.inner);
    points.odd.bend =
        points.odd.features.bend(points.even.features.inner, inner(lesser(x + 2, last_x_)));
    return points;
  }

  // The points of a line from i - 2 on.
  template <int kCount>
  DEVICE void read_line(Index line, Index i, Real (&taps)[kCount]) const {
#pragma unroll
    for (int t = 0; t < kCount; ++t)
      taps[t] = known_[line + (t < 2 ? greater(i + t - 2, 0) : lesser(i + t - 2, last_)) * stride_];
    if (order_ == 0) return;
    if (i < 2) {
      const Real inner = known_[line + stride_], innermost = known_[line + order_ * stride_];
#pragma unroll
      for (int t = 0; t < 2; ++t)
        if (i + t < 2) taps[t] = extrapolate(taps[t], inner, innermost, 2 - t - i, order_);
    }
    if (i + kCount - 3 > last_) {
      const Real inner = known_[line + (last_ - 1) * stride_],
                 innermost = known_[line + (last_ - order_) * stride_];
#pragma unroll
      for (int t = 3; t < kCount; ++t)
        if (i + t - 2 > last_)
          taps[t] = extrapolate(taps[t], inner, innermost, i + t - 2 - last_, order_);
    }
  }

  const Real* known_;
  int order_;
  Index last_x_, last_, place_, stride_, line_;
  Index sides_[2];
};

// Writes a row's fresh points, and the known points that go with them, to the next lattice.
template <class Value, bool kAlongRows>
class Merger {
  using Real = RealOf<Value>;

 public:
  DEVICE Merger(const Pass& pass, const Axes& at, const Real* known, Value* merged,
                const Axes& strides, bool clamps = false, Real low = 0, Real high = 0)
      : clamps_(clamps),
        low_(low),
        high_(high),
        known_(known),
        merged_(merged),
        points_(pass.fresh[kRowAxis]),
        stride_(strides.pick(pass.axis)),
        point_stride_(strides[kRowAxis]) {
    const Axes known_strides = strides_of(pass.known, pass.known[kRowAxis]);
    const Index place = kAlongRows ? 0 : at.pick(pass.axis), end = kAlongRows ? points_ : place + 1;
    from_ = offset_of(at, known_strides);
    to_ = offset_of(at, strides) + place * stride_;
    known_stride_ = known_strides.pick(pass.axis);
    known_follows_ = end == pass.fresh[pass.axis] && end < pass.known[pass.axis];
  }

  // The known points before a cell's two.
  DEVICE Pair<Real> known(Index cell) const {
    return pair_at(from_ + 2 * cell, points_ - 2 * cell + (kAlongRows && known_follows_));
  }

  DEVICE void put(Index cell, Pair<Real> before, Pair<Real> fresh) const {
    const Index x = 2 * cell, left = points_ - x;
    if constexpr (kAlongRows) {
      const Index to = to_ + 2 * x * point_stride_;
      write<4>(to, {before.even, fresh.even, before.odd, fresh.odd}, 2 * left + known_follows_);
      if (left == 2 && known_follows_)
        merged_[to + 4 * point_stride_] = limited(known_[from_ + x + 2]);
    } else {
      const Index to = to_ + x * point_stride_;
      write<2>(to, {before.even, before.odd}, left);
      write<2>(to + stride_, {fresh.even, fresh.odd}, left);
      if (!known_follows_) return;
      const Pair<Real> after = pair_at(from_ + known_stride_ + x, left);
      write<2>(to + 2 * stride_, {after.even, after.odd}, left);
    }
  }

 private:
  DEVICE Real limited(Real value) const { return clamps_ ? clamped(value, low_, high_) : value; }

  DEVICE Pair<Real> pair_at(Index from, Index left) const {
    return {known_[from], known_[from + (left > 1)]};
  }

  template <int kCount>
  DEVICE void write(Index to, const Real (&points)[kCount], Index wanted) const {
    struct alignas(kCount * sizeof(Value) < 16 ? 8 : 16) Whole {
      Value of[kCount];
    } whole;
#pragma unroll
    for (int i = 0; i < kCount; ++i) whole.of[i] = limited(points[i]);
    if (wanted >= kCount && point_stride_ == 1 && aligned_for<Whole>(merged_ + to))
      return store(merged_ + to, whole);
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      if (i < wanted) merged_[to + i * point_stride_] = whole.of[i];
  }

  bool clamps_;
  Real low_, high_;
  const Real* known_;
  Value* merged_;
  Index points_, stride_, point_stride_, known_stride_, from_, to_;
  bool known_follows_;
};

}  // namespace spline
