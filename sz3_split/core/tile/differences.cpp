#include "tile/differences.hpp"

#include <algorithm>
#include <cmath>

#include "common/failure.hpp"
#include "common/lists.hpp"

using namespace spline::differences;

namespace {

// Where a sample shows no difference, what it has missed is most likely smooth.
constexpr u32 kAxesByPreference[] = {3, 7, 1, 5, 6, 2, 4, 0};

// A decoder may read so far past the low bits, and no stream of widths is shorter.
constexpr i64 kShortestWidths = 8;

template <class Real>
std::optional<Task> grid_task(const spline::EncodeTask& asked, double low, double high,
                              double zero) {
  Task task{};
  task.origin = Real(clamped(zero, low, high));
  const double reach = std::max(high - task.origin, task.origin - low);
  // The origin may yet move by a step.
  const double bound = asked.bound, extent = 4 * reach + std::max(-low, high) + 12 * bound;
  if (asked.field.is_whole) {
    task.step = std::min(2 * bound, 2 * reach) + 1;
    if (asked.step > 0) task.step = clamped(std::floor(asked.step), 1.0, task.step);
  } else {
    // Six operations lead to a point and back, and each rounds by half a spacing at most.
    const double rounding = extent * Traits<Real>::kEpsilon * (0.5 + 0x1p-8);
    if (!(rounding < bound / 2 && extent < Traits<Real>::kLargest)) return {};
    task.step = 2 * (bound - rounding);
    task.step = Real(asked.step > 0 ? std::min(asked.step, task.step) : task.step);
    // Subnormals round by more.
    constexpr double kLeastStep = Traits<Real>::kSmallest / Traits<Real>::kEpsilon * 0x1p24;
    if (!(kLeastStep < task.step && task.step < 1 / kLeastStep)) return {};
  }
  const double steps = (high - low) / task.step + 5;
  if (!(steps < spline::Grid<Real>::kFarthest)) return {};
  // A difference adds four indices and takes off four, and has a sign.
  task.widest = bit_length(4 * u64(steps)) + 1;
  task.field = asked.field;
  task.field.values = asked.field.arranged();
  task.has_holes = asked.has_holes;
  task.error_unit = asked.error_unit;
  task.restored = asked.restored_field().arranged();
  task.set_axes(0);
  return task;
}

u32 cheapest_axes(const Costs& costs) {
  return *std::min_element(std::begin(kAxesByPreference), std::end(kAxesByPreference),
                           [&](u32 one, u32 other) { return costs.of[one] < costs.of[other]; });
}

// Looks for an origin at which the errors cancel. Their sum comes back to itself as the origin
// moves by a step, and is about 0 on average. So there is such a place, and it costs none of the
// bound.
class OriginSearch {
 public:
  OriginSearch(GridToEncode& task, i64 errors) : task_(task), first_(task.origin) {
    record(errors);
  }

  bool is_over() const { return is_over_; }
  // The task has the origin to try next.
  GridToEncode& task() const { return task_; }

  // Where none keeps the mean, as among whole numbers, the best leaves the least for a shift.
  std::optional<double> better_origin() const {
    if (best_.move == 0) return {};
    return best_origin_;
  }

  i64 least_errors() const { return best_.errors; }

  void record(i64 errors) {
    const Point own{task_.origin - first_, double(errors)};
    if (absolute(own.errors) < absolute(best_.errors)) best_ = own, best_origin_ = task_.origin;
    (own.errors < 0 ? below_ : above_) = own;
    is_over_ = absolute(own.errors) <= task_.error_allowance || ++tries_ > kMostTries ||
               !move_to(next_after(own));
  }

 private:
  static constexpr int kMostTries = 8;

  struct Point {
    double move, errors;
  };

  double next_after(const Point& own) const {
    if (below_ && above_) {
      const double share = clamped(below_->errors / (below_->errors - above_->errors), 0.1, 0.9);
      return below_->move + share * (above_->move - below_->move);
    }
    // Values at a floor follow the origin. Where few do, it takes ever longer moves.
    const double mean_error = own.errors * task_.error_unit / task_.field.values.size();
    const double least = task_.field.is_whole ? 1 : task_.step / 256;
    const double length = std::max({kOvershoot * absolute(mean_error), least, absolute(own.move)});
    return own.move - std::copysign(length, mean_error);
  }

  bool move_to(double move) {
    move = clamped(move, -kFarthestMove * task_.step, kFarthestMove * task_.step);
    const double origin = task_.field.is_whole  ? first_ + std::nearbyint(move)
                          : task_.field.is_wide ? first_ + move
                                                : float(first_ + move);
    const auto is_known = [&](const auto& point) {
      return point && point->move == origin - first_;
    };
    task_.origin = origin;
    // Rounding may have taken it further.
    return absolute(origin - first_) < 0.499 * task_.step && !is_known(below_) && !is_known(above_);
  }

  static constexpr double kOvershoot = 1.5;
  // In steps. The origin must stay the nearest point to some value of the range.
  static constexpr double kFarthestMove = 0.45;

