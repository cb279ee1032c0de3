// The two passes behind `verify`, for values whose parts have the type ELEMENT. Each thread adds
// its values to a result of its own, and the block then brings those into the tile's.
#include "tile/gpu/walk.hpp"
// After walk.hpp, which brings what it builds on.
#include "tile/measures.hpp"

using T = ELEMENT;

template <int kParts>
DEVICE Pair<T, kParts> pair_of(const MeasureTask& task, Value<T, kParts> wanted,
                               Value<T, kParts> found) {
  Pair<T, kParts> pair{wanted, found, {}};
#pragma unroll
  for (int part = 0; part < kParts; ++part)
    pair.masks[part] = u64{task.missing[part].includes<T>(number_of(wanted.parts[part]))} - 1;
  return pair;
}

template <int kParts>
DEVICE bool has_miss(const MeasureTask& task, const Pair<T, kParts>& pair) {
  bool has = false;
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
    const T wanted = pair.wanted.parts[part], found = pair.found.parts[part];
    const bool is_sound = pair.masks[part] && task.tolerance.allows(wanted, found) &&
                          !task.missing[part].includes<T>(number_of(found)) &&
                          task.kept.allows(wanted, found);
    has |= !is_sound && bits_of(wanted) != bits_of(found);
  }
  return has;
}

template <class Add>
DEVICE void for_each_pair(const MeasureTask& task, const Walk& walk, Add add) {
  Cursor<u32> originals = walk.cursor(task.tile), decoded = walk.cursor(task.decoded);
  with_value<T>(task.parts, [&](auto value) {
    using Whole = decltype(value);
    struct Loaded {
      Whole wanted, found;
    };
    walk.rounds(
        [&](u32, bool exists) {
          return Loaded{load_next<Whole>(originals, exists), load_next<Whole>(decoded, exists)};
        },
        [&](Loaded both, u32, bool exists, u32) {
          if (exists) add(pair_of(task, both.wanted, both.found));
        });
  });
}

KERNEL(2) find_peaks(const MeasureTask* tasks, u32 blocks_each, Measures* results) {
  const MeasureTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  Findings own{};
  for_each_pair(task, walk, [&](const auto& pair) {
    own.add(pair, has_miss(task, pair), task.tolerance);
    if (task.tolerance.test == Tolerance::kGrowth) own.add_relative_error(pair);
  });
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
  const Scale error_scale(all.findings, Findings::kError);
  const Scale size_scale(all.findings, Findings::kSize);
  Totals own{};
  for_each_pair(task, walk, [&](const auto& pair) { own.add(pair, error_scale, size_scale); });
#pragma unroll
  for (int i = 0; i < 2 * Totals::kSums; ++i)
    add_all(all.totals.words[i / 2][i % 2], own.words[i / 2][i % 2]);
}
