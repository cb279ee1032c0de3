#include "tile/pattern.hpp"

#include <cmath>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "tile/flat.hpp"

using spline::Field;
using spline::pattern::Stage;
using Sweep = spline::pattern::Task;

namespace {

Sweep sweep_for(const Field& field, int axis, Workspace& workspace) {
  Sweep sweep{field, axis, {}, {}, {}, 0};
  sweep.field.values = sweep.pattern = field.arranged();
  sweep.pattern.shape[axis] = 1;
  sweep.pattern = dense_like(sweep.pattern, field.width(), workspace);
  return sweep;
}

Field pattern_field(const Sweep& sweep) {
  Field field = sweep.field;
  field.values = sweep.pattern;
  return field;
}

// With limits that hold any difference of two values.
Field rest_field(Field field) {
  const double reach =
      field.is_wide ? field.high - field.low : float(field.high) - float(field.low);
  field.high =
      lesser<double>(reach, field.is_wide ? Traits<double>::kLargest : Traits<float>::kLargest);
  field.low = -field.high;
  return field;
}

// The pattern's errors cost bits in every plane, and its precision only once.
double pattern_bound(const FormTask& task, i64 planes) {
  const double bound = task.bound * lesser(1.2 / square_root(planes), 0.5);
  return task.field.is_whole ? std::floor(bound) : bound;
}

bool wants_restored(const FormTask& task) { return task.restored || task.error_unit != 0; }

}  // namespace

void PatternEncoder::add(const FormTask& task, int axis) {
  Item item{&task, sweep_for(task.field, axis, scratch_), {}, task};
  FormTask& rest = item.rest;
  const int width = task.field.width();
  rest.field = rest_field(task.field);
  rest.field.values = dense_like(task.field.values, width, scratch_);
  item.sweep.rest = rest.field.arranged();
  rest.high = lesser(task.high - task.low + task.bound, rest.field.high) * (1 + 0x1p-20);
  rest.low = -rest.high;
  rest.zero = rest.error_unit = rest.own_steps = 0;
  rest.restored = wants_restored(task) ? scratch_.take(task.field.values.size() * width) : nullptr;
  // Taking the pattern off and adding it again each round by half a spacing at most.
  const double epsilon = task.field.is_wide ? Traits<double>::kEpsilon : Traits<float>::kEpsilon;
  const double extent = rest.high + greater(-task.low, task.high) + 2 * task.bound;
  if (!task.field.is_whole) rest.bound -= extent * epsilon * (0.5 + 0x1p-8);
  items_.push_back(item);
}

List<FormTask> PatternEncoder::take_off(Workspace& workspace) {
  const auto sweeps = [&] { return each(items_, [](const Item& item) { return item.sweep; }); };
  device_.run_pattern(Stage::kAverage, sweeps());
  List<spline::EncodeTask> tasks;
  for (Item& item : items_) {
    Sweep& sweep = item.sweep;
    const FormTask& task = *item.task;
    const Field means = pattern_field(sweep);
    sweep.pattern = dense_like(sweep.pattern, means.width(), scratch_);
    tasks.push_back({means, pattern_bound(task, sweep.field.values.shape[sweep.axis]), 0,
                     task.has_holes, task.style, sweep.pattern.data, 0});
  }
  const List<spline::Stream> streams = encode_spline(device_, tasks, workspace);
  for (size_t i = 0; i < items_.size(); ++i) items_[i].stream = streams[i];
  device_.run_pattern(Stage::kSubtract, sweeps());
  return each(items_, [](const Item& item) { return item.rest; });
}

CodedBody PatternEncoder::with_pattern(size_t item, CodedBody rest) const {
  rest.flags |= Payload::kPattern;
  rest.form.pattern_axis = items_[item].sweep.axis;
  rest.form.pattern = items_[item].stream;
  return rest;
}

List<i64> PatternEncoder::put_back(const List<size_t>& numbers) {
  List<Sweep> sweeps;
  for (const size_t number : numbers) {
    const Item& item = items_[number];
    const FormTask& task = *item.task;
    if (!wants_restored(task)) continue;
    Sweep& sweep = sweeps.emplace_back(item.sweep);
    if (task.error_unit != 0) sweep.original = sweep.field.values;
    sweep.error_unit = task.error_unit;
    sweep.rest = item.rest.restored_field().arranged();
    sweep.field.values = task.restored ? task.restored_field().arranged() : sweep.rest;
  }
  const List<i64> sums = device_.run_pattern(Stage::kAdd, sweeps);
  auto next = sums.begin();
  return each(numbers,
              [&](size_t number) { return wants_restored(*items_[number].task) ? *next++ : 0; });
}

spline::DecodeTask PatternDecoder::add(FormToDecode& task) {
  require_sound(task.form.pattern_axis < kRowAxis, spline::kDamaged);
  Sweep& sweep = sweeps_.emplace_back(sweep_for(task.field, task.form.pattern_axis, scratch_));
  sweep.rest = sweep.field.values;
  task.field = rest_field(task.field);
  std::fill_n(task.steps, kAxes, 1);
  return {pattern_field(sweep), task.form.pattern, task.version, {1, 1, 1, 1}};
}

void PatternDecoder::put_back() { device_.run_pattern(Stage::kAdd, sweeps_); }
