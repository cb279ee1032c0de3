// Moves a packed buffer to or from many runs of a file in one call, so that it goes on while
// another thread holds Python's lock.
#include "system/files.hpp"

namespace {

template <class Transfer>
i64 transfer_runs(Transfer transfer, int file, u8* buffer, const i64* offsets, const i64* lengths,
                  i64 runs) {
  for (i64 run = 0; run < runs; buffer += lengths[run++]) {
    if (const i64 failure = transfer_run(transfer, file, buffer, offsets[run], lengths[run]))
      return failure;
  }
  return 0;
}

}  // namespace

EXPORT i64 szs_read_runs(i64 file, const i64* offsets, const i64* lengths, i64 runs, u8* buffer,
                         double* seconds) {
  const Stopwatch stopwatch(seconds);
  return transfer_runs(pread, file, buffer, offsets, lengths, runs);
}

EXPORT i64 szs_write_runs(i64 file, const i64* offsets, const i64* lengths, i64 runs, u8* buffer,
                          i64 eager, double* seconds) {
  const Stopwatch stopwatch(seconds);
  const i64 status = transfer_runs(pwrite, file, buffer, offsets, lengths, runs);
  if (eager && status == 0) start_writeback(file, offsets, lengths, runs);
  return status;
}
