// A frame: one array as bytes that describe themselves. docs/frame-format.md specifies it.
#pragma once

#include <functional>

#include "frame/array.hpp"

// What a frame may take beyond its values' own size.
constexpr i64 kFrameOverhead = 64;

// Asks `make_room` for exactly the frame's size in the device's memory, and returns that size.
// Only the CPU takes more than one thread.
i64 encode_frame(Device& device, const Array& array, const sz3_split_options& options,
                 const std::function<u8*(i64)>& make_room);

// For a chunk of a larger array, whose bound is settled. The compressor is spline or lossless.
i64 encode_frame(Device& device, const Array& array, const Settings& settings,
                 const std::function<u8*(i64)>& make_room);

// A frame in a device's memory, whose checksum holds and whose head is sound.
class Frame {
 public:
  Frame(Device& device, Bytes bytes, i64 threads = 1);

  sz3_split_description description() const;

  // `out` must have the frame's type and shape.
  void decode(const Array& out) const;

 private:
  Bytes fetch(Bytes part, Workspace& workspace) const;
  void decode_stored(const Tile& whole) const;
  void decode_tiles(const Tile& whole) const;

  Device& device_;
  i64 threads_;
  Settings settings_;
  List<i64> shape_;
  bool is_stored_;
  const u8* first_byte_;
  List<u8> start_;  // A copy on the host.
  Bytes body_;
};
