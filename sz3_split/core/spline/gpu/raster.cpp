// Launches the kernels of the raster form.
#include "device/gpu/tables.hpp"
#include "spline/gpu/raster_tiles.hpp"
#include "spline/raster/probe.hpp"

using namespace spline::raster;

namespace {

Kernel kernel(const char* name, int variant = 0) {
  return {"spline_raster", "float", name, variant};
}

// A table of tasks on the card.
class Batch {
 public:
  Batch(Queue& queue, const Rasters& given) : workspace(queue), queue_(queue) {
    for (const Task& task : given) {
      require_argument(task.field.values.size() < i64{1} << 31, kTooLargeForGpu);
      GpuTask& own = tasks.emplace_back(GpuTask{task, task.layout(), {}, {}, 0, {}, {}});
      const Layout& layout = own.cut;
      own.far_count =
          layout.behind ? 1 << bit_length(layout.behind + layout.pitch + spline::kStepCodes) : 0;
      own.far_cells = workspace.take<Cell<float>>(layout.segments * own.far_count);
      own.words = workspace.take<u64>(layout.segments + 1);
      segments = greater<u64>(segments, layout.segments);
    }
  }

  template <class State>
  void upload(State* states) {
    for (GpuTask& task : tasks) task.state = reinterpret_cast<u8*>(states++);
    table_ = queue_.upload(tasks, workspace);
  }

  template <class... Arguments>
  void run(const Kernel& which, u64 blocks_each, Arguments... arguments) const {
    queue_.launch(which, blocks_each * tasks.size(), table_, blocks_each, arguments...);
  }

  u64 blocks_for_teams() const { return ceil_div(segments, kBusyTeams); }

  Workspace workspace;
  List<GpuTask> tasks;
  u64 segments = 0;  // No task has more.

 private:
  Queue& queue_;
  const GpuTask* table_ = nullptr;
};

}  // namespace

List<Probe> Gpu::probe_rasters(const List<ProbeTask>& tasks) {
  if (tasks.empty()) return {};
  Workspace scratch(queue_);
  return run_for<Probe>(queue_, kernel("probe"), one_block_each(queue_, tasks),
                        scratch.take<ProbeRoom>(tasks.size()));
}

List<Bytes> Gpu::encode_rasters(const Rasters& tasks, Workspace& workspace) {
  if (tasks.empty()) return {};
  Batch batch(queue_, tasks);
  for (GpuTask& task : batch.tasks)
    task.room = batch.workspace.take<u16>(task.cut.segments * most_words(task.cut.cells_each()));
  batch.upload(queue_.zeros<EncoderState>(tasks.size(), batch.workspace));
  u64* const sizes = batch.workspace.take<u64>(tasks.size());
  batch.run(kernel("predict", tasks[0].is_bitmap), batch.blocks_for_teams());
  batch.run(kernel("make_tables"), 1, sizes);
  batch.run(kernel("code"), batch.blocks_for_teams(), sizes);
  const List<Bytes> streams = each(queue_.download(sizes, tasks.size()), [&](u64 size) {
    return Bytes{workspace.take(size), i64(size)};
  });
  const List<const u8*> places = each(streams, [](Bytes stream) { return stream.data; });
  batch.run(kernel("pack"), batch.segments, queue_.upload(places, batch.workspace));
  return streams;
}

void Gpu::decode_rasters(const Rasters& tasks) {
  if (tasks.empty()) return;
  Workspace scratch(queue_);
  Batch batch(queue_, with_even_streams(*this, tasks, scratch));
  batch.upload(batch.workspace.take<DecoderState>(tasks.size()));
  bool* const sound = await_verdicts(tasks.size(), spline::kDamaged);
  batch.run(kernel("open_tile"), 1, sound);
  batch.run(kernel("restore", tasks[0].is_bitmap), batch.blocks_for_teams(), sound);
}
