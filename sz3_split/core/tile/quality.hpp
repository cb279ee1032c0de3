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

struct TileToJudge {
  Tile original, decoded;
  const double* bounds;  // On the host, for each plane and part. All tiles or none have them.
  double least[2];       // Of each part's values. The sums count from there.
};

// The sums of each tile, part and plane in turn, in the stage kCheck or kEvidence.
List<planes::Sums> measure_planes(Device& device, const Settings& settings, planes::Stage stage,
                                  const List<TileToJudge>& tiles);

// For each tile: in how many planes the values differ, but by no more than the bound.
List<i64> count_covered_planes(Device& device, const Settings& settings, const List<Tile>& tiles);
