#include "tile/forms.hpp"

#include "common/lists.hpp"
#include "tile/differences.hpp"
#include "tile/flat.hpp"
#include "tile/pattern.hpp"
#include "tile/raster.hpp"

using spline::raster::Probe;

namespace {

// In a smaller tile, the tables of any form take more than another form could gain.
constexpr i64 kFewestToChoose = 1024;

// What a value that the raster form misses takes, beyond the logarithm of its error.
constexpr double kBitsAMiss = 2.85, kBitsOfQuietNoise = 10;
// A trial doubles the time, so the default effort wants a sample to promise some gain.
constexpr double kLargestShare = 0.93, kLargestShareOfNoise = 1.05,
                 kLargestShareAtHighEffort = 1.25;

// A tile, and the best that has been found for it.
struct Contest {
  const FormTask* task;
  std::optional<spline::differences::Task> grid;
  CodedBody best;
  bool is_busy;  // See spline::Stream.
  Probe probe;
};

bool promises_raster(const Contest& contest) {
  const Probe& probe = contest.probe;
  const double bits = (probe.cost / 256.0 + kBitsAMiss * probe.misses) / probe.samples;
  const double share = bits * contest.task->values / (8.0 * contest.best.size());
  if (contest.task->style.high_effort) return contest.is_busy || share < kLargestShareAtHighEffort;
  // On noise, a prediction from the middle is better than any interpolation. With few bits a value
  // it gains more than a sample's cost can show.
  const bool is_noise =
      !contest.task->is_small_part && 8 * probe.model.weights[0] > spline::kWeightUnit;
  if (is_noise && probe.model.weights[0] == spline::kWeightUnit && bits < kBitsOfQuietNoise)
    return true;
  return contest.is_busy || share < (is_noise ? kLargestShareOfNoise : kLargestShare);
}

// The axis along which the values' bends repeat the most, if they do enough to pay for a pattern.
std::optional<int> pattern_axis(const Contest& contest) {
  const Probe& probe = contest.probe;
  std::optional<int> best;
  double least = contest.task->style.high_effort ? 1.15 : 0.9;
  for (int axis = 0; axis < kRowAxis; ++axis) {
    if (probe.bends[axis] == 0) continue;
    const double share = double(probe.moved_bends[axis]) / probe.bends[axis] +
                         1.2 / contest.grid->field.values.shape[axis];
    if (share < least) least = share, best = axis;
  }
  return best;
}

OwnGrid own_grid_of(const Contest& contest) {
  const Probe& probe = contest.probe;
  if (contest.task->own_steps == 0 || contest.task->step != 0) return OwnGrid::kPerhaps;
  if (probe.fine > 0) return OwnGrid::kNo;
  // Without a grid, the bound is close to the spacing of the floats.
  return !contest.grid || 4 * probe.coarse > probe.samples ? OwnGrid::kLikely : OwnGrid::kPerhaps;
}

class Contests {
 public:
  Contests(Device& device, const List<FormTask>& tasks, Workspace& workspace)
      : device_(device), workspace_(workspace), contests_(each(tasks, [](const FormTask& task) {
          return Contest{&task, grid_task(task, task.low, task.high, task.zero), {}, false, {}};
        })) {}

  // One sweep does all, wherever a grid can keep the bound.
  List<CodedBody> hurry() {
    const auto on_grids = those(contests_, [](const Contest& one) { return one.grid.has_value(); });
    if (!on_grids.empty()) {
      const List<CodedBody> bodies = encode_differences(device_, grids_of(on_grids), workspace_);
      for (size_t i = 0; i < bodies.size(); ++i) on_grids[i]->best = bodies[i];
    }
    interpolate(those(contests_, [](const Contest& one) { return !one.grid; }));
    return results();
  }

  // Interpolates, and then tries each other form for which a sample speaks.
  List<CodedBody> compete(bool tries_patterns) {
    interpolate(those(contests_, [](const Contest&) { return true; }));
    probe();
    List<Contest*> for_raster, for_pattern;
    for (Contest& contest : contests_) {
      if (contest.probe.samples == 0) continue;
      if (tries_patterns && pattern_axis(contest)) for_pattern.push_back(&contest);
      if (fits_raster(*contest.grid) && promises_raster(contest)) for_raster.push_back(&contest);
    }
    try_raster(for_raster);
    try_pattern(for_pattern);
    restore_rasters();
    for (Contest& contest : contests_) contest.best.own_grid = own_grid_of(contest);
    return results();
  }

 private:
  List<CodedBody> results() const {
    return each(contests_, [](const Contest& one) { return one.best; });
  }

