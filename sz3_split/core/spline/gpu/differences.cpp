// Launches the kernels of the difference form.
#include <algorithm>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "device/gpu/gpu.hpp"
#include "spline/gpu/brick_sizes.hpp"

using namespace spline::differences;

namespace {

// A table of tasks on the card, with room for their bricks' sizes.
class Batch {
 public:
  Batch(Queue& queue, const List<Task>& given) : workspace(queue), queue_(queue) {
    size_t places = 0;
    for (const Task& task : given) {
      require_argument(task.field.values.size() < i64{1} << 31, kTooLargeForGpu);
      bricks_each_ = std::max<u64>(bricks_each_, task.bricks.count());
      places += task.bricks.count() + 1;
    }
    Sizes* next = workspace.take<Sizes>(places);
    for (const Task& task : given)
      tasks.push_back({task, std::exchange(next, next + task.bricks.count() + 1), {}});
  }

  void upload() { table_ = queue_.upload(tasks, workspace); }

  template <class... Arguments>
  void run_on_tiles(const char* kernel, Arguments... arguments) const {
    run(kernel, 1, arguments...);
  }

  template <class... Arguments>
  void run_on_bricks(const char* kernel, Arguments... arguments) const {
    run(kernel, bricks_each_, arguments...);
  }

  Workspace workspace;
  List<GpuTask> tasks;

 private:
  template <class... Arguments>
  void run(const char* kernel, u64 blocks_each, Arguments... arguments) const {
    for (const bool is_wide : {false, true}) {
      const auto has_type = [=](const Task& task) { return task.field.is_wide == is_wide; };
      if (std::none_of(tasks.begin(), tasks.end(), has_type)) continue;
      queue_.launch({"spline_differences", is_wide ? "double" : "float", kernel},
                    blocks_each * tasks.size(), table_, blocks_each, arguments...);
    }
  }

  Queue& queue_;
  const GpuTask* table_ = nullptr;
  u64 bricks_each_ = 0;
};

}  // namespace

List<Costs> Gpu::sample_differences(const DifferenceForms& tasks) {
  if (tasks.empty()) return {};
  Batch batch(queue_, tasks);
  batch.upload();
  Costs* const costs = queue_.zeros<Costs>(tasks.size(), batch.workspace);
  batch.run_on_tiles("sample", costs);
  return queue_.download(costs, tasks.size());
}

List<Split> Gpu::split_differences(const DifferenceForms& tasks, Workspace& scratch,
                                   Workspace& kept) {
  if (tasks.empty()) return {};
  Batch batch(queue_, tasks);
  for (GpuTask& task : batch.tasks) {
    if (task.only_rounds) continue;
    task.widths = scratch.take(task.bricks.groups());
    for (int part = 0; part < kParts; ++part)
      task.rooms[part] = batch.workspace.take(task.room(part));
  }
  batch.upload();
  SplitSums* const results = queue_.zeros<SplitSums>(tasks.size(), batch.workspace);
  batch.run_on_bricks("split", results);
  batch.run_on_tiles("add_up", results, nullptr);
  const List<SplitSums> totals = queue_.download(results, tasks.size());

  List<Split> splits;
  for (size_t i = 0; i < tasks.size(); ++i) {
    GpuTask& task = batch.tasks[i];
    Split& split = splits.emplace_back(Split{{task.widths, task.bricks.groups()}, {}, 0});
    split.errors = totals[i].errors;
    for (int part = 0; part < kParts; ++part) {
      const i64 size = totals[i].sizes.of[part];
      split.parts[part] = task.parts[part] = {(part == kLowBits ? kept : scratch).take(size), size};
    }
  }
  if (tasks[0].only_rounds) return splits;
  batch.upload();
  batch.run_on_bricks("gather");
  return splits;
}

void Gpu::join_differences(const DifferenceForms& tasks) {
  if (tasks.empty()) return;
  Batch batch(queue_, tasks);
  batch.upload();
  bool* const sound = await_verdicts(tasks.size(), spline::kDamaged);
  batch.run_on_bricks("count");
  batch.run_on_tiles("add_up", nullptr, sound);
  batch.run_on_bricks("join", sound);
}
