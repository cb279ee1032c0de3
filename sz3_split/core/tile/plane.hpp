// The bound, the step and the shift of one plane, under the mode `detail`.
#pragma once

#include <cmath>

#include "tile/settings.hpp"

namespace detail {

using planes::Scaling, planes::Sums;

// How far the work may reach from 0, so that its rounding takes little of the bound.
constexpr u64 kNarrowReach = 1 << 17, kWideReach = u64{1} << 45;

// Of the mean magnitude. The promises are 1e-3 for a tile and 3e-3 for a plane.
constexpr double kShareOfTile = 0.9e-3, kShareOfPlane = 2.7e-3;
// Of a plane's bound, where chance alone might move its mean too far.
constexpr double kRoomForChance = 0.02;

class Plane {
 public:
  Plane(const Settings& settings, const Sums& found, double sums_from)
      : found_(found), mean_(sums_from + found.sum / found.count) {
    if (found.count == 0 || (found.low == found.high && found.low != 0)) {
      mean_ = found.count ? found.low : 0;
      return;
    }
    const Type type = settings.type;
    // Sums of squares round, and the bound must not gain by that.
    bound_ = Scaling::number_in(Scaling::upper_half(
        lesser(settings.bound * found.detail * (1 - 0x1p-24), Traits<double>::kLargest)));
    const double size = greater(-found.low, found.high), useful = lesser(bound_, 2 * size);
    // Rounding to the nearest value at most doubles an error.
    budget_ = is_float(type) ? greater(useful - 0.51 * spacing_at(type, size), 0.49 * useful)
                             : std::floor(useful) + 0.49;
    budget_ -= size * 0x1p-51;
    step_ = is_mean_certain() ? budget_ : budget_ * (1 - kRoomForChance);
    if (!(0x1p-900 < step_ && size < 0x1p900 && reach() < kWideReach / 2)) make_exact();
  }

  Scaling scale() const {
    return {mean_ + shift_, Scaling::upper_half(step_), Scaling::upper_half(bound_)};
  }

  // From which the work is made.
  Scaling unshifted() const { return {mean_, Scaling::upper_half(step_), 0}; }

  double bound() const { return bound_; }
  double magnitudes() const { return found_.magnitudes; }
  i64 patches() const { return std::isnan(mean_) ? found_.count : 0; }

  // In steps.
  double reach() const {
    return step_ > 0 ? greater(found_.high - mean_, mean_ - found_.low) / unshifted().step() : 0;
  }

  bool is_mean_certain() const { return bound_ * found_.count <= kShareOfTile * magnitudes(); }

  // Moves the plane against these errors. Returns false if its step leaves no room for that.
  bool shift_against(double errors) {
    // Values at a limit do not follow a shift, which the one before shows.
    const double slope = (errors - latest_errors_) / (shift_ - latest_shift_);
    const bool is_known = shift_ != latest_shift_ && slope > found_.count / 16;
    wanted_shift_ = shift_ - errors / (is_known ? slope : found_.count);
    latest_shift_ = shift_, latest_errors_ = errors;
    if (!(absolute(wanted_shift_) <= budget_ - step_)) return false;
    shift_ = wanted_shift_;
    return true;
  }

  // For another attempt. At first it makes just room for the shift.
  void tighten(bool is_first) {
    const double with_room = budget_ - 1.5 * absolute(wanted_shift_);
    step_ = is_first && step_ / 2 < with_room && with_room < step_ ? with_room : step_ / 2;
    if (!(reach() < kWideReach / 2)) make_exact();
  }

  void forget_shifts() { shift_ = latest_shift_ = wanted_shift_ = 0; }

 private:
  static double spacing_at(Type type, double size) {
    return with_type(type, [=](auto like) -> double {
      using Limits = Traits<decltype(like)>;
      if constexpr (Limits::kFloat)
        return greater<double>(size * Limits::kEpsilon, Limits::kSmallest);
      return 1;
    });
  }

  void make_exact() { mean_ = not_a_number<double>(), bound_ = budget_ = step_ = 0; }

  Sums found_;
  double mean_, bound_ = 0, step_ = 0;
  double budget_ = 0;  // What the step and the shift may add up to.
  double shift_ = 0, wanted_shift_ = 0, latest_shift_ = 0, latest_errors_ = 0;
};

}  // namespace detail
