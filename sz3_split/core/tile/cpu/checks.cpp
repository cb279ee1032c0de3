// The sweeps that judge values: the survey before a codec, and the guard after it.
#include <utility>

#include "common/vectors.hpp"
#include "tile/cpu/flags.hpp"
#include "tile/cpu/sweeps.hpp"

namespace ISA {
namespace {

template <class Number>
struct Range {
  Number low, high;
  bool has_nan;
};

// Of one or more numbers.
template <class Number>
Range<Number> range_of(const Number* numbers, int count) {
  typedef Number Vector __attribute__((vector_size(kVectorBytes)));
  constexpr int kEach = sizeof(Vector) / sizeof(Number);
  Range<Number> range{numbers[0], numbers[0], false};
  Vector low[2], high[2];
  low[0] = low[1] = high[0] = high[1] = numbers[0] - Vector{};
  auto unordered = low[0] != low[0];
  int i = 0;
  for (; i + 2 * kEach <= count; i += 2 * kEach) {
    for (int half : {0, 1}) {
      __builtin_prefetch(numbers + i + half * kEach + kChunkValues);
      const auto next = load<Vector>(numbers + i + half * kEach);
      low[half] = low[half] < next ? low[half] : next;
      high[half] = high[half] > next ? high[half] : next;
      unordered |= next != next;
    }
  }
  low[0] = low[0] < low[1] ? low[0] : low[1];
  high[0] = high[0] > high[1] ? high[0] : high[1];
  for (int lane = 0; lane < kEach; ++lane) {
    range.low = lesser<Number>(low[0][lane], range.low);
    range.high = greater<Number>(high[0][lane], range.high);
    range.has_nan |= unordered[lane] != 0;
  }
  for (; i < count; ++i) {
    range.low = lesser(numbers[i], range.low);
    range.high = greater(numbers[i], range.high);
    range.has_nan |= numbers[i] != numbers[i];
  }
  return range;
}

template <class T>
bool may_have_holes(const Missing& missing, const Range<NumberOf<T>>& range) {
  bool may = range.has_nan || missing.is_outside<T>(range.low) || missing.is_outside<T>(range.high);
  for (int m = 0; m < missing.marker_count; ++m)
    may |= range.low <= missing.marker<T>(m) && missing.marker<T>(m) <= range.high;
  return may;
}

template <class T>
void note_holes(const T* __restrict values, const u8* __restrict is_hole, int count,
                Survey& found) {
  using Word = WordOf<T>;
  Word least = found.least_hole, greatest = found.greatest_hole;
  for (int i = 0; i < count; ++i) {
    const Word bits = bits_of(values[i]), mask = -Word(is_hole[i]);
    least = std::min<Word>(least, bits | ~mask);
    greatest = std::max<Word>(greatest, bits & mask);
  }
  found.least_hole = least;
  found.greatest_hole = greatest;
}

template <class T>
Survey survey(const SurveyTask& task) {
  using Number = NumberOf<T>;
  Number low = Traits<T>::kLargest, high = Traits<T>::kLowest;
  Survey found{0, 0, Traits<double>::kLargest, 0, ~u64{0}, 0};
  alignas(64) Number spare[kChunkValues];
  alignas(64) double sizes[kChunkValues];
  u64 unwanted[kChunkValues / 64];
  Flags flags;
  for (Chunks<T> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const T* const values = chunks.read();
    const Number* numbers = spare;
    if constexpr (std::is_same_v<T, Number>) {
      numbers = values;
    } else {
      for (int i = 0; i < count; ++i) spare[i] = number_of(values[i]);
    }
    u64* const holes = task.holes ? chunks.part_of(task.holes) : unwanted;
    Range<Number> range = range_of(numbers, count);
    if (may_have_holes<T>(task.missing, range)) {
      flags.unpack(count, nullptr);
      flag_missing(task.missing, values, count, flags.of);
      const int missing = flags.pack(count, holes);
      found.holes += missing;
      note_holes(values, flags.of, count, found);
      if (missing == count) continue;
      // Any value that is none stands in for the holes.
      const Number known = numbers[static_cast<u8*>(std::memchr(flags.of, 0, count)) - flags.of];
      for (int i = 0; i < count; ++i) {
        const Number number = number_of(values[i]);
        spare[i] = flags.of[i] ? known : number;
      }
      range = range_of(numbers = spare, count);
    } else {
      std::fill_n(holes, bitmap_words(count), 0);
    }
    low = lesser(low, range.low);
    high = greater(high, range.high);
    if (!task.wants_least_size) continue;
    for (int i = 0; i < count; ++i) sizes[i] = absolute(double(numbers[i]));
    found.least_size = lesser(found.least_size, range_of(sizes, count).low);
  }
  // Adding 0 turns -0, which depends on the order of the search, into 0.
  found.low = bits_of(rounded_to<T>(low + Number(0)));
  found.high = bits_of(rounded_to<T>(high + Number(0)));
  return found;
}

template <class T>
void flag_unstable(const Transform grid, const T* __restrict wanted, const T* __restrict found,
                   int count, u8* __restrict flags) {
  for (int i = 0; i < count; ++i)
    flags[i] |= grid_index(wanted[i], grid) != grid_index(found[i], grid);
}

// Flags the values that have reached a kept one, and returns how many of those were not flagged
// yet. Each flagged value becomes its patch.
template <class T>
int write_patches(const CompareTask& task, const T* __restrict wanted, T* __restrict found,
                  int count, const Flags& holes, Flags& misses) {
  Flags crossings;
  crossings.unpack(count, nullptr);
  flag_crossings(task.kept, wanted, found, count, crossings.of);
  for (int i = 0; i < count; ++i) crossings.of[i] = (crossings.of[i] & ~holes.of[i]) | misses.of[i];
  u64 places[kChunkValues / 64];
  crossings.pack(count, places);
  int stand_ins = 0;
  for_each_run(places, count, [&](int first, int length) {
    for (int i = first; i < first + length; ++i) {
      found[i] = misses.of[i] ? wanted[i] : task.stand_in(wanted[i], found[i]);
      stand_ins += !std::exchange(misses.of[i], 1);
    }
  });
  return stand_ins;
}

template <class T>
Comparison compare(const CompareTask& task) {
  const Tolerance tolerance = task.tolerance;
  Comparison result{};
  Flags holes, misses;
  for (Chunks<T> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const T* const wanted = chunks.read();
    T* const found = reinterpret_cast<T*>(task.decoded) + chunks.first;
    flag_too_far(tolerance, wanted, found, count, misses.of);
    flag_missing(task.missing, found, count, misses.of);
    if (task.transform.kind == Kind::kGrid)
      flag_unstable(task.transform, wanted, found, count, misses.of);
    holes.unpack(count, chunks.part_of(task.holes));
    for (int i = 0; i < count; ++i)
      misses.of[i] &= (bits_of(wanted[i]) != bits_of(found[i])) & ~holes.of[i];
    if (task.kept.count)
      result.stand_ins += write_patches(task, wanted, found, count, holes, misses);
    result.misses += misses.pack(count, chunks.part_of(task.misses));
    if (tolerance.rms == 0) continue;
    if (task.kept.count) misses.unpack(count, nullptr);  // The patches are in place.
    for (int i = 0; i < count; ++i) {
      const u64 square = tolerance.squared(distance(wanted[i], found[i]));
      result.squares += misses.of[i] | holes.of[i] ? 0 : square;
    }
  }
  return result;
}

}  // namespace

Survey survey(Type type, const SurveyTask& task) {
  return with_type(type, [&](auto value) { return survey<decltype(value)>(task); });
}

Comparison compare(Type type, const CompareTask& task) {
  return with_type(type, [&](auto value) { return compare<decltype(value)>(task); });
}

}  // namespace ISA
