// How a thread interpolates an even fresh point and the odd one after it.
//
// Passes in different directions differ in every address, so each has code of its own. A stencil
// makes all its loads at once, and waits for them only in finish(). Those that the weights do not
// need are dropped by the compiler.
#pragma once

#include "spline/gpu/tiles.hpp"

namespace spline {

template <class T>
struct Pair {
  T even, odd;
};

// Two values that move in one instruction.
struct alignas(2 * sizeof(Real)) Two {
  Real of[2];
};

// Memory is asked for a row this many rows before it is needed.
constexpr int kRowsAhead = 2;

struct Sides {
  Index to[2];
};

// What a pass knows, and where it puts what it leaves.
struct Known : Lattice<Real> {
  Lattice<Real> next;
  Axes last;
  Index stride, last_place;  // Along the pass's axis.
  int axis, edge_order;
  bool ends_with_known;

  DEVICE Known(const PassShape& pass, const TileTask& tile)
      : Lattice<Real>(lattice_of(tile, pass.known_spacing())),
        next(lattice_of(tile, pass.spacing)),
        last{{pass.known[0] - 1, pass.known[1] - 1, pass.known[2] - 1, pass.known[3] - 1}},
        stride(strides.pick(pass.axis)),
        last_place(last.pick(pass.axis)),
        axis(pass.axis),
        edge_order(pass.edge_order),
        ends_with_known(pass.known[pass.axis] > pass.fresh[pass.axis]) {}

  // The moves to the points on either side along an axis, or 0 where there is none.
  DEVICE Sides sides(int along, Index place) const {
    return {place > 0 ? -strides[along] : 0, place < last[along] ? strides[along] : 0};
  }

  // A pass along the rows needs this for both ends of each. It also passes on a last point that no
  // fresh one follows.
  DEVICE void extend(Axes at, bool is_end) const {
    at[kRowAxis] = is_end ? last_place : 0;
    Real* const end = this->at(at);
    is_end ? extend_row<3>(end, 1, edge_order) : extend_row<2>(end, -1, edge_order);
    at[kRowAxis] *= 2;
    if (is_end && ends_with_known) *next.at(at) = *end;
  }
};

template <int kCount, class Beside>
DEVICE Terms<Real, kCount> terms_of(const Real (&taps)[kTaps], Beside beside, Index place,
                                    Index last) {
  Terms<Real, kCount> terms;
  terms.take_line(taps);
  terms.take_bends(taps, beside, place < last, place >= 1 && place + 1 < last);
  return terms;
}

// A point that the row lacks gets some value, in either kind of stencil. Its user calls start() and
// load(), and may then move on to the next row, and load that, before it calls what keeper() gave.
class AlongRows {
 public:
  static constexpr bool kExtendsRows = true;

  DEVICE void start(const Known& known, Axes at) {
    own_ = known.at(at);
    place_ = at[kRowAxis];
    row_ = at[2];
    planes_ = known.sides(1, at[1]);
    at[kRowAxis] *= 2;
    to_ = known.next.at(at);
  }

  DEVICE void move_on(const Known& known) {
    own_ = moved(own_, known.strides[2]);
    ++row_;
  }

  DEVICE void load(const Known& known) {
    const Sides sides[] = {known.sides(2, row_), planes_};
    prefetch(moved(own_, kRowsAhead * known.strides[2]));
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      line_[k] = ::load<Two>(own_ + (2 * k - 2));
#pragma unroll
      for (int other = 0; other < 4; ++other)
        beside_[other][k] = ::load<Two>(moved(own_, sides[other / 2].to[other % 2]) + (2 * k - 2));
    }
  }

  // No bend counts from the place `last` on.
  template <int kCount>
  DEVICE Terms<Real, kCount> finish(const Known&, int odd, Index last) const {
    const auto tap = [&](const Two(&line)[kLoads], int t) {
      return line[(t + odd) / 2].of[(t + odd) % 2];
    };
    Real taps[kTaps];
#pragma unroll
    for (int t = 0; t < kTaps; ++t) taps[t] = tap(line_, t);
    return terms_of<kCount>(
        taps, [&](int cross, int side, int t) { return tap(beside_[2 * cross + side], t); },
        place_ + odd, last);
  }

  // Returns what writes this row's two values to the next lattice. It is called once for each row.
  DEVICE auto keeper(const Known& known) {
    Real* const to = to_;
    to_ = moved(to_, known.next.strides[2]);
    return [to, before = line_[1]](Real even, Real odd) {
      store_four(to, before.of[0], even, before.of[1], odd);
    };
  }

