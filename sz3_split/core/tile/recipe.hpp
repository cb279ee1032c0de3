// Decides from a tile's survey how it is to be coded.
#pragma once

#include "tile/bodies.hpp"

// How a tile's mean is checked; see mean.hpp.
enum class MeanCheck { kNeedless, kByCodec, kByGuard };

struct Recipe {
  // Its kind, its range or limits, and its offset. Lossless if nothing else works.
  Payload payload;
  Work work;
  double full_bound;  // The work's, before any of it is given up for the mean.
  double rounding;    // The most that the way back from the work adds to an error.
  bool needs_signs;
  bool needs_guard;        // For more than markers, which only call for one where they are reached.
  bool may_round_too_far;  // On the way back from logarithms or a grid.
  bool has_stand_ins;      // Whether a value may reach a kept one or a marker.
  List<u64> markers;       // Those that a value may reach.
  Kept kept;               // Those that the guard must watch.
  MeanCheck mean_check;
  int retries;  // For the mean.
};

// The settings are lossy. `missing` is what no value may become.
Recipe recipe_for(const Settings& settings, const Survey& found, const Missing& missing);

// The least positive float that no reader takes for 0. On a grid it stands for the values around 0.
double grid_zero(Type type);

// Divides a grid's step by 3 so many times. The cells then share the edges of the coarser ones, so
// no rewrite takes a value out of its first cell. Returns false if the type is too coarse.
//
// A later write may take the values to the coarsest grid, and will no longer know the originals. So
// those that miss their bound there must be patched on the finer grids too.
bool refine_grid(const Settings& settings, const Survey& found, int levels, Recipe& recipe);

// The kept values within a tile's range, in rising order. Clamping keeps it from the others.
Kept kept_within(const Settings& settings, const Survey& found);

// The guard's test of the settings' bound.
Tolerance tolerance_of(const Settings& settings);
