// Moves a packed buffer on a GPU to or from many runs of a file. Each of several threads passes
// pieces of it through pinned slots of its own, which are small enough to stay in the caches.
#include <atomic>
#include <numeric>

#include "common/threads.hpp"
#include "device/gpu/card.hpp"
#include "system/files.hpp"

namespace {

using Slot = StagingSlot;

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

// Even after a failure, every copy must end before its memory is freed.
struct OwnSlots {
  const Driver& driver;
  const Slot* slots;

  ~OwnSlots() { driver.wait(slots[0].stream), driver.wait(slots[1].stream); }

  // Once no copy is using it.
  const Slot& at(i64 turn) const {
    driver.check(driver.wait(slots[turn % 2].stream));
    return slots[turn % 2];
  }
};

// Calls `move(driver, cursor, slot, start, size)` for each piece, until one returns a failure.
template <class Move>
i64 for_each_piece(const Staging& staging, const FileRuns& runs, Move move) {
  const Card& card = Card::numbered(staging.card);
  const i64 size = std::accumulate(runs.lengths, runs.lengths + runs.count, i64{0});
  const i64 threads = clamped<i64>(ceil_div(size, staging.slot_size), 1, staging.threads);
  std::atomic<i64> next{0}, status{0};
  share_out(threads, threads, [&](i64 thread, i64) {
    const Card::Visit visit(card);
    const OwnSlots own{card.driver(), staging.slots + 2 * thread};
    RunCursor cursor(runs);
    for (i64 turn = 0, start; status == 0 && (start = next.fetch_add(staging.slot_size)) < size;) {
      const i64 length = std::min(staging.slot_size, size - start);
      if (const i64 failure = move(card.driver(), cursor, own.at(turn++), start, length))
        status = failure;
    }
    // Only a wait tells whether the last copies have failed.
    own.at(0), own.at(1);
  });
  return status;
}

}  // namespace

i64 read_to_gpu(const FileRuns& runs, u8* buffer, const Staging& staging) {
  const auto read = [&](const Driver& driver, RunCursor& cursor, const Slot& slot, i64 start,
                        i64 length) {
    const i64 failure = cursor.move(pread, slot, start, length);
    if (!failure) driver.check(driver.upload(buffer + start, slot.memory, length, slot.stream));
    return failure;
  };
  return for_each_piece(staging, runs, read);
}

i64 write_from_gpu(const FileRuns& runs, u8* buffer, const Staging& staging) {
  const auto write = [&](const Driver& driver, RunCursor& cursor, const Slot& slot, i64 start,
                         i64 length) {
    driver.check(driver.download(slot.memory, buffer + start, length, slot.stream));
    driver.check(driver.wait(slot.stream));
    return cursor.move(pwrite, slot, start, length);
  };
  return for_each_piece(staging, runs, write);
}
