#include "common/threads.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "common/memory.hpp"

void on_threads(i64 threads, const std::function<void(i64)>& work) {
  std::vector<std::thread> helpers;
  try {
    for (i64 thread = 1; thread < threads; ++thread) helpers.emplace_back(work, thread);
  } catch (const std::exception&) {
    // Those that did start will do all the work.
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
}

void share_out(i64 threads, i64 count, const std::function<void(i64, i64)>& work) {
  threads = std::min(threads, count);
  if (threads <= 1) return work(0, count);
  const size_t memory_each = MemoryLimit::room() / threads;
  std::atomic<i64> next{0};
  std::mutex failing;
  std::exception_ptr failure;
  i64 failed_item = count;
  on_threads(threads, [&](i64) {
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
  });
  if (failure) std::rethrow_exception(failure);
}
