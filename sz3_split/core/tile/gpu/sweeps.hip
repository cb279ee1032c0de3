// The sweeps that look at values of the type ELEMENT. Each has a twin in tile/cpu, and both leave
// what is done to a value to tile/values.hpp.
#include "tile/gpu/leaders.hpp"
// After leaders.hpp, which brings what it builds on.
#include "tile/common_values.hpp"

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

// A number's key at the low end of a range (0) or the high one (1). Adding 0 turns -0 into 0.
DEVICE WordOf<T> key_of(Number number, u32 end) {
  const WordOf<T> rank = rank_of(rounded_to<T>(number + Number(0)));
  return end ? rank : WordOf<T>(~rank);
}

// What a thread finds of its values that are no holes.
struct Findings {
  Number low = Traits<T>::kLargest, high = Traits<T>::kLowest;
  u32 zeros = 0, magnitudes = 0;
};

struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) FourValues {
  T of[4];
};

// The quick way for a team without holes, whose lanes may then take four neighbours at a time.
// Returns false if that does not work. All lanes must call it together.
DEVICE bool survey_plain(const SurveyTask& task, const Walk& walk, Findings& found) {
  const View& tile = task.tile;
  const u64 places = u64(tile.data) | tile.strides[0] | tile.strides[1] | tile.strides[2];
  if (!walk.is_whole_team() || tile.strides[kRowAxis] != sizeof(T) || tile.shape[kRowAxis] % 4 ||
      places % alignof(FourValues))
    return false;
  FourValues fours[kLanes / 4];
  Cursor<u32> cursor(tile, walk.team_first() + 4 * lane());
#pragma unroll
  for (FourValues& four : fours) {
    four = load<FourValues>(in_global_memory(cursor.address()));
    cursor.advance(4 * kLanes);
  }
  const auto for_each = [&](auto take) {
#pragma unroll
    for (u32 i = 0; i < kLanes; ++i) take(number_of(fours[i / 4].of[i % 4]));
  };
  Findings own;
  bool has_holes = false;
  for_each([&](Number number) {
    own.low = lesser_number(own.low, number), own.high = greater_number(own.high, number);
    has_holes |= number != number;
  });
  const Missing& missing = task.missing;
  has_holes |= missing.is_outside<T>(own.low) | missing.is_outside<T>(own.high);
#pragma unroll 1
  for (int index = 0; index < missing.marker_count; ++index) {
    const Number marker = missing.marker<T>(index);
    if (own.low <= marker && marker <= own.high)
      for_each([&](Number number) { has_holes |= number == marker; });
  }
  const bool spans_zero = own.low < Number(0) && Number(0) < own.high;
  if (team_ballot(has_holes | (spans_zero & task.wants_least_size))) return false;
  if (own.low <= Number(0) && Number(0) <= own.high)
    for_each([&](Number number) { own.zeros += number == Number(0); });
  const MagnitudeUnits<T> units(task);
  if (!Traits<T>::kFloat || units.has_origin()) {
    for_each([&](Number number) { own.magnitudes += units.of(number); });
  } else {
    for_each([&](Number number) { own.magnitudes += units.of_plain(number); });
  }
  found = own;
  return true;
}

// Returns the least size of this thread's values, if that is wanted.
DEVICE double survey_any(const SurveyTask& task, const Walk& walk, Findings& found, Votes& holes) {
  Cursor<u32> cursor = walk.cursor(task.tile);
  // Those nearest to 0 on either side, where such values exist.
  Number least_above = found.low, greatest_below = found.high;
  const NearMissing<T> missing(task.missing);
  const bool wants_least_size = task.wants_least_size;
  const MagnitudeUnits<T> units(task);
  walk.rounds([&](u32, bool exists) { return load_next<T>(cursor, exists); },
              [&](T value, u32, bool exists, u32 round) {
                const Number number = number_of(value);
                const bool is_hole = missing.includes(number), counts = exists & !is_hole;
                holes.cast(exists & is_hole, round);
                found.low = counts & (number < found.low) ? number : found.low;
                found.high = counts & (number > found.high) ? number : found.high;
                found.zeros += counts & (number == Number(0));
                found.magnitudes += units.of(counts ? number : Number(0));
                if (!wants_least_size || !counts) return;
                if (number < Number(0)) {
                  greatest_below = greater(greatest_below, number);
                } else {
                  least_above = lesser(least_above, number);
                }
              });
  return lesser(absolute(double(least_above)),
                Traits<T>::kLowest < 0 ? -double(greatest_below) : Traits<double>::kLargest);
}

