// What the host and the kernels of the difference form must agree on, beyond its tasks.
#pragma once

#include "spline/differences/task.hpp"

namespace spline::differences {

struct Sizes {
  u64 of[kParts];
};

struct SplitSums {
  Sizes sizes;
  u64 errors;
};

struct GpuTask : Task {
  // For each brick, and once more: first its own sizes, and then where it starts in each part.
  Sizes* places;
  u8* rooms[kParts];  // In these, an encoder's bricks lie as if all their groups were the widest.
};

}  // namespace spline::differences
