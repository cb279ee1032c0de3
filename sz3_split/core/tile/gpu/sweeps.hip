// The sweeps that look at values of the type ELEMENT. Each has a twin in tile/cpu, and both leave
// what is done to a value to tile/values.hpp.
#include "tile/gpu/walk.hpp"

using T = ELEMENT;
using Number = NumberOf<T>;

// A second walk, over values that are still in the cache, so that blocks without holes pay nothing.
DEVICE void note_holes(const View& tile, const Walk& walk, u32 holes, SurveySums& sums) {
  WordOf<T> least = ~WordOf<T>{0}, greatest = 0;
  Cursor<u32> cursor = walk.cursor(tile);
  walk.rounds([&](u32, bool exists) { return bits_of(load_next<T>(cursor, exists)); },
              [&](WordOf<T> bits, u32, bool, u32 round) {
                if (!Walk::bit(holes, round)) return;
                least = lesser(least, bits);
                greatest = greater(greatest, bits);
              });
  raise_to_greatest(sums.inverted_least_hole, ~u64{least});
  raise_to_greatest(sums.greatest_hole, greatest);
}

KERNEL(5) survey(const SurveyTask* tasks, u32 blocks_each, SurveySums* results) {
  const SurveyTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  Cursor<u32> cursor = walk.cursor(task.tile);
  Number low = Traits<T>::kLargest, high = Traits<T>::kLowest;
  // Those nearest to 0 on either side, where such values exist.
  Number least_above = low, greatest_below = high;
  const NearMissing<T> missing(task.missing);
  const bool wants_least_size = task.wants_least_size;
  Votes holes;
  walk.rounds([&](u32, bool exists) { return load_next<T>(cursor, exists); },
              [&](T value, u32, bool exists, u32 round) {
                const Number number = number_of(value);
                const bool is_hole = missing.includes(number), counts = exists & !is_hole;
                holes.cast(exists & is_hole, round);
                low = counts & (number < low) ? number : low;
                high = counts & (number > high) ? number : high;
                if (!wants_least_size || !counts) return;
                if (number < Number(0)) {
                  greatest_below = greater(greatest_below, number);
                } else {
                  least_above = lesser(least_above, number);
                }
              });
  const double least_size =
      lesser(absolute(double(least_above)),
             Traits<T>::kLowest < 0 ? -double(greatest_below) : Traits<double>::kLargest);
  walk.store_word(task.holes, holes.own_word);
  SurveySums& sums = results[blockIdx.x / blocks_each];
  raise_to_greatest(sums.inverted_low_rank, ~u64{rank_of(rounded_to<T>(low))});
  raise_to_greatest(sums.high_rank, rank_of(rounded_to<T>(high)));
  if (task.wants_least_size) raise_to_greatest(sums.inverted_least_size, ~bits_of(least_size));
  const u32 hole_count = add_all(sums.holes, u32(__popc(holes.own_word)));
  if (hole_count > 0) note_holes(task.tile, walk, holes.own_word, sums);
}

template <class Mapping>
DEVICE void map_to_work(const TransformTask& task, const Walk& walk, const Mapping& mapping) {
  using Real = typename Mapping::Real;
  Real* const work = in_global_memory(reinterpret_cast<Real*>(task.work));
  const u32 holes = walk.load_word(task.holes);
  Cursor<u32> cursor = walk.cursor(task.tile);
  Votes signs;
  walk.rounds([&](u32, bool exists) { return load_next<T>(cursor, exists); },
              [&](T value, u32 index, bool exists, u32 round) {
                const Real real =
                    Walk::bit(holes, round) ? not_a_number<Real>() : mapping.to_work(value);
                if (exists) work[index] = real;
                if (Mapping::kHasSigns) signs.cast(number_of(value) < Number(0), round);
              });
  walk.store_word(task.signs, signs.own_word);
}

KERNEL(4) to_work(const TransformTask* tasks, u32 blocks_each) {
  const TransformTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  with_mapping<T>(task.transform, [&](const auto& mapping) { map_to_work(task, walk, mapping); });
}

template <class Mapping>
DEVICE void map_from_work(const TransformTask& task, const Walk& walk, const Mapping& mapping) {
  using Real = typename Mapping::Real;
  const Real* const work = in_global_memory(reinterpret_cast<const Real*>(task.work));
  const u32 signs = walk.load_word(task.signs);
  Cursor<u32> cursor = walk.cursor(task.tile);
  walk.rounds([&](u32 index, bool exists) { return exists ? work[index] : Real(0); },
              [&](Real real, u32, bool exists, u32 round) {
                const bool negative = Mapping::kHasSigns && Walk::bit(signs, round);
                store_next(cursor, exists, mapping.from_work(real, negative));
              });
}

KERNEL(4) from_work(const TransformTask* tasks, u32 blocks_each) {
  const TransformTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  with_mapping<T>(task.transform, [&](const auto& mapping) { map_from_work(task, walk, mapping); });
}

// It is long and seldom needed, and so kept out of the loop.
__device__ __attribute__((noinline)) bool rounds_apart(const Transform& grid, T one, T other) {
  return grid_index(one, grid) != grid_index(other, grid);
}

KERNEL(4) compare(const CompareTask* tasks, u32 blocks_each, Comparison* results) {
  const CompareTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  struct Pair {
    T wanted, found;
  };
  T* const decoded = in_global_memory(reinterpret_cast<T*>(task.decoded));
  const u32 holes = walk.load_word(task.holes);
  Cursor<u32> cursor = walk.cursor(task.tile);
  // The task is in shared memory, which would be read again for every value.
  const Tolerance tolerance = task.tolerance;
  const NearMissing<T> missing(task.missing);
  const bool is_on_grid = task.transform.kind == Kind::kGrid, keeps_values = task.kept.count > 0;
  Votes misses;
  u64 squares = 0;
  u32 stand_ins = 0;
  walk.rounds(
      [&](u32 index, bool exists) {
        return Pair{load_next<T>(cursor, exists), exists ? decoded[index] : T{}};
      },
      [&](Pair pair, u32 index, bool, u32 round) {
        const bool differs =
            !Walk::bit(holes, round) & (bits_of(pair.wanted) != bits_of(pair.found));
        bool is_miss =
            !tolerance.allows(pair.wanted, pair.found) | missing.includes(number_of(pair.found));
        if (RARELY(is_on_grid)) is_miss |= rounds_apart(task.transform, pair.wanted, pair.found);
        is_miss &= differs;
        bool has_crossed = false;
        if (RARELY(keeps_values) && differs) {
          has_crossed = !is_miss && !task.kept.allows(pair.wanted, pair.found);
          if (has_crossed) pair.found = task.stand_in(pair.wanted, pair.found);
          if (is_miss || has_crossed) decoded[index] = is_miss ? pair.wanted : pair.found;
          stand_ins += has_crossed;
        }
        misses.cast(is_miss | has_crossed, round);
        if (tolerance.rms > 0 && differs && !is_miss)
          squares += tolerance.squared(distance(pair.wanted, pair.found));
      });
  walk.store_word(task.misses, misses.own_word);
  Comparison& result = results[blockIdx.x / blocks_each];
  add_all(reinterpret_cast<u64&>(result.misses), u32(__popc(misses.own_word)));
  if (keeps_values) add_all(reinterpret_cast<u64&>(result.stand_ins), stand_ins);
  if (tolerance.rms > 0) add_all(result.squares, squares);
}
