// The stream that the coder would write for one value repeated, made without the values. The holes
// of a tile are mostly such a list, and it may be as long as the tile.
#pragma once

#include <algorithm>
#include <vector>

#include "common/host.hpp"
#include "rans/tasks.hpp"

namespace rans {

inline std::vector<u8> encode_repeats(u64 value, size_t count, int width, bool floats) {
  if (floats) value = value << 1 | value >> (8 * width - 1);
  const size_t blocks = ceil_div(count, kChunkValues);
  std::vector<u8> stream(4 * width * blocks);
  for (int plane = 0; plane < width; ++plane) {
    const u8 byte = u8(value >> 8 * plane);
    for (size_t block = 0; block < blocks; ++block) {
      const size_t size = std::min(kChunkValues, count - block * kChunkValues);
      const size_t segments = ceil_div(size, kSegmentValues);
      // Each segment is one 16-bit word: the byte, and padding.
      store<u32>(&stream[4 * (plane * blocks + block)], 4 * segments);
      for (size_t s = 0; s < segments; ++s) stream.insert(stream.end(), {1, 0});
      for (size_t s = 0; s < segments; ++s) stream.insert(stream.end(), {byte, 0});
      // A segment of two bytes counts as raw.
      if (size % kSegmentValues == 2) stream.back() = byte;
    }
  }
  return stream;
}

}  // namespace rans
