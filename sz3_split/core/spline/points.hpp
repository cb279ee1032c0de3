// The arithmetic of one point of a spline stream, for the CPU and the GPU alike. The order of every
// floating-point operation is part of the format.
#pragma once

#include "spline/passes.hpp"
#include "tile/numbers.hpp"

namespace spline {

template <class Real>
struct Ieee;

template <>
struct Ieee<float> {
  static constexpr int kMantissaBits = 23;
  static constexpr float kSmallestNormal = 0x1p-126f;
  static constexpr float kLargest = 0x1.fffffep127f;
};

template <>
struct Ieee<double> {
  static constexpr int kMantissaBits = 52;
  static constexpr double kSmallestNormal = 0x1p-1022;
  static constexpr double kLargest = 0x1.fffffffffffffp1023;
};

// Integers are predicted as floats of their width, which hold them exactly.
template <class Value>
struct Kind {
  using Real = Value;
  static constexpr bool kWhole = false;
};

template <>
struct Kind<i32> {
  using Real = float;
  static constexpr bool kWhole = true;
};

template <>
struct Kind<i64> {
  using Real = double;
  static constexpr bool kWhole = true;
};

template <class Value>
using RealOf = typename Kind<Value>::Real;

// Codes are whole numbers held in floats, and are smaller than this.
template <class Real>
SHARED Real largest_code() {
  return Real(u64{1} << (Ieee<Real>::kMantissaBits - 1));
}

// To the nearest whole number, ties to even, for anything up to largest_code(). Never -0.
template <class T, class Real = T>
SHARED T nearest(T value) {
  return (value + 3 * largest_code<Real>()) - 3 * largest_code<Real>();
}

// The code of a value that is stored exactly is -0, which counts as 0 for its neighbours.
template <class Real>
SHARED bool is_escape(Real code) {
  return bits_of(code) == bits_of(-Real(0));
}

// Continues a line `distance` points past its `end`, by a polynomial of order 1 or 2.
template <class Real>
SHARED Real extrapolate(Real end, Real inner, Real innermost, int distance, int order) {
  const Real slope = end - inner;
  const Real straight = end + Real(distance) * slope;
  if (order == 1) return straight;
  return straight + Real(distance * (distance + 1) / 2) * (slope - (inner - innermost));
}

// Point `i` of a line of `length` points, which may lie past either end.
template <class Line>
SHARED auto tap(Line line, Index length, Index i, int order) {
  const Index end = clamped<Index>(i, 0, length - 1);
  if (i == end || order == 0) return line(end);
  const int inward = i < 0 ? 1 : -1;
  return extrapolate(line(end), line(end + inward), line(end + order * inward),
                     int(end - i) * inward, order);
}

// What a fresh point is predicted from. On a constant field every difference is exactly 0.
template <class Real>
struct Features {
  Real inner, near, far;

  SHARED explicit Features(const Real (&taps)[kTaps])
      : inner(taps[2] + taps[3]),
        near((taps[1] + taps[4]) - inner),
        far((taps[0] + taps[5]) - inner) {}

  // How the field bends along the cross axis, from the inner sums one step to either side.
  SHARED Real bend(Real one_side, Real other_side) const {
    return (one_side + other_side) - (inner + inner);
  }
};

// The sums of the two black codes around a white point, along axes 1, 2 and 3.
template <class Real>
struct Neighbours {
  Real sums[kNeighbourWeights];
};

// Finds Neighbours, for rows that lie like this one. The black run has a 0 at either end.
struct Sides {
  Index cells[2][2];

  SHARED Sides(const Pass& pass, const Axes& row)
      : cells{{pass.side_cells(row, 1, -1), pass.side_cells(row, 1, 1)},
              {pass.side_cells(row, 2, -1), pass.side_cells(row, 2, 1)}} {}

  template <class Codes>
  SHARED auto around(Codes black, int parity) const {
    return Neighbours<decltype(+black[0])>{{black[cells[0][0]] + black[cells[0][1]],
                                            black[cells[1][0]] + black[cells[1][1]],
                                            black[0] + black[1 - 2 * parity]}};
  }
};

constexpr int kWeightUnit = 256;
constexpr int kNeighbourUnit = 64;
constexpr int kCubicWeight = -kWeightUnit / 16;

template <class Real>
struct Weights {
  Real of[kWeights];

  SHARED explicit Weights(const Pass& pass) {
    for (int k = 0; k < kWeights; ++k) {
      // With all weights 0 this is cubic interpolation, and the second keeps it exact for cubics.
      const int base = k == 0 ? kCubicWeight - 3 * pass.weights[1] : 0;
      of[k] = Real(base + pass.weights[k]) / kWeightUnit;
    }
  }

  SHARED bool heeds_bend() const { return of[2] != 0; }

  SHARED Real interpolate(const Features<Real>& at) const {
    return Real(0.5) * at.inner + (of[0] * at.near + of[1] * at.far);
  }

  // Only if heeds_bend(), and only for a point between two known ones.
  SHARED Real interpolate(const Features<Real>& at, Real bend) const {
    return interpolate(at) + of[2] * bend;
  }
};

// Turns the interpolations and the codes of one pass into values. T is Real, or a vector of them.
template <class Value>
struct Predictor {
  using Real = RealOf<Value>;

  Real step;
  Real neighbour_weights[kNeighbourWeights];

  SHARED Predictor(const Pass& pass, Real tile_step) : step(tile_step) {
    for (int k = 0; k < kNeighbourWeights; ++k)
      neighbour_weights[k] = step * (Real(pass.neighbour_weights[k]) / kNeighbourUnit);
  }

  // A white point's prediction. Its error tends to follow those of the black points around it.
  template <class T>
  SHARED T with_neighbours(T interpolated, const Neighbours<T>& black) const {
    return interpolated +
           ((neighbour_weights[0] * black.sums[0] + neighbour_weights[1] * black.sums[1]) +
            neighbour_weights[2] * black.sums[2]);
  }

  template <class T>
  SHARED static T settle(T prediction) {
    return Kind<Value>::kWhole ? nearest<T, Real>(prediction) : prediction;
  }

  template <class T>
  SHARED T restore(T prediction, T code) const {
    return settle(prediction) + code * step;
  }
};

// The encoder's side of Predictor::restore.
template <class Value>
struct Quantiser {
  using Real = RealOf<Value>;

  Predictor<Value> predictor;
  Real per_step;
  Real limit;  // An error that rounds to less than this is within the bound.

  struct Result {
    Real code, restored;
  };

  SHARED Quantiser(const Pass& pass, Real tile_step, Real error_limit)
      : predictor(pass, tile_step), per_step(1 / predictor.step), limit(error_limit) {}

  // A hole without an aim is given as NaN, and takes its prediction.
  SHARED Real aim(Real value, Real prediction) const {
    const Real settled = predictor.settle(prediction);
    return value == value ? value : absolute(settled) <= Ieee<Real>::kLargest ? settled + 0 : 0;
  }

  // The result if nothing goes wrong. Its code is sound only while below largest_code() in size.
  SHARED Result attempt(Real target, Real prediction) const {
    const Real code = nearest((target - predictor.settle(prediction)) * per_step);
    return {code, predictor.restore(prediction, code)};
  }

  SHARED Result quantise(Real target, Real prediction) const {
    const Result result = attempt(target, prediction);
    const bool within = absolute(result.restored - target) < limit;
    const bool close = within | (bits_of(result.restored) == bits_of(target));
    const bool sound = close & (absolute(result.code) < largest_code<Real>());
    return {sound ? result.code : -Real(0), sound ? result.restored : target};
  }
};

}  // namespace spline
