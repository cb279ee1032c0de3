#include "tile/bounds.hpp"

#include <algorithm>

#include "common/lists.hpp"

namespace {

// Errors that are even over [-e, e] have an RMS of e / sqrt(3). A little less leaves room for luck.
constexpr double kBoundPerRms = 1.7;
// spline finds its own step for each tile, and where most errors are small it takes a large one.
constexpr double kSplineBoundPerRms = 128;

double find_range(Device& device, const Settings& settings, bool allows_outliers,
                  const List<Tile>& tiles) {
  const Type type = part_type(settings.type);
  double range = 0;
  for (const Extremes& extremes : find_extremes(device, settings, tiles)) {
    if (extremes.empty()) continue;
    range = std::max(range, allows_outliers
                                ? span_between(type, extremes.front().bits, extremes.back().bits)
                                : range_without_markers(settings, extremes));
  }
  return std::min(range, Traits<double>::kLargest);
}

}  // namespace

List<Extremes> find_extremes(Device& device, const Settings& settings, const List<Tile>& tiles) {
  const Type type = part_type(settings.type);
  return each(parts_of(settings.type), [&](Part part) {
    const Missing missing = settings.of(part).missing();
    const List<SurveyTask> tasks = each(tiles, [&](const Tile& tile) {
      return SurveyTask{
          tile.of(part, width_of(type)).view, missing, nullptr, false, true, false, 0, 0, 0};
    });
    return extremes_of(type, device.survey(type, tasks));
  });
}

Settings with_absolute_bound(Device& device, Settings settings, sz3_split_error_mode mode,
                             bool allows_outliers, const List<Tile>& tiles) {
  const double number = settings.bound;
  if (mode == SZ3_SPLIT_PWREL) {
    settings.logscale = true;
    settings.bound = logarithm(1 + number);
  } else if (mode == SZ3_SPLIT_REL) {
    settings.bound = number * find_range(device, settings, allows_outliers, tiles);
  } else if (mode == SZ3_SPLIT_PSNR) {
    const double share =
        greater(exponential(-number / 20 * logarithm(10)), Traits<double>::kSmallest);
    settings.rms_bound =
        find_range(device, settings, allows_outliers, tiles) * share * (1 - 0x1p-30);
    settings.bound =
        settings.rms_bound *
        (settings.compressor == Compressor::kSpline ? kSplineBoundPerRms : kBoundPerRms);
  }
  settings.bound = std::min(settings.bound, Traits<double>::kLargest);
  return settings;
}
