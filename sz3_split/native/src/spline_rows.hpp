// The CPU's way through a spline pass, which its encoder and decoder share.
//
// Rows are taken in spans that fit the first-level cache. Each loop over a span is simple enough
// for the compiler to vectorise, and runs on to a whole number of vectors. So it may write past
// the span, where a later span will write again, and what it computes there is never used.
#pragma once

#include <algorithm>

#include "spline_header.hpp"
#include "workspace.hpp"

#define INLINED __attribute__((always_inline))

namespace spline {

constexpr Index kSpanPoints = 1024;

template <class Real>
struct alignas(64) SpanBuffer {
  Real at[kSpanPoints + 32];
};

// Calls body(0), body(1) and so on, up to `count` rounded up. The calls must be independent.
template <Index kMultiple = 8, class Body>
INLINE void in_vectors(Index count, Body body) {
  const size_t rounded = size_t(count + kMultiple - 1) & ~size_t(kMultiple - 1);
#if defined(__clang__)
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#endif
  for (size_t i = 0; i < rounded; ++i) body(Index(i));
}

// Part of a row of fresh points. It starts at an even point.
struct Span {
  Axes at;
  Index points;
  Index first_cell;  // In the run.

  INLINE Index cells() const { return (points + 1) / 2; }
  INLINE int parity() const { return row_parity(at); }

  // The colour that the last cell lacks, or -1.
  INLINE int padded_colour() const { return points & 1 ? 1 ^ parity() : -1; }
};

template <class Body>
INLINE void for_each_span(const Pass& pass, Body body) {
  const Axes fresh = pass.fresh;
  Span span{};
  Axes& at = span.at;
  for (at[0] = 0; at[0] < fresh[0]; ++at[0])
    for (at[1] = 0; at[1] < fresh[1]; ++at[1])
      for (at[2] = 0; at[2] < fresh[2]; ++at[2])
        for (at[3] = 0; at[3] < fresh[3]; at[3] += kSpanPoints, span.first_cell += span.cells()) {
          span.points = std::min(kSpanPoints, fresh[3] - at[3]);
          body(span);
        }
}

template <class Real>
INLINE void split(const Real* both, Index pairs, Real* even, Real* odd) {
  in_vectors(pairs, [=](Index i) INLINED {
    even[i] = both[2 * i];
    odd[i] = both[2 * i + 1];
  });
}

template <class Real>
INLINE void interleave(const Real* even, const Real* odd, Index pairs, Real* both) {
  in_vectors(pairs, [=](Index i) INLINED {
    both[2 * i] = even[i];
    both[2 * i + 1] = odd[i];
  });
}

// An array of restored values. Rows of Real that are `padded` repeat their end points once.
template <class Value>
struct Lattice {
  Value* values;
  Axes shape, strides;
  bool padded;

  static Index room(const Axes& shape) { return volume(shape) / shape[3] * (shape[3] + 2); }

  Lattice(Value* memory, const Axes& lattice_shape, bool with_padding)
      : values(memory),
        shape(lattice_shape),
        strides(strides_of(shape, shape[3] + 2 * with_padding)),
        padded(with_padding) {}

  INLINE void put(const Axes& at, const RealOf<Value>* from, Index count) const {
    Value* to = values + offset_of(at, strides);
    if constexpr (Kind<Value>::kWhole) {
      for (Index i = 0; i < count; ++i) to[i] = to_value<Value>(from[i]);
    } else {
      std::memcpy(to, from, count * sizeof(Value));
    }
    if (padded && at[3] == 0) to[-1] = to_value<Value>(from[0]);
    if (padded && at[3] + count == shape[3]) to[count] = to_value<Value>(from[count - 1]);
  }
};

// Writes a span's fresh points, and the known points that go with them, to the next lattice.
template <class Real, class Value>
INLINE void merge(const Pass& pass, const Span& span, const Real* fresh, const Lattice<Real>& known,
                  const Lattice<Value>& merged) {
  const int axis = pass.axis;
  const Real* before = known.values + offset_of(span.at, known.strides);
  const Index end = span.at[axis] + (axis == kRowAxis ? span.points : 1);
  const bool known_follows = end == pass.fresh[axis] && end < pass.known[axis];
  Axes at = span.at;
  at[axis] *= 2;
  if (axis == kRowAxis) {
    alignas(64) Real both[2 * kSpanPoints + 32];
    interleave(before, fresh, span.points + known_follows, both);
    merged.put(at, both, 2 * span.points + known_follows);
    return;
  }
  merged.put(at, before, span.points);
  ++at[axis];
  merged.put(at, fresh, span.points);
  ++at[axis];
  if (known_follows) merged.put(at, before + known.strides[axis], span.points);
}

// The known points around each fresh point of a span.
template <class Real>
struct Stencil {
  const Real* taps[kTaps];
  const Real *before, *after;
  Index sides[2][2];

  INLINE Features<Real> features(Index i) const {
    const auto between = [&](Index side) INLINED { return before[i + side] + after[i + side]; };
    const Real along[] = {taps[0][i], taps[1][i], taps[2][i], taps[3][i], taps[4][i], taps[5][i]};
    return features_of(along, between(0), between(sides[0][0]) + between(sides[0][1]),
                       between(sides[1][0]) + between(sides[1][1]));
  }
};

// Makes stencils, and holds the points that they need from past the ends of the lattice.
template <class Real>
class Stencils {
 public:
  Stencils(const Pass& pass, const Lattice<Real>& known)
      : known_(known), axis_(pass.axis), order_(pass.edge_order) {}

