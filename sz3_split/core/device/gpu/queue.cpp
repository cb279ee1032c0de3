#include "device/gpu/queue.hpp"

#include <algorithm>

#include "common/failure.hpp"

namespace {

constexpr size_t kSmallestSharedAllocation = 8 << 20, kLargestSharedAllocation = 256 << 20;

// A driver takes a copy of so much at once, and waits for its stream only with more.
constexpr size_t kPromptUpload = 64 << 10, kLargestTable = 1 << 20;

}  // namespace

Queue::Queue(Card& card, u64 stream, GpuMemory& memory)
    : card_(card), visit_(card), driver_(card.driver()), stream_(stream), memory_(memory) {}

Queue::~Queue() {
  for (const Allocation& allocation : allocations_) memory_.free(allocation.start);
}

// An allocation may be a call into Python, so arrays share them, and they grow with what is held or
// expected.
u8* Queue::acquire(size_t size) {
  size = std::max<size_t>(size, 1);
  if (memory_.is_cheap()) return memory_.allocate(size);
  size = round_up(size, GpuMemory::kAlignment);
  auto room = std::find_if(allocations_.begin(), allocations_.end(),
                           [=](const Allocation& one) { return one.size - one.used >= size; });
  if (room == allocations_.end()) {
    size_t held = 0;
    for (const Allocation& allocation : allocations_) held += allocation.size;
    const size_t wanted = std::max(
        size,
        std::clamp(std::max(held, expected_), kSmallestSharedAllocation, kLargestSharedAllocation));
    allocations_.reserve(allocations_.size() + 1);
    room = allocations_.insert(allocations_.end(), {memory_.allocate(wanted), wanted, 0, 0});
  }
  ++room->arrays;
  return room->start + std::exchange(room->used, room->used + size);
}

void Queue::release(u8* data) noexcept {
  if (memory_.is_cheap()) return memory_.free(data);
  const auto owner =
      std::find_if(allocations_.begin(), allocations_.end(),
                   [=](const Allocation& one) { return size_t(data - one.start) < one.size; });
  if (--owner->arrays > 0) return;
  owner->used = 0;
  // A large one that was made for a single array would be kept from use by any small one in it.
  if (owner->size <= kLargestSharedAllocation) return;
  memory_.free(owner->start);
  allocations_.erase(owner);
}

void Queue::upload(void* to, const void* from, size_t size) {
  const size_t piece = size <= kLargestTable ? kPromptUpload : size;
  for (size_t done = 0; done < size; done += piece)
    driver_.check(driver_.upload(static_cast<u8*>(to) + done, static_cast<const u8*>(from) + done,
                                 std::min(piece, size - done), stream_));
}

void Queue::download(void* to, const void* from, size_t size) {
  if (size == 0) return;
  driver_.check(driver_.download(to, from, size, stream_));
  driver_.check(driver_.wait(stream_));
}

void Queue::fill(void* memory, u8 byte, size_t size) {
  if (size) driver_.check(driver_.fill(memory, byte, size, stream_));
}

void Queue::launch_with(const Kernel& kernel, u64 blocks, u64* slots) {
  const u64 function = card_.kernel(kernel);
  void* arguments[kMostArguments];
  for (int i = 0; i < kMostArguments; ++i) arguments[i] = slots + i;
  driver_.check(
      driver_.launch(function, blocks, 1, 1, kThreads, 1, 1, 0, stream_, arguments, nullptr));
}
