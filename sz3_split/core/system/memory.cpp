// Tunes the allocator of a process that is ours alone.
#include <cstdlib>
#if defined(__GLIBC__)
#include <malloc.h>
#endif

#include "api/private.hpp"

void szs_keep_freed_memory([[maybe_unused]] i64 bytes) {
#if defined(__GLIBC__)
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  // Buffers pass from thread to thread, and an arena for each would keep its own spares.
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_TRIM_THRESHOLD, bytes);
#endif
}
