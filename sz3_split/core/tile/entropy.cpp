#include "tile/entropy.hpp"

#include "common/lists.hpp"

namespace {

// Takes bytes to the entropy stage's device and back, if that is not where they are.
class Shuttle {
 public:
  Shuttle(const Coder& coder, Workspace& home)
      : device_(coder.entropy_device),
        is_needed_(&coder.device != &device_),
        home_(home),
        away_(device_.memory()) {}

  // For results.
  Workspace& workspace() { return is_needed_ ? away_ : home_; }

  Bytes there(Bytes bytes) {
    if (!is_needed_) return bytes;
    u8* copy = away_.take(bytes.size);
    device_.upload(copy, bytes.data, bytes.size);
    return {copy, bytes.size};
  }

  Bytes back(Bytes bytes) {
    if (!is_needed_) return bytes;
    u8* copy = home_.take(bytes.size);
    device_.download(copy, bytes.data, bytes.size);
    return {copy, bytes.size};
  }

 private:
  Device& device_;
  bool is_needed_;
  Workspace &home_, away_;
};

}  // namespace

List<Bytes> pack_bodies(const Coder& coder, const List<Bytes>& bodies, Workspace& workspace) {
  Shuttle shuttle(coder, workspace);
  const List<rans::Task> tasks = each(bodies, [&](Bytes body) {
    return rans::Task{const_cast<u8*>(shuttle.there(body).data), body.size, 1, false, {}};
  });
  return each(coder.entropy_device.encode_rans(tasks, shuttle.workspace()),
              [&](Bytes stream) { return shuttle.back(stream); });
}

void unpack_bodies(const Coder& coder, const List<Payload*>& payloads, Workspace& workspace) {
  Shuttle shuttle(coder, workspace);
  const List<rans::Task> tasks = each(payloads, [&](const Payload* payload) {
    const i64 size = payload->unpacked_size;
    return rans::Task{shuttle.workspace().take(size), size, 1, false, shuttle.there(payload->body)};
  });
  coder.entropy_device.decode_rans(tasks);
  coder.entropy_device.finish();
  for (size_t i = 0; i < tasks.size(); ++i)
    payloads[i]->body = shuttle.back({tasks[i].values, tasks[i].count});
}
