// Turns a bound in any error mode into the absolute one that the stages keep.
#pragma once

#include "tile/markers.hpp"

// Of the values that are not missing, for each of the type's parts.
List<Extremes> find_extremes(Device& device, const Settings& settings, const List<Tile>& tiles,
                             i64 threads = 1);

// A bound as the user gave it.
struct Goal {
  sz3_split_error_mode mode;
  double number;
  bool allows_outliers;  // Otherwise the range leaves out markers.
};

// Fills in the bounds of the settings. The tiles are the whole array, or anything with the same
// extremes.
Settings settle(Device& device, Settings settings, const Goal& goal, const List<Tile>& tiles,
                i64 threads = 1);
