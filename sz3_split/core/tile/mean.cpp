#include "tile/mean.hpp"

#include <algorithm>
#include <cmath>

namespace {

// Of the mean magnitude. The promise is 1e-3, and the rest is left for rounding, also the reader's.
constexpr double kShare = 0.9e-3;
// A rewrite may take values from a finer grid to the coarsest, so the two moves share the promise.
constexpr double kShareOnCoarsestGrid = 0.75e-3, kShareOnFinerGrid = 0.2e-3;

constexpr int kMostShiftSteps = 12, kMostTriesForRoom = 3, kMostRetries = 10;

// Room for a shift takes at least this share of the bound, and so of the body's bytes.
constexpr double kLeastRoom = 1. / 50;
constexpr double kBytesPerPatch = 5;

// Values at a limit do not follow a shift, so more is needed than their mean error suggests.
constexpr double kRoomPerMeanError = 1.25, kRoomPerShift = 1.1;

// Errors that cancel but for chance leave another mean error in each attempt. This covers most.
constexpr double kRoomForChance = 1. / 256;
// A grid three times as fine leaves about a sixth of the mean error, or more.
constexpr double kGainPerLevel = 6;

bool is_on_grid(const Draft& draft) { return draft.payload.kind() == Kind::kGrid; }
bool is_whole(const Draft& draft) { return draft.payload.kind() == Kind::kIntegers; }

double share_for(const Draft& draft) {
  if (!is_on_grid(draft)) return kShare;
  return draft.retries == 0 ? kShareOnCoarsestGrid : kShareOnFinerGrid;
}

// A shift may push so many values past the bound before a tighter bound would cost less.
i64 misses_worth_room(const Draft& draft, i64 body_size) {
  const double room =
      is_whole(draft) ? greater(1 / (draft.work.bound + 1), kLeastRoom) : kLeastRoom;
  return i64(room * body_size / kBytesPerPatch);
}

// How far a grid's lower limit may rise. Whatever earlier writes have done, a value above the point
// that stands for 0 had a positive original, and so is within the bound of all up to the bound.
double room_above_zero(const Settings& settings, const Draft& draft) {
  const Type type = settings.type;
  const double low = to_double(type, draft.found.low), high = to_double(type, draft.found.high);
  if (!is_float(type) || settings.logscale || draft.has_stand_ins || low <= grid_zero(type))
    return 0;
  return std::min(0.75 * settings.bound, high) - low;
}

// How far the mean may move at least, by the survey.
double allowance_of(const Settings& settings, const Draft& draft) {
  if (draft.found.magnitudes == 0) return 0;
  return share_for(draft) * draft.found.magnitudes / draft.values() / magnitudes_per_unit(settings);
}

}  // namespace

double magnitudes_per_unit(const Settings& settings) {
  if (settings.logscale || !settings.is_lossy()) return 0;
  // A magnitude then counts up to 2048 bounds, which is more than any mean needs.
  return lesser(256 / settings.usual_error(), Traits<double>::kLargest);
}

void plan_mean_check(const Settings& settings, Draft& draft) {
  const bool is_certain =
      settings.logscale
          ? tolerance_of(settings).most <= share_for(draft) && settings.origin_size() == 0
          : settings.usual_error() <= allowance_of(settings, draft);
  if (!draft.payload.uses_codec() || is_certain) return;
  Work& work = draft.work;
  const double allowance = allowance_of(settings, draft) - draft.rounding;
  const bool has_sum = settings.compressor == Compressor::kSpline && allowance > 0 &&
                       0x1p-80 < work.bound && work.bound < 0x1p100;
  if (has_sum) {
    work.error_unit = std::ldexp(1, std::ilogb(work.bound) - 13);
    work.error_allowance = draft.values() * greater(allowance / work.error_unit - 0.5, 0.25);
  }
  draft.needs_guard |=
      !has_sum || (settings.effort == Effort::kFast && allowance < work.error_unit);
  draft.mean_check = draft.needs_guard ? MeanCheck::kByGuard : MeanCheck::kByCodec;
}

MeanVerdict judge_by_codec(const Settings& settings, const Draft& draft, i64 errors, i64 patches) {
  const double unit = draft.work.error_unit, error = unit * errors / draft.values();
  const double doubt = unit / 2 + draft.rounding + 2 * settings.bound * patches / draft.values();
  const double excess = (absolute(error) + doubt) / allowance_of(settings, draft);
  if (excess <= 1) return {};
  return {false, excess, -error * (kRoomPerMeanError / kRoomPerShift)};
}

Payload shifted(const Settings& settings, const Draft& draft, double shift) {
  Payload payload = draft.payload;
  if (!is_on_grid(draft)) {
    payload.set_shift(shift);
  } else if (shift > 0) {
    payload.low = nearest_bits(settings.type, to_double(settings.type, payload.low) + shift);
  }
  return payload;
}

