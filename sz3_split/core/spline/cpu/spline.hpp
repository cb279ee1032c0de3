// The spline codec on the CPU.
#pragma once

#include "common/memory.hpp"
#include "spline/flat/task.hpp"

namespace spline::ISA {

// The stream is left in the workspace.
Stream encode(const EncodeTask& task, Workspace& workspace);

// False if the stream is damaged.
bool decode(const DecodeTask& task);
bool decode_stream_1(const DecodeTask& task);

void run_flat(flat::Stage stage, const flat::Task& task);

}  // namespace spline::ISA
