#include "tile/quality.hpp"

#include <algorithm>
#include <cmath>

#include "common/failure.hpp"
#include "common/lists.hpp"

namespace {

// The promise itself, which owes nothing to the guard's test. On logarithms it leaves unused half
// of what the encoder does.
Tolerance promise_of(const Settings& settings) {
  // Under `detail`, measure_planes holds each value to its bound.
  const double bound =
      settings.is_detail && settings.bound > 0 ? Traits<double>::kLargest : settings.bound;
  if (settings.takes_logarithms())
    return {Tolerance::kGrowth, std::expm1(std::min(bound - 0x1p-42, 709.78)), 0, 0};
  return {bound > 0 ? Tolerance::kDistance : Tolerance::kSameBits, bound,
          bound < 0x1p64 ? u64(bound) : ~u64{0}, 0};
}

Quality quality_of(Type type, const Measures& measures) {
  const Findings& found = measures.findings;
  Quality quality{};
  std::copy_n(found.counts, Findings::kCounts, quality.counts);
  quality.max_error = bit_cast<double>(found.peaks[Findings::kError]);
  quality.max_relative_error = bit_cast<double>(found.peaks[Findings::kRelativeError]);
  for (int sum = 0; sum < Totals::kSums; ++sum) {
    if (sum != Totals::kSizes && std::isinf(quality.max_error)) continue;
    const int exponent =
        found.exponent_of(sum == Totals::kSizes ? Findings::kSize : Findings::kError);
    std::copy_n(measures.totals.words[sum], 2, quality.sums[sum]);
    quality.sums[sum][2] = exponent * (sum == Totals::kSquares ? 2 : 1) -
                           std::ilogb(Totals::kCoarseUnits * Totals::kFineUnits);
  }
  for (int end = 0; end < 8; ++end) {
    const u64 peak = found.peaks[Findings::kEnds + end];
    quality.has_range[end / 4] |= peak != 0;
    quality.ends[end] = with_type(type, [&](auto like) {
      using T = decltype(like);
      return u64{bits_of(from_rank<T>(WordOf<T>(end % 2 ? peak : ~peak)))};
    });
  }
  return quality;
}

}  // namespace

List<Quality> measure_tiles(Device& device, const Settings& settings, const List<Tile>& originals,
                            const List<Tile>& decoded) {
  const Type type = part_type(settings.type);
  MeasureTask common{{}, {}, 0, {}, settings.kept(), promise_of(settings)};
  for (const Part part : parts_of(settings.type)) {
    const Settings own = settings.of(part);
    require_argument(own.fills.size() <= Missing::kMostMarkers,
                     "the original and the container have too many fill values between them");
    common.missing[common.parts++] = own.missing();
  }
  List<MeasureTask> tasks(originals.size(), common);
  for (size_t i = 0; i < tasks.size(); ++i) {
    require_argument(originals[i].view.size() == decoded[i].view.size(),
                     "a tile and its original differ in size");
    tasks[i].tile = originals[i].view;
    tasks[i].decoded = decoded[i].view;
  }
  return each(device.measure(type, tasks),
              [=](const Measures& measures) { return quality_of(type, measures); });
}

List<planes::Sums> measure_planes(Device& device, const Settings& settings, planes::Stage stage,
                                  const List<TileToJudge>& tiles) {
  const Type type = part_type(settings.type);
  const List<Part> parts = parts_of(settings.type);
  List<planes::Task> tasks;
  List<planes::Scaling> scales;
  for (const TileToJudge& tile : tiles) {
    const planes::Axes axes = tile.original.plane_axes;
    for (size_t p = 0; p < parts.size(); ++p) {
      const auto part_in = [&](const Tile& whole) {
        return whole.of(parts[p], width_of(type)).view;
      };
      const View view = part_in(tile.original);
      tasks.push_back({view, axes, settings.of(parts[p]).missing(), part_in(tile.decoded), false,
                       nullptr, tile.least[p], 0, 0});
      for (i64 plane = 0; tile.bounds && plane < axes.count(view); ++plane)
        scales.push_back(
            {0, 0, planes::Scaling::upper_half(tile.bounds[plane * parts.size() + p])});
    }
  }
  const Buffer table(device.memory(), scales.size() * sizeof(planes::Scaling));
  device.upload(table.data(), scales.data(), scales.size() * sizeof(planes::Scaling));
  const planes::Scaling* next = table.data<planes::Scaling>();
  for (planes::Task& task : tasks)
    if (!scales.empty()) task.scales = std::exchange(next, next + task.axes.count(task.tile));
  List<planes::Sums> all;
  for (const List<planes::Sums>& sums : device.run_planes(stage, type, tasks))
    all.insert(all.end(), sums.begin(), sums.end());
  return all;
}

List<i64> count_covered_planes(Device& device, const Settings& settings, const List<Tile>& tiles) {
  // A few values show that most planes reach further, and spare them a survey.
  constexpr int kSamples = 4;
  // The range of fewer values says little, and so many planes would take much time.
  constexpr i64 kFewestValues = 64;
  List<i64> counts(tiles.size());
  const Type type = settings.type;
  if (!settings.has_one_bound() || is_complex(type)) return counts;
  List<SurveyTask> suspects;
  List<const u8*> addresses;
  List<size_t> owners;
  const Missing missing = settings.missing();
  const auto for_each_plane = [&](auto use) {
    for (size_t i = 0; i < tiles.size(); ++i) {
      const i64 count = tiles[i].plane_axes.count(tiles[i].view);
      if (tiles[i].view.size() < kFewestValues * count) continue;
      for (i64 plane = 0; plane < count; ++plane)
        use(i, tiles[i].plane_axes.plane(tiles[i].view, plane));
    }
  };
  for_each_plane([&](size_t, const planes::Plane& plane) {
    for (int k = 0; k < kSamples; ++k)
      addresses.push_back(
          plane.at(spline::draw(k, 0, plane.rows), spline::draw(k, 1, plane.columns)));
  });
  const List<u64> samples = device.gather(width_of(type), addresses);
  const u64* next = samples.data();
  for_each_plane([&](size_t tile, const planes::Plane& plane) {
    double low = __builtin_inf(), high = -low;
    with_type(type, [&](auto like) {
      for (int k = 0; k < kSamples; ++k)
        if (const auto number = number_of(from_bits<decltype(like)>(*next++));
            !missing.includes<decltype(like)>(number))
          low = lesser<double>(low, number), high = greater<double>(high, number);
    });
    if (high - low > settings.bound) return;
    suspects.push_back({plane.view(), missing, nullptr, false, false, false, 0, 0, 0});
    owners.push_back(tile);
  });
  const List<Survey> surveys = device.survey(type, suspects);
  for (size_t i = 0; i < surveys.size(); ++i) {
    const double range = span_between(type, surveys[i].low, surveys[i].high);
    counts[owners[i]] +=
        surveys[i].holes < suspects[i].tile.size() && 0 < range && range <= settings.bound;
  }
  return counts;
}
