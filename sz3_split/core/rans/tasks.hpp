// The order-0 rANS coder for byte planes, as a device offers it. docs/rans-stream.md specifies it.
#pragma once

#include "common/shared.hpp"

namespace rans {

constexpr int kUsualBits = 12;
constexpr char kDamaged[] = "the rANS stream is damaged";

constexpr size_t kSegmentValues = 1 << 16;
constexpr size_t kChunkValues = 1 << 20;

struct Task {
  u8* values;  // Dense.
  i64 count;
  int width;     // 1, 2, 4 or 8.
  bool floats;   // Moves the sign bit aside, so that the top plane holds the exponent.
  Bytes stream;  // Only for decoding.
};

// The size of a plane's chunks if nothing in them is coded.
constexpr size_t raw_plane_bytes(size_t count) {
  return 2 * ceil_div(count, kSegmentValues) + round_up(count, 2);
}

constexpr size_t max_size(size_t count, size_t width) {
  return width * (4 * ceil_div(count, kChunkValues) + raw_plane_bytes(count));
}

}  // namespace rans