  GridToEncode& task_;
  const double first_;
  std::optional<Point> below_, above_;
  Point best_{0, __builtin_inf()};
  double best_origin_;
  int tries_ = 0;
  bool is_over_;
};

GridToEncode for_errors_only(GridToEncode task) {
  task.only_rounds = true;
  task.restored.data = nullptr;
  return task;
}

// Gives other origins to those tasks whose mean has moved too far, if that does better. Returns
// which they are, and updates the sums of their errors.
List<size_t> cancel_errors(Device& device, List<GridToEncode>& tasks, List<i64>& errors) {
  Workspace scratch(device.memory());
  List<GridToEncode> trials;
  List<size_t> owners, moved;
  for (size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].error_unit == 0 || std::abs(errors[i]) <= tasks[i].error_allowance) continue;
    trials.push_back(for_errors_only(tasks[i]));
    owners.push_back(i);
  }
  List<OriginSearch> searches;
  for (size_t i = 0; i < trials.size(); ++i) searches.emplace_back(trials[i], errors[owners[i]]);
  for (;;) {
    const auto open = those(searches, [](const OriginSearch& one) { return !one.is_over(); });
    if (open.empty()) break;
    const List<Split> found = device.split_differences(
        each(open, [](OriginSearch* one) { return Task(one->task()); }), scratch, scratch);
    for (size_t i = 0; i < open.size(); ++i) open[i]->record(found[i].errors);
  }
  for (size_t i = 0; i < searches.size(); ++i) {
    const std::optional<double> origin = searches[i].better_origin();
    if (!origin) continue;
    tasks[owners[i]].origin = *origin;
    errors[owners[i]] = searches[i].least_errors();
    moved.push_back(owners[i]);
  }
  return moved;
}

rans::Task symbols(Bytes plain, Bytes stream = {}) {
  return {const_cast<u8*>(plain.data), plain.size, 1, false, stream, rans::kShortSegmentBits};
}

}  // namespace

std::optional<Task> grid_task(const spline::EncodeTask& task, double low, double high,
                              double zero) {
  return (task.field.is_wide ? grid_task<double> : grid_task<float>)(task, low, high, zero);
}

bool is_grid(const spline::Field& field, const CodedForm& form) {
  const double largest = field.is_wide ? Traits<double>::kLargest : Traits<float>::kLargest;
  return 0 < form.step && form.step <= largest && absolute(form.origin) <= largest;
}

List<i64> settle_origins(Device& device, List<GridToEncode>& tasks) {
  const auto summed = those(tasks, [](const GridToEncode& one) { return one.error_unit != 0; });
  Workspace scratch(device.memory());
  const List<Split> splits = device.split_differences(
      each(summed, [](const GridToEncode* one) { return Task(for_errors_only(*one)); }), scratch,
      scratch);
  List<i64> errors(tasks.size());
  for (size_t i = 0; i < summed.size(); ++i) errors[summed[i] - tasks.data()] = splits[i].errors;
  cancel_errors(device, tasks, errors);
  return errors;
}

void restore_on_grids(Device& device, List<Task> tasks) {
  Workspace scratch(device.memory());
  for (Task& task : tasks) task.only_rounds = true, task.error_unit = 0;
  device.split_differences(tasks, scratch, scratch);
}

List<CodedBody> encode_differences(Device& device, List<GridToEncode> tasks, Workspace& workspace) {
  const List<Costs> costs = device.sample_differences({tasks.begin(), tasks.end()});
  for (size_t i = 0; i < tasks.size(); ++i) tasks[i].set_axes(cheapest_axes(costs[i]));
  Workspace scratch(device.memory());
  List<Split> splits = device.split_differences({tasks.begin(), tasks.end()}, scratch, workspace);
  List<i64> errors = each(splits, [](const Split& one) { return one.errors; });
  const List<size_t> moved = cancel_errors(device, tasks, errors);
  const List<Split> again = device.split_differences(
      each(moved, [&](size_t i) { return Task(tasks[i]); }), scratch, workspace);
  for (size_t i = 0; i < moved.size(); ++i) splits[moved[i]] = again[i];
  List<rans::Task> plain;
  for (const Split& split : splits)
    for (const Bytes bytes : {split.widths, split.parts[kQuads], split.parts[kPairs]})
      plain.push_back(symbols(bytes));
  const List<Bytes> streams = device.encode_rans(plain, workspace);
  return each(tasks, [&](const GridToEncode& task) {
    const Split& split = splits[&task - tasks.data()];
    const Bytes* const own = &streams[3 * (&task - tasks.data())];
    const CodedDifferences coded{task.axes,
                                 task.widest,
                                 u64(split.parts[kQuads].size),
                                 u64(split.parts[kPairs].size),
                                 split.parts[kLowBits],
                                 own[0],
                                 own[1]};
    return CodedBody{
        own[2], split.errors, Payload::kDifferences, {task.step, task.origin, coded, 0, {}}};
  });
}

void decode_differences(Device& device, const List<DifferencesToDecode>& tiles) {
  Workspace scratch(device.memory());
  List<rans::Task> streams;
  const auto decoded = [&](Bytes stream, i64 size) {
    const Bytes plain{scratch.take(size), size};
    streams.push_back(symbols(plain, stream));
    return plain;
  };
  const List<Task> tasks = each(tiles, [&](const DifferencesToDecode& tile) {
    const CodedDifferences& coded = tile.form.differences;
    Task task{};
    task.field = tile.field;
    task.field.values = tile.field.arranged();
    task.step = tile.form.step, task.origin = tile.form.origin;
    task.widest = clamped<u64>(coded.widest, 4, kWidest);
    task.set_axes(coded.axes);
    require_sound(coded.axes < spline::kAxisSets && coded.widest == task.widest &&
                      is_grid(task.field, tile.form) && coded.widths.size >= kShortestWidths &&
                      coded.quad_bytes <= u64(task.room(kQuads)) &&
                      coded.pair_bytes <= u64(task.room(kPairs)),
                  spline::kDamaged);
    task.widths = const_cast<u8*>(decoded(coded.widths, task.bricks.groups()).data);
    task.parts[kQuads] = decoded(coded.quads, coded.quad_bytes);
    task.parts[kPairs] = decoded(tile.pairs, coded.pair_bytes);
    task.parts[kLowBits] = coded.low_bits;
    return task;
  });
  device.decode_rans(streams);
  device.join_differences(tasks);
}
