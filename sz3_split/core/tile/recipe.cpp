#include "tile/recipe.hpp"

#include <algorithm>
#include <cmath>

namespace {

// Left unused of a bound on logarithms, so that a check with anyone's float64 logarithm passes.
constexpr double kLogMargin = 0x1p-41;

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
  const double rounding = (reach * (is_narrow ? 0x1p-23 : 0x1p-52) + 2 * kLogMargin) +
                          relative_spacing(settings.type, least_size);
  work.bound = std::min(less_rounding(settings.bound, rounding), reach);
  recipe.payload.flags = u32(is_narrow ? Kind::kLog32 : Kind::kLog64);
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
  work.bound -= rounding;
}

void take_floats(const Settings& settings, Recipe& recipe) {
  Work& work = recipe.work;
  const double magnitude = std::max(-work.low, work.high);
  work.bound = std::min(settings.bound, magnitude);
  if (width_of(settings.type) == 2 && work.bound > 0) {
    // The codec works on float32, and its results are rounded.
    const double binade = std::ldexp(1, std::ilogb(magnitude));
    const double spacing = binade * relative_spacing(settings.type, binade);
    work.bound = less_rounding(work.bound, spacing / 2 + work.bound * 0x1p-40);
  }
  if (width_of(settings.type) == 8 && settings.compressor == Compressor::kSpline)
    try_narrowing(recipe);
}

void take_integers(const Settings& settings, Recipe& recipe) {
  recipe.payload.flags = u32(Kind::kIntegers);
  const Transform transform = transform_of(settings.type, recipe.payload);
  // The bits that the shift drops take their share of the bound.
  const auto errors = static_cast<unsigned __int128>(std::min(settings.bound, 0x1p100)) + 1;
  if (errors >> transform.shift == 0) recipe.payload.flags = u32(Kind::kLossless);
  const u64 bound = std::min<unsigned __int128>((errors >> transform.shift) - 1, transform.span);
  recipe.work = {double(bound), 0, double(transform.span), 0, {}};
}

void take_grid(const Settings& settings, double least_size, Recipe& recipe) {
  const bool on_logarithms = settings.logscale;
  double low = recipe.work.low, high = recipe.work.high;
  if (on_logarithms) high = logarithm(std::max(-low, high)), low = logarithm(least_size);
  // The step must follow from the settings alone. The guard patches where rounding to the type
  // takes more than is left for it here.
  const double bound = std::min(settings.bound, 0x1p1000);
  const double step =
      is_float(settings.type) || on_logarithms ? bound * (2 - 0x1p-7) : 2 * std::floor(bound) + 1;
  Payload& payload = recipe.payload;
  payload.flags = u32(Kind::kGrid) | (on_logarithms ? Payload::kLogarithmicGrid : 0u);
  payload.step = step;
  payload.offset = grid_index(low, step);
  payload.span = u64(std::max(grid_index(high, step) - payload.offset, 0.0));
  recipe.work = {0, 0, double(payload.span), 0, {}};
}

}  // namespace

Recipe recipe_for(const Settings& settings, const Survey& found) {
  const Type type = settings.type;
  const double low = to_double(type, found.low), high = to_double(type, found.high);
  Recipe recipe{{}, {0, low, high, 0, {}}, false, false, kept_within(settings, found)};
  recipe.payload.low = found.low;
  recipe.payload.high = found.high;
  // At a bound of 0, the signs of zeros count, and the survey does not tell them.
  if (found.low == found.high && (low != 0 || settings.bound > 0 || !is_float(type))) {
    recipe.payload.flags = u32(Kind::kConstant);
    return recipe;
  }

  recipe.needs_signs = settings.takes_logarithms() && low < 0;
  if (settings.is_rewritable && settings.bound > 0) {
    take_grid(settings, found.least_size, recipe);
  } else if (settings.takes_logarithms()) {
    take_logarithms(settings, found.least_size, recipe);
  } else if (is_float(type)) {
    take_floats(settings, recipe);
  } else {
    take_integers(settings, recipe);
  }
  if (!recipe.payload.uses_codec()) return recipe;
  recipe.work.style = {settings.works_hard, settings.rms_bound > 0};
  if (settings.bound > 0 && recipe.payload.kind() != Kind::kIntegers)
    recipe.payload.flags |= Payload::kLimits;

  const auto might_be_made = [&](u64 fill) {
    if (is_float(type)) return low <= to_double(type, fill) && to_double(type, fill) <= high;
    return rank_of(type, fill) - rank_of(type, found.low) <=
           rank_of(type, found.high) - rank_of(type, found.low);
  };
  recipe.needs_guard =
      settings.takes_logarithms() || settings.is_rewritable || settings.rms_bound > 0 ||
      recipe.kept.count > 0 ||
      !keeps_bound(settings.compressor, transform_of(type, recipe.payload), recipe.work) ||
      std::any_of(settings.fills.begin(), settings.fills.end(), might_be_made);
  return recipe;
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
  Tolerance tolerance{bound > 0 ? Tolerance::kDistance : Tolerance::kSameBits, bound,
                      bound < 0x1p64 ? u64(bound) : ~u64{0}, settings.rms_bound};
  if (settings.takes_logarithms()) {
    // A little under exp(bound) - 1.
    const double reduced = bound - kLogMargin;
    const double growth = lesser(exponential(reduced), Traits<double>::kLargest) - 1;
    tolerance.test = Tolerance::kGrowth;
    tolerance.most = bound > 0x1p-10 ? std::max(reduced, growth) : reduced + reduced * reduced / 2;
  }
  return tolerance;
}

List<u64> huge_ends(const Settings& settings, const Survey& found) {
  List<u64> ends;
  if (!is_float(settings.type) || settings.logscale || settings.bound == 0) return ends;
  for (const u64 end : {found.low, found.high})
    if (found.low != found.high &&
        absolute(to_double(settings.type, end)) > 0x1p40 * std::max(settings.bound, 1.0))
      ends.push_back(end);
  return ends;
}
