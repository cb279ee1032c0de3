// Numbers from cuda.h and from HIP 6's hip_runtime_api.h, without which the core is built.
#pragma once

namespace vendors {

// These are the same for both. Memory of a lower type than kOnCard is the host's.
constexpr int kOutOfMemory = 2;
constexpr int kMemoryType = 2, kCardOfMemory = 9, kOnCard = 2;

// The attributes of the compute capability.
constexpr int kCudaMajor = 75, kCudaMinor = 76;
// The size of hipDeviceProp_tR0600, and the place of its gcnArchName.
constexpr int kHipPropertiesSize = 1472, kHipTargetOffset = 1160;

}  // namespace vendors
