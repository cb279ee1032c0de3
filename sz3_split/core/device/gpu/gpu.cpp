#include "device/gpu/gpu.hpp"

#include <algorithm>
#include <functional>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "device/gpu/tables.hpp"
#include "rans/gpu/batch.hpp"
#include "spline/gpu/batch.hpp"

namespace {

constexpr i64 kBytesABlock = 64 << 10;

Kernel typed(const char* name, Type type, int variant = 0) {
  return {"sweeps", name_of(type), name, variant};
}
Kernel untyped(const char* name) { return {"moves", "", name}; }

Table<DifferenceTask> over_words(Queue& queue, const List<DifferenceTask>& tasks) {
  return {queue, tasks, [](auto& task) { return ceil_div(bitmap_words(task.bits), kBlockWords); }};
}

void move_values(Queue& queue, const char* kernel, int width, const List<MoveTask>& tasks) {
  if (tasks.empty()) return;
  Table<MoveTask> table = over_tiles(queue, width, tasks);
  u32* counts = table.workspace.take<u32>(table.blocks);
  run(queue, untyped("count_places"), table, counts);
  run(queue, untyped(kernel), table, counts, width);
}

List<rans::Source> sources_of(const List<rans::Task>& tasks) {
  return each(tasks, [](const rans::Task& task) { return rans::Source{task, {}}; });
}

}  // namespace

void Gpu::copy_bytes(const List<CopyBytesTask>& tasks) {
  List<CopyBytesTask> pieces;
  for (const auto& [to, from] : tasks)
    for (i64 start = 0; start < from.size; start += kBytesABlock)
      pieces.push_back(
          {to + start, {from.data + start, std::min(kBytesABlock, from.size - start)}});
  run(queue_, untyped("copy_bytes"), one_block_each(queue_, pieces));
}

void Gpu::copy(int width, const List<CopyTask>& tasks) {
  const auto blocks_for = [=](CopyTask& task) {
    prepare(task.from, width);
    return prepare(task.to, width);
  };
  run(queue_, untyped("copy"), Table<CopyTask>(queue_, tasks, blocks_for), width);
}

void Gpu::align(const List<Bytes*>& streams, Workspace& workspace) {
  copy_bytes(each(streams, [&](Bytes* stream) {
    const CopyBytesTask task{workspace.take(stream->size), *stream};
    stream->data = task.to;
    return task;
  }));
}

List<Survey> Gpu::survey(Type type, const List<SurveyTask>& tasks) {
  if (tasks.empty()) return {};
  Table<SurveyTask> table = over_tiles(queue_, width_of(type), tasks);
  SurveySums* const results = queue_.zeros<SurveySums>(tasks.size(), table.workspace);
  // Each block has a list for each end of its range.
  const u64 ends = 2 * table.blocks;
  Leaders* const of_blocks =
      tasks[0].wants_extremes ? queue_.zeros<Leaders>(ends, table.workspace) : nullptr;
  run(queue_, typed("survey", type), table, results, of_blocks);
  if (of_blocks) {
    const auto merge = [&] {
      queue_.launch(untyped("merge_leaders"), 2 * tasks.size(), table.blocks_each, results,
                    of_blocks);
    };
    merge();
    const u64 blocks_each = ceil_div(table.blocks_each, clamped<u64>(table.blocks >> 11, 1, 16));
    queue_.launch(typed("find_leaders", type), blocks_each * tasks.size(), table.tasks, blocks_each,
                  table.blocks_each, results, of_blocks);
    merge();
  }
  if (tasks[0].wants_common_values)
    queue_.launch(typed("find_common_values", type), tasks.size(), table.tasks, results);
  const List<SurveySums> sums = queue_.download(results, tasks.size());
  return with_type(type, [&](auto value) {
    return each(sums, [](const SurveySums& one) { return one.survey<decltype(value)>(); });
  });
}

void Gpu::to_work(Type type, const List<TransformTask>& tasks) {
  run(queue_, typed("to_work", type), over_tiles(queue_, width_of(type), tasks));
}

void Gpu::from_work(Type type, const List<TransformTask>& tasks) {
  run(queue_, typed("from_work", type), over_tiles(queue_, width_of(type), tasks));
}

List<Comparison> Gpu::compare(Type type, const List<CompareTask>& tasks) {
  const bool asks_more =
      !std::all_of(tasks.begin(), tasks.end(), std::mem_fn(&CompareTask::is_plain));
  return run_for<Comparison>(queue_, typed("compare", type, asks_more),
                             over_tiles(queue_, width_of(type), tasks));
}

List<Measures> Gpu::measure(Type type, const List<MeasureTask>& tasks) {
  if (tasks.empty()) return {};
  Table<MeasureTask> table(queue_, tasks, [=](MeasureTask& task) {
    prepare(task.decoded, width_of(type) * task.parts);
    return prepare(task.tile, width_of(type) * task.parts);
  });
  Measures* const results = queue_.zeros<Measures>(tasks.size(), table.workspace);
  for (const char* pass : {"find_peaks", "add_up"})
    run(queue_, {"measures", name_of(type), pass}, table, results);
  return queue_.download(results, tasks.size());
}

List<u64> Gpu::gather(int width, const List<const u8*>& addresses) {
  if (addresses.empty()) return {};
  Workspace scratch(queue_);
  const u8** const table = queue_.upload(addresses, scratch);
  queue_.launch(untyped("gather"), ceil_div(addresses.size(), Queue::kThreads), table,
                addresses.size(), width);
  return queue_.download(reinterpret_cast<const u64*>(table), addresses.size());
}

void Gpu::take_values(int width, const List<MoveTask>& tasks) {
  move_values(queue_, "take_values", width, tasks);
}

