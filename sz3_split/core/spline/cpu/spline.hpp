// The spline codec on the CPU.
#pragma once

#include "common/memory.hpp"
#include "spline/tasks.hpp"

namespace spline::ISA {

// The stream is left in the workspace.
Bytes encode(const EncodeTask& task, Workspace& workspace);

// False if the stream is damaged.
bool decode(const DecodeTask& task);
bool decode_stream_1(const DecodeTask& task);

}  // namespace spline::ISA
