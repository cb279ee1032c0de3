#include "tile/own_grids.hpp"

#include <algorithm>
#include <cmath>

#include "common/lists.hpp"
#include "exact/sample.hpp"

namespace {

// With their neighbours these are a few hundred values, among which any two may lie close.
constexpr int kSampledPoints = 48;
// The least gap that is seen may be so many steps long.
constexpr int kMostStepsAGap = 64;
// That values with no grid would fit one as well as these do.
constexpr double kLargestChance = 1e-6;
// Of evenly spread errors.
constexpr double kBoundsAnRms = 1.7320508;

// Between neighbours among these values, in rising order.
List<double> gaps_of(List<double> values) {
  std::sort(values.begin(), values.end());
  List<double> gaps;
  for (size_t i = 1; i < values.size(); ++i)
    if (values[i - 1] < values[i]) gaps.push_back(values[i] - values[i - 1]);
  std::sort(gaps.begin(), gaps.end());
  return gaps;
}

List<double> values_in(const exact::Sample& sample) {
  List<double> values;
  for (const exact::Sample::Point& point : sample.points) {
    values.push_back(to_double(sample.type, point.own));
    for (const auto& axis : point.before)
      for (const exact::Found& bits : axis)
        if (bits) values.push_back(to_double(sample.type, *bits));
  }
  return values;
}

// Whether all gaps are whole multiples of the least one's `parts`, give or take their `rounding`.
bool fit_grid(const List<double>& gaps, int parts, double rounding) {
  double step = gaps[0] / parts, doubt = rounding / parts, chance = 1;
  for (size_t i = 1; i < gaps.size(); ++i) {
    const double steps = std::nearbyint(gaps[i] / step), slack = rounding + steps * doubt;
    if (!(absolute(gaps[i] - steps * step) <= slack)) return false;
    chance *= lesser(2 * slack / step, 1.0);
    // A longer gap tells the step more closely.
    if (4 * slack < step) step = gaps[i] / steps, doubt = rounding / steps;
  }
  return chance < kLargestChance;
}

double largest_size(Type type, const Survey& found) {
  return greater(-to_double(type, found.low), to_double(type, found.high));
}

OwnGrid judge(Type type, const Draft& draft, const List<double>& gaps, double least_step) {
  if (gaps.empty() || gaps[0] < least_step) return OwnGrid::kNo;
  const double size = largest_size(type, draft.found);
  const auto lies_on_grid = [&](double rounding) {
    for (int parts = 1; parts <= kMostStepsAGap && gaps[0] >= parts * least_step; ++parts)
      if (fit_grid(gaps, parts, rounding)) return true;
    return false;
  };
  // Many grids have points that the type holds exactly. Others were rounded once or twice.
  const double epsilon = width_of(type) == 8 ? Traits<double>::kEpsilon : Traits<float>::kEpsilon;
  const bool is_shown =
      lies_on_grid(size * 0x1p-60) || (is_float(type) && lies_on_grid(3 * epsilon * size));
  return is_shown ? OwnGrid::kShown : OwnGrid::kLikely;
}

// The widest that holds anywhere in the tile.
double absolute_bound(const Settings& settings, const Draft& draft) {
  if (settings.is_detail) return draft.widest_bound;
  if (settings.rms_bound > 0) return lesser(settings.bound, kBoundsAnRms * settings.rms_bound);
  if (!settings.logscale) return settings.bound;
  return largest_size(settings.type, draft.found) * tolerance_of(settings).most;
}

}  // namespace

double coarse_spacing(const Settings& settings, const Draft& draft) {
  const double bound = absolute_bound(settings, draft);
  // Just under the step of the bound's grid, so that rounding does not hide an equal one.
  return is_float(settings.type) ? 0.99 * 2 * bound : 2 * std::floor(bound) + 1;
}

void look_for_own_grids(Device& device, const Settings& settings, List<Draft>& drafts) {
  // A rewritable tile's values may lie on the bound's own grid, and should then stay there.
  const auto least_step = [&](const Draft& draft) {
    return coarse_spacing(settings, draft) * (settings.is_rewritable ? 1.5 : 1);
  };
  // The few values at the ends, which the survey has found, rule out most tiles for nothing.
  List<Draft*> open;
  for (Draft& draft : drafts) {
    if (draft.own_grid == OwnGrid::kNo) continue;
    const List<double> gaps = gaps_of(draft.end_values);
    if (draft.payload.uses_codec() && !gaps.empty() && gaps[0] >= least_step(draft))
      open.push_back(&draft);
    if (draft.own_grid == OwnGrid::kPerhaps) draft.own_grid = OwnGrid::kNo;
  }
  if (open.empty()) return;
  const List<exact::Sample> samples = exact::take_samples(
      device, settings.type, each(open, [](const Draft* draft) {
        return exact::SampleTask{draft->tile.view, draft->holes_by_value(), kSampledPoints, 0};
      }));
  for (size_t i = 0; i < samples.size(); ++i) {
    Draft& draft = *open[i];
    List<double> values = values_in(samples[i]);
    values.insert(values.end(), draft.end_values.begin(), draft.end_values.end());
    // Planes with grids of their own have close values between them, and the codec knows better.
    draft.own_grid =
        std::max(draft.own_grid, judge(settings.type, draft, gaps_of(values), least_step(draft)));
  }
}
