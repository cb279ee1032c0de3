// Numbers from cuda.h, and from hip_runtime_api.h of HIP 6 and later. The core is built without those.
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