// `of_blocks` may be null.
KERNEL(sizeof(T) < 8 ? 4 : 2)
survey(const SurveyTask* tasks, u32 blocks_each, SurveySums* results, Leaders* of_blocks) {
  const SurveyTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  Findings found;
  Votes holes;
  double least_size;
  if (survey_plain(task, walk, found)) {
    least_size = lesser(absolute(double(found.low)), absolute(double(found.high)));
  } else {
    least_size = survey_any(task, walk, found, holes);
  }
  const auto [low, high, zeros, magnitudes] = found;
  walk.store_word(task.holes, holes.own_word);
  SurveySums& sums = results[blockIdx.x / blocks_each];
  const u64 low_key = raise_to_greatest(sums.inverted_low_rank, key_of(low, 0));
  const u64 high_key = raise_to_greatest(sums.high_rank, key_of(high, 1));
  if (task.wants_least_size) raise_to_greatest(sums.inverted_least_size, ~bits_of(least_size));
  // The three sums of a block fit into one word.
  const u64 totals =
      block_sums(u64{magnitudes} << 30 | u64{zeros} << 15 | u64(__popc(holes.own_word))).total;
  const u64 hole_count = totals & 0x7FFF, zero_count = totals >> 15 & 0x7FFF;
  if (threadIdx.x == 0) {
    if (hole_count) atomicAdd(&sums.holes, hole_count);
    if (zero_count) atomicAdd(&sums.zeros, zero_count);
    atomicAdd(&sums.magnitudes, totals >> 30);
    if (of_blocks && hole_count < walk.block_size()) {
      Leaders* const own = of_blocks + 2 * blockIdx.x;
      own[0].keys[0] = low_key, own[1].keys[0] = high_key;
      own[0].counts[0] = own[1].counts[0] = 1;
    }
  }
  if (hole_count > 0) note_holes(task.tile, walk, holes.own_word, sums);
}

__device__ __attribute__((noinline)) bool is_missing(const SurveyTask& task, Number number) {
  return task.missing.includes<T>(number);
}

// Few of the survey's blocks lead, so a block here may look after several: up to half a team's
// lanes.
KERNEL(sizeof(T) < 8 ? 4 : 2)
find_leaders(const SurveyTask* tasks, u32 blocks_each, u32 survey_blocks, const SurveySums* results,
             Leaders* of_blocks) {
  const u32 tile = blockIdx.x / blocks_each, first = blockIdx.x % blocks_each;
  const auto block_of = [&](u32 turn) { return first + turn / 2 * blocks_each; };
  const auto leaders_of = [&](u32 turn) -> Leaders& {
    return of_blocks[2 * (tile * survey_blocks + block_of(turn)) + turn % 2];
  };
  // Where too few lead, the last key is 0.
  const u64 threshold = results[tile].ends[lane() % 2].keys[kExtremesAtEachEnd - 1];
  u32 turns = team_ballot(block_of(lane()) < survey_blocks && leaders_of(lane()).counts[0] &&
                          leaders_of(lane()).keys[0] >= threshold);
  if (!turns) return;
  const SurveyTask& task = own_task(tasks, blocks_each);
#pragma unroll 1
  for (; turns; turns &= turns - 1) {
    const u32 turn = bit_length(turns & -turns) - 1;
    const Walk walk(task.tile, survey_blocks, block_of(turn));
    const WordOf<T> last_wanted = WordOf<T>(from_lane(threshold, turn % 2));
    // The values are read once, and few threads have any that may lead.
    T values[kLanes];
    Cursor<u32> cursor = walk.cursor(task.tile);
#pragma unroll
    for (u32 round = 0; round < kLanes; ++round)
      values[round] = load_next<T>(cursor, walk.exists(round));
    WordOf<T> keys[kLanes];
    u32 leading = 0;
#pragma unroll
    for (u32 round = 0; round < kLanes; ++round) {
      keys[round] = key_of(number_of(values[round]), turn % 2);
      const bool may_lead = walk.exists(round) && keys[round] >= last_wanted;
      if (RARELY(may_lead) && !is_missing(task, number_of(values[round]))) leading |= 1u << round;
    }
    pick_leaders<WordOf<T>>(
        [&](auto take) {
          if (!leading) return;
#pragma unroll
          for (u32 round = 0; round < kLanes; ++round) take(keys[round], leading >> round & 1);
        },
        last_wanted, leaders_of(turn));
  }
}

