// Whole reads and writes of one run of a file.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "common/host.hpp"

// Returned in place of an errno, where the file took or gave nothing.
constexpr i64 kNothingMoved = -1;

// Only a call itself can tell its time from the wait for Python's lock afterwards.
class Stopwatch {
 public:
  explicit Stopwatch(double* seconds) : seconds_(seconds) {}
  ~Stopwatch() { *seconds_ += std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  double* seconds_;
  Clock::time_point start_ = Clock::now();
};

// `transfer` is pread or pwrite. Returns 0 or what went wrong.
template <class Transfer>
i64 transfer_run(Transfer transfer, int file, u8* buffer, i64 offset, i64 length) {
  constexpr i64 kLargestCall = 1 << 30;
  for (i64 done = 0; done < length;) {
    const i64 moved =
        transfer(file, buffer + done, std::min(length - done, kLargestCall), offset + done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved < 0 ? errno : kNothingMoved;
    done += moved;
  }
  return 0;
}

// Starts written runs for the disk now, which shortens the sync that follows. This is only a hint:
// the sync reports what goes wrong.
inline void start_writeback([[maybe_unused]] int file, [[maybe_unused]] const i64* offsets,
                            [[maybe_unused]] const i64* lengths, [[maybe_unused]] i64 runs) {
#if defined(__linux__)
  if (runs == 0) return;
  const i64 span = offsets[runs - 1] + lengths[runs - 1] - offsets[0];
  sync_file_range(file, offsets[0], span, SYNC_FILE_RANGE_WRITE);
#endif
}
