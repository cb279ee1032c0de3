// Turns a list of tasks into a table on the card, and launches kernels over it.
#pragma once

#include <algorithm>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "device/gpu/gpu.hpp"
#include "tile/gpu/blocks.hpp"

constexpr char kNotAligned[] = "on a GPU, an array must be aligned for its type";

// Makes a view's rows as long as they can be, and returns how many blocks sweep it.
inline u32 prepare(View& view, int width) {
  require_argument(view.size() < i64{1} << 31, kTooLargeForGpu);
  require_argument(view.is_aligned(width), kNotAligned);
  view = view.merged(width);
  return ceil_div(view.size(), kBlockValues);
}

// Tasks on the card. Each gets the same number of blocks, and works with as many as it needs.
template <class Task>
struct Table {
  Workspace workspace;
  const Task* tasks;
  u32 blocks_each = 0;
  u64 blocks;

  template <class BlocksFor>
  Table(Queue& queue, List<Task> given, BlocksFor blocks_for) : workspace(queue) {
    for (Task& task : given) blocks_each = std::max<u32>(blocks_each, blocks_for(task));
    tasks = given.empty() ? nullptr : queue.upload(given, workspace);
    blocks = u64{blocks_each} * given.size();
  }
};

template <class Task>
Table<Task> over_tiles(Queue& queue, int width, const List<Task>& tasks) {
  return {queue, tasks, [=](Task& task) { return prepare(task.tile, width); }};
}

template <class Task>
Table<Task> one_block_each(Queue& queue, const List<Task>& tasks) {
  return {queue, tasks, [](Task&) { return 1; }};
}

template <class Task, class... Arguments>
void run(Queue& queue, const Kernel& kernel, const Table<Task>& table, Arguments... arguments) {
  queue.launch(kernel, table.blocks, table.tasks, table.blocks_each, arguments...);
}

// For a kernel that adds up or writes a result for each task.
template <class Result, class Task, class... Arguments>
List<Result> run_for(Queue& queue, const Kernel& kernel, Table<Task> table,
                     Arguments... arguments) {
  if (table.blocks == 0) return {};
  const size_t count = table.blocks / table.blocks_each;
  Result* results = queue.zeros<Result>(count, table.workspace);
  run(queue, kernel, table, results, arguments...);
  return queue.download(results, count);
}

// The decoders' kernels read whole words.
template <class Task>
List<Task> with_even_streams(Gpu& gpu, List<Task> tasks, Workspace& workspace) {
  const auto odd = those(tasks, [](const Task& task) { return u64(task.stream.data) % 2; });
  gpu.align(each(odd, [](Task* task) { return &task->stream; }), workspace);
  return tasks;
}
