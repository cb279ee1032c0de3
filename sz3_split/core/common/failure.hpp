// How the core fails. It throws inside, and each exported function turns that into a code.
#pragma once

#include <cstdio>
#include <new>
#include <string>

#include "common/host.hpp"
#include "sz3_split.h"

// Only the Python driver can meet this, so it is no part of sz3_split_error.
constexpr i64 kCallerFailed = -101;

struct Failure {
  i64 code;
  std::string reason;
};

inline void require(bool condition, i64 code, const char* reason) {
  if (!condition) throw Failure{code, reason};
}

inline void require_sound(bool condition, const char* reason) {
  require(condition, SZ3_SPLIT_DAMAGED, reason);
}

inline void require_argument(bool condition, const char* reason) {
  require(condition, SZ3_SPLIT_BAD_ARGUMENT, reason);
}

template <size_t kCount>
void require_zeros(const i32 (&reserved)[kCount]) {
  for (const i32 word : reserved) require_argument(word == 0, "the reserved fields must be 0");
}

// Why this thread's latest call failed. It has no destructor, since a call may come from atexit.
inline auto& latest_reason() {
  thread_local char reason[1024];
  return reason;
}

// The body of an exported function. Returns what `work` does, or a failure's code.
template <class Work>
i64 exported(Work work) noexcept try {
  const DefaultFloatMode mode;
  return work();
} catch (const Failure& failure) {
  std::snprintf(latest_reason(), sizeof latest_reason(), "%s", failure.reason.c_str());
  return failure.code;
} catch (const std::exception&) {
  // The standard library throws nothing here but for a lack of memory.
  std::snprintf(latest_reason(), sizeof latest_reason(), "the host is out of memory");
  return SZ3_SPLIT_NO_MEMORY;
}
