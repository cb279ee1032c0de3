// Launches the kernel for planes.
#include "device/gpu/tables.hpp"

using planes::Stage, planes::Task;

List<List<planes::Sums>> Gpu::run_planes(Stage stage, Type type, const List<Task>& tasks) {
  if (tasks.empty()) return {};
  Table<Task> table(queue_, tasks, [=](const Task& task) {
    require_argument(task.tile.is_aligned(width_of(type)), kNotAligned);
    return task.axes.count(task.tile);
  });
  const bool measures = stage != Stage::kScale && stage != Stage::kUnscale;
  planes::Sums* const sums = measures ? table.workspace.take<planes::Sums>(table.blocks) : nullptr;
  run(queue_, {"planes", name_of(type), "run_stage", int(stage)}, table, sums);
  if (!measures) return {};
  const List<planes::Sums> all = queue_.download(sums, table.blocks);
  return each(tasks, [&](const Task& task) {
    const size_t first = (&task - tasks.data()) * table.blocks_each;
    return part_of(all, first, first + task.axes.count(task.tile));
  });
}
