// The one kernel for planes of the type ELEMENT, with a variant for each stage. A block takes a
// plane.
#include "tile/gpu/walk.hpp"
// After walk.hpp, which brings what it builds on.
#include "planes/sweeps.hpp"

using namespace planes;

KERNEL(3) run_stage(const Task* tasks, u32 blocks_each, planes::Sums* sums) {
  const Task& task = own_task(tasks, blocks_each);
  const u32 plane = blockIdx.x % blocks_each;
  if (plane >= task.axes.count(task.tile)) return;
  const planes::Sums found = Sweep(task, plane, Values<ELEMENT>()).run(Stage(kVariant));
  if (sums && threadIdx.x == 0) sums[blockIdx.x] = found;
}
