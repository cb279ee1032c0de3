// How the spline kernels find a tile, and walk the cells of one of its passes.
//
// Every tile of a batch gets the same number of blocks, and works with as many as it needs. Passes
// are counted from the finest, so that tiles of unlike shapes do their large passes together. The
// coarse passes, which are too small to be worth a launch, are run by one block for each tile.
#pragma once

#include "common/kernel.hpp"
// After kernel.hpp, which it builds on.
#include "spline/gpu/table.hpp"
#include "spline/tuning.hpp"

namespace spline {

struct TileTask {
  u8* values;
  const u8* second;
  u64 number;
  u8* scratch;
  double low, high;
  Axes shape, strides;
  u64 offsets[kParts];

  template <class T>
  DEVICE T* part(int which) const {
    return in_global_memory(reinterpret_cast<T*>(scratch + offsets[which]));
  }
};

// The threads that share a piece of work.
struct ThreadGroup {
  Index thread, threads;

  DEVICE Index team() const { return u32(thread) / kLanes; }
  DEVICE Index teams() const { return u32(threads) / kLanes; }
};

DEVICE ThreadGroup thread_group_of(u32 blocks) {
  return {Index(blockIdx.x % blocks * kThreads + threadIdx.x), Index(blocks * kThreads)};
}

// A block's copy of what a pass needs, which no store to global memory can be taken to change.
struct PassContext {
  TileTask task;
  Pass pass, before;
  int number, left;  // Of the pass, from the coarsest and from the finest.

  // Every thread of the block must call it. False if the tile has no such pass.
  DEVICE bool open(const TileTask& from, const Schedule& schedule, int passes_left) {
    const int p = schedule.pass_count - 1 - passes_left;
    if (p < 0) return false;
    __syncthreads();
    if (threadIdx.x == 0) number = p, left = passes_left;
    copy_words(from, task);
    copy_words(schedule.passes[p], pass);
    copy_together(schedule.passes[greater(p - 1, 0)], before);
    return true;
  }

  // Lattices and activities alternate between two arrays. The first holds the largest.
  template <class Real>
  DEVICE Real* known() const {
    return task.part<Real>(kLattices + left % 2);
  }

  template <class Real>
  DEVICE Real* merged() const {
    return task.part<Real>(kLattices + 1 - left % 2);
  }

  DEVICE float* activities() const { return task.part<float>(kActivities + left % 2); }
  DEVICE const float* activities_before() const {
    return task.part<float>(kActivities + 1 - left % 2);
  }
};

constexpr u32 kStripCells = 4;

// A few cells of one row, which one thread takes so as to find the row only once.
struct Strip {
  Axes at;         // Of the row.
  Index row_cell;  // The row's first, in the run.
  Index first, end, stride;

  // Calls body(cell of the row).
  template <class Body>
  DEVICE void for_each(Body body) const {
#pragma unroll 1
    for (Index cell = first; cell < end; cell += stride) body(cell);
  }

  // Calls write(cell, read(cell)), with all the reads first, so that their waits overlap.
  template <class Read, class Write>
  DEVICE void for_each(Read read, Write write) const {
    if (first >= end) return;
    decltype(read(0)) results[kStripCells];
#pragma unroll
    for (u32 k = 0; k < kStripCells; ++k)
      results[k] = read(Index(first + k * stride) < end ? first + k * stride : first);
#pragma unroll
    for (u32 k = 0; k < kStripCells; ++k)
      if (Index(first + k * stride) < end) write(first + k * stride, results[k]);
  }
};

template <class Body>
DEVICE void for_each_strip(const Pass& pass, ThreadGroup group, Body body) {
  const u32 shift = lesser(bit_length((pass.row_cells - 1) / kStripCells), 5);
  const u32 spans = ceil_div<u32>(pass.row_cells, kStripCells << shift);
  for (u32 strip = group.thread; strip >> shift < pass.rows * spans; strip += group.threads) {
    const Index row = spans == 1 ? strip >> shift : (strip >> shift) / spans;
    const Index start = ((strip >> shift) - row * spans) * kStripCells << shift;
    body(Strip{pass.row_at(row), row * pass.row_cells, Index(start + strip % (1 << shift)),
               lesser<Index>(start + (kStripCells << shift), pass.row_cells), 1 << shift});
  }
}

// What the cells of one row inherit.
class Inheritance {
 public:
  DEVICE Inheritance(const PassContext& current, const Axes& at)
      : parents_(current.before, current.pass, at), is_first_(current.number == 0) {
    for (int side = 0; side < 2; ++side)
      rows_[side] = current.activities_before() + parents_.row(side, at[2]);
  }

  DEVICE float of(Index cell) const {
    return is_first_ ? kFirstInherited
                     : rows_[0][parents_.cell(cell)] + rows_[1][parents_.cell(cell)];
  }

 private:
  Parents parents_;
  bool is_first_;
  const float* rows_[2];
};

// White points look for black codes before and after the run too.
template <class Real>
DEVICE void clear_margins(const Pass& pass, ThreadGroup group, Real* black) {
  for (Index i = group.thread; i < pass.margin(); i += group.threads)
    black[-1 - i] = black[pass.cells + i] = 0;
}

// For each table, where the slots of each token start.
struct Starts {
  u16 of[kContexts][kMostTokens + 2];

  // Every thread of the block must call it. It is also a barrier.
  DEVICE void fill(const Table* tables, int count) {
    // A thread for each table, in different teams as far as they go, since their loops differ.
    const int context = lane() * kTeams + team();
    if (context < count) {
      u32 frequencies[kMostTokens];
      tables[context].frequencies(frequencies);
      const int tokens = tables[context].tokens();
      for (int token = 0, start = 0; token <= kMostTokens; ++token) {
        of[context][token] = start;
        if (token < tokens) start += frequencies[token];
      }
    }
    __syncthreads();
  }
};

}  // namespace spline
