#include "tile/quality.hpp"

#include <algorithm>
#include <cmath>

#include "common/failure.hpp"
#include "common/lists.hpp"

namespace {

// The promise itself, which owes nothing to the guard's test. On logarithms it leaves unused half
// of what the encoder does.
Tolerance promise_of(const Settings& settings) {
  const double bound = settings.bound;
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
                     "the original and the container have over 38 fill values between them");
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
