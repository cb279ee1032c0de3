#include "tile/bounds.hpp"

#include <algorithm>
#include <optional>

#include "common/failure.hpp"
#include "common/lists.hpp"

namespace {

// Errors that are even over [-e, e] have an RMS of e / sqrt(3). A little less leaves room for luck.
constexpr double kBoundPerRms = 1.7;
// spline finds its own step for each tile, and where most errors are small it takes a large one.
constexpr double kSplineBoundPerRms = 128;

// A value at the start of `ends` that, alone or with a few like it, lies far from all others.
std::optional<u64> find_outlier(Type type, const List<u64>& ends) {
  const auto value = [=](u64 bits) { return to_double(type, bits); };
  const auto apart = [=](u64 one, u64 other) {
    return rank_of(type, one) < rank_of(type, other) ? span_between(type, one, other)
                                                     : span_between(type, other, one);
  };
  const int count = ends.size();
  for (int split = 1; split < std::min(kExtremesAtEachEnd, count); ++split) {
    // The other end may have the same fill value, negated.
    const int last = count - 1 - (count - split > 2 && value(ends.back()) == -value(ends[0]));
    const double gap = apart(ends[split - 1], ends[split]), core = apart(ends[split], ends[last]);
    const auto outer_end = ends.begin() + split;
    const auto known = std::find_if(ends.begin(), outer_end,
                                    [&](u64 end) { return is_well_known_fill(value(end)); });
    if (known != outer_end && gap > 5 * core && (split == 1 || core > 0)) return *known;
    const bool has_zero = std::find(ends.begin(), outer_end, 0) != outer_end;
    if (!has_zero && 0 < core && 1e4 * core < gap) return ends[0];
  }
  return {};
}

void refuse_outliers(const Settings& settings, const List<u64>& extremes) {
  const Type type = part_type(settings.type);
  // A marker that has passed through float32 on its way into a file no longer equals its name.
  for (const u64 fill : settings.fills)
    for (const u64 end : extremes)
      if (settings.type == SZ3_SPLIT_FLOAT64 &&
          differ_by_rounding(to_double(type, end), to_double(type, fill)))
        throw Failure{SZ3_SPLIT_OUTLIER, std::to_string(end)};
  for (const List<u64>& ends : {extremes, List<u64>(extremes.rbegin(), extremes.rend())})
    if (const auto outlier = find_outlier(type, ends))
      throw Failure{SZ3_SPLIT_OUTLIER, std::to_string(*outlier)};
}

double find_range(Device& device, const Settings& settings, bool allows_outliers,
                  const List<Tile>& tiles) {
  const Type type = part_type(settings.type);
  double range = 0;
  for (const List<u64>& extremes : find_extremes(device, settings, tiles)) {
    if (!allows_outliers) refuse_outliers(settings, extremes);
    if (!extremes.empty())
      range = std::max(range, span_between(type, extremes[0], extremes.back()));
  }
  return std::min(range, Traits<double>::kLargest);
}

// Each round peels off the least and the greatest value, and surveys again only the tiles that held
// one of them.
List<u64> extremes_of_part(Device& device, const Settings& settings, const List<Tile>& tiles) {
  const Type type = settings.type;
  const auto lower = [=](u64 one, u64 other) { return rank_of(type, one) < rank_of(type, other); };
  struct Surveyed {
    View view;
    Survey found;
  };
  List<Surveyed> all = each(tiles, [](const Tile& tile) { return Surveyed{tile.view, {}}; });
  Missing missing = settings.missing();
  List<u64> extremes;
  for (int round = 0; round < kExtremesAtEachEnd; ++round) {
    const auto is_peeled = [&](u64 end) {
      return std::count(extremes.begin(), extremes.end(), end);
    };
    const auto stale = those(all, [&](const Surveyed& tile) {
      return round == 0 || is_peeled(tile.found.low) || is_peeled(tile.found.high);
    });
    const List<Survey> surveys =
        device.survey(type, each(stale, [&](const Surveyed* tile) {
                        return SurveyTask{tile->view, missing, nullptr, false};
                      }));
    for (size_t i = 0; i < stale.size(); ++i) stale[i]->found = surveys[i];
    const auto is_empty = [](const Surveyed& tile) { return tile.found.holes == tile.view.size(); };
    all.erase(std::remove_if(all.begin(), all.end(), is_empty), all.end());
    if (all.empty()) break;

    u64 low = all[0].found.low, high = all[0].found.high;
    for (const Surveyed& tile : all) {
      low = std::min(low, tile.found.low, lower);
      high = std::max(high, tile.found.high, lower);
    }
    for (const u64 end : {low, high}) {
      if (!is_peeled(end)) extremes.push_back(end);
      missing.add(end);
    }
  }
  std::sort(extremes.begin(), extremes.end(), lower);
  return extremes;
}

}  // namespace

List<List<u64>> find_extremes(Device& device, const Settings& settings, const List<Tile>& tiles) {
  const int width = width_of(part_type(settings.type));
  return each(parts_of(settings.type), [&](Part part) {
    return extremes_of_part(device, settings.of(part),
                            each(tiles, [=](const Tile& tile) { return tile.of(part, width); }));
  });
}

bool is_well_known_fill(double value) {
  constexpr double kFills[] = {-999,    -999.9, -8888,  -9998,      -9999,      -9999.9, -99999,
                               -999999, -32767, -32768, -0x1p31,    1 - 0x1p31, 9999,    99999,
                               999999,  32767,  65535,  0x1p31 - 1, 0x1p32 - 1};
  return absolute(value) >= 0x1p63 ||
         std::any_of(std::begin(kFills), std::end(kFills),
                     [=](double fill) { return absolute(value - fill) < 0.05; });
}

bool differ_by_rounding(double one, double other) {
  const auto rounds_to = [](double wide, double narrow) {
    return absolute(wide) <= Traits<float>::kLargest && float(wide) == narrow;
  };
  return one != other && (rounds_to(one, other) || rounds_to(other, one));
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
