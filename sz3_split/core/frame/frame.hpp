// A frame: one array as bytes that describe themselves. docs/frame-format.md specifies it.
#pragma once

#include <functional>

#include "frame/array.hpp"

// What a frame may take beyond its values' own size.
constexpr i64 kFrameOverhead = 64;

// Gives a place in the device's memory for each frame, of exactly its size.
using MakeRoom = std::function<List<u8*>(const List<i64>& sizes)>;

// The arrays have one type, and each gets the frame that it would get alone. Only the CPU takes
// more than one thread.
void encode_frames(Device& device, const List<Array>& arrays, const sz3_split_options& options,
                   const MakeRoom& make_room);

// For chunks of a larger array, whose bound is settled. The compressor is spline or lossless.
void encode_frames(Device& device, const List<Array>& arrays, const Settings& settings,
                   const MakeRoom& make_room);

class TileQueue;

// A frame in a device's memory, whose head is sound.
class Frame {
 public:
  // `bytes` end before the checksum. `start` is a copy of their first part, on the host.
  Frame(Bytes bytes, Bytes start);

  sz3_split_description description() const;
  void require_fit(const Array& out) const;

  // What is not simply stored is left to the queue.
  void decode(Device& device, const Tile& whole, i64 threads, TileQueue& queue) const;

  // As read_bounds does for a tile. The frame lies on the host.
  void read_bounds(const Array& bounds) const;

 private:
  void for_each_tile(Device& device, const Tile& whole,
                     const std::function<void(Bytes payload, const Tile&)>& use) const;
  Bytes on_host(Device& device, Bytes part, Workspace& workspace) const;
  void decode_stored(Device& device, const Tile& whole, i64 threads) const;

  Settings settings_;
  List<i64> shape_;
  bool is_stored_;
  const u8* first_byte_;
  Bytes start_, body_;
};

// Frames whose checksums hold.
class Frames {
 public:
  Frames(Device& device, const List<Bytes>& frames, i64 threads = 1);

  sz3_split_description description(size_t index) const { return frames_[index].description(); }

  const Frame& operator[](size_t index) const { return frames_[index]; }

  // Each must have its frame's type and shape.
  void decode(const List<Array>& outs) const;

 private:
  Device& device_;
  i64 threads_;
  List<u8> fetched_;
  List<Frame> frames_;
};
