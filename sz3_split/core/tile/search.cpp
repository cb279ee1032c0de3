#include "tile/search.hpp"

#include <cmath>

namespace {

// Where every value needs a code, errors are even over a step, and their RMS is 1 / sqrt(12) of it.
constexpr double kStepPerRms = 3.42;

// The search aims at 0.1 dB above the target, and takes anything up to 0.35 dB.
constexpr double kAim = 0.977, kCloseEnough = 0.923;
constexpr int kMostAttempts = 7;

}  // namespace

Search::Search(const Settings& settings, const Transform& transform, const Work& work)
    : next_(work),
      largest_step_(lesser(2 * work.bound + 1 * (transform.kind == Kind::kIntegers),
                           Traits<double>::kLargest)) {
  if (settings.compressor == Compressor::kSpline && settings.rms_bound > 0)
    next_.step =
        lesser(std::ldexp(kStepPerRms * settings.rms_bound, -int(transform.shift)), largest_step_);
}

void Search::record(const Attempt& attempt) {
  const bool is_better =
      attempt.passes() && (!best_.passes() || attempt.body.size < best_.body.size);
  if (attempts_++ == 0 || is_better) best_ = attempt;
  const bool is_close =
      attempt.passes() && (attempt.share >= kCloseEnough || next_.step >= largest_step_);
  is_over_ = next_.step == 0 || is_close || attempts_ == kMostAttempts;
  if (!is_over_) choose_step(attempt);
}

// The secant method, on logarithms. The squared error grows with the square of the step where all
// values need codes, and more slowly where most codes are 0.
void Search::choose_step(const Attempt& attempt) {
  const Point own{logarithm(next_.step), logarithm(greater(attempt.share, 0x1p-20))};
  (attempt.passes() ? passing_ : failing_) = own.step;
  const double slope = attempts_ > 1       ? (own.share - latest_.share) / (own.step - latest_.step)
                       : own.share < -0.15 ? 1.3
                                           : 1.8;
  latest_ = own;
  // The last attempt must pass, if none has yet.
  const double aim = attempts_ + 1 == kMostAttempts && !best_.passes() ? kAim / 2 : kAim;
  double step = own.step + (logarithm(aim) - own.share) / clamped(slope, 0.5, 3.0);
  if (!(passing_ < step && step < failing_)) step = (passing_ + failing_) / 2;
  next_.step = clamped(exponential(step), Traits<double>::kSmallest, largest_step_);
}
