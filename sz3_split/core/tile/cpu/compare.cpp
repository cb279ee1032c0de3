// The sweep of the guard, which holds decoded values against their originals.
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

template <class T>
void add_up_mean(const MeanTally mean, const T* __restrict wanted, const T* __restrict found,
                 const u8* __restrict is_hole, int count, Comparison& result) {
  i64 errors = 0, magnitudes = 0;
  for (int i = 0; i < count; ++i) {
    const MeanTally::Terms terms = mean.terms(wanted[i], found[i]);
    const i64 unless_hole = i64{is_hole[i]} - 1;
    errors += terms.error & unless_hole;
    magnitudes += terms.magnitude & unless_hole;
  }
  result.errors += errors;
  result.magnitudes += magnitudes;
}

template <class T>
Comparison compare(const CompareTask& task) {
  const Tolerance tolerance = task.tolerance;
  Comparison result{};
  Flags holes, too_far, misses;
  alignas(64) T patched[kChunkValues];
  for (Chunks<T> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const T* const wanted = chunks.read();
    const T* found = reinterpret_cast<const T*>(task.decoded) + chunks.first;
    flag_too_far(tolerance, wanted, found, count, too_far.of);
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
    holes.unpack(count, chunks.part_of(task.holes));
    for (int i = 0; i < count; ++i)
      misses.of[i] &= (bits_of(wanted[i]) != bits_of(found[i])) & ~holes.of[i];
    u64* const places = chunks.part_of(task.misses);
    if (const int miss_count = misses.pack(count, places)) {
      result.misses += miss_count;
      std::copy_n(found, count, patched);
      found = patched;
      for_each_run(places, count, [&](int first, int length) {
        for (int i = first; i < first + length; ++i) {
          const bool has_stand_in = task.patches && !too_far.of[i];
          patched[i] = has_stand_in ? task.stand_in(wanted[i], patched[i]) : wanted[i];
          result.stand_ins += has_stand_in;
          if (task.patches) reinterpret_cast<T*>(task.patches)[chunks.first + i] = patched[i];
        }
      });
    }
    if (task.mean.per_unit > 0) add_up_mean(task.mean, wanted, found, holes.of, count, result);
    if (tolerance.rms == 0) continue;
    for (int i = 0; i < count; ++i) {
      const u64 square = tolerance.squared(distance(wanted[i], found[i]));
      result.squares += holes.of[i] ? 0 : square;
    }
  }
  return result;
}

}  // namespace

Comparison compare(Type type, const CompareTask& task) {
  return with_type(type, [&](auto value) { return compare<decltype(value)>(task); });
}

}  // namespace ISA
