// How a fresh point is interpolated from the known ones, for the CPU and the GPU alike. The order
// of every floating-point operation is part of the format. T is a Real, or a vector of them.
#pragma once

#include "spline/passes.hpp"

namespace spline {

// Continues a line `distance` points past its `end`, by a polynomial of order 1 or 2.
template <class Real, class T>
SHARED T extrapolate(T end, T inner, T innermost, int distance, int order) {
  const T slope = end - inner;
  const T straight = end + Real(distance) * slope;
  if (order == 1) return straight;
  return straight + Real(distance * (distance + 1) / 2) * (slope - (inner - innermost));
}

// Point `i` of a line of `length` points, which may lie past either end.
template <class Line>
SHARED auto tap(Line line, Index length, Index i, int order) {
  const Index end = clamped<Index>(i, 0, length - 1);
  if (i == end || order == 0) return line(end);
  const int inward = i < 0 ? 1 : -1;
  return extrapolate<decltype(+line(0))>(line(end), line(end + inward), line(end + order * inward),
                                         int(end - i) * inward, order);
}

// Writes so many points past one end of a dense row.
template <int kCount, class Real>
SHARED void extend_row(Real* end, int outward, int order) {
  const Real last = end[0], inner = end[-outward * (order > 0)], innermost = end[-outward * order];
  UNROLLED
  for (int distance = 1; distance <= kCount; ++distance)
    end[distance * outward] = order ? extrapolate<Real>(last, inner, innermost, distance, order) : last;
}

// The differences from which a point is interpolated. On a constant field each is exactly 0.
//
//   tap   0   1   2 . 3   4   5      inner = 2 + 3, outer = 1 + 4; the dot is the fresh point
template <class T, int kCount>
struct Terms {
  T inner;
  T of[kCount];

  SHARED void take_line(const T (&taps)[kTaps]) {
    inner = taps[2] + taps[3];
    of[0] = (taps[1] + taps[4]) - inner;
    of[1] = (taps[0] + taps[5]) - inner;
  }

  // How the field bends across the line. beside(cross axis, side, tap) is the known point next to a
  // tap. A bend counts only where its taps lie within the lattice, so they need no extrapolation.
  template <class Beside, class Mask>
  SHARED void take_bends(const T (&taps)[kTaps], Beside beside, Mask has_inner, Mask has_outer) {
    [[maybe_unused]] const auto bend = [&](int cross, int one, int other, Mask counts,
                                           T less) INLINED {
      const T own = taps[one] + taps[other];
      const T found = ((beside(cross, 0, one) + beside(cross, 0, other)) +
                       (beside(cross, 1, one) + beside(cross, 1, other))) -
                      (own + own);
      return counts ? found - less : T{};
    };
    if constexpr (kCount >= kUsualWeights) of[2] = bend(0, 2, 3, has_inner, T{});
    if constexpr (kCount == kWideWeights) {
      of[3] = bend(1, 2, 3, has_inner, T{});
      of[4] = bend(0, 1, 4, has_outer, of[2]);
      of[5] = bend(1, 1, 4, has_outer, of[3]);
    }
  }
};

constexpr int kWeightUnit = 1024;

template <class Real, int kWeights>
struct Weights {
  static constexpr int kCount = kWeights;

  Real of[kCount];

  Weights() = default;

  SHARED explicit Weights(const PassShape& pass) {
    for (int k = 0; k < kCount; ++k) {
      // With all weights 0 this is cubic interpolation, and the second keeps it exact for cubics.
      const int base = k == 0 ? -kWeightUnit / 16 - 3 * pass.weights[1] : 0;
      of[k] = Real(base + pass.weights[k]) / kWeightUnit;
    }
  }

  template <class T>
  SHARED T interpolate(const Terms<T, kCount>& terms) const {
    T guess = Real(0.5) * terms.inner + (of[0] * terms.of[0] + of[1] * terms.of[1]);
    UNROLLED
    for (int k = kLineWeights; k < kCount; ++k) guess += of[k] * terms.of[k];
    return guess;
  }
};

// Calls body with the Weights that a pass uses.
template <class Real, class Body>
SHARED void with_weights(const PassShape& pass, Body body) {
  if (pass.weight_count() == kLineWeights) return body(Weights<Real, kLineWeights>(pass));
  if (pass.weight_count() == kUsualWeights) return body(Weights<Real, kUsualWeights>(pass));
  body(Weights<Real, kWideWeights>(pass));
}

}  // namespace spline
