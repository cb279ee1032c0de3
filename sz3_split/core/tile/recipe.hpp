// Decides from a tile's survey how it is to be coded.
#pragma once

#include "tile/bodies.hpp"

struct Recipe {
  // Its kind, its range or limits, and its offset. Lossless if nothing else works.
  Payload payload;
  Work work;
  bool needs_signs, needs_guard;
  Kept kept;  // Those that the guard must watch.
};

Recipe recipe_for(const Settings& settings, const Survey& found);

// The kept values within a tile's range, in rising order. Clamping keeps it from the others.
Kept kept_within(const Settings& settings, const Survey& found);

// The guard's test of the settings' bound.
Tolerance tolerance_of(const Settings& settings);

// The ends of a tile's range that are far too large for a codec to gain anything, such as 1e20.
List<u64> huge_ends(const Settings& settings, const Survey& found);
