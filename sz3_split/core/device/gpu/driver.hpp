// What the core uses of a GPU's driver, which it never links. CUDA's and HIP's functions take the
// same arguments, and return 0 on success. gpu/driver.py finds them.
#pragma once

#include "common/host.hpp"

struct Driver {
  int (*use)(u64 card);
  int (*upload)(void* to, const void* from, size_t size, u64 stream);
  int (*download)(void* to, const void* from, size_t size, u64 stream);
  int (*wait)(u64 stream);
  int (*fill)(void* to, u8 byte, size_t size, u64 stream);
  int (*launch)(u64 kernel, u32 blocks, u32, u32, u32 threads, u32, u32, u32 shared_bytes,
                u64 stream, void** arguments, void**);
  u64 card;

  // Small arrays share an allocation of at least this size. With 0 each has its own, so that a
  // sanitizer knows where it ends.
  u64 smallest_allocation;
};

// What a GPU needs of the program that calls. These throw if they fail.
class GpuHost {
 public:
  // From the caller's own pool, for use on its stream.
  virtual u8* allocate(size_t size) = 0;
  virtual void free(u8* memory) noexcept = 0;

  // A kernel of <program>.hip, compiled with `element` as its macro ELEMENT unless that is empty.
  virtual u64 find_kernel(const char* program, const char* element, const char* name) = 0;

 protected:
  ~GpuHost() = default;
};
