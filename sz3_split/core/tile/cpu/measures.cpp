// The two passes behind `verify`.
#include "tile/cpu/flags.hpp"
#include "tile/cpu/sweeps.hpp"

namespace ISA {
namespace {

// One part of the values and of their originals, a chunk at a time.
template <class T>
class PartChunks {
 public:
  PartChunks(const MeasureTask& task, int part)
      : task_(task),
        missing_(task.missing[part]),
        originals_(moved(task.tile, part)),
        decoded_(moved(task.decoded, part)) {}

  // Returns the chunk's length, or 0 after the last.
  __attribute__((noinline)) int next() {
    if (!originals_.next() || !decoded_.next()) return 0;
    wanted = originals_.read();
    found = decoded_.read();
    holes.unpack(originals_.count, nullptr);
    flag_missing(missing_, wanted, originals_.count, holes.of);
    return originals_.count;
  }

  __attribute__((noinline)) void flag_misses(u8* __restrict misses) const {
    const int count = originals_.count;
    Flags unsound;
    flag_too_far(task_.tolerance, wanted, found, count, unsound.of);
    flag_missing(missing_, found, count, unsound.of);
    flag_crossings(task_.kept, wanted, found, count, unsound.of);
    for (int i = 0; i < count; ++i)
      misses[i] |= (unsound.of[i] | holes.of[i]) & (bits_of(wanted[i]) != bits_of(found[i]));
  }

  const T *wanted, *found;
  Flags holes;

 private:
  static View moved(View view, int part) {
    view.data += part * sizeof(T);
    return view;
  }

  const MeasureTask& task_;
  const Missing& missing_;
  Chunks<T> originals_, decoded_;
};

// Calls body(the chunks of the first and the last part, their length, a function that gives pairs).
template <class T, int kParts, class Body>
INLINE void for_each_chunk(const MeasureTask& task, Body body) {
  PartChunks<T> first(task, 0), second(task, kParts - 1);
  const PartChunks<T>& last = kParts == 2 ? second : first;
  while (const int count = first.next()) {
    if (kParts == 2) second.next();
    body(first, last, count, [&](int i) INLINED {
      Pair<T, kParts> pair;
      for (int part = 0; part < kParts; ++part) {
        const PartChunks<T>& own = part ? last : first;
        pair.wanted.parts[part] = own.wanted[i];
        pair.found.parts[part] = own.found[i];
        pair.masks[part] = u64{own.holes.of[i]} - 1;
      }
      return pair;
    });
  }
}

template <class T, int kParts>
Measures measure(const MeasureTask& task, Value<T, kParts>) {
  const Tolerance tolerance = task.tolerance;
  Findings findings{};
  for_each_chunk<T, kParts>(task, [&](auto& first, auto& last, int count, auto pair_at) INLINED {
    Flags misses;
    misses.unpack(count, nullptr);
    first.flag_misses(misses.of);
    if (kParts == 2) last.flag_misses(misses.of);
    for (int i = 0; i < count; ++i) findings.add(pair_at(i), misses.of[i] != 0, tolerance);
    if (tolerance.test != Tolerance::kGrowth) return;
    for (int i = 0; i < count; ++i) findings.add_relative_error(pair_at(i));
  });
  const Scale error_scale(findings, Findings::kError);
  const Scale size_scale(findings, Findings::kSize);
  Totals totals{};
  for_each_chunk<T, kParts>(task, [&](auto&, auto&, int count, auto pair_at) INLINED {
    for (int i = 0; i < count; ++i) totals.add(pair_at(i), error_scale, size_scale);
  });
  return {findings, totals};
}

}  // namespace

Measures measure(Type type, const MeasureTask& task) {
  Measures measures;
  with_type(type, [&](auto part) {
    with_value<decltype(part)>(task.parts, [&](auto value) { measures = measure(task, value); });
  });
  return measures;
}

}  // namespace ISA
