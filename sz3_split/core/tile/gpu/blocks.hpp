// What the host and the kernels of the sweeps must agree on, beyond their tasks.
#pragma once

#include "tile/tasks.hpp"

// A block takes so many values of a tile, or so many words of a bitmap.
constexpr u32 kBlockValues = 8192, kBlockWords = 1024;

// A survey while blocks add to it. All start at 0 and only grow, so the least are inverted.
struct SurveySums {
  u64 inverted_low_rank, high_rank, inverted_least_size, holes, inverted_least_hole, greatest_hole;

  template <class T>
  SHARED Survey survey() const {
    const auto bits = [](u64 rank) {
      const T value = from_rank<T>(WordOf<T>(rank));
      return number_of(value) == NumberOf<T>(0) ? u64{0} : u64{bits_of(value)};
    };
    return {bits(~inverted_low_rank),
            bits(high_rank),
            bit_cast<double>(~inverted_least_size),
            i64(holes),
            ~inverted_least_hole,
            greatest_hole};
  }
};
