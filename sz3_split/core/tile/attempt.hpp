// One attempt at coding some tiles: the codec, and after it the guard where that is needed.
#pragma once

#include "tile/mean.hpp"

struct Attempt {
  CodedBody body;
  u64* misses;  // The values that need patches, or null.
  i64 miss_count;
  double share;  // Of the squared error that the bound on its root mean square allows.
  MeanVerdict mean;

  bool passes() const { return share <= 1; }
};

// `settings` are those of the drafts' part. Bodies are left in `streams`, and bitmaps in `bitmaps`.
List<Attempt> attempt_tiles(const Coder& coder, const Settings& settings,
                            const List<Draft*>& drafts, Workspace& streams, Workspace& bitmaps);
