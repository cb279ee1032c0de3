// Turns a bound in any error mode into the absolute one that the stages keep.
#pragma once

#include "device/device.hpp"
#include "tile/settings.hpp"

constexpr int kExtremesAtEachEnd = 5;

// The few least and greatest distinct values that are not missing, in rising order and as their
// bits, for each of the type's parts.
List<List<u64>> find_extremes(Device& device, const Settings& settings, const List<Tile>& tiles);

bool is_well_known_fill(double value);

// Whether they differ, but one is the other after rounding to float32.
bool differ_by_rounding(double one, double other);

// `settings.bound` is the number that the user gave. The tiles are the whole array, or anything
// with the same extremes. Unless outliers are allowed, one is refused with its value as the reason.
Settings with_absolute_bound(Device& device, Settings settings, sz3_split_error_mode mode,
                             bool allows_outliers, const List<Tile>& tiles);
