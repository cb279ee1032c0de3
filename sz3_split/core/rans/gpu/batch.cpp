#include "rans/gpu/batch.hpp"

#include <algorithm>

namespace rans {
namespace {

constexpr size_t kAlignment = 16;

// As the Scratch of rans_encode.hip lays it out. The decoder's is smaller, but never empty.
size_t scratch_of(const Task& task) {
  const size_t notes = sizeof(ChunkNote) * ceil_div(task.count, task.chunk());
  const size_t counts = 256 * sizeof(u16) * ceil_div(task.count, task.segment());
  return std::max(task.width * (notes + counts + round_up(task.count, kAlignment)), kAlignment);
}

}  // namespace

size_t scratch_size(const std::vector<Source>& sources) {
  size_t size = kAlignment;
  for (const Source& source : sources) size += scratch_of(source.task);
  return size;
}

Batch::Batch(Queue& queue, const std::vector<Source>& sources, u8* scratch)
    : queue_(queue), tables_(queue) {
  scratch += -u64(scratch) % kAlignment;
  for (const int width : {1, 2, 4, 8}) {
    const auto has_width = [=](const Source& source) { return source.task.width == width; };
    Group group{width};
    u64 values = 0;
    for (const Source& source : sources) {
      if (!has_width(source)) continue;
      ++group.items;
      values += source.task.count << (kUsualSegmentBits - source.task.segment_bits);
    }
    if (group.items == 0) continue;
    group.bundle_size = Queue::busy_teams(values);
    // The heads follow the items.
    std::vector<u8> table(group.items * sizeof(ItemFields));
    for (u32 index = 0, place = 0; index < sources.size(); ++index) {
      if (!has_width(sources[index])) continue;
      const auto& [task, head] = sources[index];
      store(&table[place],
            ItemFields{task.values, u64(task.count), const_cast<u8*>(task.stream.data),
                       u64(task.stream.size), scratch, group.stretches, group.bundles, index,
                       task.floats, u32(table.size() - place), u32(head.size),
                       u32(task.segment_bits)});
      table.insert(table.end(), head.data, head.data + head.size);
      place += sizeof(ItemFields);
      scratch += scratch_of(task);
      group.stretches += ceil_div(task.count, task.segment());
      group.bundles += ceil_div(task.count, group.bundle_size * task.segment());
    }
    group.table = queue.upload(table, tables_);
    groups_.push_back(group);
  }
}

void Batch::encode(i64* sizes, int bits) {
  measure(sizes, bits, true);
  pack(bits, true);
}

void Batch::measure(i64* sizes, int bits, bool drafting) {
  for (const Group& group : groups_) {
    queue_.launch(group.kernel("rans_encode", "count"), group.stretches, group.table, group.items,
                  drafting);
    queue_.launch(group.kernel("rans_encode", "code"), group.bundles * group.width, group.table,
                  group.items, group.bundle_size, bits);
    queue_.launch({"rans_encode", "", "place"}, group.items, group.table, group.width, sizes);
  }
}

void Batch::pack(int bits, bool drafted) {
  for (const Group& group : groups_)
    queue_.launch(group.kernel("rans_encode", "pack"), group.stretches * group.width + group.items,
                  group.table, group.items, bits, drafted);
}

void Batch::decode(bool* sound, const i64* sizes) {
  for (const Group& group : groups_) {
    queue_.launch({"rans_decode", "", "locate"}, group.items, group.table, group.width, sizes,
                  sound);
    queue_.launch(group.kernel("rans_decode", "decode"), group.bundles, group.table, group.items,
                  group.bundle_size, sound);
  }
}

}  // namespace rans
