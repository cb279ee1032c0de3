// Threads that live for one call. None outlasts it, so the library is safe to fork and to unload.
#pragma once

#include <functional>

#include "common/host.hpp"

// Calls work(first, end) until all of `count` items are done: once for them all on one thread, and
// otherwise for each by itself. The threads share this one's memory limit. Of several failures,
// that of the first item is thrown.
void share_out(i64 threads, i64 count, const std::function<void(i64 first, i64 end)>& work);