// A block does each tile.
KERNEL(4) find_common_values(const SurveyTask* tasks, SurveySums* results) {
  static_assert(ValueSample<T>::kMost <= kThreads);
  __shared__ ValueSample<T> sample;
  const SurveyTask& task = own_task(tasks, 1);
  SurveySums& sums = results[blockIdx.x];
  const i64 values = task.tile.size() - i64(sums.holes);
  const int size = sample.size_for(values), own = threadIdx.x;
  if (sums.holes > 0 && own < sample.kMost) sample.count_part(task, own);
  __syncthreads();
  if (own < size) sample.take(task, values, own, size);
  __syncthreads();
  u32 key = own < size ? sample.key_of(own, size, task.bound) : 0;
  for (int place = 0; place < kMostCommonValues; ++place) {
    const u32 best = u32(block_greatest(key));
    if (best == 0) return;
    if (key != best) continue;
    sums.common[place] = sample.bits_at(key);
    sums.common_count = place + 1;
    key = 0;
  }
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
              [&](Real real, u32 index, bool exists, u32 round) {
                const bool negative = Mapping::kHasSigns && Walk::bit(signs, round);
                store_next(cursor, exists, mapping.from_work(real, negative, index));
              });
}

KERNEL(4) from_work(const TransformTask* tasks, u32 blocks_each) {
  const TransformTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  with_mapping<T>(task.transform, [&](const auto& mapping) { map_from_work(task, walk, mapping); });
}

// These two are long and seldom needed, and so kept out of the loop.

__device__ __attribute__((noinline)) T stand_in(const CompareTask& task, T wanted, T found) {
  return task.stand_in(wanted, found);
}

__device__ __attribute__((noinline)) bool rounds_apart(const Transform& grid, T one, T other) {
  return grid.is_on_logarithms ? grid_index<true>(one, grid) != grid_index<true>(other, grid)
                               : grid_index<false>(one, grid) != grid_index<false>(other, grid);
}

// The variant 0 takes only plain tasks. The other is long, and so unrolled less.
KERNEL(4) compare(const CompareTask* tasks, u32 blocks_each, Comparison* results) {
  constexpr bool kPlain = kVariant == 0;
  const CompareTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  struct Pair {
    T wanted, found;
  };
  const T* const decoded = in_global_memory(reinterpret_cast<const T*>(task.decoded));
  T* const patches = reinterpret_cast<T*>(task.patches);
  const u32 holes = walk.load_word(task.holes), forced = walk.load_word(task.forced_misses);
  Cursor<u32> cursor = walk.cursor(task.tile);
  // The task is in shared memory, which would be read again for every value.
  const Tolerance tolerance = task.tolerance;
  const MeanTally mean = task.mean;
  const NearMissing<T> missing(task.missing);
  const bool is_on_grid = !kPlain && task.transform.kind == Kind::kGrid;
  const bool keeps_values = !kPlain && task.kept.count > 0;
  Votes misses;
  u64 squares = 0, errors = 0, magnitudes = 0;
  u32 stand_ins = 0;
  walk.rounds<kPlain ? 8 : 2>(
      [&](u32 index, bool exists) {
        return Pair{load_next<T>(cursor, exists), exists ? decoded[index] : T{}};
      },
      [&](Pair pair, u32 index, bool exists, u32 round) {
        const bool counts = exists & !Walk::bit(holes, round);
        bool is_too_far = kPlain ? !tolerance.allows<Tolerance::kDistance>(pair.wanted, pair.found)
                                 : !tolerance.allows(pair.wanted, pair.found);
        if (RARELY(is_on_grid)) {
          is_too_far |= Walk::bit(forced, round);
          is_too_far |= rounds_apart(task.transform, pair.wanted, pair.found);
        }
        bool is_miss = is_too_far | missing.includes(number_of(pair.found));
        if (RARELY(keeps_values)) is_miss |= !task.kept.allows(pair.wanted, pair.found);
        is_miss &= counts & (bits_of(pair.wanted) != bits_of(pair.found));
        misses.cast(is_miss, round);
        if (RARELY(is_miss)) {
          const bool has_stand_in = patches && !is_too_far;
          pair.found = has_stand_in ? stand_in(task, pair.wanted, pair.found) : pair.wanted;
          stand_ins += has_stand_in;
          if (patches) patches[index] = pair.found;
        }
        if (!kPlain && tolerance.rms > 0 && counts)
          squares += tolerance.squared(distance(pair.wanted, pair.found));
        if (mean.per_unit > 0 && counts) {
          const MeanTally::Terms terms = mean.terms<kPlain>(pair.wanted, pair.found, is_miss);
          errors += terms.error, magnitudes += terms.magnitude;
        }
      });
  walk.store_word(task.misses, misses.own_word);
  Comparison& result = results[blockIdx.x / blocks_each];
  add_all(reinterpret_cast<u64&>(result.misses), u32(__popc(misses.own_word)));
  if (patches) add_all(reinterpret_cast<u64&>(result.stand_ins), stand_ins);
  if (tolerance.rms > 0) add_all(result.squares, squares);
  if (mean.per_unit > 0) {
    add_all(reinterpret_cast<u64&>(result.errors), errors);
    add_all(reinterpret_cast<u64&>(result.magnitudes), magnitudes);
  }
}
