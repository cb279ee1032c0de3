// Keeps a tile's mean, and so its array's, within a thousandth of the mean magnitude.
//
// Most tiles need no more than a look at their sums. Where errors have one sign, as near a floor,
// the decoder adds a shift that cancels them. If the bound leaves no room for that, the tile is
// coded again with a tighter one.
//
// The difference form first tries to move its grid, which needs no room; see tile/differences.cpp.
//
// A rewritable grid's points must stay where they are. But positive values fill only half of the
// cell around 0, so there the shift raises the lower limit instead. If that does not help, the grid
// gets finer.
#pragma once

#include "tile/draft.hpp"

// For the survey's sum of magnitudes.
double magnitudes_per_unit(const Settings& settings);

// Chooses the cheapest check that is sound for a draft with a recipe.
void plan_mean_check(const Settings& settings, Draft& draft);

// What a check has found.
struct MeanVerdict {
  bool holds = true;
  double excess = 0;  // How many times too far the mean has moved.
  // The shift that keeps the mean. If that does not hold, it is an estimate for which the bound
  // left no room, or 0 if no shift would help.
  double shift = 0;
};

// From the sum of errors that spline has given, whatever so many patches do to it.
MeanVerdict judge_by_codec(const Settings& settings, const Draft& draft, i64 errors, i64 patches);

// The draft's payload with a shift, which may be 0.
Payload shifted(const Settings& settings, const Draft& draft, double shift);

// For the guard's sums, with that payload.
MeanTally tally_for(const Settings& settings, const Draft& draft, const Payload& payload);

// Looks for a shift, by the secant method. The guard compares the tile once for each step.
class ShiftSearch {
 public:
  // `unshifted` is the guard's first comparison, and `body_size` that of the codec's stream.
  ShiftSearch(const Settings& settings, const Draft& draft, const Comparison& unshifted,
              i64 body_size);

  bool is_over() const { return is_over_; }
  double next() const { return next_; }
  void record(const Comparison& latest);

  // If it holds, it is of the latest comparison.
  const MeanVerdict& verdict() const { return verdict_; }

 private:
  double excess_of(const Comparison& comparison) const;
  void choose_next(double slope);

  double share_, rounding_, largest_shift_;
  bool is_over_;
  i64 most_misses_;
  int steps_ = 0;
  MeanVerdict verdict_;
  double latest_shift_ = 0, latest_errors_, next_ = 0;
  // The closest shifts on either side.
  double too_low_ = -__builtin_inf(), too_high_ = __builtin_inf();
};

// Changes the recipe of a draft whose mean did not hold. In the end, that makes it lossless.
void tighten(const Settings& settings, const MeanVerdict& verdict, Draft& draft);
