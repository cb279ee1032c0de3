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

class HostMemory final : public Memory {
 public:
  // With this room, releasing cannot fail.
  HostMemory() { idle_.reserve(kMostKeptBlocks + 1); }

  ~HostMemory() {
    for (const Block& block : idle_) std::free(block.start);
  }

  u8* acquire(size_t size) override {
    // Sizes that differ a little share their blocks.
    if (!kSanitised) size = round_up(size, size_t{1} << std::max(bit_length(size) - 4, 10));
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

  void release(u8* data, size_t) noexcept override {
    const Block block = load<Block>(data - kSlackBytes - sizeof block);
    busy_bytes_ -= block.size;
    idle_bytes_ += block.size;
    idle_.push_back(block);
    trim(kKeptBytes);
  }

  size_t limit = ~size_t{0};

 private:
  // While a block is lent, this lies before its slack.
  struct Block {
    void* start;
    u8* data;
    size_t size;
  };

  Block fresh(size_t size) {
    // Arrays that are walked together should not compete for the same sets of the cache.
    const size_t before = 64 + kSlackBytes + (kSanitised ? 0 : made_++ % 12 * 320);
    const size_t whole = before + size + kSlackBytes;
    const bool huge = whole >= kHugePage && !kSanitised;
    void* start = nullptr;
    if (posix_memalign(&start, huge ? kHugePage : 64, whole)) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    if (huge) madvise(start, whole, MADV_HUGEPAGE);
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
};

HostMemory& this_threads() {
  thread_local HostMemory memory;
  return memory;
}

}  // namespace

Memory& host_memory() { return this_threads(); }

MemoryLimit::MemoryLimit(size_t bytes) { this_threads().limit = bytes; }
MemoryLimit::~MemoryLimit() { this_threads().limit = ~size_t{0}; }