  // Valid until the next call.
  INLINE Stencil<Real> of(const Axes& at, Index points) {
    const Index i = at[axis_], length = known_.shape[axis_], stride = known_.strides[axis_];
    Stencil<Real> stencil;
    stencil.before = known_.values + offset_of(at, known_.strides);
    stencil.after = stencil.before + (axis_ == kRowAxis || i + 1 < length ? stride : 0);
    for (int which = 0; which < 2; ++which) {
      const int across = cross_axis(axis_, which);
      const bool padded = across == kRowAxis;
      const Index side = known_.strides[across];
      stencil.sides[which][0] = padded || at[across] > 0 ? -side : 0;
      stencil.sides[which][1] = padded || at[across] + 1 < known_.shape[across] ? side : 0;
    }
    const Real* line = stencil.before - i * stride;
    if (axis_ == kRowAxis) {
      const Real* extended = extend_row(line, length, i, points);
      for (int t = 0; t < kTaps; ++t) stencil.taps[t] = extended + t - 2;
    } else if (i >= 2 && i + 3 < length) {
      for (int t = 0; t < kTaps; ++t) stencil.taps[t] = stencil.before + (t - 2) * stride;
    } else {
      for (int t = 0; t < kTaps; ++t)
        stencil.taps[t] = row_of(line, stride, length, i + t - 2, points, spare_[t].at);
    }
    return stencil;
  }

 private:
  INLINE const Real* extend_row(const Real* row, Index length, Index first, Index points) {
    Real* copy = spare_[0].at + 8;
    in_vectors(points, [=](Index k) INLINED { copy[k] = row[first + k]; });
    const auto line = [=](Index k) INLINED { return row[k]; };
    for (Index k : {Index{-2}, Index{-1}, points, points + 1, points + 2})
      copy[k] = tap(line, length, first + k, order_);
    return copy;
  }

  const Real* row_of(const Real* line, Index stride, Index length, Index i, Index points,
                     Real* spare) const {
    const Index last = clamped<Index>(i, 0, length - 1);
    const Real* end = line + last * stride;
    if (i == last || order_ == 0) return end;
    const Index inward = i < 0 ? stride : -stride;
    const int distance = std::abs(i - last);
    if (order_ == 1) {
      in_vectors(points, [=](Index k) INLINED {
        spare[k] = extrapolate(end[k], end[k + inward], Real(0), distance, 1);
      });
    } else {
      in_vectors(points, [=](Index k) INLINED {
        spare[k] = extrapolate(end[k], end[k + inward], end[k + 2 * inward], distance, 2);
      });
    }
    return spare;
  }

  const Lattice<Real> known_;
  const int axis_, order_;
  SpanBuffer<Real> spare_[kTaps];
};

template <class Value, class Real>
INLINE void interpolate(const Stencil<Real> stencil, const Predictor<Value> predictor, Index points,
                        Real* out) {
  in_vectors(points, [&](Index i) INLINED { out[i] = predictor.interpolate(stencil.features(i)); });
}

// The lattices and the activities that a pass leaves for the next. Each kind alternates between
// two arrays, so that the coarse passes cost no memory of their own.
template <class Real>
class Pyramid {
 public:
  Pyramid(const Plan& plan, Real origin, Workspace& workspace) : plan_(plan) {
    Index points[2] = {}, cells[2] = {};
    for (int p = 0; p < plan.pass_count; ++p) {
      points[place(p)] = std::max(points[place(p)], Lattice<Real>::room(plan.passes[p].known));
      cells[place(p)] = std::max(cells[place(p)], plan.passes[p].cells);
    }
    for (int k = 0; k < 2; ++k) {
      lattices_[k] = workspace.take<Real>(points[k]);
      activities_[k] = workspace.take<float>(cells[k]);
    }
    most_cells_ = std::max(cells[0], cells[1]);
    std::fill_n(lattices_[place(0)] - 1, 3, origin);
  }

  Index most_cells() const { return most_cells_; }
  Lattice<Real> known(int p) const { return {lattices_[place(p)], plan_.passes[p].known, true}; }
  float* activities(int p) const { return activities_[place(p)]; }

  // Puts what a span's cells inherit in the place of their activities, and returns that.
  INLINE float* inherit(int p, const Span& span) const {
    float* out = activities(p) + span.first_cell;
    if (p == 0) {
      *out = kFirstInherited;
      return out;
    }
    const Parents parents(plan_.passes[p - 1], plan_.passes[p], span.at);
    const Index first = span.at[kRowAxis] / 2, cells = span.cells();
    const float* one = activities(p - 1) + parents.rows[0] + (first >> parents.halved);
    const float* other = activities(p - 1) + parents.rows[1] + (first >> parents.halved);
    if (parents.halved) {
      in_vectors((cells + 1) / 2,
                 [=](Index k) INLINED { out[2 * k] = out[2 * k + 1] = one[k] + other[k]; });
      if ((first + cells - 1) / 2 > parents.last)
        out[cells - 1] = parents.inherited(activities(p - 1), first + cells - 1);
    } else {
      in_vectors(cells, [=](Index k) INLINED { out[k] = one[k] + other[k]; });
    }
    return out;
  }

 private:
  int place(int p) const { return (plan_.pass_count - p) & 1; }

  const Plan& plan_;
  Real* lattices_[2];
  float* activities_[2];
  Index most_cells_;
};

// The four types that a stream can hold, as native/spline.py numbers them.
template <class Coder>
i64 with_type(i64 type, Coder coder) try {
  const DefaultFloatMode mode;
  switch (type) {
    case 0:
      return coder(float{});
    case 1:
      return coder(double{});
    case 2:
      return coder(i32{});
    default:
      return coder(i64{});
  }
} catch (const std::bad_alloc&) {
  return kNoMemory;
}

}  // namespace spline
