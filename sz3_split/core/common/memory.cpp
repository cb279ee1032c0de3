#include "common/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "common/failure.hpp"

namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(SZ3_SPLIT_SANITIZED)
constexpr bool kSanitised = true;  // Fresh blocks of the exact size let it see every overrun.
#else
constexpr bool kSanitised = false;
#endif

constexpr size_t kKeptBytes = kSanitised ? 0 : 96 << 20;
constexpr size_t kMostKeptBlocks = 64;
constexpr size_t kHugePage = 2 << 20;

// Arrays that are walked together should not compete for the same sets of the cache, so blocks
// start at one of several offsets.
constexpr size_t kOffsets = kSanitised ? 1 : 12, kOffsetStep = 320;
constexpr size_t kHeadBytes = 64 + kSlackBytes;
constexpr size_t kMarginBytes = kHeadBytes + (kOffsets - 1) * kOffsetStep + kSlackBytes;

// The part of a limit that is set aside for lists of tasks, which come from the ordinary heap.
constexpr size_t kListBytes = 1 << 20;

class HostMemory final : public Memory {
 public:
  // With this room, releasing cannot fail.
  HostMemory() { idle_.reserve(kMostKeptBlocks + 1); }

  // Frees all that it keeps, and keeps nothing from then on.
  void retire() noexcept {
    trim(0);
    idle_ = std::vector<Block>();
    is_retired_ = true;
  }

  u8* acquire(size_t size) override {
    // Sizes that differ a little share their blocks.
    if (!kSanitised) size = round_up(size, size_t{1} << std::max(bit_length(size) - 4, 10));
    size += kMarginBytes;
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(),
                                    [=](const Block& block) { return block.size == size; });
    require(size <= limit - busy_bytes_, SZ3_SPLIT_OVER_LIMIT, "it needs more memory than allowed");
    Block block;
    if (found == idle_.rend()) {
      trim(std::min(kKeptBytes - std::min(kKeptBytes, busy_bytes_ + size),
                    limit - busy_bytes_ - size));
      block = fresh(size);
    } else {
      block = *found;
      idle_.erase(std::next(found).base());
      idle_bytes_ -= size;
    }
    busy_bytes_ += size;
    store(block.data - kSlackBytes - sizeof block, block);
    return block.data;
  }

  void release(u8* data) noexcept override {
    const Block block = load<Block>(data - kSlackBytes - sizeof block);
    busy_bytes_ -= block.size;
    if (is_retired_) return std::free(block.start);
    idle_bytes_ += block.size;
    idle_.push_back(block);
    trim(kKeptBytes);
  }

  void free_idle() noexcept { trim(0); }

  size_t busy_bytes() const { return busy_bytes_; }

  size_t limit = ~size_t{0};

 private:
  // While a block is lent, this lies before its slack.
  struct Block {
    void* start;
    u8* data;
    size_t size;  // With its margin.
  };

  Block fresh(size_t size) {
    const size_t before = kHeadBytes + made_++ % kOffsets * kOffsetStep;
    const bool huge = size >= kHugePage && !kSanitised;
    void* start = nullptr;
    if (posix_memalign(&start, huge ? kHugePage : 64, size)) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (huge) madvise(start, size, MADV_HUGEPAGE);
#endif
    return {start, static_cast<u8*>(start) + before, size};
  }

  // Frees the blocks that have been idle longest.
  void trim(size_t kept_bytes) noexcept {
    while (!idle_.empty() && (idle_bytes_ >= kept_bytes || idle_.size() > kMostKeptBlocks)) {
      std::free(idle_.front().start);
      idle_bytes_ -= idle_.front().size;
      idle_.erase(idle_.begin());
    }
  }

  std::vector<Block> idle_;
  size_t idle_bytes_ = 0, busy_bytes_ = 0, made_ = 0;
  bool is_retired_ = false;
};

class HeapMemory final : public Memory {
 public:
  u8* acquire(size_t size) override {
    void* start = nullptr;
    if (posix_memalign(&start, 64, size + 2 * kSlackBytes)) throw std::bad_alloc();
    return static_cast<u8*>(start) + kSlackBytes;
  }

  void release(u8* data) noexcept override { std::free(data - kSlackBytes); }
};

// It is never destroyed, because calls can come after a thread's destructors have run: HDF5 writes
// its last chunks from atexit.
HostMemory& this_threads() {
  struct Retirement {
    HostMemory& memory;
    ~Retirement() { memory.retire(); }
  };
  alignas(HostMemory) thread_local u8 place[sizeof(HostMemory)];
  thread_local HostMemory& memory = *new (place) HostMemory;
  thread_local Retirement retirement{memory};
  return memory;
}

}  // namespace

Memory& host_memory() { return this_threads(); }
void free_idle_host_memory() { this_threads().free_idle(); }

Memory& heap_memory() {
  static HeapMemory memory;
  return memory;
}

MemoryLimit::MemoryLimit(size_t bytes) : outer_limit_(this_threads().limit) {
  const size_t allowed = std::min(bytes - std::min(bytes, kListBytes), room());
  this_threads().limit = this_threads().busy_bytes() + allowed;
}

MemoryLimit::~MemoryLimit() { this_threads().limit = outer_limit_; }

size_t MemoryLimit::room() { return this_threads().limit - this_threads().busy_bytes(); }