MeanTally tally_for(const Settings& settings, const Draft& draft, const Payload& payload) {
  if (draft.mean_check != MeanCheck::kByGuard) return {};
  const u64 low = payload.low, high = payload.high;
  const double largest = std::max(-to_double(settings.type, low), to_double(settings.type, high));
  // No term is more than twice the largest value, and no sum may pass 2^63.
  const int bits = std::min(40, 60 - bit_length(draft.values()));
  // A grid's earlier writes have spent the share of the values that lie on it already.
  return {std::ldexp(1, std::min(bits - std::ilogb(largest), 1000)), settings.origin_size(),
          is_on_grid(draft), low, high};
}

ShiftSearch::ShiftSearch(const Settings& settings, const Draft& draft, const Comparison& unshifted,
                         i64 body_size)
    : share_(share_for(draft)),
      most_misses_(unshifted.misses - unshifted.stand_ins + misses_worth_room(draft, body_size)),
      latest_errors_(unshifted.errors) {
  const double per_unit = tally_for(settings, draft, draft.payload).per_unit;
  // The rounding of the terms is lost in kShare's margin, unless the tile is huge or its values
  // tiny.
  rounding_ = draft.values() > 1 << 22 || per_unit == 0x1p1000 ? draft.values() / 2. : 0;
  largest_shift_ = is_on_grid(draft) ? room_above_zero(settings, draft) : draft.full_bound;
  if (draft.mean_check == MeanCheck::kByGuard) verdict_.excess = excess_of(unshifted);
  verdict_.holds = verdict_.excess <= 1;
  is_over_ = verdict_.holds || (is_on_grid(draft) && !(largest_shift_ > 0 && unshifted.errors < 0));
  if (is_over_) return;
  const u32 dropped_bits = transform_of(settings.type, draft.payload).dropped_bits;
  choose_next(settings.logscale ? unshifted.magnitudes
                                : std::ldexp(per_unit * draft.values(), dropped_bits));
}

double ShiftSearch::excess_of(const Comparison& comparison) const {
  const double moved = absolute(double(comparison.errors)) + rounding_;
  return moved == 0 ? 0 : moved / (share_ * comparison.magnitudes);
}

void ShiftSearch::record(const Comparison& latest) {
  const double shift = next_, slope = (latest.errors - latest_errors_) / (shift - latest_shift_);
  const bool has_room = latest.misses - latest.stand_ins <= most_misses_;
  if (has_room && excess_of(latest) <= 1) {
    verdict_ = {true, 0, shift};
    is_over_ = true;
    return;
  }
  latest_shift_ = shift;
  latest_errors_ = latest.errors;
  choose_next(slope);
  if (!has_room) verdict_.shift = absolute(next_) > absolute(shift) ? next_ : shift;
  is_over_ |= !has_room || ++steps_ == kMostShiftSteps;
}

// The sum of the errors rises with the shift, in stretches that are straight or level.
void ShiftSearch::choose_next(double slope) {
  (latest_errors_ < 0 ? too_low_ : too_high_) = latest_shift_;
  double shift = slope > 0 ? latest_shift_ - latest_errors_ / slope : 4 * latest_shift_;
  // A nearly level stretch would send the secant much too far.
  const double reach =
      latest_shift_ == 0 ? largest_shift_ : std::min(4 * absolute(latest_shift_), largest_shift_);
  shift = clamped(shift, -reach, reach);
  if (!(too_low_ < shift && shift < too_high_)) shift = too_low_ / 2 + too_high_ / 2;
  is_over_ = !(too_low_ < shift && shift < too_high_);
  if (!is_over_) next_ = shift;
}

void tighten(const Settings& settings, const MeanVerdict& verdict, Draft& draft) {
  if (++draft.retries > kMostRetries) return draft.give_up();
  if (is_on_grid(draft)) {
    int levels = 1;
    for (double left = verdict.excess; left > kGainPerLevel && levels < 4; left /= kGainPerLevel)
      ++levels;
    while (levels > 0 && !refine_grid(settings, draft.found, levels, draft)) --levels;
    if (levels == 0) draft.give_up();
    return;
  }
  Work& work = draft.work;
  const double full = draft.full_bound, room = kRoomPerShift * absolute(verdict.shift);
  if (draft.mean_check == MeanCheck::kByCodec) {
    work.bound = full - clamped(room, kRoomForChance * full, full / 2);
    if (is_whole(draft)) work.bound = std::max(std::floor(work.bound), std::min(full, 1.0));
  } else if (draft.retries <= kMostTriesForRoom && full - work.bound < room && room <= full / 2) {
    work.bound = is_whole(draft) ? std::floor(full - room) : full - room;
  } else {
    // Under `psnr` it is the step that limits most errors.
    const double usual = work.step > 0 ? std::min(work.bound, work.step / 2) : work.bound;
    work.bound = is_whole(draft) ? std::floor(0.7 * usual) : usual / 2;
  }
  draft.mean_check = MeanCheck::kByGuard;
  draft.needs_guard = true;
}
