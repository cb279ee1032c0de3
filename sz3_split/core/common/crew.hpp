// Lets a routine be written once, for a GPU's block and for one thread of the host. All threads of
// a block must make each of these calls, and afterwards they all see what it has written.
#pragma once

#include "common/shared.hpp"

namespace crew {

#ifdef DEVICE

DEVICE void wait() { __syncthreads(); }

// Calls body(item) for each item, in any order.
template <class Body>
DEVICE void share(i64 items, Body body) {
  for (u32 item = threadIdx.x; item < items; item += kThreads) body(item);
  __syncthreads();
}

template <class Term>
DEVICE i64 sum(i64 items, Term term) {
  u64 own = 0;
  share(items, [&](u32 item) { own += term(item); });
  return block_sums(own).total;
}

#else

INLINE void wait() {}

template <class Body>
INLINE void share(i64 items, Body body) {
  INDEPENDENT
  for (i64 item = 0; item < items; ++item) body(item);
}

template <class Term>
INLINE i64 sum(i64 items, Term term) {
  i64 all = 0;
  for (i64 item = 0; item < items; ++item) all += term(item);
  return all;
}

#endif

template <class Body>
SHARED void once(Body body) {
  share(1, [&](i64) INLINED { body(); });
}

}  // namespace crew
