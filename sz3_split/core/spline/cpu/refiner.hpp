// The CPU's way through a pass, which the encoder and the decoders of both versions share: it
// interpolates part of a row, lets its caller turn that into values, and puts those in their place.
#pragma once

#include "spline/bricks.hpp"
#include "spline/cpu/lattices.hpp"

namespace spline::ISA {

template <class Real>
struct alignas(64) RowBuffer {
  Real at[kLongestBrickRow + 2 * kOvershoot];
};

// The known points around part of a row of fresh ones. The lattice's rows must be extended.
template <class Real>
class Stencil {
  using V = Vector<Real>;

 public:
  // Rows past the ends of the lattice are made in kTaps `spare` buffers.
  INLINE Stencil(const PassShape& pass, const Lattice<Real>& known, const Axes& at, int points,
                 RowBuffer<Real>* spare) {
    const int axis = pass.axis;
    const Index place = at.pick(axis), last = pass.known[axis] - 1, stride = known.strides[axis];
    const Real* const own = known.at(at);
    UNROLLED
    for (int t = 0; t < kTaps; ++t) taps_[t] = own + (t - 2) * stride;
    if (axis != kRowAxis && (place < 2 || place + 3 > last))
      extend(own - place * stride, stride, place, last, pass.edge_order, points, spare);
    UNROLLED
    for (int which = 0; which < 2; ++which) {
      const int cross = cross_axis(axis, which);
      const bool is_padded = cross == kRowAxis;
      sides_[which][0] = is_padded || at.pick(cross) > 0 ? -known.strides[cross] : 0;
      sides_[which][1] =
          is_padded || at.pick(cross) + 1 < pass.known[cross] ? known.strides[cross] : 0;
    }
    // These count along the row, from the first point here.
    const auto limit = [=](Index end) INLINED {
      return Real(axis == kRowAxis ? std::min<Index>(end - place, kLongestBrickRow)
                  : place < end    ? kLongestBrickRow
                                   : 0);
    };
    inner_end_ = limit(last);
    outer_start_ = limit(1);
    outer_end_ = limit(last - 1);
  }

  template <int kCount>
  INLINE Terms<V, kCount> terms(int i) const {
    V taps[kTaps];
    UNROLLED
    for (int t = 0; t < kTaps; ++t) taps[t] = load_vector(taps_[t] + i);
    const V places = lane_numbers<Real>() + Real(i);
    Terms<V, kCount> terms;
    terms.take_line(taps);
    terms.take_bends(
        taps,
        [&](int cross, int side, int t)
            INLINED { return load_vector(real_tap(t) + sides_[cross][side] + i); },
        places < inner_end_, (places >= outer_start_) & (places < outer_end_));
    return terms;
  }

 private:
  // A row that was made has no rows beside it. Bends do not count there, so any will do.
  INLINE const Real* real_tap(int t) const { return is_made_ >> t & 1 ? taps_[2] : taps_[t]; }

  INLINE void extend(const Real* first, Index stride, Index place, Index last, int order,
                     int points, RowBuffer<Real>* spare) {
    UNROLLED
    for (int t = 0; t < kTaps; ++t) {
      const Index wanted = place + t - 2, found = clamped<Index>(wanted, 0, last);
      taps_[t] = first + found * stride;
      if (found == wanted || order == 0) continue;
      make_row(taps_[t], wanted < found ? stride : -stride, std::abs(wanted - found), order, points,
               spare[t].at);
      taps_[t] = spare[t].at;
      is_made_ |= 1 << t;
    }
  }

  __attribute__((noinline)) static void make_row(const Real* end, Index inward, int distance,
                                                 int order, int points, Real* to) {
    for (int i = 0; i < points; i += kLanesOf<Real>)
      store(to + i, extrapolate<Real>(load_vector(end + i), load_vector(end + inward + i),
                                      load_vector(end + order * inward + i), distance, order));
  }

  const Real* taps_[kTaps];
  Index sides_[2][2];
  Real inner_end_, outer_start_, outer_end_;
  u32 is_made_ = 0;
};

template <class Real>
class Refiner {
 public:
  static constexpr int kBuffers = kTaps + 3;

  // With `is_last`, `next` is the tile, or has null values if nothing is to be written.
  Refiner(const PassShape& pass, const Lattice<Real>& known, const Lattice<Real>& next,
          bool is_last, RowBuffer<Real>* buffers)
      : pass_(pass), known_(known), next_(next), is_last_(is_last), buffers_(buffers) {
    with_weights<Real>(pass, [&](auto weights) {
      std::copy(std::begin(weights.of), std::end(weights.of), weights_);
      interpolate_ = &Refiner::interpolate_with<decltype(weights)>;
    });
  }

