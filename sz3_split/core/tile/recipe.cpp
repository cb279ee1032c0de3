#include "tile/recipe.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace {

// Left unused of a bound on logarithms, so that a check with anyone's float64 logarithm passes.
constexpr double kLogMargin = 0x1p-41;
// Up to this bound on logarithms, no value returns at under half of its size.
constexpr double kLoosestPlainLogBound = 0.5;

// The most that rounding a result of this size to the type can add to an error, over that size.
double relative_spacing(Type type, double size) {
  return with_type(type, [=](auto value) {
    using Limits = Traits<decltype(value)>;
    if constexpr (Limits::kFloat) {
      return std::max<double>(Limits::kEpsilon, Limits::kSmallest / size);
    } else {
      return 1 / size;
    }
  });
}

// A codec's share of a bound. Half is always enough for the rounding that follows it, since
// rounding to the nearest at most doubles an error.
double less_rounding(double bound, double rounding) {
  return std::max(bound - rounding, bound / 2);
}

void take_logarithms(const Settings& settings, double least_size, Recipe& recipe) {
  Work& work = recipe.work;
  work.high = logarithm(std::max(-work.low, work.high));
  work.low = logarithm(least_size);
  const double reach = std::max({-work.low, work.high, 1.0});
  const bool is_narrow = reach * 0x1p-17 <= settings.bound;
  const double short_error = reach * 0x1p-23 + kShortError;
  const bool is_short =
      short_error <= 0x1p-7 * settings.bound && reach + settings.bound < kShortReach;
  const double own_error = is_short ? short_error : reach * (is_narrow ? 0x1p-23 : 0x1p-52);
  const double rounding =
      (own_error + 2 * kLogMargin) + relative_spacing(settings.type, least_size);
  work.bound = std::min(less_rounding(settings.bound, rounding), reach);
  recipe.may_round_too_far = !(is_float(settings.type) && rounding < settings.bound / 2 &&
                               settings.bound < kLoosestPlainLogBound);
  recipe.payload.flags = u32(is_narrow ? Kind::kLog32 : Kind::kLog64);
  if (is_short) recipe.payload.flags |= Payload::kShortExponential;
}

// Brings float64 into float32, for twice the values a vector, where that takes at most 1/512 of the
// bound. That allows a range of 30,000 bounds.
void try_narrowing(Recipe& recipe) {
  Work& work = recipe.work;
  if (!(0x1p-100 < work.bound && work.bound < 0x1p100)) return;
  // No value, coded or decoded, then comes near the subnormals.
  const double floor = std::ldexp(4, std::ilogb(work.bound));
  const double reach = work.high - work.low + floor;
  const double magnitude = std::max(-work.low, work.high) + floor;
  const double rounding = reach * (0x1p-24 + 0x1p-40) + magnitude * 0x1p-50;
  if (rounding > 0x1p-9 * work.bound) return;
  recipe.payload.flags = u32(Kind::kNarrowed);
  recipe.payload.offset = work.low - floor;
  work.bound -= recipe.rounding = rounding;
}

void take_floats(const Settings& settings, Recipe& recipe) {
  Work& work = recipe.work;
  const double magnitude = std::max(-work.low, work.high);
  work.bound = std::min(settings.bound, magnitude);
  if (width_of(settings.type) == 2) {
    // The codec works on float32, and its results are rounded.
    const double binade = std::ldexp(1, std::ilogb(magnitude));
    const double spacing = binade * relative_spacing(settings.type, binade);
    recipe.rounding = spacing / 2 + work.bound * 0x1p-40;
    work.bound = less_rounding(work.bound, recipe.rounding);
  }
  if (width_of(settings.type) == 8 && settings.compressor == Compressor::kSpline)
    try_narrowing(recipe);
}

void take_integers(const Settings& settings, Recipe& recipe) {
  recipe.payload.flags = u32(Kind::kIntegers);
  const Transform transform = transform_of(settings.type, recipe.payload);
  // The bits that are dropped take their share of the bound.
  const auto errors = static_cast<unsigned __int128>(std::min(settings.bound, 0x1p100)) + 1;
  const auto errors_left = errors >> transform.dropped_bits;
  if (errors_left == 0) recipe.payload.flags = u32(Kind::kLossless);
  const u64 bound = std::min<unsigned __int128>(errors_left - 1, transform.span);
  recipe.work = {double(bound), 0, double(transform.span), 0, {}, 0, 0};
  if (transform.dropped_bits > 0) recipe.rounding = __builtin_inf();
}

// It must follow from the settings alone. The guard patches where rounding to the type takes more
// than is left for it here.
double coarsest_step(const Settings& settings) {
  const double bound = std::min(settings.bound, 0x1p1000);
  return is_float(settings.type) || settings.logscale ? bound * (2 - 0x1p-7)
                                                      : 2 * std::floor(bound) + 1;
}

// All small values go to a grid's point at 0, but in another chunk 0 may be a marker. So that point
// moves off it, if the bound leaves room.
double shift_off_zero(const Settings& settings, const Payload& grid) {
  const bool has_zero = grid.offset <= 0 && 0 <= grid.offset + grid.span;
  if (!is_float(settings.type) || settings.logscale || !has_zero) return 0;
  return grid_zero(settings.type) < 0x1p-10 * settings.bound ? grid_zero(settings.type) : 0;
}

// The most that rounding a grid's point to the type can move it, or its logarithm.
double spacing_on_grid(const Settings& settings, const Survey& found) {
  const Type type = settings.type;
  if (settings.logscale) return relative_spacing(type, found.least_size / 2);
  const double reach =
      std::max(-to_double(type, found.low), to_double(type, found.high)) + settings.bound;
  return reach * relative_spacing(type, reach);
}

