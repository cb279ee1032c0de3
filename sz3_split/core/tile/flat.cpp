#include "tile/flat.hpp"

#include <algorithm>

#include "common/failure.hpp"
#include "common/lists.hpp"

namespace {

using namespace spline::flat;
using spline::Stream;

// A close race is between ragged events, which take more bits than their costs say.
constexpr i64 kCostAByte = 7;

// Events are slow. With more than these, they take longer than interpolation did.
bool is_busy(const Task& task, i64 cost) {
  constexpr i64 kValuesABit = 16, kFreeBits = 4096;
  return cost > task.view().size() / kValuesABit + kFreeBits;
}

// A GPU gives each segment one thread, and each costs some 50 bytes while its model learns. So
// segments are long. But a large and quiet tile should be quick, and takes few bytes in any case.
i64 segments_for(const Task& task, i64 cost) {
  constexpr i64 kUsualBits = 32 << 10, kFewestBits = 2 << 10;
  constexpr i64 kLargeTile = 1 << 20, kMostShortOnes = 16;
  i64 count = cost / kUsualBits + 1;
  if (task.view().size() >= kLargeTile && !is_busy(task, cost))
    count = std::max(count, std::min(cost / kFewestBits, kMostShortOnes));
  return std::min<i64>({count, kMostSegments, task.rows()});
}

// Whether events of this cost promise a smaller stream. At the default effort, a busy tile must
// halve it.
bool is_worth_it(const Task& task, i64 cost, Stream& to_beat) {
  if (cost >= kCostAByte * to_beat.size) return false;
  to_beat.is_busy =
      is_busy(task, cost) && !task.task.style.high_effort && 2 * cost > kCostAByte * to_beat.size;
  return !to_beat.is_busy;
}

Task task_for(spline::EncodeTask task) {
  task.field.values = task.field.arranged();
  return {task, {}, nullptr, nullptr, 0, 0, 0, nullptr};
}

// Runs some stages, and returns what they have added up.
List<Outcome> run(Device& device, List<Task> tasks, std::initializer_list<Stage> stages) {
  if (tasks.empty()) return {};
  Workspace scratch(device.memory());
  List<Outcome> outcomes(tasks.size());
  Outcome* const kept = scratch.take<Outcome>(tasks.size());
  device.upload(kept, outcomes.data(), tasks.size() * sizeof(Outcome));
  for (size_t i = 0; i < tasks.size(); ++i) tasks[i].outcome = kept + i;
  for (const Stage stage : stages) device.run_flat(stage, tasks);
  device.download(outcomes.data(), kept, tasks.size() * sizeof(Outcome));
  return outcomes;
}

struct Trial {
  Task task;
  const spline::EncodeTask* asked;
  spline::Stream* stream;
  i64 errors;
};

// Runs a stage, and drops the trials that do not go on after it.
template <class GoesOn>
void sift(Device& device, List<Trial>& trials, Stage stage, GoesOn goes_on) {
  const List<Outcome> outcomes =
      run(device, each(trials, [](const Trial& one) { return one.task; }), {stage});
  List<Trial> left;
  for (size_t i = 0; i < trials.size(); ++i) {
    if (stage == Stage::kTally) trials[i].errors = outcomes[i].errors;
    if (outcomes[i].faults == 0 && goes_on(trials[i].task, outcomes[i], *trials[i].stream))
      left.push_back(trials[i]);
  }
  trials = left;
}

}  // namespace

List<spline::Stream> encode_spline(Device& device, const List<spline::EncodeTask>& tasks,
                                   Workspace& workspace) {
  List<spline::Stream> streams = device.encode_spline(tasks, workspace);
  List<Trial> trials;
  for (size_t i = 0; i < tasks.size(); ++i)
    if (streams[i].is_level && tasks[i].step == 0)
      trials.push_back({task_for(tasks[i]), &tasks[i], &streams[i], 0});
  Workspace scratch(device.memory());
  sift(device, trials, Stage::kSample, [&](Task& task, const Outcome& found, Stream& to_beat) {
    // A few samples that have hit a clump say little of its cost.
    const bool is_mostly_flat = 8 * i64(found.busy_pieces) <= task.samples();
    const i64 cost = *std::min_element(found.costs, found.costs + spline::kAxisSets) *
                     (task.pieces() / task.samples());
    if (!is_mostly_flat && !is_worth_it(task, cost, to_beat)) return false;
    task.marks = scratch.take<u32>(spline::kAxisSets * task.pieces());
    return true;
  });
  sift(device, trials, Stage::kTally, [&](Task& task, const Outcome& found, Stream& to_beat) {
    task.choice = std::min_element(found.costs, found.costs + spline::kAxisSets) - found.costs;
    const i64 cost = found.costs[task.choice];
    if (!is_worth_it(task, cost, to_beat)) return false;
    task.segments = segments_for(task, cost);
    task.room_each = std::min(to_beat.size + 16, kLargestSegment) / 8 * 8;
    task.room = scratch.take(task.segments * task.room_each);
    return true;
  });
  sift(device, trials, Stage::kWrite, [&](Task& task, const Outcome& found, Stream& to_beat) {
    const i64 size = (task.head_size() + 2 * (task.segments - 1) + found.size) | 1;
    if (size >= to_beat.size) return false;
    task.stream = {workspace.take(size), size};
    return true;
  });
  device.run_flat(Stage::kPack, each(trials, [](const Trial& one) { return one.task; }));

  List<spline::DecodeTask> restored;
  for (const Trial& trial : trials) {
    workspace.give_back(trial.stream->data);
    *trial.stream = {trial.task.stream, true, trial.errors};
    if (trial.asked->restored)
      restored.push_back({trial.asked->restored_field(), *trial.stream, 2, {1, 1, 1, 1}});
  }
  decode_spline(device, restored);
  return streams;
}

void decode_spline(Device& device, const List<spline::DecodeTask>& tasks) {
  List<spline::DecodeTask> interpolated;
  List<Task> flat;
  for (const spline::DecodeTask& task : tasks) {
    if (task.version == 1 || !is_flat(task.stream)) {
      interpolated.push_back(task);
      continue;
    }
    flat.push_back(task_for({task.field, 0, 0, false, {}, nullptr, 0}));
    flat.back().stream = task.stream;
    require_sound(task.stream.size > flat.back().head_size(), spline::kDamaged);
  }
  device.decode_spline(interpolated);
  for (const Outcome& outcome :
       run(device, flat,
           {Stage::kClear, Stage::kRead, Stage::kSumPlanes, Stage::kSumRows, Stage::kRestore}))
    require_sound(outcome.faults == 0, spline::kDamaged);
}
