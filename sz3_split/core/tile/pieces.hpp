// Bytes in the making: small fields that the host knows, and streams that lie on the device.
// Nothing is copied until all their sizes are known, and then each byte only once.
#pragma once

#include "common/lists.hpp"
#include "common/threads.hpp"
#include "device/device.hpp"

class Pieces {
 public:
  // Room for a usual payload's, so that they need not grow.
  Pieces() { fields_.reserve(64), streams_.reserve(4); }

  // These four are a writer for Payload::transfer.

  void value(u64 bits, int width) {
    for (int i = 0; i < width; ++i) fields_.push_back(u8(bits >> 8 * i));
    size_ += width;
  }

  void number(u64 number) {
    for (; number >= 0x80; number >>= 7) value(number | 0x80, 1);
    value(number, 1);
  }

  void section(Bytes bytes) {
    number(bytes.size);
    rest(bytes);
  }

  void rest(Bytes bytes) {
    streams_.push_back({fields_.size(), bytes});
    size_ += bytes.size;
  }

  // Leaves room for what the caller will write.
  void skip(i64 size) { rest({nullptr, size}); }

  // What follows is to be written there.
  void move_to(u8* place) { streams_.push_back({fields_.size(), {}, place}); }

  void append(const Pieces& other) {
    for (const Stream& stream : other.streams_)
      streams_.push_back({fields_.size() + stream.fields_before, stream.bytes, stream.place});
    fields_.insert(fields_.end(), other.fields_.begin(), other.fields_.end());
    size_ += other.size_;
  }

  i64 size() const { return size_; }

  void write(Device& device, u8* out, i64 threads = 1) const {
    const Buffer fields(device.memory(), fields_.size());
    device.upload(fields.data(), fields_.data(), fields_.size());
    List<CopyBytesTask> copies;
    const auto add = [&](Bytes bytes) {
      if (bytes.data && bytes.size) copies.push_back({out, bytes});
      out += bytes.size;
    };
    size_t done = 0;
    for (const Stream& stream : streams_) {
      add({fields.data() + done, i64(stream.fields_before - done)});
      if (stream.place) out = stream.place;
      add(stream.bytes);
      done = stream.fields_before;
    }
    add({fields.data() + done, i64(fields_.size() - done)});
    share_out(threads, copies.size(),
              [&](i64 first, i64 end) { device.copy_bytes(part_of(copies, first, end)); });
  }

 private:
  struct Stream {
    size_t fields_before;
    Bytes bytes;
    u8* place = nullptr;
  };

  List<u8> fields_;
  List<Stream> streams_;
  i64 size_ = 0;
};

inline Pieces pieces_of(Payload payload, int width) {
  Pieces pieces;
  payload.transfer(pieces, width);
  return pieces;
}
