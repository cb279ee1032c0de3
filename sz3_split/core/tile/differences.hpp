// Takes tiles through the difference form of spline; see spline/differences/task.hpp.
#pragma once

#include <optional>

#include "tile/bodies.hpp"

struct DifferencesToEncode : spline::differences::Task {
  double error_allowance;  // As in a Work.
};

// Lays a grid that keeps a task's bound, for values from `low` to `high`. It has a point as near to
// `zero` as can be, so that a calm background does not flicker between two. There is none if the
// bound is too close to the spacing of the floats.
std::optional<spline::differences::Task> grid_task(const spline::EncodeTask& task, double low,
                                                   double high, double zero);

// The streams are left in the workspace.
List<CodedBody> encode_differences(Device& device, List<DifferencesToEncode> tasks,
                                   Workspace& workspace);

struct DifferencesToDecode {
  spline::Field field;
  CodedDifferences coded;
  Bytes pairs;
};

void decode_differences(Device& device, const List<DifferencesToDecode>& tiles);
