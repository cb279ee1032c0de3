// The sweeps of exact coding on the CPU. They are as in a Device, for one task.
#pragma once

#include "common/memory.hpp"
#include "exact/numbering.hpp"

namespace exact::ISA {

i64 fill_table(int width, const Task& task);
Split split(int width, const Task& task, Workspace& workspace);

// False if the rest is damaged.
bool join(int width, const Task& task);

}  // namespace exact::ISA
