// How the spline kernels find a tile, and walk the cells of one of its passes.
//
// Every tile of a batch gets the same number of blocks, and works with as many as it needs. Passes
// are counted from the finest, so that tiles of unlike shapes do their large passes together. The
// coarse passes, which are too small to be worth a launch, are run by one block for each tile.
#pragma once

#include "prelude.hpp"
// After the prelude, which it builds on.
#include "../../native/src/spline_tuning.hpp"

namespace spline {

// The parts of a tile's scratch memory. gpu/spline.py lays them out.
enum Part {
  kState,
  kCodes,
  kSymbolsPart,
  kLattices,
  kActivities = kLattices + 2,
  kStash = kActivities + 2,
  kParts = kStash + 2
};

// A row of the table that gpu/spline.py writes.
struct Job {
  u8* values;
  const u8* second;  // The holes when encoding, and the stream when decoding.
  u64 number;        // The bits of the bound, or the size of the stream.
  u8* scratch;
  Axes shape, strides;
  u64 offsets[kParts];

  template <class T>
  DEVICE T* part(int which) const {
    return in_global_memory(reinterpret_cast<T*>(scratch + offsets[which]));
  }
};

// The threads that share a piece of work.
struct Crew {
  Index thread, threads;

  DEVICE Index team() const { return u32(thread) / kLanes; }
  DEVICE Index teams() const { return u32(threads) / kLanes; }
};

DEVICE Crew crew_of(u32 blocks) {
  return {Index(blockIdx.x % blocks * kThreads + threadIdx.x), Index(blocks * kThreads)};
}

template <class T>
DEVICE void copy_words(const T& from, T& to) {
  for (u32 i = threadIdx.x; i < sizeof(T) / 4; i += kThreads)
    reinterpret_cast<u32*>(&to)[i] = reinterpret_cast<const u32*>(&from)[i];
}

// Every thread of the block must call these two. They are also barriers.
template <class T>
DEVICE void copy_together(const T& from, T& to) {
  copy_words(from, to);
  __syncthreads();
}

template <class T>
DEVICE void clear_together(T& object) {
  for (u32 i = threadIdx.x; i < sizeof(T) / 4; i += kThreads)
    reinterpret_cast<u32*>(&object)[i] = 0;
  __syncthreads();
}

// A block's copy of what a pass needs, which no store to global memory can be taken to change.
struct Stage {
  Job job;
  Pass pass, before;
  int number, left;  // Of the pass, from the coarsest and from the finest.

  // Every thread of the block must call it. False if the tile has no such pass.
  DEVICE bool open(const Job& from, const Plan& plan, int passes_left) {
    const int p = plan.pass_count - 1 - passes_left;
    if (p < 0) return false;
    __syncthreads();
    if (threadIdx.x == 0) number = p, left = passes_left;
    copy_words(from, job);
    copy_words(plan.passes[p], pass);
    copy_together(plan.passes[greater(p - 1, 0)], before);
    return true;
  }

  // Lattices and activities alternate between two arrays. The first holds the largest.
  template <class Real>
  DEVICE Real* known() const {
    return job.part<Real>(kLattices + left % 2);
  }

  template <class Real>
  DEVICE Real* merged() const {
    return job.part<Real>(kLattices + 1 - left % 2);
  }

  DEVICE float* activities() const { return job.part<float>(kActivities + left % 2); }
  DEVICE const float* activities_before() const {
    return job.part<float>(kActivities + 1 - left % 2);
  }
};

// Up to four cells of one row, which one thread takes so as to find the row only once.
struct Strip {
  Axes at;         // Of the row.
  Index row_cell;  // The row's first, in the run.
  Index first, end, stride;

  // Calls body(cell of the row).
  template <class Body>
  DEVICE void for_each(Body body) const {
    for (Index cell = first; cell < end; cell += stride) body(cell);
  }
};

template <class Body>
DEVICE void for_each_strip(const Pass& pass, Crew crew, Body body) {
  constexpr u32 kStripCells = 4;
  const u32 shift = lesser(bit_length((pass.row_cells - 1) / kStripCells), 5);
  const u32 spans = ceil_div<u32>(pass.row_cells, kStripCells << shift);
  for (u32 strip = crew.thread; strip >> shift < pass.rows * spans; strip += crew.threads) {
    const Index row = (strip >> shift) / spans;
    const Index start = ((strip >> shift) - row * spans) * kStripCells << shift;
    body(Strip{pass.row_at(row), row * pass.row_cells, Index(start + strip % (1 << shift)),
               lesser<Index>(start + (kStripCells << shift), pass.row_cells), 1 << shift});
  }
}

// The known points around the fresh points of one row. The lattice is dense.
template <class Real>
class Stencil {
 public:
  DEVICE Stencil(const Pass& pass, const Real* known, const Axes& at)
      : along_rows_(pass.axis == kRowAxis),
        order_(pass.edge_order),
        width_(pass.known[kRowAxis]),
        length_(pass.known[pass.axis]),
        place_(at.pick(pass.axis)) {
    const Axes strides = strides_of(pass.known, width_);
    stride_ = strides.pick(pass.axis);
    line_ = known + (offset_of(at, strides) - at[kRowAxis] - (along_rows_ ? 0 : place_ * stride_));
    sides_[0] = at[2] > 0 ? -width_ : 0;
    sides_[1] = at[2] + 1 < pass.known[2] ? width_ : 0;
  }

  DEVICE Features<Real> features(Index x) const {
    return along_rows_ ? features_on(line_, 1, x) : features_on(line_ + x, stride_, place_);
  }

