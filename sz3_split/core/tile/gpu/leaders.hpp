// How a tile's extremes are found without reading it all again.
//
//   survey          notes each block's own least and greatest value
//   merge_leaders   finds the few of those that lead, of which the last is a threshold
//   find_leaders    reads the blocks that reach it again, for their few least or greatest values
//   merge_leaders   finds the few of all those that lead, which are the tile's
#pragma once

#include "tile/gpu/walk.hpp"

// for_each(take) calls take(key, count) for this thread's share of the keys, and is called once for
// each leader. It may stop once it reaches the last key that is wanted, and then leaves the other
// places as they are. Every thread of the block must call this.
template <class Key, class ForEach>
DEVICE void pick_leaders(ForEach for_each, Key last_wanted, Leaders& leaders) {
  Key previous = 0;
#pragma unroll 1
  for (int place = 0; place < kExtremesAtEachEnd; ++place) {
    Key best = 0;
    u32 best_count = 0;
    for_each([&](Key key, u32 count) {
      if (count == 0 || (place > 0 && key >= previous) || key < best) return;
      best_count = (key == best ? best_count : 0) + count;
      best = key;
    });
    previous = Key(block_greatest(best));
    const u32 count = block_sums(best == previous ? best_count : 0).total;
    if (threadIdx.x == 0) leaders.keys[place] = previous, leaders.counts[place] = count;
    if (previous <= last_wanted) return;
  }
}