void lay_grid(const Settings& settings, const Survey& found, double step, Recipe& recipe) {
  double low = to_double(settings.type, found.low), high = to_double(settings.type, found.high);
  if (settings.logscale) high = logarithm(std::max(-low, high)), low = logarithm(found.least_size);
  Payload& payload = recipe.payload;
  payload.step = step;
  payload.offset = grid_index(low, step);
  payload.span = u64(std::max(grid_index(high, step) - payload.offset, 0.0));
  recipe.work = {0, 0, double(payload.span), 0, recipe.work.style, 0, 0};
  // The coarsest step leaves 2^-8 of the bound, of which shift_off_zero may take a quarter.
  const bool is_exact = !is_float(settings.type) && !settings.logscale && step == std::floor(step);
  const bool has_room = settings.logscale
                            ? spacing_on_grid(settings, found) + kLogMargin < 0x1p-10 * step &&
                                  settings.bound < kLoosestPlainLogBound
                            : spacing_on_grid(settings, found) < 0x1p-10 * step;
  const bool is_in_reach = std::max(-low, high) < std::min(0x1p40 * step, 0x1p52);
  recipe.may_round_too_far = !((is_exact || has_room) && is_in_reach);
}

}  // namespace

Recipe recipe_for(const Settings& settings, const Survey& found, const Missing& missing) {
  const Type type = settings.type;
  const double low = to_double(type, found.low), high = to_double(type, found.high);
  Recipe recipe{};
  recipe.work.low = low;
  recipe.work.high = high;
  recipe.kept = kept_within(settings, found);
  recipe.payload.low = found.low;
  recipe.payload.high = found.high;
  if (found.low == found.high) {
    recipe.payload.flags = u32(Kind::kConstant);
    return recipe;
  }

  recipe.needs_signs = settings.takes_logarithms() && low < 0;
  if (settings.is_rewritable) {
    recipe.payload.flags = u32(Kind::kGrid) | (settings.logscale ? Payload::kLogarithmicGrid : 0u);
    lay_grid(settings, found, coarsest_step(settings), recipe);
    recipe.payload.set_shift(shift_off_zero(settings, recipe.payload));
  } else if (settings.is_detail) {
    recipe.payload.flags = u32(Kind::kPlain) | Payload::kScaled;
  } else if (settings.takes_logarithms()) {
    take_logarithms(settings, found.least_size, recipe);
  } else if (is_float(type)) {
    take_floats(settings, recipe);
  } else {
    take_integers(settings, recipe);
  }
  if (!recipe.payload.uses_codec()) return recipe;
  recipe.work.style = {settings.effort == Effort::kHigh, settings.rms_bound > 0};
  if (recipe.payload.kind() != Kind::kIntegers) recipe.payload.flags |= Payload::kLimits;

  recipe.full_bound = recipe.work.bound;

  // Logarithms never give the 0 that is among the markers for them.
  const auto might_be_made = [&](u64 marker) {
    return lies_within(type, marker, found.low, found.high) && (marker || !settings.logscale);
  };
  std::copy_if(missing.markers, missing.markers + missing.marker_count,
               std::back_inserter(recipe.markers), might_be_made);
  const bool has_lines = recipe.kept.count > 0;
  recipe.has_stand_ins = has_lines || !recipe.markers.empty();
  recipe.needs_guard =
      recipe.may_round_too_far || settings.rms_bound > 0 || has_lines ||
      !keeps_bound(settings.compressor, transform_of(type, recipe.payload), recipe.work);
  return recipe;
}

double grid_zero(Type type) {
  // Readers widen float16, whose subnormals are then normal.
  return type == SZ3_SPLIT_FLOAT64 ? 0x1p-1022 : type == SZ3_SPLIT_FLOAT16 ? 0x1p-24 : 0x1p-126;
}

bool refine_grid(const Settings& settings, const Survey& found, int levels, Recipe& recipe) {
  const Type type = settings.type;
  double step = recipe.payload.step;
  for (int level = 0; level < levels; ++level) step /= 3;
  if (is_float(type) || settings.logscale) {
    // A coarser grid's point, rounded to the type, must still lie in its own cell of this one.
    if (!(spacing_on_grid(settings, found) < step)) return false;
  } else {
    if (recipe.payload.step == 1) return false;
    step = std::max(step, 1.0);
  }
  lay_grid(settings, found, step, recipe);
  return true;
}

Kept kept_within(const Settings& settings, const Survey& found) {
  const auto lower = [&](u64 one, u64 other) {
    return rank_of(settings.type, one) < rank_of(settings.type, other);
  };
  Kept kept = settings.kept();
  const auto is_outside = [&](u64 value) {
    return !lower(found.low, value) || !lower(value, found.high);
  };
  kept.count = std::remove_if(kept.values, kept.values + kept.count, is_outside) - kept.values;
  std::stable_sort(kept.values, kept.values + kept.count, lower);
  return kept;
}

Tolerance tolerance_of(const Settings& settings) {
  const double bound = settings.bound;
  Tolerance tolerance{Tolerance::kDistance, bound, bound < 0x1p64 ? u64(bound) : ~u64{0},
                      settings.rms_bound};
  if (settings.takes_logarithms()) {
    // A little under exp(bound) - 1.
    const double reduced = bound - kLogMargin;
    const double growth = lesser(exponential(reduced), Traits<double>::kLargest) - 1;
    tolerance.test = Tolerance::kGrowth;
    tolerance.most = bound > 0x1p-10 ? std::max(reduced, growth) : reduced + reduced * reduced / 2;
  }
  return tolerance;
}