void Gpu::put_values(int width, const List<MoveTask>& tasks) {
  move_values(queue_, "put_values", width, tasks);
}

void Gpu::fill_places(int width, const List<FillTask>& tasks) {
  run(queue_, untyped("fill_places"), over_tiles(queue_, width, tasks), width);
}

List<i64> Gpu::split_places(int width, const List<SplitTask>& tasks) {
  return run_for<i64>(queue_, untyped("split_places"), over_tiles(queue_, width, tasks), width);
}

void Gpu::difference(const List<DifferenceTask>& tasks) {
  run(queue_, untyped("difference"), over_words(queue_, tasks), nullptr);
}

List<i64> Gpu::difference_and_count(const List<DifferenceTask>& tasks) {
  return run_for<i64>(queue_, untyped("difference"), over_words(queue_, tasks));
}

void Gpu::list_bits(const List<ListTask>& tasks) {
  run(queue_, untyped("list_bits"), one_block_each(queue_, tasks));
}

void Gpu::unlist_bits(const List<ListTask>& tasks) {
  run(queue_, untyped("unlist_bits"), one_block_each(queue_, tasks));
}

List<Payload> Gpu::read_payloads(const List<ReadTask>& tasks) {
  return run_for<Payload>(queue_, untyped("read_payloads"), one_block_each(queue_, tasks));
}

List<u64> Gpu::checksums(const List<ChecksumTask>& tasks) {
  return run_for<u64>(queue_, {"checksum", "", "checksums"}, one_block_each(queue_, tasks));
}

List<Bytes> Gpu::encode_rans(const List<rans::Task>& tasks, Workspace& workspace) {
  if (tasks.empty()) return {};
  Workspace scratch(queue_);
  List<rans::Source> sources = sources_of(tasks);
  u8* const room = scratch.take(rans::scratch_size(sources));
  i64* const sizes = scratch.take<i64>(tasks.size());
  rans::Batch(queue_, sources, room).measure(sizes, rans::kUsualBits);
  const List<Bytes> streams = each(queue_.download(sizes, tasks.size()), [&](i64 size) {
    return Bytes{workspace.take(size), size};
  });
  for (size_t i = 0; i < tasks.size(); ++i) sources[i].task.stream = streams[i];
  rans::Batch(queue_, sources, room).pack(rans::kUsualBits);
  return streams;
}

void Gpu::decode_rans(const List<rans::Task>& tasks) {
  if (tasks.empty()) return;
  Workspace scratch(queue_);
  const List<rans::Source> sources = sources_of(with_even_streams(*this, tasks, scratch));
  rans::Batch(queue_, sources, scratch.take(rans::scratch_size(sources)))
      .decode(await_verdicts(tasks.size(), rans::kDamaged), nullptr);
}

List<spline::Stream> Gpu::encode_spline(const List<spline::EncodeTask>& tasks,
                                        Workspace& workspace) {
  return spline::encode_batch(*this, queue_, tasks, workspace);
}

void Gpu::run_flat(spline::flat::Stage stage, const List<spline::flat::Task>& tasks) {
  const auto blocks_for = [=](const spline::flat::Task& task) {
    return is_serial(stage) ? 2 : ceil_div(task.items(stage), Queue::kThreads);
  };
  for (const bool is_wide : {false, true}) {
    List<spline::flat::Task> own;
    std::copy_if(tasks.begin(), tasks.end(), std::back_inserter(own),
                 [=](const auto& one) { return one.task.field.is_wide == is_wide; });
    run(queue_, {"spline_flat", is_wide ? "double" : "float", "run_stage", int(stage)},
        Table<spline::flat::Task>(queue_, own, blocks_for));
  }
}

List<i64> Gpu::run_pattern(spline::pattern::Stage stage, const List<spline::pattern::Task>& tasks) {
  const auto blocks_for = [=](const spline::pattern::Task& task) { return task.items(stage); };
  return run_for<i64>(queue_, {"spline_pattern", "", "run_stage", int(stage)},
                      Table<spline::pattern::Task>(queue_, tasks, blocks_for));
}

void Gpu::decode_spline(const List<spline::DecodeTask>& tasks) {
  if (tasks.empty()) return;
  if (tasks.front().version == 1) {
    for (const spline::DecodeTask& task : tasks) decode_on_host(task);
    return;
  }
  Workspace scratch(queue_);
  spline::decode_batch(*this, queue_, with_even_streams(*this, tasks, scratch),
                       await_verdicts(tasks.size(), spline::kDamaged));
}

void Gpu::decode_on_host(spline::DecodeTask task) {
  const View out = task.field.values;
  const int width = task.field.width();
  const i64 size = out.size() * width;
  Workspace host, scratch(queue_);
  u8* const stream = host.take(task.stream.size);
  download(stream, task.stream.data, task.stream.size);
  task.stream.data = stream;
  task.field.values = out.dense_at(host.take(size), width);
  cpu().decode_spline({task});
  const View dense = out.dense_at(scratch.take(size), width);
  upload(dense.data, task.field.values.data, size);
  copy(width, {{out, dense}});
}

bool* Gpu::await_verdicts(size_t count, const char* reason) {
  return verdicts_.emplace_back(Verdicts{kept_.take<bool>(count), count, reason}).sound;
}

void Gpu::finish() {
  for (const Verdicts& verdicts : std::exchange(verdicts_, {})) {
    const List<u8> sound = queue_.download(reinterpret_cast<u8*>(verdicts.sound), verdicts.count);
    require_sound(std::count(sound.begin(), sound.end(), 0) == 0, verdicts.reason);
  }
}
