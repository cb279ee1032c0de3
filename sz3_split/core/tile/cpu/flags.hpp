// Tests of a chunk's values. Each loop is over the values alone, so that it is vectorised.
#pragma once

#include "tile/cpu/chunks.hpp"

namespace ISA {

// Whether `holds(i)` for any index. It tests values of this type, and is as quick as loading those.
template <class T, class Holds>
INLINE bool any_of(int count, Holds holds) {
  WordOf<T> any = 0;
  for (int i = 0; i < count; ++i) any |= -WordOf<T>(holds(i));
  return any;
}

// Sets the flags of the missing values, and leaves the others as they are.
template <class T>
INLINE void flag_missing(const Missing& given, const T* __restrict values, int count,
                         u8* __restrict flags) {
  const Missing missing = given;
  for (int i = 0; i < count; ++i) flags[i] |= missing.is_outside<T>(number_of(values[i]));
  for (int m = 0; m < missing.marker_count; ++m) {
    const NumberOf<T> marker = missing.marker<T>(m);
    for (int i = 0; i < count; ++i) flags[i] |= number_of(values[i]) == marker;
  }
}

template <Tolerance::Test kTest, class T>
void flag_too_far_by(const Tolerance tolerance, const T* __restrict wanted,
                     const T* __restrict found, int count, u8* __restrict flags) {
  for (int i = 0; i < count; ++i) flags[i] = !tolerance.allows<kTest>(wanted[i], found[i]);
}

// Writes every flag. One may be set for a value that has its original's very bits.
template <class T>
void flag_too_far(const Tolerance& tolerance, const T* wanted, const T* found, int count,
                  u8* flags) {
  const auto flag = tolerance.test == Tolerance::kDistance
                        ? flag_too_far_by<Tolerance::kDistance, T>
                        : flag_too_far_by<Tolerance::kGrowth, T>;
  flag(tolerance, wanted, found, count, flags);
}

// Sets the flags of the values that are kept, or that have reached a kept one.
template <class T>
void flag_crossings(const Kept& kept, const T* __restrict wanted, const T* __restrict found,
                    int count, u8* __restrict flags) {
  for (int k = 0; k < kept.count; ++k) {
    const NumberOf<T> line = kept.number<T>(k);
    for (int i = 0; i < count; ++i)
      flags[i] |= !Kept::allows(line, number_of(wanted[i]), number_of(found[i]));
  }
}

}  // namespace ISA
