// The order-0 rANS coder for byte planes, as a device offers it. docs/rans-stream.md specifies it.
#pragma once

#include "rans/slots.hpp"

namespace rans {

constexpr int kUsualBits = 12;
constexpr char kDamaged[] = "the rANS stream is damaged";

// A GPU gives each segment one team, so shorter ones end sooner. Each costs some 100 bytes.
constexpr int kUsualSegmentBits = 16, kShortSegmentBits = 14;

struct Task {
  u8* values;  // Dense.
  i64 count;
  int width;     // 1, 2, 4 or 8.
  bool floats;   // Moves the sign bit aside, so that the top plane holds the exponent.
  Bytes stream;  // Only for decoding.
  int segment_bits = kUsualSegmentBits;

  size_t segment() const { return size_t{1} << segment_bits; }
  size_t chunk() const { return kSegmentsPerChunk * segment(); }

  // The size of a plane's chunks if nothing in them is coded.
  size_t raw_plane_bytes() const { return 2 * ceil_div(count, segment()) + round_up(count, 2); }
  size_t max_size() const { return width * (4 * ceil_div(count, chunk()) + raw_plane_bytes()); }
};

}  // namespace rans
