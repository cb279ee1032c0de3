// What the host and the kernels of the sweeps must agree on, beyond their tasks.
#pragma once

#include "tile/tasks.hpp"

// A block takes so many values of a tile, or so many words of a bitmap.
constexpr u32 kBlockValues = 8192, kBlockWords = 1024;

// The greatest distinct keys of some values, in falling order, and how often each occurs. A key is
// a value's rank, which for the low end of a range is inverted.
struct Leaders {
  u64 keys[kExtremesAtEachEnd];
  u32 counts[kExtremesAtEachEnd];
};

// A survey while blocks add to it. All start at 0 and only grow, so the least are inverted.
struct SurveySums {
  u64 inverted_low_rank, high_rank, inverted_least_size, holes, inverted_least_hole, greatest_hole;
  u64 zeros, magnitudes;
  Leaders ends[2];
  u64 common_count, common[kMostCommonValues];

  template <class T>
  SHARED Survey survey() const {
    const auto bits = [](u64 rank) {
      const T value = from_rank<T>(WordOf<T>(rank));
      return number_of(value) == NumberOf<T>(0) ? u64{0} : u64{bits_of(value)};
    };
    Survey found{bits(~inverted_low_rank),
                 bits(high_rank),
                 bit_cast<double>(~inverted_least_size),
                 i64(holes),
                 ~inverted_least_hole,
                 greatest_hole,
                 i64(zeros),
                 i64(magnitudes),
                 {},
                 i64(common_count),
                 {}};
    for (int i = 0; i < kMostCommonValues; ++i) found.common[i] = common[i];
    for (int i = 0; i < kExtremesAtEachEnd; ++i) {
      found.extremes[0][i] = {bits(~ends[0].keys[i]), i64(ends[0].counts[i])};
      found.extremes[1][i] = {bits(ends[1].keys[i]), i64(ends[1].counts[i])};
    }
    return found;
  }
};
