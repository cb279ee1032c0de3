// From a point's interpolation to its value, for the CPU and the GPU alike. The order of every
// floating-point operation is part of the format. T is a Real, or a vector of them.
//
// A point's residual is its value less its interpolation. It tends to follow the residuals of the
// points above and behind it. What is left then tends to follow the codes beside it, so within a
// row the even points go first, and the odd ones look at the codes on either side.
#pragma once

#include "spline/header.hpp"

namespace spline {

constexpr int kNeighbourUnit = 64;

// An odd point sees no code past a multiple of this, from the start of its brick's row.
constexpr int kSideReach = 2 * kStepCodes;

template <class Real>
SHARED Real step_of(const Pass& pass, Real tile_step, bool is_whole) {
  const Real step = tile_step * (Real(kDivisorUnit) / Real(kDivisorUnit + pass.step_divisor));
  return is_whole ? greater(step, Real(1)) : step;
}

template <class Real, bool kWhole>
struct Predictor {
  Real step, low, high;
  Real neighbour_weights[kNeighbours], side_weight;

  SHARED Predictor(const Pass& pass, Real tile_step, Real least, Real greatest)
      : step(step_of(pass, tile_step, kWhole)),
        low(least + 0),
        high(greatest + 0),
        side_weight(step * (Real(pass.side_weight) / kNeighbourUnit)) {
    for (int k = 0; k < kNeighbours; ++k)
      neighbour_weights[k] = Real(pass.neighbour_weights[k]) / kNeighbourUnit;
  }

  // A residual counts as 0 outside the brick, at an escape, and in a pass that heeds none.
  template <class T>
  SHARED T with_neighbours(T interpolated, T above, T behind, T both) const {
    return interpolated + ((neighbour_weights[0] * above + neighbour_weights[1] * behind) +
                           neighbour_weights[2] * both);
  }

  template <class T>
  SHARED T with_sides(T guess, T left_code, T right_code) const {
    return guess + side_weight * (left_code + right_code);
  }

  // Makes a guess one of the values that the tile can hold.
  template <class T>
  SHARED T settle(T guess) const {
    const T within = clamped_number(guess, low - T{}, high - T{});
    return kWhole ? nearest<Real>(within) : within;
  }

  template <class T>
  SHARED T restore(T prediction, T code) const {
    return settle(prediction + code * step);
  }
};

// The encoder's side of Predictor::restore.
template <class Real, bool kWhole>
struct Quantiser : Predictor<Real, kWhole> {
  Real per_step;
  Real limit;      // An error that rounds to less than this is within the bound.
  Real dead_zone;  // Where the bound leaves room, a 0 is worth a somewhat larger error.

  template <class T>
  struct Result {
    T code, value;
  };

  SHARED Quantiser(const Predictor<Real, kWhole>& predictor, Real error_limit)
      : Predictor<Real, kWhole>(predictor),
        per_step(1 / predictor.step),
        limit(error_limit),
        dead_zone(lesser(Real(0.65) * predictor.step, limit)) {}

  // The result if nothing goes wrong.
  template <class T>
  SHARED Result<T> attempt(T target, T prediction) const {
    const T error = target - prediction;
    const T code = absolute(error) < dead_zone ? T{} : nearest<Real>(error * per_step);
    return {code, this->restore(prediction, code)};
  }

  // A hole without an aim is given as NaN, and takes its prediction.
  template <class T>
  SHARED Result<T> quantise(T given, T prediction) const {
    const T target = given == given ? given : this->restore(prediction, T{});
    const Result<T> result = attempt(target, prediction);
    const auto is_close = (absolute(result.value - target) < limit) |
                          (pattern_of(result.value) == pattern_of(target));
    const auto is_sound = is_close & (absolute(result.code) < largest_code<Real>());
    return {is_sound ? result.code : -T{}, is_sound ? result.value : target};
  }
};

}  // namespace spline
