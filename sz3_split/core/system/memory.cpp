// Tells the allocator when to keep freed memory, and when to give it back.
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

void szs_return_freed_memory() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}