  bool wants_values() const { return next_.values; }

  // The result lasts until the next call.
  INLINE const Real* interpolate(const Axes& at, int points) const {
    (this->*interpolate_)(at, points);
    return buffers_[kTaps].at;
  }

  // Where the values of those points are to be put, before calling keep(). It may be overshot.
  INLINE Real* room(const Axes& at) const {
    return is_last_ || pass_.axis == kRowAxis ? buffers_[kTaps + 1].at : next_.at(in_next(at, 1));
  }

  INLINE void keep(const Axes& at, int points) const {
    if (!wants_values()) return;
    if (pass_.axis == kRowAxis) return keep_in_turns(at, points);
    if (!is_last_) return;
    const int axis = pass_.axis;
    const Real* const known = known_.at(at);
    Real* const to = next_.at(in_next(at, 0));
    copy_exactly(known, points, to);
    copy_exactly(room(at), points, to + next_.strides[axis]);
    if (ends_with_known(at.pick(axis) + 1))
      copy_exactly(known + known_.strides[axis], points, to + 2 * next_.strides[axis]);
  }

 private:
  template <class Weights>
  void interpolate_with(const Axes& at, int points) const {
    constexpr int kCount = Weights::kCount;
    Weights weights;
    std::copy_n(weights_, kCount, weights.of);
    const Stencil<Real> stencil(pass_, known_, at, points, buffers_);
    Real* const out = buffers_[kTaps].at;
    for (int i = 0; i < points; i += kLanesOf<Real>)
      store(out + i, weights.interpolate(stencil.template terms<kCount>(i)));
  }

  // The place of a fresh point (1), or of the known one before it (0).
  INLINE Axes in_next(const Axes& at, int which) const {
    Axes place;
    UNROLLED
    for (int a = 0; a < kAxes; ++a) place[a] = a == pass_.axis ? 2 * at[a] + which : at[a];
    return place;
  }

  // Whether the fresh points up to this one are all, and a known one follows them.
  INLINE bool ends_with_known(Index end) const {
    return end == pass_.fresh[pass_.axis] && end < pass_.known[pass_.axis];
  }

  INLINE void keep_in_turns(const Axes& at, int points) const {
    const Real *const known = known_.at(at), *const fresh = room(at);
    Real* const to = next_.at(in_next(at, 0));
    constexpr int kEach = kLanesOf<Real>;
    const auto put = [=](int i) INLINED {
      store_in_turns(to + 2 * i, load_vector(known + i), load_vector(fresh + i));
    };
    if (is_last_ && points < kEach) {
      for (int i = 0; i < points; ++i) to[2 * i] = known[i], to[2 * i + 1] = fresh[i];
    } else {
      int i = 0;
      for (; i + kEach < points; i += kEach) put(i);
      // The tile's rows must not be overshot.
      put(is_last_ ? points - kEach : i);
    }
    if (ends_with_known(at[kRowAxis] + points)) to[2 * points] = known[points];
  }

  const PassShape pass_;
  const Lattice<Real> known_, next_;
  const bool is_last_;
  RowBuffer<Real>* const buffers_;
  Real weights_[kWideWeights];
  void (Refiner::*interpolate_)(const Axes&, int) const;
};

// The residuals of a brick's latest two planes, or of its latest two rows if it has but one plane.
template <class Real>
class Residuals {
 public:
  explicit Residuals(Workspace& workspace) : zeros_(workspace.take<Real>(kPitchedValues)) {
    std::fill_n(zeros_, kLongestBrickRow + kOvershoot, 0);
  }

  // As long as any row.
  const Real* zeros() const { return zeros_; }

  struct Around {
    const Real *above, *behind, *both;
    Real* own;
  };

  INLINE Around around(const Brick& brick, int plane, int row, bool are_heeded) const {
    const int pitch = round_up(brick.points, kOvershoot);
    const auto at = [&](int z, int y) INLINED {
      return zeros_ + kLongestBrickRow + kOvershoot +
             (brick.planes > 1 ? z % 2 * brick.rows + y : y % 2) * pitch;
    };
    const bool has_above = are_heeded && row > 0, has_behind = are_heeded && plane > 0;
    return {has_above ? at(plane, row - 1) : zeros_, has_behind ? at(plane - 1, row) : zeros_,
            has_above && has_behind ? at(plane - 1, row - 1) : zeros_, at(plane, row)};
  }

 private:
  static constexpr int kPitchedValues = 3 * (kLongestBrickRow + kOvershoot);

  Real* const zeros_;
};

}  // namespace spline::ISA
