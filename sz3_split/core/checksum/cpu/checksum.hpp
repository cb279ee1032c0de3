// XXH3 on the CPU.
#pragma once

#include "common/shared.hpp"

namespace ISA {

u64 checksum(Bytes bytes, u64 seed);

}  // namespace ISA
