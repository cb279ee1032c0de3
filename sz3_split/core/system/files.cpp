// Moves a packed buffer to or from many runs of a file in one call, so that it goes on while
// another thread holds Python's lock.
#include "system/files.hpp"

#include "common/failure.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#if defined(__linux__)
#include <linux/magic.h>
#include <sys/vfs.h>
#endif

#include <chrono>
#include <mutex>

namespace {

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

template <class Transfer>
i64 transfer_runs(Transfer transfer, const FileRuns& runs, u8* buffer) {
  for (i64 run = 0; run < runs.count; buffer += runs.lengths[run++]) {
    if (const i64 failure =
            transfer_run(transfer, runs.file, buffer, runs.offsets[run], runs.lengths[run]))
      return failure;
  }
  return 0;
}

// Starts written runs for the disk now, which shortens the sync that follows. This is only a hint:
// the sync reports what goes wrong.
void start_writeback([[maybe_unused]] const FileRuns& runs) {
#if defined(__linux__)
  if (runs.count == 0) return;
  const i64 start = runs.offsets[0], last = runs.count - 1;
  sync_file_range(runs.file, start, runs.offsets[last] + runs.lengths[last] - start,
                  SYNC_FILE_RANGE_WRITE);
#endif
}

// Touching a page that a full file system cannot give would end the process, so they are asked for.
bool copy_to_mapping([[maybe_unused]] u8* to, [[maybe_unused]] const u8* from,
                     [[maybe_unused]] i64 size) {
#if defined(__linux__)
  constexpr int kPopulateWrite = 23;  // From Linux 5.14 on, whose headers may not be at hand.
  u8* const page = to - u64(to) % sysconf(_SC_PAGESIZE);
  if (madvise(page, to + size - page, kPopulateWrite)) return false;
  std::memcpy(to, from, size);
  // The pages stay in the file, and would otherwise count as this process's memory.
  madvise(page, to + size - page, MADV_DONTNEED);
  return true;
#else
  return false;
#endif
}

}  // namespace

i64 szs_lies_in_memory([[maybe_unused]] i64 file) {
#if defined(__linux__)
  struct statfs system;
  return fstatfs(file, &system) == 0 && system.f_type == TMPFS_MAGIC;
#else
  return 0;
#endif
}

i64 szs_copy_to_mapping(const FileRuns* runs, u8* buffer, u8* mapping, double* seconds) {
  // Shorter runs do not repay the calls around each.
  constexpr i64 kShortestRun = 64 << 10;
  const Stopwatch stopwatch(seconds);
  const auto write = [=](int file, const u8* from, i64 size, i64 offset) -> i64 {
    const bool is_copied = size >= kShortestRun && copy_to_mapping(mapping + offset, from, size);
    return is_copied ? size : pwrite(file, from, size, offset);
  };
  return transfer_runs(write, *runs, buffer);
}

i64 szs_read_runs(const FileRuns* runs, u8* buffer, const Staging* staging, double* seconds) {
  // One read to a GPU fills all cores. The next starts as it ends, without waiting for Python.
  static std::mutex wide_read;
  std::unique_lock turn(wide_read, std::defer_lock);
  if (staging) turn.lock();
  const Stopwatch stopwatch(seconds);
  if (!staging) return transfer_runs(pread, *runs, buffer);
  return exported([&] { return read_to_gpu(*runs, buffer, *staging); });
}

i64 szs_write_runs(const FileRuns* runs, u8* buffer, const Staging* staging, i32 eager,
                   double* seconds) {
  const Stopwatch stopwatch(seconds);
  const i64 status = staging ? exported([&] { return write_from_gpu(*runs, buffer, *staging); })
                             : transfer_runs(pwrite, *runs, buffer);
  if (eager && status == 0) start_writeback(*runs);
  return status;
}
