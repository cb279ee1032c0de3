#pragma once

#include "planes/tasks.hpp"
#include "tile/types.hpp"

namespace planes::ISA {

// Gives the sums of each plane.
void run(Stage stage, Type type, const Task& task, Sums* sums);

}  // namespace planes::ISA
