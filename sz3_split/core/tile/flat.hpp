// Chooses between the two forms of a spline stream, and takes tiles through the stages of the flat
// one; see spline/flat/task.hpp.
#pragma once

#include "device/device.hpp"

// Gives each task the smaller form. The streams are left in the workspace.
List<spline::Stream> encode_spline(Device& device, const List<spline::EncodeTask>& tasks,
                                   Workspace& workspace);

// Decodes streams of either form, and of either version.
void decode_spline(Device& device, const List<spline::DecodeTask>& tasks);
