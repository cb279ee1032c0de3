// The sweep of the guard, which holds decoded values against their originals.
#include <utility>

#include "tile/cpu/flags.hpp"
#include "tile/cpu/sweeps.hpp"

namespace ISA {
namespace {

template <bool kOnLogarithms, class T>
void flag_unstable(const Transform grid, const T* __restrict wanted, const T* __restrict found,
                   int count, u8* __restrict flags) {
  for (int i = 0; i < count; ++i)
    flags[i] |=
        grid_index<kOnLogarithms>(wanted[i], grid) != grid_index<kOnLogarithms>(found[i], grid);
}

// A quick test in the values' own type, which passes nearly every chunk. It errs on the safe side.
template <class T>
bool may_have_misses(const CompareTask& task, const T* __restrict wanted, const T* __restrict found,
                     int count) {
  using Number = NumberOf<T>;
  const Tolerance tolerance = task.tolerance;
  const auto any = [=](auto is_suspect) INLINED {
    return any_of<Number>(count, [=](int i) INLINED {
      return is_suspect(number_of(wanted[i]), number_of(found[i]));
    });
  };
  if (task.transform.kind == Kind::kGrid || task.forced_misses) return true;
  if constexpr (Traits<T>::kFloat) {
    const Number most = Number(lesser(tolerance.most, 0x1p100) * (1 - 0x1p-20));
    if (most < 0x1p-100) return true;
    const auto is_far = [=](Number one, Number other) { return !(absolute(one - other) < most); };
    const auto has_grown = [most = lesser<Number>(most, 1)](Number one, Number other) {
      const Number allowed = most * lesser(absolute(one), absolute(other));
      return !(absolute(one - other) < allowed) | (allowed < Number(0x1p-100));
    };
    if (tolerance.test == Tolerance::kDistance ? any(is_far) : any(has_grown)) return true;
  } else {
    const auto most = WordOf<T>(lesser<u64>(tolerance.most_whole, WordOf<T>(-1)));
    const auto is_far = [=](T one, T other) { return whole_distance(one, other) > most; };
    if (tolerance.test != Tolerance::kDistance || any(is_far)) return true;
  }
  // Clamping keeps the values from all that lies outside the range.
  const auto lies_within = [&](Number number) {
    return number_of(from_bits<T>(task.transform.low)) <= number &&
           number <= number_of(from_bits<T>(task.transform.high));
  };
  const Missing& missing = task.missing;
  if (missing.is_outside<T>(number_of(from_bits<T>(task.transform.low))) ||
      missing.is_outside<T>(number_of(from_bits<T>(task.transform.high))))
    return true;
  for (int m = 0; m < missing.marker_count; ++m) {
    const Number marker = missing.marker<T>(m);
    if (lies_within(marker) && any([=](Number, Number other) { return other == marker; }))
      return true;
  }
  for (int k = 0; k < task.kept.count; ++k) {
    const Number line = task.kept.number<T>(k);
    if (any([=](Number one, Number other) { return !Kept::allows(line, one, other); })) return true;
  }
  return false;
}

// Writes the places of a chunk's misses, and returns their number. `too_far` gets those that no
// stand-in can mend.
template <class T>
int find_misses(const CompareTask& task, const Chunks<T>& chunks, const T* wanted, const T* found,
                Flags& too_far) {
  const int count = chunks.count;
  Flags misses;
  flag_too_far(task.tolerance, wanted, found, count, too_far.of);
  if (task.transform.kind == Kind::kGrid)
    (task.transform.is_on_logarithms
         ? flag_unstable<true, T>
         : flag_unstable<false, T>)(task.transform, wanted, found, count, too_far.of);
  if (task.forced_misses) {
    misses.unpack(count, chunks.part_of(task.forced_misses));
    for (int i = 0; i < count; ++i) too_far.of[i] |= misses.of[i];
  }
  misses = too_far;
  flag_missing(task.missing, found, count, misses.of);
  flag_crossings(task.kept, wanted, found, count, misses.of);
  for (int i = 0; i < count; ++i) misses.of[i] &= bits_of(wanted[i]) != bits_of(found[i]);
  return misses.pack(count, chunks.part_of(task.misses));
}

template <bool kPlain, class T>
void add_up_mean(const MeanTally mean, const T* __restrict wanted, const T* __restrict found,
                 int count, i64 times, Comparison& result) {
  i64 errors = 0, magnitudes = 0;
  for (int i = 0; i < count; ++i) {
    const MeanTally::Terms terms = mean.terms<kPlain>(wanted[i], found[i], false);
    errors += terms.error, magnitudes += terms.magnitude;
  }
  result.errors += times * errors;
  result.magnitudes += times * magnitudes;
}

// Mends the sums for a value that add_up_mean takes for no patch.
template <class T>
void count_as_patch(const MeanTally& mean, T wanted, T patch, Comparison& result) {
  const MeanTally::Terms right = mean.terms(wanted, patch, true);
  const MeanTally::Terms added = mean.terms(wanted, patch, false);
  result.errors += right.error - added.error;
  result.magnitudes += right.magnitude - added.magnitude;
}

template <class T>
Comparison compare(const CompareTask& task) {
  const Tolerance tolerance = task.tolerance;
  const auto add_up = task.mean.is_plain() ? add_up_mean<true, T> : add_up_mean<false, T>;
  Comparison result{};
  Flags too_far;
  alignas(64) T filled[kChunkValues], patched[kChunkValues];
  for (Chunks<T> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const u64* const holes = chunks.part_of(task.holes);
    const int hole_count = count_set(holes, count);
    u64* const places = chunks.part_of(task.misses);
    std::fill_n(places, bitmap_words(count), 0);
    if (hole_count == count) continue;
    const T* wanted = chunks.read();
    const T* found = reinterpret_cast<const T*>(task.decoded) + chunks.first;
    if (hole_count > 0) {
      // A value without an error stands in for the holes, and is taken out of the sums again.
      const T known = wanted[first_unset(holes)];
      copy_filling(std::exchange(wanted, filled), holes, known, count, filled);
      copy_filling(std::exchange(found, patched), holes, known, count, patched);
      if (task.mean.per_unit > 0) add_up(task.mean, &known, &known, 1, -hole_count, result);
    }
    const bool is_suspect = may_have_misses(task, wanted, found, count);
    if (const int misses = is_suspect ? find_misses(task, chunks, wanted, found, too_far) : 0) {
      result.misses += misses;
      if (found != patched) std::copy_n(std::exchange(found, patched), count, patched);
      for_each_run(places, count, [&](int first, int length) {
        for (int i = first; i < first + length; ++i) {
          const bool has_stand_in = task.patches && !too_far.of[i];
          patched[i] = has_stand_in ? task.stand_in(wanted[i], patched[i]) : wanted[i];
          result.stand_ins += has_stand_in;
          if (!task.mean.is_plain()) count_as_patch(task.mean, wanted[i], patched[i], result);
          if (task.patches) reinterpret_cast<T*>(task.patches)[chunks.first + i] = patched[i];
        }
      });
    }
    if (task.mean.per_unit > 0) add_up(task.mean, wanted, found, count, 1, result);
    if (tolerance.rms == 0) continue;
    for (int i = 0; i < count; ++i)
      result.squares += tolerance.squared(distance(wanted[i], found[i]));
  }
  return result;
}

}  // namespace

Comparison compare(Type type, const CompareTask& task) {
  return with_type(type, [&](auto value) { return compare<decltype(value)>(task); });
}

}  // namespace ISA