  static List<GridToEncode> grids_of(const List<Contest*>& contests) {
    return each(contests, [](const Contest* one) {
      return GridToEncode{*one->grid, one->task->error_allowance};
    });
  }

  void interpolate(const List<Contest*>& contests) {
    const List<spline::Stream> streams = encode_spline(
        device_, each(contests, [](const Contest* one) { return spline::EncodeTask(*one->task); }),
        workspace_);
    for (size_t i = 0; i < streams.size(); ++i) {
      contests[i]->best = {streams[i], streams[i].errors};
      contests[i]->is_busy = streams[i].is_busy;
    }
  }

  // Under `psnr`, sizes cannot be compared without their errors.
  void probe() {
    const auto probed = those(contests_, [](const Contest& one) {
      return one.grid && one.task->step == 0 && one.task->field.values.size() >= kFewestToChoose;
    });
    const List<Probe> probes = device_.probe_rasters(each(probed, [](const Contest* one) {
      return spline::raster::ProbeTask{raster_task(*one->grid, one->task->low, one->task->high),
                                       one->task->own_steps, false};
    }));
    for (size_t i = 0; i < probes.size(); ++i) {
      probed[i]->probe = probes[i];
      probed[i]->grid->origin = probes[i].origin;
    }
  }

  // Returns whether the rival has won. The loser's memory is free again.
  bool weigh(Contest& contest, CodedBody rival) {
    const bool wins = rival.size() < contest.best.size();
    if (wins) std::swap(contest.best, rival);
    workspace_.give_back(rival.stream.data);
    workspace_.give_back(rival.form.pattern.data);
    return wins;
  }

  void try_raster(const List<Contest*>& contests) {
    if (contests.empty()) return;
    List<GridToEncode> grids = grids_of(contests);
    const List<i64> errors = settle_origins(device_, grids);
    List<spline::raster::Task> tasks;
    for (size_t i = 0; i < grids.size(); ++i)
      tasks.push_back(raster_task(grids[i], contests[i]->task->low, contests[i]->task->high));
    const List<Bytes> streams = encode_rasters(device_, tasks, workspace_);
    for (size_t i = 0; i < streams.size(); ++i)
      weigh(*contests[i],
            {streams[i], errors[i], Payload::kRaster, {grids[i].step, grids[i].origin, {}, 0, {}}});
  }

  void try_pattern(const List<Contest*>& contests) {
    if (contests.empty()) return;
    PatternEncoder encoder(device_);
    for (const Contest* contest : contests) encoder.add(*contest->task, *pattern_axis(*contest));
    const List<FormTask> rests = encoder.take_off(workspace_);
    const List<CodedBody> bodies = Contests(device_, rests, workspace_).compete(false);
    List<size_t> winners;
    for (size_t i = 0; i < bodies.size(); ++i)
      if (weigh(*contests[i], encoder.with_pattern(i, bodies[i]))) winners.push_back(i);
    const List<i64> errors = encoder.put_back(winners);
    for (size_t i = 0; i < winners.size(); ++i) contests[winners[i]]->best.errors = errors[i];
  }

  // A rival may lose, and so leaves the restored values alone until it has won.
  void restore_rasters() {
    const auto won = those(contests_, [](const Contest& one) {
      return one.task->restored && one.best.flags == Payload::kRaster;
    });
    if (won.empty()) return;
    for (Contest* one : won) one->grid->origin = one->best.form.origin;
    restore_on_grids(device_, each(won, [](const Contest* one) { return *one->grid; }));
  }

  Device& device_;
  Workspace& workspace_;
  List<Contest> contests_;
};

}  // namespace

List<CodedBody> encode_forms(Device& device, Effort effort, const List<FormTask>& tasks,
                             Workspace& workspace) {
  Contests contests(device, tasks, workspace);
  return effort == Effort::kFast ? contests.hurry() : contests.compete(true);
}

void decode_forms(Device& device, List<FormToDecode> tasks) {
  PatternDecoder patterns(device);
  List<spline::DecodeTask> streams;
  List<DifferencesToDecode> differences;
  List<spline::raster::Task> rasters;
  for (FormToDecode& task : tasks) {
    if (task.flags & Payload::kPattern) streams.push_back(patterns.add(task));
    if (task.flags & Payload::kDifferences) {
      differences.push_back({task.field, task.form, task.stream});
    } else if (task.flags & Payload::kRaster) {
      rasters.push_back(raster_to_decode(task));
    } else {
      streams.push_back(task);
    }
  }
  decode_spline(device, streams);
  decode_differences(device, differences);
  device.decode_rasters(rasters);
  patterns.put_back();
}
