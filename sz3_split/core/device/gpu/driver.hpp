// What the core uses of CUDA's driver or HIP's runtime.
#pragma once

#include "device/gpu/library.hpp"

class Driver {
 public:
  // That of the vendor whose library the program has loaded. It lasts as long as the process.
  static const Driver& of_process();

  // Both vendors' functions take the same arguments, and return 0 on success.
  int (*current)(u64* card);
  int (*use)(u64 card);
  int (*upload)(void* to, const void* from, size_t size, u64 stream);
  int (*download)(void* to, const void* from, size_t size, u64 stream);
  int (*wait)(u64 stream);
  int (*fill)(void* to, u8 byte, size_t size, u64 stream);
  int (*allocate)(u8** memory, size_t size, u64 stream);
  int (*release)(u8* memory, u64 stream);
  int (*load)(u64* module, const void* code);
  int (*find_kernel)(u64* kernel, u64 module, const char* symbol);
  int (*launch)(u64 kernel, u32 blocks, u32, u32, u32 threads, u32, u32, u32 shared_bytes,
                u64 stream, void** arguments, void**);

  // Throws unless the status is 0.
  void check(int status) const;

  int card_count() const;
  // A card as `current` and `use` know it.
  u64 handle_of(int card) const;
  // What its code is compiled for, such as sm_90 or gfx90a.
  std::string target_of(int card) const;
  // There is none for the host's memory.
  std::optional<int> card_holding(const void* memory) const;

 private:
  explicit Driver(const Library& library);

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const;

  std::string text_of(int status) const;

  const Library library_;
  const bool is_hip_;
  int (*explain_)(int status, const char** text);
  int (*attribute_)(int* value, int which, const void* memory);
};
