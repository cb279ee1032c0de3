// Turns a bound in any error mode into the absolute one that the stages keep.
#pragma once

#include "tile/markers.hpp"

// Of the values that are not missing, for each of the type's parts.
List<Extremes> find_extremes(Device& device, const Settings& settings, const List<Tile>& tiles);

// `settings.bound` is the number that the user gave. The tiles are the whole array, or anything
// with the same extremes. Unless outliers are allowed, the range leaves out markers.
Settings with_absolute_bound(Device& device, Settings settings, sz3_split_error_mode mode,
                             bool allows_outliers, const List<Tile>& tiles);
