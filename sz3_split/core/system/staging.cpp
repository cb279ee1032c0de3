// Moves a packed buffer on a GPU to or from many runs of a file. Each of several threads passes
// pieces of it through pinned slots of its own, which are small enough to stay in the caches.
#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "device/gpu/driver.hpp"
#include "system/files.hpp"

namespace {

// A failure of the driver is returned as this, less the driver's own code.
constexpr i64 kDriverFailed = -1000;

struct Slot {
  u8* memory;
  u64 stream;
};

// As gpu/staging.py lays it out.
struct StagingBuffers {
  const Driver* driver;
  i64 slot_size, threads;
  const Slot (*slots)[2];
};

i64 driver_status(int code) { return code ? kDriverFailed - code : 0; }

// Finds the pieces of a packed buffer in its file. They must come in rising order.
class Cursor {
 public:
  Cursor(int file, const i64* offsets, const i64* lengths)
      : file_(file), offset_(offsets), length_(lengths) {}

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
i64 for_each_piece(const StagingBuffers& staging, const Cursor& beginning, i64 size, Move move) {
  std::atomic<i64> next{0}, status{0};
  const auto succeeds = [&](i64 result) {
    if (result) status = result;
    return result == 0;
  };
  const auto work = [&](i64 thread) {
    if (!succeeds(driver_status(staging.driver->use(staging.driver->card)))) return;
    Cursor cursor = beginning;
    for (i64 turn = 0, start; status == 0 && (start = next.fetch_add(staging.slot_size)) < size;) {
      const Slot& slot = staging.slots[thread][turn++ % 2];
      if (succeeds(driver_status(staging.driver->wait(slot.stream))))
        succeeds(move(cursor, slot, start, std::min(staging.slot_size, size - start)));
    }
    // Even after a failure, every copy must end before its memory is freed.
    for (const Slot& slot : staging.slots[thread])
      succeeds(driver_status(staging.driver->wait(slot.stream)));
  };

  const i64 threads = std::min<i64>(staging.threads, ceil_div(size, staging.slot_size));
  std::vector<std::thread> helpers;
  try {
    for (i64 thread = 1; thread < threads; ++thread) helpers.emplace_back(work, thread);
  } catch (const std::exception&) {
    // Those that did start will move all the pieces.
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
  return status;
}

}  // namespace

EXPORT i64 szs_read_runs_to_gpu(i64 file, const i64* offsets, const i64* lengths, i64, u8* buffer,
                                i64 size, const StagingBuffers* staging, double* seconds) {
  // One such read fills all cores. The next starts as it ends, without waiting for Python.
  static std::mutex wide_read;
  const std::lock_guard turn(wide_read);
  const Stopwatch stopwatch(seconds);
  const auto read = [&](Cursor& cursor, const Slot& slot, i64 start, i64 length) {
    if (const i64 failure = cursor.move(pread, slot, start, length)) return failure;
    return driver_status(staging->driver->upload(buffer + start, slot.memory, length, slot.stream));
  };
  return for_each_piece(*staging, Cursor(file, offsets, lengths), size, read);
}

EXPORT i64 szs_write_runs_from_gpu(i64 file, const i64* offsets, const i64* lengths, i64 runs,
                                   u8* buffer, i64 size, const StagingBuffers* staging, i64 eager,
                                   double* seconds) {
  const Stopwatch stopwatch(seconds);
  const auto write = [&](Cursor& cursor, const Slot& slot, i64 start, i64 length) {
    int code = staging->driver->download(slot.memory, buffer + start, length, slot.stream);
    if (code == 0) code = staging->driver->wait(slot.stream);
    return code ? driver_status(code) : cursor.move(pwrite, slot, start, length);
  };
  const i64 status = for_each_piece(*staging, Cursor(file, offsets, lengths), size, write);
  if (eager && status == 0) start_writeback(file, offsets, lengths, runs);
  return status;
}
