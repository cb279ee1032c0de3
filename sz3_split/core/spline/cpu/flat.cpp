#include "spline/cpu/spline.hpp"
#include "spline/flat/stages.hpp"

namespace spline::ISA {

void run_flat(flat::Stage stage, const flat::Task& task) {
  (task.task.field.is_wide ? flat::run_items<double> : flat::run_items<float>)(task, stage, 0, 1);
}

}  // namespace spline::ISA
