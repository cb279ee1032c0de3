// Moves a packed buffer to or from many runs of a file in one call, so that it goes on while
// another thread holds Python's lock.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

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
i64 transfer_runs(Transfer transfer, int file, u8* buffer, const i64* offsets, const i64* lengths,
                  i64 runs) {
  constexpr i64 kLargestCall = 1 << 30;
  for (i64 run = 0; run < runs; ++run) {
    for (i64 done = 0; done < lengths[run];) {
      const i64 wanted = std::min(lengths[run] - done, kLargestCall);
      const i64 moved = transfer(file, buffer, wanted, offsets[run] + done);
      if (moved < 0 && errno == EINTR) continue;
      if (moved <= 0) return moved < 0 ? errno : -1;
      buffer += moved;
      done += moved;
    }
  }
  return 0;
}

}  // namespace

EXPORT i64 szs_read_runs(i64 file, u8* buffer, const i64* offsets, const i64* lengths, i64 runs,
                         double* seconds) {
  const Stopwatch stopwatch(seconds);
  return transfer_runs(pread, file, buffer, offsets, lengths, runs);
}

// With `eager`, the data starts for the disk now, which shortens the sync that follows.
EXPORT i64 szs_write_runs(i64 file, u8* buffer, const i64* offsets, const i64* lengths, i64 runs,
                          [[maybe_unused]] i64 eager, double* seconds) {
  const Stopwatch stopwatch(seconds);
  const i64 status = transfer_runs(pwrite, file, buffer, offsets, lengths, runs);
#if defined(__linux__)
  // Only a hint: the sync reports what goes wrong.
  for (i64 run = 0; eager && status == 0 && run < runs; ++run)
    if (lengths[run] > 0) sync_file_range(file, offsets[run], lengths[run], SYNC_FILE_RANGE_WRITE);
#endif
  return status;
}
