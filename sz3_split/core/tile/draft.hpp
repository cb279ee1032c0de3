// A tile on its way through the encoder's stages.
#pragma once

#include "tile/recipe.hpp"

struct Draft : Recipe {
  Tile tile;
  Missing missing;  // What no other value may become.
  Survey found;
  i64 values_in_range;          // What a PSNR counts: the values, and the markers amid them.
  bool has_hidden_values;       // Whether markers or kept values are among the holes.
  List<u64> likely_holes;       // Values that many of the holes may share, the likeliest first.
  u64 *holes, *signs, *misses;  // Each is null if it has no bit set.
  const u64* forced_misses;     // See refine_grid.
  // With stand-ins, the patches lie in a dense tile of their own: that of the latest attempt, and
  // that of the best.
  Buffer latest_patches, patches;
  std::optional<double> pilot_share;
  double usual_bound, widest_bound;  // They differ from the settings' only under `detail`.
  List<double> end_values;           // The few least and greatest, less the markers.
  OwnGrid own_grid = OwnGrid::kPerhaps;
  // Exact coding is not tried on values whose usual distance is less than this.
  double wanted_spacing;
  bool is_hopeless;
  bool lies_on_grid;  // Exact coding then tries a table at any effort, since that finds any grid.
  double spacing;     // After exact coding: the least distance between values, or 0 if unknown.

  // How many are no holes.
  i64 values() const { return tile.view.size() - found.holes; }

  // What tells the holes from the values without the bitmap.
  Missing holes_by_value() const {
    Missing all = missing;
    all.least = found.low, all.greatest = found.high;
    return all;
  }

  // The bits of the holes, if there are some and all are alike.
  std::optional<u64> only_hole() const {
    if (found.holes == 0 || found.least_hole != found.greatest_hole) return {};
    return found.least_hole;
  }

  bool has_given_up() const { return payload.flags == u32(Kind::kLossless); }

  void give_up() {
    payload = {};
    payload.flags = u32(Kind::kLossless);
  }
};

inline u64* bitmap_for(const Draft& draft, Workspace& workspace) {
  return workspace.take<u64>(bitmap_words(draft.tile.view.size()));
}
