// The two passes behind `verify`, for values whose parts have the type ELEMENT. Each thread adds
// its values to a result of its own, and the block then brings those into the tile's.
#include "tile/gpu/walk.hpp"
// After walk.hpp, which brings what it builds on.
#include "tile/measures.hpp"

using T = ELEMENT;

// The tests of a task, with what they need most in registers.
class Judge {
 public:
  DEVICE explicit Judge(const MeasureTask& task)
      : missing_{NearMissing<T>(task.missing[0]), NearMissing<T>(task.missing[1])},
        tolerance_(task.tolerance),
        kept_(task.kept) {}

  template <int kParts>
  DEVICE Pair<T, kParts> pair_of(Value<T, kParts> wanted, Value<T, kParts> found) const {
    Pair<T, kParts> pair{wanted, found, {}};
#pragma unroll
    for (int part = 0; part < kParts; ++part)
      pair.masks[part] = u64{missing_[part].includes(number_of(wanted.parts[part]))} - 1;
    return pair;
  }

  template <int kParts>
  DEVICE void add(const Pair<T, kParts>& pair, Findings& findings) const {
    bool has_miss = false;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      const T wanted = pair.wanted.parts[part], found = pair.found.parts[part];
      const bool is_sound = pair.masks[part] && tolerance_.allows(wanted, found) &&
                            !missing_[part].includes(number_of(found)) &&
                            kept_.allows(wanted, found);
      has_miss |= !is_sound && bits_of(wanted) != bits_of(found);
    }
    findings.add(pair, has_miss, tolerance_);
    if (tolerance_.test == Tolerance::kGrowth) findings.add_relative_error(pair);
  }

 private:
  const NearMissing<T> missing_[2];
  const Tolerance tolerance_;
  const Kept& kept_;
};

template <class Add>
DEVICE void for_each_pair(const MeasureTask& task, const Walk& walk, const Judge& judge, Add add) {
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
          if (exists) add(judge.pair_of(both.wanted, both.found));
        });
  });
}

KERNEL(2) find_peaks(const MeasureTask* tasks, u32 blocks_each, Measures* results) {
  const MeasureTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  Findings own{};
  const Judge judge(task);
  for_each_pair(task, walk, judge, [&](const auto& pair) { judge.add(pair, own); });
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
  for_each_pair(task, walk, Judge(task),
                [&](const auto& pair) { own.add(pair, error_scale, size_scale); });
#pragma unroll
  for (int i = 0; i < 2 * Totals::kSums; ++i)
    add_all(all.totals.words[i / 2][i % 2], own.words[i / 2][i % 2]);
}
