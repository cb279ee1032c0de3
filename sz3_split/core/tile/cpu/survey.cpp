// The sweep that looks at a tile before a codec does.
#include <vector>

#include "tile/common_values.hpp"
#include "tile/cpu/chunks.hpp"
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

// Writes a chunk's bitmap of holes, and returns their number. The range spares most chunks all
// tests.
template <class T>
int mark_holes(const Missing& missing, const NumberOf<T>* numbers, int count,
               const Range<NumberOf<T>>& range, u64* holes) {
  using Number = NumberOf<T>;
  if (range.has_nan || missing.is_outside<T>(range.low) || missing.is_outside<T>(range.high)) {
    const Number least = number_of(from_bits<T>(missing.least));
    const Number greatest = number_of(from_bits<T>(missing.greatest));
    mark_places<false>(numbers, count, holes,
                       [=](auto one) INLINED { return ((one >= least) & (one <= greatest)) == 0; });
  } else {
    std::fill_n(holes, bitmap_words(count), 0);
  }
  for (int m = 0; m < missing.marker_count; ++m) {
    const Number marker = missing.marker<T>(m);
    if (range.has_nan || (range.low <= marker && marker <= range.high))
      mark_places<true>(numbers, count, holes, [=](auto one) INLINED { return one == marker; });
  }
  return count_set(holes, count);
}

// Holes are mostly of one or two kinds, which are soon known.
template <class T>
void note_holes(const T* values, int count, const u64* holes, Survey& found) {
  using Word = WordOf<T>;
  u64 known[kChunkValues / 64] = {};
  if (found.least_hole <= found.greatest_hole) {
    const Word least = found.least_hole, greatest = found.greatest_hole;
    mark_places<false>(reinterpret_cast<const Word*>(values), count, known,
                       [=](auto bits) INLINED { return (bits == least) | (bits == greatest); });
  }
  for (int word = 0; word < bitmap_words(count); ++word) {
    for (u64 left = holes[word] & ~known[word]; left; left &= left - 1) {
      const u64 bits = bits_of(values[64 * word + __builtin_ctzll(left)]);
      found.least_hole = std::min(found.least_hole, bits);
      found.greatest_hole = std::max(found.greatest_hole, bits);
    }
  }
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

// The range spares most chunks the sums.
template <class T>
void add_up(const MagnitudeUnits<T> units, const NumberOf<T>* __restrict numbers, int count,
            const Range<NumberOf<T>>& range, int times, Survey& found) {
  using Number = NumberOf<T>;
  const bool reaches_zero = range.low <= Number(0) && Number(0) <= range.high;
  const i32 at_low = units.of(range.low);
  if (!reaches_zero && !units.has_origin() && at_low == units.of(range.high)) {
    found.magnitudes += i64{times} * at_low * count;
    return;
  }
  i32 zeros = 0, magnitudes = 0, first = 0;
  // The compiler's own vectors of floats take twice as long.
  if constexpr (Traits<T>::kFloat) {
    const auto most = in_order(Vector<Number>{} + units.kMost);
    Vector<Number, i32> sums{};
    Vector<Number, SignedOf<Number>> counts{};
    for (; first + kLanesOf<Number> <= count && !units.has_origin(); first += kLanesOf<Number>) {
      const auto sizes = absolute(load_vector(numbers + first));
      counts -= sizes == 0;
      sums += __builtin_convertvector(lesser(sizes * units.per_unit(), most), decltype(sums));
    }
    for (int lane = 0; lane < kLanesOf<Number>; ++lane)
      zeros += counts[lane], magnitudes += sums[lane];
  }
  for (int i = first; i < count; ++i)
    zeros += numbers[i] == Number(0), magnitudes += units.of(numbers[i]);
  found.zeros += times * zeros;
  found.magnitudes += i64{times} * magnitudes;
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
  const auto nearer = [end = left.near, far = left.far](auto number, auto best) INLINED {
    using Numbers = decltype(number);
    if (kFromLow) return lesser<Numbers>(number > end ? number : far - Numbers{}, best);
    return greater<Numbers>(number < end ? number : far - Numbers{}, best);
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
  for (Chunks<T> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const T* const values = chunks.read();
    const Number* numbers = numbers_of(values, count, spare);
    u64* const holes = task.holes ? chunks.part_of(task.holes) : unwanted;
    Range<Number> range = range_of(numbers, count);
    if (const int missing = mark_holes<T>(task.missing, numbers, count, range, holes)) {
      found.holes += missing;
      note_holes(values, count, holes, found);
      if (missing == count) continue;
      // Any value that is none stands in for the holes, and is taken out of the sums again.
      const Number known = numbers[first_unset(holes)];
      copy_filling(numbers, holes, known, count, spare);
      range = range_of(numbers = spare, count);
      add_up(units, &known, 1, range, -missing, found);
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
