// What the kernels of exact coding add up for each tile.
#pragma once

#include "common/shared.hpp"

namespace exact {

struct SplitSums {
  u64 rest_bits, misses, corrections;
};

}  // namespace exact
