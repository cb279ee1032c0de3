// The one kernel of spline's patterns, with a variant for each stage. A block takes an item.
#include "tile/gpu/walk.hpp"
// After walk.hpp, which brings what it builds on.
#include "spline/pattern.hpp"

using namespace spline::pattern;

KERNEL(4) run_stage(const Task* tasks, u32 blocks_each, u64* errors) {
  constexpr Stage stage = Stage(kVariant);
  const Task& task = own_task(tasks, blocks_each);
  const u32 item = blockIdx.x % blocks_each;
  if (item >= task.items(stage)) return;
  const i32 own = task.field.is_wide
                      ? run_item<double, stage, kThreads, false>(task, item, threadIdx.x)
                      : run_item<float, stage, kThreads, false>(task, item, threadIdx.x);
  if (stage == Stage::kAdd && task.original.data)
    add_all(errors[blockIdx.x / blocks_each], u64(i64{own}));
}