  DEVICE bool encloses(Index x) const { return (along_rows_ ? x : place_) + 1 < length_; }

  // Only for a point that is enclosed.
  DEVICE Real bend(const Features<Real>& features, Index x) const {
    const Index here = along_rows_ ? x : x + place_ * stride_;
    const Index one = here + (along_rows_ ? sides_[0] : -(x > 0));
    const Index other = here + (along_rows_ ? sides_[1] : x + 1 < width_);
    return features.bend(line_[one] + line_[one + stride_], line_[other] + line_[other + stride_]);
  }

  DEVICE Real interpolate(const Weights<Real>& weights, const Features<Real>& at, Index x) const {
    return weights.heeds_bend() && encloses(x) ? weights.interpolate(at, bend(at, x))
                                               : weights.interpolate(at);
  }

  // A cell's even and odd point. A point that the row lacks repeats the other.
  DEVICE void interpolate_cell(const Weights<Real>& weights, Index cell, Index row_points,
                               Real (&out)[2]) const {
    const Index even = 2 * cell, odd = lesser(even + 1, row_points - 1);
    const Features<Real> first = features(even), second = features(odd);
    out[0] = interpolate(weights, first, even);
    out[1] = interpolate(weights, second, odd);
  }

 private:
  DEVICE Features<Real> features_on(const Real* line, Index stride, Index i) const {
    Real taps[kTaps];
#pragma unroll
    for (int t = 0; t < kTaps; ++t) taps[t] = line[clamped(i + t - 2, 0, length_ - 1) * stride];
    if (order_ > 0 && (i < 2 || i + 3 >= length_)) {
      // The clamped taps hold the end of the line, and those further in the points before it.
      const Index last = length_ - 1;
      const Real first_inner = line[stride], first_innermost = line[order_ * stride];
      const Real last_inner = line[(last - 1) * stride],
                 last_innermost = line[(last - order_) * stride];
#pragma unroll
      for (int t = 0; t < kTaps; ++t) {
        const Index wanted = i + t - 2;
        if (t < 2 && wanted < 0)
          taps[t] = extrapolate(taps[t], first_inner, first_innermost, -wanted, order_);
        if (t > 2 && wanted > last)
          taps[t] = extrapolate(taps[t], last_inner, last_innermost, wanted - last, order_);
      }
    }
    return Features<Real>(taps);
  }

  bool along_rows_;
  int order_;
  Index width_, length_, place_, stride_;
  const Real* line_;
  Index sides_[2];
};

// Writes a row's fresh points, and the known points that go with them, to the next lattice.
template <class Value>
class Merger {
  using Real = RealOf<Value>;

 public:
  DEVICE Merger(const Pass& pass, const Axes& at, const Real* known, Value* merged,
                const Axes& strides)
      : along_rows_(pass.axis == kRowAxis),
        points_(pass.fresh[kRowAxis]),
        stride_(strides.pick(pass.axis)),
        point_stride_(strides[kRowAxis]) {
    const Axes known_strides = strides_of(pass.known, pass.known[kRowAxis]);
    const Index place = at.pick(pass.axis), end = along_rows_ ? points_ : place + 1;
    known_ = known + offset_of(at, known_strides);
    known_stride_ = known_strides.pick(pass.axis);
    merged_ = merged + (offset_of(at, strides) + place * stride_);
    known_follows_ = end == pass.fresh[pass.axis] && end < pass.known[pass.axis];
  }

  DEVICE void put(Index cell, Real even, Real odd) const {
    const Index x = 2 * cell, left = points_ - x;
    if (along_rows_) {
      const Real second = left > 1 || known_follows_ ? known_[x + 1] : 0;
      const Real points[] = {known_[x], even, second, odd};
      write(merged_ + 2 * x * point_stride_, points, 2 * left + known_follows_);
      if (left == 2 && known_follows_)
        merged_[(2 * x + 4) * point_stride_] = to_value<Value>(known_[x + 2]);
      return;
    }
    Value* to = merged_ + x * point_stride_;
    const auto copy = [&](const Real* from, Value* place) {
      const Real points[] = {from[0], from[left > 1]};
      write(place, points, left);
    };
    const Real points[] = {even, odd};
    copy(known_ + x, to);
    write(to + stride_, points, left);
    if (known_follows_) copy(known_ + known_stride_ + x, to + 2 * stride_);
  }

 private:
  template <int kCount>
  DEVICE void write(Value* to, const Real (&points)[kCount], Index wanted) const {
    struct alignas(kCount * sizeof(Value) < 16 ? 8 : 16) Whole {
      Value of[kCount];
    } whole;
#pragma unroll
    for (int i = 0; i < kCount; ++i) whole.of[i] = to_value<Value>(points[i]);
    if (wanted >= kCount && point_stride_ == 1 && aligned_for<Whole>(to)) return store(to, whole);
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      if (i < wanted) to[i * point_stride_] = whole.of[i];
  }

  bool along_rows_, known_follows_;
  Index points_, stride_, point_stride_, known_stride_;
  const Real* known_;
  Value* merged_;
};

// What the cells of one row inherit.
class Inheritance {
 public:
  DEVICE Inheritance(const Stage& stage, const Axes& at)
      : parents_(stage.before, stage.pass, at), is_first_(stage.number == 0) {
    for (int side = 0; side < 2; ++side)
      rows_[side] = stage.activities_before() + parents_.row(side, at[2]);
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
DEVICE void clear_margins(const Pass& pass, Crew crew, Real* black) {
  for (Index i = crew.thread; i < pass.margin(); i += crew.threads)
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
