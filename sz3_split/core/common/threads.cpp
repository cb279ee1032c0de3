#include "common/threads.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "common/memory.hpp"

void share_out(i64 threads, i64 count, const std::function<void(i64, i64)>& work) {
  threads = std::min(threads, count);
  if (threads <= 1) return work(0, count);
  const size_t memory_each = MemoryLimit::room() / threads;
  std::atomic<i64> next{0};
  std::mutex failing;
  std::exception_ptr failure;
  i64 failed_item = count;
  const auto take_items = [&] {
    const DefaultFloatMode mode;
    for (i64 item; (item = next++) < count;) {
      try {
        const MemoryLimit limit(memory_each);
        work(item, item + 1);
      } catch (...) {
        // All earlier items have begun, so the first one that fails is among those that end.
        next = count;
        const std::lock_guard lock(failing);
        if (item < failed_item) failed_item = item, failure = std::current_exception();
      }
    }
  };
  std::vector<std::thread> helpers;
  try {
    while (i64(helpers.size()) + 1 < threads) helpers.emplace_back(take_items);
  } catch (const std::exception&) {
    // Those that did start will do all the work.
  }
  take_items();
  for (std::thread& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}
