// Launches the spline kernels for a batch of tiles.
#pragma once

#include "device/device.hpp"
#include "device/gpu/queue.hpp"
#include "spline/tasks.hpp"

namespace spline {

// Waits for the sizes of the streams, which it leaves in the workspace.
std::vector<Bytes> encode_batch(Device& device, Queue& queue, const std::vector<EncodeTask>& tasks,
                                Workspace& workspace);

// Streams lie at even addresses. `sound` has an entry on the card for each, in any order.
void decode_batch(Device& device, Queue& queue, const std::vector<DecodeTask>& tasks, bool* sound);

}  // namespace spline
