#include "frame/layout.hpp"

#include "common/lists.hpp"
#include "common/threads.hpp"

namespace frame {

i64 threads_for(i64 bytes, i64 offered) {
  constexpr i64 kBytesForAThread = 2 << 20;
  return std::min(offered, bytes / kBytesForAThread);
}

// A checksum is the sum of its pieces' hashes, which can be taken at once.
List<u64> checksums_of(Device& device, const List<Bytes>& frames, i64 threads) {
  constexpr i64 kPiece = 256 << 10;
  List<ChecksumTask> tasks;
  List<size_t> owners;
  i64 bytes = 0;
  for (const Bytes& frame : frames) {
    for (i64 start = 0; start < frame.size; start += kPiece) {
      tasks.push_back(
          {{frame.data + start, std::min(kPiece, frame.size - start)}, u64(start / kPiece)});
      owners.push_back(&frame - frames.data());
    }
    bytes += frame.size;
  }
  List<u64> hashes(tasks.size()), sums(frames.size());
  share_out(threads_for(bytes, threads), tasks.size(), [&](i64 first, i64 end) {
    const List<u64> found = device.checksums(part_of(tasks, first, end));
    std::copy(found.begin(), found.end(), hashes.begin() + first);
  });
  for (size_t i = 0; i < hashes.size(); ++i) sums[owners[i]] += hashes[i];
  return sums;
}

void copy_whole(Device& device, Type type, const View& to, const View& from, i64 threads) {
  const auto parts_of = [](const View& view) {
    Grid grid({view, kAxes});
    grid.cut();
    return grid.tiles(0, grid.count());
  };
  const List<Tile> targets = parts_of(to), sources = parts_of(from);
  List<CopyTask> tasks;
  for (size_t i = 0; i < targets.size(); ++i) tasks.push_back({targets[i].view, sources[i].view});
  share_out(threads, tasks.size(),
            [&](i64 first, i64 end) { copy_values(device, type, part_of(tasks, first, end)); });
}

}  // namespace frame
