// Working memory that a thread keeps from one call to the next, since fresh pages cost a fault
// each.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>
#include <vector>

#include "common/host.hpp"

// Lends uninitialised arrays for as long as it lives. A thread has one at a time, and its calls ask
// for their arrays in much the same order, so each request reuses the block in its place.
class Workspace {
 public:
  // Vector loops may run this far past either end of an array.
  static constexpr size_t kSlackBytes = 512;

  Workspace() = default;
  Workspace(const Workspace&) = delete;

  ~Workspace() {
    size_t total = 0;
    for (const Block& block : blocks_) total += block.size;
    if (total > kKeptBytes) blocks_.clear();
  }

  // Throws std::bad_alloc.
  template <class T>
  T* take(size_t count) {
    if (taken_ == blocks_.size()) blocks_.emplace_back();
    // Arrays that are walked together should not compete for the same sets of the cache.
    const size_t offset = kSlackBytes + (kSanitised ? 0 : taken_ * 320);
    const size_t size = offset + count * sizeof(T) + kSlackBytes;
    Block& block = blocks_[taken_++];
    if (block.size < size) block.grow(size);
    return reinterpret_cast<T*>(block.memory.get() + offset);
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr bool kSanitised = true;  // Blocks of the exact size let it see every overrun.
#else
  static constexpr bool kSanitised = false;
#endif
  static constexpr size_t kKeptBytes = kSanitised ? 0 : 96 << 20;

  struct Free {
    void operator()(u8* memory) const { std::free(memory); }
  };

  struct Block {
    std::unique_ptr<u8, Free> memory;
    size_t size = 0;

    void grow(size_t wanted) {
      constexpr size_t kHugePage = 2 << 20;
      const bool huge = wanted >= kHugePage && !kSanitised;
      memory.reset();
      size = 0;
      void* fresh = nullptr;
      if (posix_memalign(&fresh, huge ? kHugePage : 64, wanted)) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
      if (huge) madvise(fresh, wanted, MADV_HUGEPAGE);
#endif
      memory.reset(static_cast<u8*>(fresh));
      size = wanted;
    }
  };

  static std::vector<Block>& kept_blocks() {
    thread_local std::vector<Block> blocks;
    return blocks;
  }

  std::vector<Block>& blocks_ = kept_blocks();
  size_t taken_ = 0;
};
