// Takes tiles through the difference form of spline; see spline/differences/task.hpp.
#pragma once

#include <optional>

#include "tile/forms.hpp"

struct GridToEncode : spline::differences::Task {
  double error_allowance;  // As in a FormTask.
};

// Lays a grid that keeps a task's bound, for values from `low` to `high`. It has a point as near to
// `zero` as can be, so that a calm background does not flicker between two. There is none if the
// bound is too close to the spacing of the floats.
std::optional<spline::differences::Task> grid_task(const spline::EncodeTask& task, double low,
                                                   double high, double zero);

// Whether a payload's step and origin make a grid for this field.
bool is_grid(const spline::Field& field, const CodedForm& form);

// For another form on the same grids: moves their origins as encode_differences would, and returns
// the sums of the errors.
List<i64> settle_origins(Device& device, List<GridToEncode>& tasks);

// Also for another form: gives the restored values, and nothing else.
void restore_on_grids(Device& device, List<spline::differences::Task> tasks);

// The streams are left in the workspace.
List<CodedBody> encode_differences(Device& device, List<GridToEncode> tasks, Workspace& workspace);

struct DifferencesToDecode {
  spline::Field field;
  CodedForm form;
  Bytes pairs;
};

void decode_differences(Device& device, const List<DifferencesToDecode>& tiles);
