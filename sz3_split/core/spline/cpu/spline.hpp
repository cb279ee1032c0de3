// The spline codec on the CPU.
#pragma once

#include "common/memory.hpp"
#include "spline/differences/task.hpp"
#include "spline/flat/task.hpp"

namespace spline::ISA {

// The stream is left in the workspace.
Stream encode(const EncodeTask& task, Workspace& workspace);

// False if the stream is damaged.
bool decode(const DecodeTask& task);
bool decode_stream_1(const DecodeTask& task);

void run_flat(flat::Stage stage, const flat::Task& task);

// These three are as in a Device. The last returns false if the parts are damaged.
differences::Costs sample_differences(const differences::Task& task);
differences::Split split_differences(const differences::Task& task, Workspace& scratch,
                                     Workspace& kept);
bool join_differences(const differences::Task& task);

}  // namespace spline::ISA
