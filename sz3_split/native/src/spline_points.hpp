// The arithmetic of one point of a spline stream, for the CPU and the GPU alike. The order of every
// floating-point operation is part of the format.
#pragma once

#include "spline_plan.hpp"

namespace spline {

template <class Real>
struct Ieee;

template <>
struct Ieee<float> {
  using Word = u32;
  static constexpr int kMantissaBits = 23;
  static constexpr float kSmallestNormal = 0x1p-126f;
  static constexpr float kLargest = 0x1.fffffep127f;
};

template <>
struct Ieee<double> {
  using Word = u64;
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
template <class Real>
using WordOf = typename Ieee<Real>::Word;

template <class Real>
SHARED WordOf<Real> bits_of(Real value) {
  return bit_cast<WordOf<Real>>(value);
}

// Codes are whole numbers held in floats, and are at most this large.
template <class Real>
SHARED Real largest_code() {
  return Real(u64{1} << (Ieee<Real>::kMantissaBits - 1));
}

// To the nearest whole number, ties to even, for anything up to largest_code(). Never -0.
template <class Real>
SHARED Real nearest(Real value) {
  return (value + 3 * largest_code<Real>()) - 3 * largest_code<Real>();
}

// The code of a value that is stored exactly is -0, which counts as 0 for its neighbours.
template <class Real>
SHARED bool is_escape(Real code) {
  return bits_of(code) == bits_of(-Real(0));
}

template <class Value>
SHARED Value to_value(RealOf<Value> real) {
  using Real = RealOf<Value>;
  if constexpr (Kind<Value>::kWhole) {
    return Value(clamped(real, -2 * largest_code<Real>(), 2 * largest_code<Real>()));
  } else {
    return real;
  }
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
  Real middle;
  Real differences[kWeights];
};

// `between` is the sum of the two nearest known points. `beside` is that sum one step to either
// side across a cross axis, added up.
template <class Real>
SHARED Features<Real> features_of(const Real (&taps)[kTaps], Real between, Real beside_first,
                                  Real beside_second) {
  const Real inner = taps[2] + taps[3], twice = between + between;
  return {Real(0.5) * inner,
          {(taps[1] + taps[4]) - inner, (taps[0] + taps[5]) - inner, beside_first - twice,
           beside_second - twice}};
}

// The black codes around a white point: along axes 1 and 2 at the same cell, and along the row.
template <class Real>
struct Neighbours {
  Real codes[kEchoes][2];

  SHARED Real sum(int k) const { return codes[k][0] + codes[k][1]; }
  SHARED float magnitude() const { return float((pair(0) + pair(1)) + pair(2)); }

 private:
  SHARED Real pair(int k) const { return absolute(codes[k][0]) + absolute(codes[k][1]); }
};

// Where a row's Neighbours are, in cells from the white point's own. The run has a 0 at either end.
struct NeighbourCells {
  Index offsets[kEchoes][2];

  SHARED NeighbourCells(const Pass& pass, const Axes& row)
      : offsets{{pass.side_cells(row, 1, -1), pass.side_cells(row, 1, 1)},
                {pass.side_cells(row, 2, -1), pass.side_cells(row, 2, 1)},
                {-row_parity(row), 1 - row_parity(row)}} {}

  template <class Real>
  SHARED Neighbours<Real> around(const Real* black) const {
    return {{{black[offsets[0][0]], black[offsets[0][1]]},
             {black[offsets[1][0]], black[offsets[1][1]]},
             {black[offsets[2][0]], black[offsets[2][1]]}}};
  }
};

constexpr int kWeightUnit = 256;
constexpr int kEchoUnit = 64;
constexpr int kCubicWeight = -kWeightUnit / 16;

// Predicts the points of one pass, and turns their codes into values.
template <class Value>
struct Predictor {
  using Real = RealOf<Value>;

  Real step;
  Real weights[kWeights];
  Real echoes[kEchoes];

  SHARED Predictor(const Pass& pass, Real tile_step) {
    const Real tight = tile_step * (Real(8) / Real(8 + pass.tightness));
    step = Kind<Value>::kWhole ? 2 * nearest(Real(0.5) * (greater(tight, Real(1)) - 1)) + 1 : tight;
    for (int k = 0; k < kWeights; ++k) {
      // With all weights 0 this is cubic interpolation, and the second keeps it exact for cubics.
      const int base = k == 0 ? kCubicWeight - 3 * pass.weights[1] : 0;
      weights[k] = Real(base + pass.weights[k]) / kWeightUnit;
    }
    for (int k = 0; k < kEchoes; ++k) echoes[k] = step * (Real(pass.echoes[k]) / kEchoUnit);
  }

  SHARED Real interpolate(const Features<Real>& at) const {
    return at.middle + ((weights[0] * at.differences[0] + weights[1] * at.differences[1]) +
                        (weights[2] * at.differences[2] + weights[3] * at.differences[3]));
  }

  // A white point's prediction. Its error tends to echo those of the black points around it.
  SHARED Real with_echoes(Real interpolated, const Neighbours<Real>& black) const {
    return interpolated +
           ((echoes[0] * black.sum(0) + echoes[1] * black.sum(1)) + echoes[2] * black.sum(2));
  }

  SHARED static Real settle(Real prediction) {
    return Kind<Value>::kWhole ? nearest(prediction) : prediction;
  }

  SHARED Real restore(Real prediction, Real code) const { return settle(prediction) + code * step; }
};

// The encoder's side of Predictor::restore. A hole is given as NaN, and takes its prediction.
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

  SHARED Result quantise(Real value, Real prediction) const {
    const Real settled = predictor.settle(prediction);
    const Real for_hole = absolute(settled) <= Ieee<Real>::kLargest ? settled + 0 : 0;
    const Real target = value == value ? value : for_hole;
    const Real steps = (target - settled) * per_step;
    const Real code = nearest(steps);
    const Real restored = predictor.restore(prediction, code);
    const bool close =
        (absolute(restored - target) < limit) | (bits_of(restored) == bits_of(target));
    const bool sound = close & (absolute(steps) < largest_code<Real>());
    return {sound ? code : -Real(0), sound ? restored : target};
  }
};

}  // namespace spline
