// Launches the rANS kernels for arrays that are coded together. Nothing here waits for the card.
#pragma once

#include "device/gpu/queue.hpp"
#include "rans/gpu/items.hpp"
#include "rans/tasks.hpp"

namespace rans {

struct Source {
  Task task;   // Its stream lies at an even address. For encoding, it is the room for one.
  Bytes head;  // On the host, and of even length. The stream starts with it.
};

// The scratch memory, of any alignment, that a batch needs in either direction.
size_t scratch_size(const std::vector<Source>& sources);

// `sizes` and `sound` have an entry on the card for each source.
class Batch {
 public:
  Batch(Queue& queue, const std::vector<Source>& sources, u8* scratch);

  // Writes each stream, into room for the largest possible, and its size.
  void encode(i64* sizes, int bits);

  // The same in two steps, so that room need only be made for the sizes that the first finds.
  void measure(i64* sizes, int bits) { measure(sizes, bits, false); }
  void pack(int bits) { pack(bits, false); }

  // With `sizes`, only the first part of each stream counts.
  void decode(bool* sound, const i64* sizes);

 private:
  // The sources of one width.
  struct Group {
    int width;
    const u8* table = nullptr;
    u32 items = 0, stretches = 0, bundles = 0, bundle_size = 0;

    Kernel kernel(const char* program, const char* name) const {
      return {program, "", name, width};
    }
  };

  void measure(i64* sizes, int bits, bool drafting);
  void pack(int bits, bool drafted);

  Queue& queue_;
  Workspace tables_;
  std::vector<Group> groups_;
};

}  // namespace rans
