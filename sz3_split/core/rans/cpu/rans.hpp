// The rANS coder on the CPU.
#pragma once

#include "rans/tasks.hpp"

namespace rans::ISA {

// Returns the stream's size. `out` holds max_size bytes, and `bits` is 9 to 12.
i64 encode(const Task& task, int bits, u8* out);

// False if the stream is damaged.
bool decode(const Task& task);

}  // namespace rans::ISA
