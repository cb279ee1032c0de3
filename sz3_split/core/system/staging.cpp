// Moves a packed buffer on a GPU to or from many runs of a file. Each of several threads passes
// pieces of it through pinned slots of its own, which are small enough to stay in the caches.
#include <atomic>
#include <numeric>

#include "common/threads.hpp"
#include "system/files.hpp"

namespace {

using Slot = StagingSlot;

i64 driver_status(int code) { return code ? kDriverFailed - code : 0; }

// Finds the pieces of a packed buffer in its file. They must come in rising order.
class RunCursor {
 public:
  explicit RunCursor(const FileRuns& runs)
      : file_(runs.file), offset_(runs.offsets), length_(runs.lengths) {}

  template <class Transfer>
  i64 move(Transfer transfer, const Slot& slot, i64 start, i64 size) {
    for (i64 done = 0; done < size;) {
      for (; run_start_ + *length_ <= start + done; ++offset_) run_start_ += *length_++;
      const i64 skipped = start + done - run_start_;
      const i64 part = std::min(*length_ - skipped, size - done);
      if (const i64 failure =
              transfer_run(transfer, file_, slot.memory + done, *offset_ + skipped, part))
        return failure;
      done += part;
    }
    return 0;
  }

 private:
  int file_;
  const i64 *offset_, *length_;
  i64 run_start_ = 0;
};

// Calls `move(cursor, slot, start, size)` for each piece, with a slot that no copy is using.
template <class Move>
i64 for_each_piece(const Staging& staging, const FileRuns& runs, Move move) {
  const i64 size = std::accumulate(runs.lengths, runs.lengths + runs.count, i64{0});
  std::atomic<i64> next{0}, status{0};
  const auto succeeds = [&](i64 result) {
    if (result) status = result;
    return result == 0;
  };
  on_threads(std::min<i64>(staging.threads, ceil_div(size, staging.slot_size)), [&](i64 thread) {
    if (!succeeds(driver_status(staging.driver->use(staging.driver->card)))) return;
    RunCursor cursor(runs);
    const Slot* const own = staging.slots + 2 * thread;
    for (i64 turn = 0, start; status == 0 && (start = next.fetch_add(staging.slot_size)) < size;) {
      const Slot& slot = own[turn++ % 2];
      if (succeeds(driver_status(staging.driver->wait(slot.stream))))
        succeeds(move(cursor, slot, start, std::min(staging.slot_size, size - start)));
    }
    // Even after a failure, every copy must end before its memory is freed.
    for (const Slot& slot : {own[0], own[1]})
      succeeds(driver_status(staging.driver->wait(slot.stream)));
  });
  return status;
}

}  // namespace

i64 read_to_gpu(const FileRuns& runs, u8* buffer, const Staging& staging) {
  const auto read = [&](RunCursor& cursor, const Slot& slot, i64 start, i64 length) {
    if (const i64 failure = cursor.move(pread, slot, start, length)) return failure;
    return driver_status(staging.driver->upload(buffer + start, slot.memory, length, slot.stream));
  };
  return for_each_piece(staging, runs, read);
}

i64 write_from_gpu(const FileRuns& runs, u8* buffer, const Staging& staging) {
  const auto write = [&](RunCursor& cursor, const Slot& slot, i64 start, i64 length) {
    int code = staging.driver->download(slot.memory, buffer + start, length, slot.stream);
    if (code == 0) code = staging.driver->wait(slot.stream);
    return code ? driver_status(code) : cursor.move(pwrite, slot, start, length);
  };
  return for_each_piece(staging, runs, write);
}