 private:
  static constexpr int kLoads = kTaps / 2 + 1;

  const Real* own_;
  Real* to_;
  Index place_, row_;
  Sides planes_;
  Two line_[kLoads], beside_[4][kLoads];
};

// For a pass along axis 2, or else along axis 0 or 1.
template <bool kWithinPlanes>
class AcrossRows {
 public:
  static constexpr bool kExtendsRows = false;

  DEVICE void start(const Known& known, const Axes& at) {
    own_ = known.at(at);
    place_ = kWithinPlanes ? at[2] : known.axis == 0 ? at[0] : at[1];
    across_ = at[kWithinPlanes ? 1 : 2];
    has_odd_ = at[kRowAxis] < known.last[kRowAxis];
    left_move_ = at[kRowAxis] > 0 ? -1 : 0;
    right_move_ = at[kRowAxis] + 1 < known.last[kRowAxis] ? 2 : 1;
  }

  DEVICE void move_on(const Known& known) {
    own_ = moved(own_, known.strides[2]);
    ++(kWithinPlanes ? place_ : across_);
  }

  DEVICE void load(const Known& known) {
    const Sides sides = known.sides(kWithinPlanes ? 1 : 2, across_);
#pragma unroll
    for (int t = 0; t < kTaps; ++t) {
      // Rows past the ends of the line are read as the end itself, for now.
      const Index away = t < 2    ? greater(t - 2, -place_)
                         : t == 2 ? 0
                                  : lesser(t - 2, known.last_place - place_);
      const Real* const row = moved(own_, away * known.stride);
      if (t + 1 == kTaps) prefetch(moved(row, kRowsAhead * known.strides[2]));
      rows_[t] = ::load<Two>(row);
      left_[t] = *moved(row, left_move_);
      right_[t] = *moved(row, right_move_);
#pragma unroll
      for (int side = 0; side < 2; ++side)
        beside_[side][t] = ::load<Two>(moved(row, sides.to[side]));
    }
  }

  template <int kCount>
  DEVICE Terms<Real, kCount> finish(const Known& known, int odd, Index last) const {
    Real taps[kTaps];
#pragma unroll
    for (int t = 0; t < kTaps; ++t) taps[t] = rows_[t].of[odd];
    const Index after = known.last_place - place_;
    if (RARELY(known.edge_order > 0 && (place_ < 2 || after < 3)))
      extend(taps, place_, after, known.edge_order);
    const auto beside = [&](int cross, int side, int t) {
      if (cross == 1) return beside_[side][t].of[odd];
      if (side == odd) return odd ? right_[t] : left_[t];
      return odd || !has_odd_ ? rows_[t].of[0] : rows_[t].of[1];
    };
    return terms_of<kCount>(taps, beside, place_, last);
  }

  DEVICE auto keeper(const Known& known) const {
    Real* const to = own_ + known.next.strides.pick(kWithinPlanes ? 2 : known.axis);
    return [to](Real even, Real odd) { store(to, Two{{even, odd}}); };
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

  Real* own_;
  Index place_, across_, left_move_, right_move_;
  bool has_odd_;
  Two rows_[kTaps], beside_[2][kTaps];
  Real left_[kTaps], right_[kTaps];
};

// Calls body with a stencil for the pass.
template <class Body>
DEVICE void with_stencil(const PassShape& pass, Body body) {
  if (pass.axis == kRowAxis) return body(AlongRows{});
  pass.axis == 2 ? body(AcrossRows<true>{}) : body(AcrossRows<false>{});
}

// A pass's weights. One with fewer than kCount is given bends of 0, which leave its guesses as
// they are.
template <int kCount>
class Interpolator {
 public:
  DEVICE Interpolator(const PassShape& pass, const Known& known)
      : known_(known),
        weights_(pass),
        last_bent_(pass.weight_count() > kLineWeights ? known.last_place : 0) {}

  template <class Stencil>
  DEVICE Pair<Real> operator()(const Stencil& stencil) const {
    return {weights_.interpolate(stencil.template finish<kCount>(known_, 0, last_bent_)),
            weights_.interpolate(stencil.template finish<kCount>(known_, 1, last_bent_))};
  }

 private:
  const Known& known_;
  Weights<Real, kCount> weights_;
  Index last_bent_;
};

}  // namespace spline
