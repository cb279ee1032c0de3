// Launches the kernels of exact coding.
#include "device/gpu/tables.hpp"
#include "exact/gpu/sums.hpp"

using namespace exact;

namespace {

Kernel kernel(const char* name, int width) { return {"exact", word_of(width), name}; }

u32* room_for_teams(u64 blocks, Workspace& workspace) {
  return workspace.take<u32>(blocks * Queue::kThreads / 32);
}

}  // namespace

List<i64> Gpu::fill_tables(int width, const List<Task>& tasks) {
  if (tasks.empty()) return {};
  const int key_width = greater(width, 4);
  u32 longest = 0;
  for (const Task& task : tasks) {
    queue_.fill(task.table.keys, 0, key_width << task.table.slot_bits);
    longest = greater(longest, task.table.limit);
  }
  auto table = over_tiles(queue_, width, tasks);
  u32* const counts = queue_.zeros<u32>(tasks.size(), table.workspace);
  u8* const lists = table.workspace.take(tasks.size() * longest * key_width);
  run(queue_, kernel("collect", width), table, counts, lists, longest);
  queue_.launch(kernel("sort", width), tasks.size(), table.tasks, 1, counts, lists, longest);
  const List<u32> found = queue_.download(counts, tasks.size());
  return each(tasks, [&](const Task& task) -> i64 {
    const u32 count = found[&task - tasks.data()];
    return count <= task.table.limit ? count : 0;
  });
}

List<Split> Gpu::split_exact(int width, const List<Task>& given, Workspace& workspace) {
  if (given.empty()) return {};
  auto table = over_tiles(queue_, width, given);
  u32* const team_bits = room_for_teams(table.blocks, table.workspace);
  SplitSums* const results = queue_.zeros<SplitSums>(given.size(), table.workspace);
  run(queue_, kernel("split", width), table, results, team_bits);
  const List<SplitSums> sums = queue_.download(results, given.size());
  List<Task> tasks = given;
  List<Split> splits;
  bool has_bits = false;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const i64 size = ceil_div(sums[i].rest_bits, 8), room = round_up(size, 4);
    u8* const rest = size ? queue_.zeros<u8>(room, workspace) : nullptr;
    has_bits |= size > 0;
    splits.push_back(
        {tasks[i].numbering.rest = {rest, size}, i64(sums[i].misses), i64(sums[i].corrections)});
  }
  if (has_bits) run(queue_, kernel("pack", width), over_tiles(queue_, width, tasks), team_bits);
  return splits;
}

void Gpu::join_exact(int width, const List<Task>& tasks) {
  if (tasks.empty()) return;
  auto table = over_tiles(queue_, width, tasks);
  u32* const team_bits = room_for_teams(table.blocks, table.workspace);
  u64* const totals = queue_.zeros<u64>(tasks.size(), table.workspace);
  run(queue_, kernel("count", width), table, totals, team_bits);
  run(queue_, kernel("join", width), table, totals, team_bits,
      await_verdicts(tasks.size(), kDamaged));
}
