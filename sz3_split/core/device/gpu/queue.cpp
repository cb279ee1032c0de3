#include "device/gpu/queue.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "common/failure.hpp"

namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kLargestSharedAllocation = 256 << 20;

// A driver takes a copy of so much at once, and waits for its stream only with more.
constexpr size_t kPromptUpload = 64 << 10, kLargestTable = 1 << 20;

}  // namespace

Queue::Queue(const Driver& driver, u64 stream, GpuHost& host)
    : driver_(driver), stream_(stream), host_(host) {
  check(driver.use(driver.card));
}

Queue::~Queue() {
  for (const Allocation& allocation : allocations_) host_.free(allocation.start);
}

// Each allocation is a call into Python, so they grow with what is held or expected.
u8* Queue::acquire(size_t size) {
  size = std::max<size_t>(size, 1);
  const size_t shared = driver_.smallest_allocation;
  if (shared) size = round_up(size, kAlignment);
  auto room = std::find_if(allocations_.begin(), allocations_.end(),
                           [=](const Allocation& one) { return one.size - one.used >= size; });
  if (room == allocations_.end()) {
    size_t held = 0;
    for (const Allocation& allocation : allocations_) held += allocation.size;
    const size_t wanted = shared ? std::max(size, std::clamp(std::max(held, expected_), shared,
                                                             kLargestSharedAllocation))
                                 : size;
    allocations_.reserve(allocations_.size() + 1);
    room = allocations_.insert(allocations_.end(), {host_.allocate(wanted), wanted, 0, 0});
  }
  ++room->arrays;
  return room->start + std::exchange(room->used, room->used + size);
}

void Queue::release(u8* data) noexcept {
  const auto owner =
      std::find_if(allocations_.begin(), allocations_.end(),
                   [=](const Allocation& one) { return size_t(data - one.start) < one.size; });
  if (--owner->arrays > 0) return;
  owner->used = 0;
  // A large one that was made for a single array would be kept from use by any small one in it.
  if (driver_.smallest_allocation && owner->size <= kLargestSharedAllocation) return;
  host_.free(owner->start);
  allocations_.erase(owner);
}

void Queue::upload(void* to, const void* from, size_t size) {
  const size_t piece = size <= kLargestTable ? kPromptUpload : size;
  for (size_t done = 0; done < size; done += piece)
    check(driver_.upload(static_cast<u8*>(to) + done, static_cast<const u8*>(from) + done,
                         std::min(piece, size - done), stream_));
}

void Queue::download(void* to, const void* from, size_t size) {
  if (size == 0) return;
  check(driver_.download(to, from, size, stream_));
  check(driver_.wait(stream_));
}

void Queue::fill(void* memory, u8 byte, size_t size) {
  if (size) check(driver_.fill(memory, byte, size, stream_));
}

void Queue::check(int status) const {
  if (status) throw Failure{kGpuFailed, std::to_string(status)};
}

void Queue::launch_with(const Kernel& kernel, u64 blocks, u64* slots) {
  static std::mutex turn;
  static std::map<std::tuple<const Driver*, std::string, std::string, std::string>, u64> known;
  const auto key = std::tuple(&driver_, kernel.program, kernel.element, kernel.name);
  std::unique_lock lock(turn);
  u64 function = known[key];
  lock.unlock();
  if (!function) {
    // Python may be waiting for the lock in another thread, while it holds its own.
    function = host_.find_kernel(kernel.program, kernel.element, kernel.name.c_str());
    lock.lock();
    known[key] = function;
    lock.unlock();
  }
  void* arguments[kMostArguments];
  for (int i = 0; i < kMostArguments; ++i) arguments[i] = slots + i;
  check(driver_.launch(function, blocks, 1, 1, kThreads, 1, 1, 0, stream_, arguments, nullptr));
}
