// The sweep that looks at a tile before a codec does.
#include <vector>

#include "common/vectors.hpp"
#include "tile/common_values.hpp"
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
bool has_holes(const Missing& missing, const NumberOf<T>* numbers, int count,
               const Range<NumberOf<T>>& range) {
  if (range.has_nan || missing.is_outside<T>(range.low) || missing.is_outside<T>(range.high))
    return true;
  for (int m = 0; m < missing.marker_count; ++m) {
    const NumberOf<T> marker = missing.marker<T>(m);
    const auto is_marker = [=](int i) INLINED { return numbers[i] == marker; };
    if (range.low <= marker && marker <= range.high && any_of<NumberOf<T>>(count, is_marker))
      return true;
  }
  return false;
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

// A chunk's values as numbers, which may have to be made in `spare`.
template <class T>
const NumberOf<T>* numbers_of(const T* values, int count, NumberOf<T>* spare) {
  if constexpr (std::is_same_v<T, NumberOf<T>>) return values;
  for (int i = 0; i < count; ++i) spare[i] = number_of(values[i]);
  return spare;
}

// Adding 0 turns -0, which depends on the order of the search, into 0.
template <class T>
u64 plain_bits(NumberOf<T> number) {
  return bits_of(rounded_to<T>(number + NumberOf<T>(0)));
}

template <class Number, class Term>
i64 sum_of(const Number* __restrict numbers, int count, Term term) {
  i32 sum = 0;
  for (int i = 0; i < count; ++i) sum += term(numbers[i]);
  return sum;
}

// The range spares most chunks one of the two sums, or both.
template <class T>
void add_up(const MagnitudeUnits<T> units, const NumberOf<T>* numbers, int count,
            const Range<NumberOf<T>>& range, int times, Survey& found) {
  using Number = NumberOf<T>;
  const bool reaches_zero = range.low <= Number(0) && Number(0) <= range.high;
  if (reaches_zero)
    found.zeros += times * sum_of(numbers, count, [](Number one) { return one == Number(0); });
  const i32 at_low = units.of(range.low);
  i64 magnitudes = i64{at_low} * count;
  if (units.has_origin()) {
    magnitudes = sum_of(numbers, count, [=](Number one) { return units.of(one); });
  } else if (reaches_zero || at_low != units.of(range.high)) {
    magnitudes = sum_of(numbers, count, [=](Number one) { return units.of_plain(one); });
  }
  found.magnitudes += times * magnitudes;
}

// What is left of a chunk's range, seen from one end.
template <class Number>
struct Remainder {
  i64 first;
  Number near, far;
};

// Counts the numbers at the near end of a remainder, and moves that on to the next number inwards.
template <bool kFromLow, class Number>
int peel(const Number* numbers, int count, Remainder<Number>& left) {
  typedef Number Vector __attribute__((vector_size(kVectorBytes)));
  constexpr int kEach = sizeof(Vector) / sizeof(Number);
  const auto nearer = [end = left.near](auto number, auto best) INLINED {
    if (kFromLow) return (number > end) & (number < best) ? number : best;
    return (number < end) & (number > best) ? number : best;
  };
  // A lane counts up to 128.
  typedef WordOf<Number> Counts __attribute__((vector_size(kVectorBytes)));
  Vector nexts = left.far - Vector{};
  Counts counts{};
  int i = 0, found = 0;
  for (; i + kEach <= count; i += kEach) {
    const auto vector = load<Vector>(numbers + i);
    nexts = nearer(vector, nexts);
    counts -= Counts(vector == left.near);
  }
  Number next = left.far;
  for (int lane = 0; lane < kEach; ++lane)
    next = nearer(Number(nexts[lane]), next), found += counts[lane];
  for (; i < count; ++i) next = nearer(numbers[i], next), found += numbers[i] == left.near;
  left.near = next;
  return found;
}

// Takes one value after another off an end of the range. It reads only the chunks that hold it.
template <bool kFromLow, class T>
void find_extremes(const SurveyTask& task, std::vector<Remainder<NumberOf<T>>> chunks_left,
                   Extreme* extremes) {
  using Number = NumberOf<T>;
  alignas(64) Number spare[kChunkValues];
  for (int found = 0; found < kExtremesAtEachEnd && !chunks_left.empty();) {
    Number end = chunks_left[0].near;
    for (const auto& left : chunks_left)
      end = kFromLow ? lesser(left.near, end) : greater(left.near, end);
    i64 count = 0;
    size_t unfinished = 0;
    for (Remainder<Number> left : chunks_left) {
      if (left.near == end) {
        Chunks<T> chunk(task.tile, left.first);
        chunk.next();
        count += peel<kFromLow>(numbers_of(chunk.read(), chunk.count, spare), chunk.count, left);
      }
      if (left.far != end) chunks_left[unfinished++] = left;
    }
    chunks_left.resize(unfinished);
    if (!task.missing.includes<T>(end)) extremes[found++] = {plain_bits<T>(end), count};
  }
}

template <class T>
void find_common_values(const SurveyTask& task, Survey& found) {
  ValueSample<T> sample;
  const i64 values = task.tile.size() - found.holes;
  const int size = sample.size_for(values);
  if (found.holes > 0)
    for (int part = 0; part < sample.kMost; ++part) sample.count_part(task, part);
  for (int i = 0; i < size; ++i) sample.take(task, values, i, size);
  std::vector<u32> keys;
  for (int i = 0; i < size; ++i)
    if (const u32 key = sample.key_of(i, size, task.bound)) keys.push_back(key);
  std::sort(keys.rbegin(), keys.rend());
  found.common_count = std::min<i64>(keys.size(), kMostCommonValues);
  for (int i = 0; i < found.common_count; ++i) found.common[i] = sample.bits_at(keys[i]);
}

template <class T>
Survey survey(const SurveyTask& task) {
  using Number = NumberOf<T>;
  const MagnitudeUnits<T> units(task);
  Number low = Traits<T>::kLargest, high = Traits<T>::kLowest;
  Survey found{0, 0, Traits<double>::kLargest, 0, ~u64{0}, 0, 0, 0, {}, 0, {}};
  std::vector<Remainder<Number>> ranges;
  alignas(64) Number spare[kChunkValues];
  alignas(64) double sizes[kChunkValues];
  u64 unwanted[kChunkValues / 64];
  Flags flags;
  for (Chunks<T> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const T* const values = chunks.read();
    const Number* numbers = numbers_of(values, count, spare);
    u64* const holes = task.holes ? chunks.part_of(task.holes) : unwanted;
    Range<Number> range = range_of(numbers, count);
    if (has_holes<T>(task.missing, numbers, count, range)) {
      flags.unpack(count, nullptr);
      flag_missing(task.missing, values, count, flags.of);
      const int missing = flags.pack(count, holes);
      found.holes += missing;
      note_holes(values, flags.of, count, found);
      if (missing == count) continue;
      // Any value that is none stands in for the holes, and is taken out of the sums again.
      const Number known = numbers[first_unset(holes)];
      copy_filling(numbers, holes, known, count, spare);
      range = range_of(numbers = spare, count);
      add_up(units, &known, 1, range, -missing, found);
    } else {
      std::fill_n(holes, bitmap_words(count), 0);
    }
    add_up(units, numbers, count, range, 1, found);
    low = lesser(low, range.low);
    high = greater(high, range.high);
    if (task.wants_extremes) ranges.push_back({chunks.first, range.low, range.high});
    if (!task.wants_least_size) continue;
    // The least size lies at an end of the range, unless that spans 0.
    double least = lesser(absolute(double(range.low)), absolute(double(range.high)));
    if (range.low < Number(0) && Number(0) < range.high) {
      for (int i = 0; i < count; ++i) sizes[i] = absolute(double(numbers[i]));
      least = range_of(sizes, count).low;
    }
    found.least_size = lesser(found.least_size, least);
  }
  found.low = plain_bits<T>(low);
  found.high = plain_bits<T>(high);
  find_extremes<true, T>(task, ranges, found.extremes[0]);
  for (Remainder<Number>& range : ranges) std::swap(range.near, range.far);
  find_extremes<false, T>(task, std::move(ranges), found.extremes[1]);
  if (task.wants_common_values) find_common_values<T>(task, found);
  return found;
}

}  // namespace

Survey survey(Type type, const SurveyTask& task) {
  return with_type(type, [&](auto value) { return survey<decltype(value)>(task); });
}

}  // namespace ISA
