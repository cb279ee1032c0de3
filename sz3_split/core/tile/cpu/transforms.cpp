// The sweeps between a tile's values and the floats that a codec works on.
#include "tile/cpu/chunks.hpp"
#include "tile/cpu/sweeps.hpp"

namespace ISA {
namespace {

template <class T, class Mapping>
void to_work(const TransformTask& task, const Mapping mapping) {
  using Real = typename Mapping::Real;
  Flags signs;
  for (Chunks<T> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const T* __restrict const values = chunks.read();
    Real* __restrict const work = reinterpret_cast<Real*>(task.work) + chunks.first;
    for (int i = 0; i < count; ++i) work[i] = mapping.to_work(values[i]);
    if (const u64* holes = chunks.part_of(task.holes); count_set(holes, count))
      copy_filling(work, holes, not_a_number<Real>(), count, work);
    if (Mapping::kHasSigns && task.signs) {
      for (int i = 0; i < count; ++i) signs.of[i] = number_of(values[i]) < NumberOf<T>(0);
      signs.pack(count, chunks.part_of(task.signs));
    }
  }
}

template <class T, class Mapping>
void from_work(const TransformTask& task, const Mapping mapping) {
  using Real = typename Mapping::Real;
  Flags signs;
  for (Chunks<T> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const u32 first = chunks.first;
    T* __restrict const values = chunks.room();
    const Real* __restrict const work = reinterpret_cast<const Real*>(task.work) + chunks.first;
    if (Mapping::kHasSigns && task.signs) {
      signs.unpack(count, chunks.part_of(task.signs));
      for (int i = 0; i < count; ++i)
        values[i] = mapping.from_work(work[i], signs.of[i], first + i);
    } else {
      for (int i = 0; i < count; ++i) values[i] = mapping.from_work(work[i], false, first + i);
    }
    chunks.write();
  }
}

}  // namespace

void to_work(Type type, const TransformTask& task) {
  with_type(type, [&](auto value) {
    using T = decltype(value);
    with_mapping<T>(task.transform, [&](auto mapping) { to_work<T>(task, mapping); });
  });
}

void from_work(Type type, const TransformTask& task) {
  with_type(type, [&](auto value) {
    using T = decltype(value);
    with_mapping<T>(task.transform, [&](auto mapping) { from_work<T>(task, mapping); });
  });
}

}  // namespace ISA
