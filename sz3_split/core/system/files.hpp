// Whole reads and writes of runs of a file.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "api/private.hpp"

// Returned in place of an errno, where the file took or gave nothing.
constexpr i64 kNothingMoved = -1000;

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

// For a packed buffer on a GPU. They throw if that fails.
i64 read_to_gpu(const FileRuns& runs, u8* buffer, const Staging& staging);
i64 write_from_gpu(const FileRuns& runs, u8* buffer, const Staging& staging);
