// How a thread interpolates an even fresh point and the odd one after it.
//
// Passes along the rows and across them differ in every address, so each has code of its own.
#pragma once

#include "spline/gpu/tiles.hpp"

namespace spline {

template <class T>
struct Pair {
  T even, odd;
};

// The points that a pass knows, within the tile's array.
struct Known {
  Real* values;
  Axes strides;
  Index stride, last;  // Along the pass's axis.
  Index last_point, last_row, last_plane;
  int axis, edge_order;

  DEVICE Known(const PassShape& pass, const View& lattice)
      : values(as_array<Real>(lattice.data)),
        strides(times(pass.known_spacing(), strides_of(lattice))),
        stride(strides.pick(pass.axis)),
        last(pass.known[pass.axis] - 1),
        last_point(pass.known[3] - 1),
        last_row(pass.known[2] - 1),
        last_plane(pass.known[1] - 1),
        axis(pass.axis),
        edge_order(pass.edge_order) {}

  DEVICE Real* fresh(const Axes& at) const {
    return values + (offset_of(at, strides) + stride / 2);
  }
};

// Makes all its loads at once, and branches only in finish(). A point that the row lacks gets some
// value.
template <bool kAlongRows, int kCount>
class Stencil {
 public:
  Stencil() = default;

  DEVICE Stencil(const Known& known, const Axes& at)
      : place_(kAlongRows ? at[kRowAxis] : at.pick(known.axis)) {
    // Points past the ends of the line are read as the end itself, for now.
    const Index first = offset_of(at, known.strides) - place_ * known.stride;
    Index line[kTaps + 1];
#pragma unroll
    for (int t = 0; t <= kTaps; ++t) {
      const Index wanted = place_ + t - 2;
      line[t] = first + (t < 2    ? greater(wanted, 0)
                         : t == 2 ? wanted
                                  : lesser(wanted, known.last)) *
                            known.stride;
    }
    // From the even point: to the one before it, itself, and the two after it.
    const Index x = at[kRowAxis], pitch = known.strides[kRowAxis];
    const Index along[] = {x > 0 ? -pitch : 0, 0, x < known.last_point ? pitch : 0,
                           lesser(known.last_point - x, 2) * pitch};
    const auto across = [&](int axis, int side) {
      const bool exists =
          side ? at[axis] < (axis == 2 ? known.last_row : known.last_plane) : at[axis] > 0;
      return exists ? (2 * side - 1) * known.strides[axis] : 0;
    };
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      const auto own = [&](int t) { return kAlongRows ? line[t + odd] : line[t] + along[1 + odd]; };
#pragma unroll
      for (int t = 0; t < kTaps; ++t) taps_[odd][t] = known.values[own(t)];
      const auto beside = [&](int which, int side, int t) {
        if (which == 0 && !kAlongRows) return known.values[line[t] + along[odd + 2 * side]];
        const bool is_row = which == 0 || known.axis < 2;
        return known.values[own(t) + (is_row ? across(2, side) : across(1, side))];
      };
      const Index place = place_ + (kAlongRows ? odd : 0);
      terms_[odd].take_bends(taps_[odd], beside, place < known.last,
                             place >= 1 && place + 1 < known.last);
    }
  }

  DEVICE Pair<Terms<Real, kCount>> finish(const Known& known) {
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      Real(&taps)[kTaps] = taps_[odd];
      const Index before = place_ + (kAlongRows ? odd : 0), after = known.last - before;
      if (known.edge_order > 0 && (before < 2 || after < 3))
        extend(taps, before, after, known.edge_order);
      terms_[odd].take_line(taps);
    }
    return {terms_[0], terms_[1]};
  }

 private:
  // The line has so many known points before tap 2, and after it. Its three last are among the
  // taps.
  DEVICE static void extend(Real (&taps)[kTaps], Index before, Index after, int order) {
    const Real t[] = {taps[0], taps[1], taps[2], taps[3], taps[4], taps[5]};
    if (before < 2) {
      const Real inner = before ? t[2] : t[3], innermost = before ? t[3] : t[4];
      taps[0] = extrapolate<Real>(t[0], inner, innermost, 2 - before, order);
      if (before == 0) taps[1] = extrapolate<Real>(t[0], inner, innermost, 1, order);
    }
    if (after < 3) {
      const Real inner = after == 0 ? t[1] : after == 1 ? t[2] : t[3];
      const Real innermost = after == 0 ? t[0] : after == 1 ? t[1] : t[2];
#pragma unroll
      for (int k = 3; k < kTaps; ++k)
        if (k - 2 > after)
          taps[k] = extrapolate<Real>(t[5], inner, innermost, k - 2 - after, order);
    }
  }

  Index place_;
  Real taps_[2][kTaps];
  Terms<Real, kCount> terms_[2];
};

template <bool kValue>
struct Flag {
  static constexpr bool kIs = kValue;
};

// Calls body(a Flag for whether the pass runs along the rows, its Weights).
template <class Body>
DEVICE void with_stencil(const PassShape& pass, Body body) {
  with_weights<Real>(pass, [&](const auto& weights) {
    pass.axis == kRowAxis ? body(Flag<true>{}, weights) : body(Flag<false>{}, weights);
  });
}

}  // namespace spline
