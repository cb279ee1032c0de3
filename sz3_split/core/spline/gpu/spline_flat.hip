// The one kernel of spline's flat form, for floats of the type ELEMENT, with a variant for each
// stage. A thread takes an item at a time, as the CPU does.
#include "common/kernel.hpp"
// After kernel.hpp, which it builds on.
#include "spline/flat/stages.hpp"

using namespace spline::flat;

KERNEL(2) run_stage(const Task* tasks, u32 blocks_each) {
  constexpr Stage stage = Stage(kVariant);
  __shared__ Task task;
  copy_together(tasks[blockIdx.x / blocks_each], task);
  // Few items go to different teams, since the lanes of one would take turns.
  const u32 own = blockIdx.x % blocks_each;
  const u32 first = is_serial(stage) ? (lane() * blocks_each + own) * kTeams + team()
                                     : own * kThreads + threadIdx.x;
  run_items<ELEMENT>(task, stage, first, i64{blocks_each} * kThreads);
}
