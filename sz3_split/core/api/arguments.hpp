// What the functions of sz3_split.h do with their arguments, on whichever device.
#pragma once

#include "common/failure.hpp"
#include "frame/frame.hpp"

constexpr size_t kLargestSize = size_t{1} << 62;

inline Array array_at(const void* values, const sz3_split_layout* layout) {
  require_argument(layout, "the layout is missing");
  const Array array(values, *layout);
  require_argument(values || array.size() == 0, "the values are missing");
  return array;
}

inline Bytes bytes_at(const void* data, size_t size) {
  require_argument((data || size == 0) && size < kLargestSize, "the bytes are missing");
  return {static_cast<const u8*>(data), i64(size)};
}

inline rans::Task rans_task(const void* values, i32 type, size_t count) {
  const i64 length = std::min(count, kLargestSize);
  const Array array(values, {type, 1, &length, nullptr});
  return {array.data,
          length << is_complex(array.type),
          width_of(part_type(array.type)),
          is_float(array.type),
          {}};
}

inline void require_room(i64 size, size_t capacity) {
  require(size_t(size) <= capacity, SZ3_SPLIT_TOO_SMALL, "the capacity is too small");
}

inline i64 encode_into(Device& device, void* frame, size_t capacity, const void* values,
                       const sz3_split_layout* layout, const sz3_split_options* options) {
  require_argument(frame && options, "the frame or the options are missing");
  i64 used = 0;
  encode_frames(device, {array_at(values, layout)}, *options, [&](const List<i64>& sizes) {
    require_room(used = sizes[0], capacity);
    return List<u8*>{static_cast<u8*>(frame)};
  });
  return used;
}

inline i64 describe(Device& device, sz3_split_description* description, const void* frame,
                    size_t size) {
  require_argument(description, "the description is missing");
  *description = Frames(device, {bytes_at(frame, size)}).description(0);
  return 0;
}

inline i64 decode_into(Device& device, void* values, size_t capacity,
                       const sz3_split_layout* layout, const void* frame, size_t size,
                       i64 threads) {
  const Frames opened(device, {bytes_at(frame, size)}, threads);
  const sz3_split_description held = opened.description(0);
  const sz3_split_layout dense{held.type, held.axes, held.shape, nullptr};
  const Array out = array_at(values, layout ? layout : &dense);
  require_room(out.bytes(), capacity);
  opened.decode({out});
  return held.bytes;
}
