#include "spline/cpu/spline.hpp"
#include "spline/flat/stages.hpp"

namespace spline::ISA {

void run_flat(flat::Stage stage, const flat::Task& task) { flat::run_items(task, stage, 0, 1); }

}  // namespace spline::ISA
