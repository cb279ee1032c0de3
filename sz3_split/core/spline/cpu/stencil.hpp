// How the CPU finds the known points around a band's fresh ones, and interpolates between them.
#pragma once

#include "spline/cpu/rows.hpp"

namespace spline::ISA {

// The known points around each fresh point of one row.
template <class Real>
struct RowStencil {
  const Real* taps[kTaps];
  const Real* sides[2][2];
  int enclosed;  // So many points, from the first, lie between two known ones.

  INLINE Features<Real> features(Index i) const {
    return Features<Real>({taps[0][i], taps[1][i], taps[2][i], taps[3][i], taps[4][i], taps[5][i]});
  }

  INLINE Real bend(Index i) const {
    return features(i).bend(sides[0][0][i] + sides[0][1][i], sides[1][0][i] + sides[1][1][i]);
  }
};

// Finds the known points around the rows of a band.
template <class Real>
class Stencil {
 public:
  // Points past the ends of the lattice go into its padding, or into kTaps `spare` buffers.
  INLINE Stencil(const Pass& pass, const Lattice<Real>& known, const Band& band,
                 BandBuffer<Real>* spare)
      : axis_(pass.axis),
        first_(known.values + offset_of(band.at, known.strides)),
        pitch_(known.strides[2]),
        rows_(band.rows),
        points_(band.points),
        first_row_(-band.at[2]),
        last_row_(first_row_ + known.shape[2] - 1),
        last_(known.shape[axis_] - 1 - band.at[axis_]) {
    const Index before = band.at[axis_], stride = known.strides[axis_];
    const int order = pass.edge_order;
    if (axis_ == kRowAxis) {
      if (before == 0) extend_rows<-1, 2>(first_, order);
      if (last_ < points_ + 2) extend_rows<1, 3>(first_ + last_, order);
      return;
    }
    const Index lines = kTaps + (axis_ == 2 ? rows_ - 1 : 0);
    const Index extent = points_ + (axis_ == 2 ? 0 : (rows_ - 1) * pitch_);
    for (Index line = 0; line < lines; ++line) {
      const Index wanted = line - 2, found = clamped(wanted, -before, last_);
      lines_[line] = first_ + found * stride;
      if (found != wanted && order > 0)
        lines_[line] = extend_across(lines_[line], wanted < found ? stride : -stride,
                                     std::abs(wanted - found), order, extent, spare++->at);
    }
  }

  INLINE RowStencil<Real> of(Index row) const {
    return axis_ == kRowAxis ? along_row(row) : across_rows(row);
  }

  // The rows of `out` are the lattice's pitch apart.
  __attribute__((noinline)) void interpolate(const Weights<Real> weights, Real* out) const {
    if (axis_ == kRowAxis) {
      interpolate(weights, out, [&](Index row) INLINED { return along_row(row); });
    } else {
      interpolate(weights, out, [&](Index row) INLINED { return across_rows(row); });
    }
  }

 private:
  INLINE RowStencil<Real> along_row(Index row) const {
    const Real* own = first_ + row * pitch_;
    const Real* before = row == first_row_ ? own : own - pitch_;
    const Real* after = row == last_row_ ? own : own + pitch_;
    return {{own - 2, own - 1, own, own + 1, own + 2, own + 3},
            {{before, before + 1}, {after, after + 1}},
            int(std::min(points_, last_))};
  }

  INLINE RowStencil<Real> across_rows(Index row) const {
    const Index line = axis_ == 2 ? row : 0, offset = (row - line) * pitch_;
    const auto tap = [&](int t) INLINED { return lines_[line + t] + offset; };
    return {{tap(0), tap(1), tap(2), tap(3), tap(4), tap(5)},
            {{tap(2) - 1, tap(3) - 1}, {tap(2) + 1, tap(3) + 1}},
            int(line < last_ ? points_ : 0)};
  }

  template <class StencilOf>
  INLINE void interpolate(const Weights<Real> weights, Real* out, StencilOf stencil_of) const {
    const Index points = points_;
    for (Index row = 0; row < rows_; ++row, out += pitch_) {
      const RowStencil<Real> at = stencil_of(row);
      if (!weights.heeds_bend() || at.enclosed == 0) {
        in_vectors(points, [&](Index i) INLINED { out[i] = weights.interpolate(at.features(i)); });
        continue;
      }
      in_vectors(points, [&](Index i)
                             INLINED { out[i] = weights.interpolate(at.features(i), at.bend(i)); });
      if (at.enclosed < points) out[at.enclosed] = weights.interpolate(at.features(at.enclosed));
    }
  }

  template <int kOutward, int kCount>
  INLINE void extend_rows(Real* end, int order) const {
    for (Index row = 0; row < rows_; ++row, end += pitch_) {
      const Real last = end[0], inner = end[-kOutward], innermost = end[-2 * kOutward];
      for (int distance = 1; distance <= kCount; ++distance)
        end[distance * kOutward] =
            order ? extrapolate(last, inner, innermost, distance, order) : last;
    }
  }

  static const Real* extend_across(const Real* end, Index inward, int distance, int order,
                                   Index extent, Real* to) {
    if (order == 1) {
      in_vectors(extent, [=](Index k) INLINED {
        to[k] = extrapolate(end[k], end[k + inward], Real(0), distance, 1);
      });
    } else {
      in_vectors(extent, [=](Index k) INLINED {
        to[k] = extrapolate(end[k], end[k + inward], end[k + 2 * inward], distance, 2);
      });
    }
    return to;
  }

  const int axis_;
  Real* const first_;
  const Index pitch_, rows_, points_;
  // These count from the band. The last is the lattice's end along the axis of the pass.
  const Index first_row_, last_row_, last_;
  const Real* lines_[kBandPoints / padded_pitch(1) + kTaps];
};

}  // namespace spline::ISA
