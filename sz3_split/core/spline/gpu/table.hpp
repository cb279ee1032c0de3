// What the host and the spline kernels must agree on.
#pragma once

#include "spline/passes.hpp"

namespace spline {

// The parts of a tile's scratch memory.
enum Part {
  kState,
  kCodes,
  kSymbolsPart,
  kLattices,
  kActivities = kLattices + 2,
  kStash = kActivities + 2,
  kParts = kStash + 2
};

constexpr u64 kEncoderState = 144 << 10, kDecoderState = 56 << 10, kSegmentState = 144;

struct TileFields {
  u8* values;
  const u8* second;  // Whether there are holes when encoding, and the stream when decoding.
  u64 number;        // The bits of the bound, or the size of the stream.
  u8* scratch;
  double low, high;
  i32 lengths[kAxes], pitches[kAxes];
  u64 offsets[kParts];
};

}  // namespace spline
