// The spline codec on the CPU.
#pragma once

#include "common/memory.hpp"
#include "spline/differences/task.hpp"
#include "spline/flat/task.hpp"
#include "spline/pattern.hpp"
#include "spline/raster/task.hpp"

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

// Likewise.
raster::Probe probe_raster(const raster::ProbeTask& task);
Bytes encode_raster(const raster::Task& task, Workspace& workspace);
bool decode_raster(const raster::Task& task);

// Returns the sum of the errors.
i64 run_pattern(pattern::Stage stage, const pattern::Task& task);

}  // namespace spline::ISA
