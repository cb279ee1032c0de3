// What the CPU's encoder aims at in place of a row's holes. See stand_in in spline/tuning.hpp.
#pragma once

#include "spline/cpu/choices.hpp"

namespace spline::ISA {

// For one pass.
template <class Real>
class StandIns {
  using V = Vector<Real>;
  static constexpr int kEach = kLanesOf<Real>;

 public:
  static constexpr int kBuffers = 2 * kAxes + 1;

  StandIns(const Pass& pass, const Source<Real>& tile, RowBuffer<Real>* buffers)
      : pass_(pass),
        tile_(tile),
        spacing_(pass.known_spacing()),
        reader_(tile, spacing_[kRowAxis]),
        buffers_(buffers) {}

  INLINE static bool has_holes(const Real* values, int count) {
    decltype(V{} < V{}) found{};
    for (int i = 0; i < count; i += kEach)
      found |= load_vector(values + i) != load_vector(values + i);
    return any_lane(found);
  }

  // Returns the targets of a sheet's row `y`, which begins at `from`, with stand-ins for its holes.
  template <bool kWhole>
  __attribute__((noinline)) const Real* aims(const Predictor<Real, kWhole>& predictor,
                                             const Axes& sheet_in_tile, int y, const Real* from,
                                             const Real* targets, int points) const {
    Near nears[kAxes][2];
    for (int a = 0; a < kAxes; ++a) {
      const Index position = sheet_in_tile[a] + (a == 2 ? y * spacing_[2] : 0);
      for (int side = 0; pass_.spacing[a] > 1 && side < 2; ++side)
        nears[a][side] = read_near(a, side, position, from, points);
    }
    Real* const aims = buffers_[2 * kAxes].at;
    for (int i = 0; i < points; i += kEach) {
      const V places = lane_numbers<Real>() + Real(i), target = load_vector(targets + i);
      store(aims + i, target);
      if (!any_lane(target != target)) continue;
      const V mean = stand_in<Real, V>(pass_, [&](int a, Index move) INLINED {
        const Near& near = nears[a][move > 0];
        const V values = load_vector(near.values + i);
        if (a != kRowAxis) return values;
        return (places >= near.begin) & (places < near.end) ? values : not_a_number<Real>();
      });
      store(aims + i, ((target == target) | (mean != mean)) ? target : predictor.settle(mean));
    }
    return aims;
  }

 private:
  // The values on one side of a row's points. Only those from `begin` to `end` are in the tile.
  struct Near {
    const Real* values;
    Real begin, end;
  };

  // `position` is that of the row's first point along the axis.
  INLINE Near read_near(int axis, int side, Index position, const Real* from, int points) const {
    const Index move = (2 * side - 1) * (pass_.spacing[axis] / 2), stride = spacing_[kRowAxis];
    const Index first = position + move, length = tile_.shape[axis];
    int begin = 0, end = first >= 0 && first < length ? points : 0;
    if (axis == kRowAxis)
      begin = first < 0, end = points - (first + (points - 1) * stride >= length);
    Real* const spare = buffers_[2 * axis + side].at;
    if (begin >= end) {
      std::fill_n(spare, round_up(points, kEach), not_a_number<Real>());
      return {spare, 0, 0};
    }
    const Real* const near = from + (move * tile_.strides[axis] + begin * stride);
    return {reader_.read(near, end - begin, spare + begin) - begin, Real(begin), Real(end)};
  }

  const Pass& pass_;
  const Source<Real> tile_;
  const Axes spacing_;  // Between the points of the pass.
  const RowReader<Real> reader_;
  RowBuffer<Real>* const buffers_;
};

}  // namespace spline::ISA
