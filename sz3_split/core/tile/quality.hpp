// Holds decoded tiles against their originals and the promises of their settings.
#pragma once

#include "device/device.hpp"
#include "tile/settings.hpp"

// Of one tile.
struct Quality {
  u64 counts[Findings::kCounts];
  double max_error, max_relative_error;
  // Each sum is (coarse * 2^23 + fine) * 2^exponent. They are in the order of Totals::Sum.
  // Those of errors are 0 if the largest is infinite.
  i64 sums[Totals::kSums][3];
  u64 has_range[2];  // Whether any value of each part is not missing.
  u64 ends[8];       // As bits, in the order of Findings::kEnds.
};

List<Quality> measure_tiles(Device& device, const Settings& settings, const List<Tile>& originals,
                            const List<Tile>& decoded);
