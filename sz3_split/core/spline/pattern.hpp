// The sweeps that take a fixed pattern off a field and put it back, for the CPU and the GPU alike.
//
// Where each plane repeats a rough pattern, as land does through time, a predictor that follows the
// planes also follows their noise. Their mean has less of that, and is stored only once.
#pragma once

#include "spline/grid.hpp"

namespace spline::pattern {

enum class Stage { kAverage, kSubtract, kAdd };

// All views have the field's arranged axes.
struct Task {
  Field field;
  i32 axis;      // Along which the pattern repeats. It is not the rows'.
  View pattern;  // Dense, and of length 1 along that axis.
  View rest;     // The field less the pattern.
  // For kAdd: unless its data is null, this is compared with the field's new values.
  View original;
  double error_unit;  // As in an EncodeTask.

  // An item is a piece of a row.
  static constexpr i32 kPiece = 1024;

  SHARED const View& swept(Stage stage) const {
    return stage == Stage::kAverage ? pattern : field.values;
  }

  SHARED i64 pieces() const { return ceil_div(pattern.shape[kRowAxis], kPiece); }
  SHARED i64 items(Stage stage) const {
    return swept(stage).size() / pattern.shape[kRowAxis] * pieces();
  }
};

// The CPU builds this once for each instruction set, and those copies must stay apart.
namespace {

// Does every `kEvery`th value of an item, from `first` on. Returns the sum of their errors.
template <class Real, Stage kStage, int kEvery, bool kIsDense>
SHARED i32 run_item(const Task& task, i64 item, int first) {
  const View& swept = task.swept(kStage);
  i64 at[kAxes], rest = item / task.pieces();
  at[kRowAxis] = (item - rest * task.pieces()) * Task::kPiece;
  for (int a = kRowAxis - 1; a >= 0; rest /= swept.shape[a--]) at[a] = rest % swept.shape[a];
  const int count = lesser<i64>(Task::kPiece, swept.shape[kRowAxis] - at[kRowAxis]);

  struct Row {
    Real* values;
    i64 pitch;

    SHARED Real& operator[](int x) const { return values[kIsDense ? x : x * pitch]; }
  };
  const auto row_in = [&](const View& view) {
    i64 offset = 0;
    for (int a = 0; a < kAxes; ++a) offset += view.shape[a] > 1 ? at[a] * view.strides[a] : 0;
    return Row{reinterpret_cast<Real*>(view.data + offset),
               view.strides[kRowAxis] / i64{sizeof(Real)}};
  };
  const Row pattern = row_in(task.pattern);
  const Real low = Real(task.field.low) + 0, high = Real(task.field.high) + 0;
  u32 errors = 0;

  if constexpr (kStage == Stage::kAverage) {
    constexpr int kOwn = Task::kPiece / kEvery;
    Real sums[kOwn] = {}, counts[kOwn] = {};
    const i64 length = task.field.values.shape[task.axis];
    const Real share = 1 / Real(length);
    for (at[task.axis] = 0; at[task.axis] < length; ++at[task.axis]) {
      const Row values = row_in(task.field.values);
      for (int i = 0, x = first; x < count; ++i, x += kEvery) {
        const Real value = values[x];
        sums[i] += value == value ? value * share : 0;
        counts[i] += value == value ? share : 0;
      }
    }
    for (int i = 0, x = first; x < count; ++i, x += kEvery) {
      const Real mean = clamped(sums[i] / counts[i], low, high);
      constexpr Real kRounder = Real(1.5) / Traits<Real>::kEpsilon;
      const Real settled = task.field.is_whole ? (mean + kRounder) - kRounder : mean;
      pattern[x] = counts[i] > 0 ? settled : not_a_number<Real>();
    }
  } else if constexpr (kStage == Stage::kSubtract) {
    const Row values = row_in(task.field.values), others = row_in(task.rest);
    for (int x = first; x < count; x += kEvery) others[x] = values[x] - pattern[x];
  } else {
    const Row values = row_in(task.field.values), others = row_in(task.rest);
    for (int x = first; x < count; x += kEvery)
      values[x] = clamped(others[x] + pattern[x], low, high);
    if (!task.original.data) return 0;
    const Row original = row_in(task.original);
    const ErrorUnits<Real> units(task.error_unit);
    for (int x = first; x < count; x += kEvery) {
      const Real error = values[x] - original[x];
      errors += units.template of<u32>(error == error ? error : 0);
    }
  }
  return errors;
}

}  // namespace
}  // namespace spline::pattern
