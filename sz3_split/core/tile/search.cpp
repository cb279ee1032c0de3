#include "tile/search.hpp"

#include <algorithm>
#include <cmath>

namespace {

// Where every value needs a code, errors are even over a step, and their RMS is 1 / sqrt(12) of it.
// Where many codes are 0, the error may be a little more, or far less.
constexpr double kStepPerRms = 3.42;

// The search aims at 0.1 dB above the target, and takes anything up to 0.35 dB.
constexpr double kAim = 0.977, kCloseEnough = 0.923;
constexpr int kMostAttempts = 7;

// A pilot takes a 32nd of a tile. Its share is rough, so it aims at the middle of what is taken.
constexpr int kPilotHalvings = 5;
constexpr i64 kSmallestTileForPilot = 1 << 19;
constexpr double kPilotAim = 0.96;
// A smaller share may only mean that the pilot has met a quiet part of the tile.
constexpr double kLeastPilotShare = 0.22;

bool seeks_step(const Settings& settings) {
  return settings.compressor == Compressor::kSpline && settings.rms_bound > 0;
}

// The squared error grows with the square of the step where all values need codes, and more slowly
// where most codes are 0. This is the power to expect, from the logarithm of a first share.
double usual_slope(double share) { return share < -0.15 ? 1.3 : 1.8; }

double step_per_rms(std::optional<double> pilot_share) {
  if (!pilot_share) return kStepPerRms;
  const double share = logarithm(greater(*pilot_share, kLeastPilotShare));
  return kStepPerRms * exponential((logarithm(kPilotAim) - share) / usual_slope(share));
}

}  // namespace

std::optional<View> pilot_of(const Settings& settings, const View& tile) {
  if (!seeks_step(settings) || tile.size() < kSmallestTileForPilot) return {};
  View middle = tile;
  for (int i = 0; i < kPilotHalvings; ++i) {
    const int longest = std::max_element(middle.shape, middle.shape + kAxes) - middle.shape;
    middle.data += middle.shape[longest] / 4 * middle.strides[longest];
    middle.shape[longest] /= 2;
  }
  return middle;
}

Search::Search(const Settings& settings, const Transform& transform, const Work& work,
               std::optional<double> pilot_share)
    : next_(work),
      largest_step_(lesser(2 * work.bound + 1 * (transform.kind == Kind::kIntegers),
                           Traits<double>::kLargest)) {
  if (!seeks_step(settings)) return;
  const double step = step_per_rms(pilot_share) * settings.rms_bound;
  next_.step = lesser(std::ldexp(step, -int(transform.dropped_bits)), largest_step_);
}

void Search::record(const Attempt& attempt) {
  const bool is_close = attempt.passes() && attempt.share >= kCloseEnough;
  const bool is_better =
      attempt.passes() && (is_close || !best_.passes() || attempt.body.size() < best_.body.size());
  if (attempts_++ == 0 || is_better) best_ = attempt;
  const bool is_coarsest = attempt.passes() && next_.step >= largest_step_;
  is_over_ = next_.step == 0 || is_close || is_coarsest || attempts_ == kMostAttempts;
  if (!is_over_) choose_step(attempt);
}

// The secant method, on logarithms.
void Search::choose_step(const Attempt& attempt) {
  const Point own{logarithm(next_.step), logarithm(greater(attempt.share, 0x1p-20))};
  (attempt.passes() ? passing_ : failing_) = own.step;
  const double slope = attempts_ > 1 ? (own.share - latest_.share) / (own.step - latest_.step)
                                     : usual_slope(own.share);
  latest_ = own;
  // The last attempt must pass, if none has yet.
  const double aim = attempts_ + 1 == kMostAttempts && !best_.passes() ? kAim / 2 : kAim;
  double step = own.step + (logarithm(aim) - own.share) / clamped(slope, 0.5, 3.0);
  if (!(passing_ < step && step < failing_)) step = (passing_ + failing_) / 2;
  next_.step = clamped(exponential(step), Traits<double>::kSmallest, largest_step_);
}
