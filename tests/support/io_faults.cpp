// A library for LD_PRELOAD that disturbs and logs the file calls of sz3_split. It is steered by
// variables, and touches only files whose path holds FAULT_PATH, in the rank FAULT_RANK if set.
//
//   FAULT_SHORT=1        reads and writes move only some of their bytes, or are interrupted
//   FAULT_READ_DELAY=us  every read takes that much longer; FAULT_WRITE_DELAY likewise
//   FAULT_DELAY_SIZE=n   only those of at least n bytes are delayed
//   FAULT_HOLD=call      every read, write or sync waits until the file `released` exists
//   FAULT_FULL_AT=n      a write past offset n finds the disk full
//   FAULT_CORRUPT_AT=n   the byte written at offset n is changed
//   FAULT_READ_ERROR=n   a read past offset n fails
//   FAULT_SYNC_ERROR=1   fsync fails
//   FAULT_NO_LOCKS=1     flock is not supported
//   FAULT_LOG=file       gets a line for each write, sync and rename: call, process, offset, size
#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {

long number(const char* name) { return getenv(name) ? atol(getenv(name)) : -1; }

bool concerns(int file) {
  const long rank = getenv("PMI_RANK") ? number("PMI_RANK") : number("OMPI_COMM_WORLD_RANK");
  if (!getenv("FAULT_PATH") || (getenv("FAULT_RANK") && number("FAULT_RANK") != rank)) return false;
  char path[4096] = {};
  const std::string link = "/proc/self/fd/" + std::to_string(file);
  return readlink(link.c_str(), path, sizeof path - 1) > 0 && strstr(path, getenv("FAULT_PATH"));
}

void note(const char* call, long offset = 0, long size = 0) {
  if (!getenv("FAULT_LOG")) return;
  const int log = open(getenv("FAULT_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0600);
  dprintf(log, "%s %d %ld %ld\n", call, getpid(), offset, size);
  close(log);
}

void hold(const char* call) {
  if (!getenv("FAULT_HOLD") || strcmp(getenv("FAULT_HOLD"), call) != 0) return;
  while (access("released", F_OK) != 0) usleep(2000);
}

int fail(int code) {
  errno = code;
  return -1;
}

// False if the call is to fail.
bool disturb(size_t& size, off_t offset, const char* delay, const char* limit, int code) {
  if (number(delay) > 0 && long(size) >= number("FAULT_DELAY_SIZE")) usleep(number(delay));
  if (getenv("FAULT_SHORT") && size > 0) {
    if (rand() % 4 == 0) return !fail(EINTR);
    size = 1 + rand() % size;
  }
  if (number(limit) < 0 || offset + long(size) <= number(limit)) return true;
  if (offset >= number(limit)) return !fail(code);
  size = number(limit) - offset;
  return true;
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

extern "C" ssize_t pread(int file, void* data, size_t size, off_t offset) {
  if (!concerns(file)) return REAL(pread)(file, data, size, offset);
  hold("read");
  if (!disturb(size, offset, "FAULT_READ_DELAY", "FAULT_READ_ERROR", EIO)) return -1;
  return REAL(pread)(file, data, size, offset);
}

extern "C" ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  if (!concerns(file)) return REAL(pwrite)(file, data, size, offset);
  hold("write");
  if (!disturb(size, offset, "FAULT_WRITE_DELAY", "FAULT_FULL_AT", ENOSPC)) return -1;
  std::string bytes(static_cast<const char*>(data), size);
  const long corrupt = number("FAULT_CORRUPT_AT") - offset;
  if (corrupt >= 0 && corrupt < long(size)) bytes[corrupt] ^= 1;
  const ssize_t written = REAL(pwrite)(file, bytes.data(), size, offset);
  if (written > 0) note("write", offset, written);
  return written;
}

extern "C" int fsync(int file) {
  if (!concerns(file)) return REAL(fsync)(file);
  hold("sync");
  if (getenv("FAULT_SYNC_ERROR")) return fail(EIO);
  const int status = REAL(fsync)(file);
  note("sync");
  return status;
}

extern "C" int rename(const char* from, const char* to) noexcept {
  if (getenv("FAULT_PATH") && strstr(from, getenv("FAULT_PATH"))) note("rename");
  return REAL(rename)(from, to);
}

extern "C" int flock(int file, int operation) {
  const auto real = reinterpret_cast<int (*)(int, int)>(dlsym(RTLD_NEXT, "flock"));
  return getenv("FAULT_NO_LOCKS") ? fail(ENOSYS) : real(file, operation);
}
