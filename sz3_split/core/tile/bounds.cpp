#include "tile/bounds.hpp"

#include <algorithm>

#include "common/lists.hpp"
#include "common/threads.hpp"

namespace {

// Errors that are even over [-e, e] have an RMS of e / sqrt(3). A little less leaves room for luck.
constexpr double kBoundPerRms = 1.7;
// spline finds its own step for each tile, and where most errors are small it takes a large one.
constexpr double kSplineBoundPerRms = 128;

double find_range(Device& device, const Settings& settings, bool allows_outliers,
                  const List<Tile>& tiles, i64 threads) {
  const Type type = part_type(settings.type);
  double range = 0;
  for (const Extremes& extremes : find_extremes(device, settings, tiles, threads)) {
    if (extremes.empty()) continue;
    const Extremes own = allows_outliers ? extremes : without_far_markers(settings, extremes);
    range = std::max(range, span_between(type, own.front().bits, own.back().bits));
  }
  return std::min(range, Traits<double>::kLargest);
}

}  // namespace

List<Extremes> find_extremes(Device& device, const Settings& settings, const List<Tile>& tiles,
                             i64 threads) {
  const Type type = part_type(settings.type);
  return each(parts_of(settings.type), [&](Part part) {
    const Missing missing = settings.of(part).missing();
    const List<SurveyTask> tasks = each(tiles, [&](const Tile& tile) {
      return SurveyTask{
          tile.of(part, width_of(type)).view, missing, nullptr, false, true, false, 0, 0, 0};
    });
    List<Survey> surveys(tasks.size());
    share_out(threads, tasks.size(), [&](i64 first, i64 end) {
      const List<Survey> found = device.survey(type, part_of(tasks, first, end));
      std::copy(found.begin(), found.end(), surveys.begin() + first);
    });
    return extremes_of(type, surveys);
  });
}

Settings settle(Device& device, Settings settings, const Goal& goal, const List<Tile>& tiles,
                i64 threads) {
  const auto range = [&] {
    return find_range(device, settings, goal.allows_outliers, tiles, threads);
  };
  settings.bound = goal.number;
  settings.rms_bound = 0;
  settings.is_detail = goal.mode == SZ3_SPLIT_DETAIL;
  if (goal.mode == SZ3_SPLIT_PWREL) {
    settings.logscale = true;
    settings.bound = logarithm(1 + goal.number);
  } else if (goal.mode == SZ3_SPLIT_REL) {
    settings.bound = goal.number * range();
  } else if (goal.mode == SZ3_SPLIT_PSNR) {
    const double share =
        greater(exponential(-goal.number / 20 * logarithm(10)), Traits<double>::kSmallest);
    settings.rms_bound = range() * share * (1 - 0x1p-30);
    settings.bound =
        settings.rms_bound *
        (settings.compressor == Compressor::kSpline ? kSplineBoundPerRms : kBoundPerRms);
  }
  settings.bound = std::min(settings.bound, Traits<double>::kLargest);
  return settings;
}
