#include "spline/pattern.hpp"

#include "spline/cpu/spline.hpp"

namespace spline::ISA {
namespace {

using pattern::Stage;

template <class Real, Stage kStage>
i64 run_items(const pattern::Task& task) {
  bool is_dense = true;
  for (const View& view : {task.field.values, task.rest, task.original})
    is_dense &= !view.data || view.strides[kRowAxis] == sizeof(Real);
  i64 errors = 0;
  for (i64 item = 0, items = task.items(kStage); item < items; ++item)
    errors += is_dense ? pattern::run_item<Real, kStage, 1, true>(task, item, 0)
                       : pattern::run_item<Real, kStage, 1, false>(task, item, 0);
  return errors;
}

template <class Real>
i64 run_as(Stage stage, const pattern::Task& task) {
  return stage == Stage::kAverage    ? run_items<Real, Stage::kAverage>(task)
         : stage == Stage::kSubtract ? run_items<Real, Stage::kSubtract>(task)
                                     : run_items<Real, Stage::kAdd>(task);
}

}  // namespace

i64 run_pattern(Stage stage, const pattern::Task& task) {
  return (task.field.is_wide ? run_as<double> : run_as<float>)(stage, task);
}

}  // namespace spline::ISA
