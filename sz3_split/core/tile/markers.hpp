// Finds the values that mean more than their size, though nobody has declared them: markers such as
// -9999, and floors and ceilings such as the 0 of dry cells. A false alarm costs only bytes.
#pragma once

#include "device/device.hpp"
#include "tile/settings.hpp"

// The few least and the few greatest distinct values of a tile or an array, in rising order.
using Extremes = List<Extreme>;

// Of the values of all these surveys together.
Extremes extremes_of(Type type, const List<Survey>& surveys);

struct Markers {
  u64 low, high;      // The range of the other values. All beyond it are markers.
  List<u64> within;   // Values in that range that are markers too, if they occur.
  List<u64> at_ends;  // Those beyond it, the commonest first.
  i64 values_at_ends;
};

// `values` counts those of the tile that are not missing, of which there is one at least.
Markers find_markers(const Settings& settings, const Survey& found, i64 values);

// Those of a survey's common values that mark something.
List<u64> common_markers(const Settings& settings, const Survey& found);

// Drops the markers that would stretch a range, as that behind a `rel` or `psnr` bound. Kept values
// stay. Since an array is surveyed in parts, this asks of a count only whether it is more than 1.
Extremes without_far_markers(const Settings& settings, const Extremes& extremes);
