// The two passes behind `verify`, for values whose parts have the type ELEMENT. Each thread adds
// its values to a result of its own, and the block then brings those into the tile's.
#include "tile/gpu/walk.hpp"
// After walk.hpp, which brings what it builds on.
#include "tile/measures.hpp"

template <class Add>
DEVICE void for_each_pair(const MeasureTask& task, const Walk& walk, Add add) {
  Cursor<u32> originals = walk.cursor(task.tile), decoded = walk.cursor(task.decoded);
  with_value<ELEMENT>(task.parts, [&](auto value) {
    using Whole = decltype(value);
    struct Pair {
      Whole wanted, found;
    };
    walk.rounds(
        [&](u32, bool exists) {
          return Pair{load_next<Whole>(originals, exists), load_next<Whole>(decoded, exists)};
        },
        [&](Pair pair, u32, bool exists, u32) {
          if (exists) add(pair.wanted, pair.found);
        });
  });
}

KERNEL(2) find_peaks(const MeasureTask* tasks, u32 blocks_each, Measures* results) {
  const MeasureTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  Findings own{};
  for_each_pair(task, walk, [&](auto wanted, auto found) { own.add(task, wanted, found); });
  Findings& all = results[blockIdx.x / blocks_each].findings;
#pragma unroll
  for (int i = 0; i < Findings::kCounts; ++i) add_all(all.counts[i], u32(own.counts[i]));
#pragma unroll
  for (int i = 0; i < Findings::kPeaks; ++i)
    if (i < Findings::kEnds + 4 * task.parts) raise_to_greatest(all.peaks[i], own.peaks[i]);
}

KERNEL(2) add_up(const MeasureTask* tasks, u32 blocks_each, Measures* results) {
  const MeasureTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  Measures& all = results[blockIdx.x / blocks_each];
  const Findings findings = all.findings;
  Totals own{};
  for_each_pair(task, walk,
                [&](auto wanted, auto found) { own.add(task, findings, wanted, found); });
#pragma unroll
  for (int i = 0; i < 2 * Totals::kSums; ++i)
    add_all(all.totals.words[i / 2][i % 2], own.words[i / 2][i % 2]);
}
