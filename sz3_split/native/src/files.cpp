// Moves a packed buffer to or from many runs of a file in one call, so that it goes on while
// another thread holds Python's lock.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

#include "common.hpp"

namespace {

// Only the call itself can tell its time from the wait for that lock afterwards.
class Stopwatch {
 public:
  explicit Stopwatch(double* seconds) : seconds_(seconds) {}
  ~Stopwatch() { *seconds_ += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  double* seconds_;
  Clock::time_point start_ = Clock::now();
};

// Returns 0, an errno, or -1 where the file took or gave nothing.
template <class Transfer>
i64 transfer_run(Transfer transfer, int file, u8* buffer, i64 offset, i64 length) {
  constexpr i64 kLargestCall = 1 << 30;
  for (i64 done = 0; done < length;) {
    const i64 moved =
        transfer(file, buffer + done, std::min(length - done, kLargestCall), offset + done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved < 0 ? errno : -1;
    done += moved;
  }
  return 0;
}

template <class Transfer>
i64 transfer_runs(Transfer transfer, int file, u8* buffer, const i64* offsets, const i64* lengths,
                  i64 runs, i64 threads) {
  std::atomic<i64> next_run{0}, status{0};
  const auto work = [&] {
    u8* position = buffer;
    for (i64 passed = 0, run; status == 0 && (run = next_run++) < runs;) {
      while (passed < run) position += lengths[passed++];
      if (const i64 failure = transfer_run(transfer, file, position, offsets[run], lengths[run]))
        status = failure;
    }
  };
  std::vector<std::thread> helpers;
  try {
    while (i64(helpers.size()) + 1 < std::min(threads, runs)) helpers.emplace_back(work);
  } catch (const std::exception&) {
    // Those that did start will do all the runs.
  }
  work();
  for (std::thread& helper : helpers) helper.join();
  return status;
}

}  // namespace

EXPORT i64 szs_read_runs(i64 file, u8* buffer, const i64* offsets, const i64* lengths, i64 runs,
                         i64 threads, double* seconds) {
  // One such read fills all cores. The next starts as it ends, without waiting for Python.
  static std::mutex wide_read;
  const auto turn = threads > 1 ? std::unique_lock(wide_read) : std::unique_lock<std::mutex>();
  const Stopwatch stopwatch(seconds);
  return transfer_runs(pread, file, buffer, offsets, lengths, runs, threads);
}

// With `eager`, the data starts for the disk now, which shortens the sync that follows.
EXPORT i64 szs_write_runs(i64 file, u8* buffer, const i64* offsets, const i64* lengths, i64 runs,
                          i64 threads, [[maybe_unused]] i64 eager, double* seconds) {
  const Stopwatch stopwatch(seconds);
  const i64 status = transfer_runs(pwrite, file, buffer, offsets, lengths, runs, threads);
#if defined(__linux__)
  // Only a hint: the sync reports what goes wrong.
  if (eager && status == 0 && runs > 0) {
    const i64 span = offsets[runs - 1] + lengths[runs - 1] - offsets[0];
    sync_file_range(file, offsets[0], span, SYNC_FILE_RANGE_WRITE);
  }
#endif
  return status;
}
