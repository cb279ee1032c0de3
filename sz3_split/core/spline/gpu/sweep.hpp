// How a block takes the points of a brick in the order that their neighbours ask for.
//
// A team has 64 points of each row of one plane, an even and an odd one in each lane. A row needs
// the same row of the plane behind it, so each plane runs one row later than that one, and hands
// its residuals on through shared memory:
//
//   turn      0  1  2  3  4
//   plane 0   0  1  2  3  4     the rows that are done
//   plane 1      0  1  2  3
//   plane 2         0  1  2
//
// A brick of few planes gives its spare teams further points of the rows.
#pragma once

#include "spline/gpu/stencil.hpp"

namespace spline {

static_assert(kSideReach == 2 * kLanes && kMostBrickPlanes == kTeams);

using TilePredictor = Predictor<Real, kWhole>;

// A lane's two points in one row.
struct Place {
  Axes at;
  Index number;  // Of the even one, with the bricks of all passes laid end to end.
  bool has_even, has_odd;
};

struct Coded {
  Real code, value;
};

DEVICE Real from_next_lane(Real value) {
  const Real next = bit_cast<Real>(from_lane(bits_of(value), (lane() + 1) % kLanes));
  return lane() + 1 < kLanes ? next : 0;
}

// A Coder has:
//   fetch(place)                               loads what the two points need;
//   code(place, fetched, is_odd, prediction)   gives one point's code and value;
//   keep(place, pair)                          stores those of both.
template <bool kAlongRows, class Weights, class Coder>
DEVICE void sweep_part(const Pass& pass, const Known& known, const Weights& weights,
                       const TilePredictor& predictor, const Brick& brick, int plane,
                       int first_point, const Coder& coder) {
  // So many rows are loaded together, so that their waits overlap.
  constexpr int kAhead = Weights::kCount == kWideWeights || sizeof(Real) == 8 ? 1 : 2;
  __shared__ Pair<Real> handed_on[2][kThreads];
  const int point = first_point + 2 * lane();
  const bool has_work = plane < brick.planes && first_point < brick.points,
             heeds_neighbours = pass.heeds_neighbours();
  // A lane without points reads those of another.
  const int own_plane = lesser(plane, brick.planes - 1),
            own_point = point < brick.points ? point : 0;
  Place place{pass.point_at(brick.plane + own_plane, 0, brick.point + own_point), 0,
              point < brick.points, point + 1 < brick.points};
  const Index first =
      pass.first_value + brick.first + own_plane * brick.rows * brick.points + own_point;
  const auto move_to = [&](int row) {
    place.at[2] = brick.row + clamped(row, 0, brick.rows - 1);
    place.number = first + clamped(row, 0, brick.rows - 1) * brick.points;
  };

  Pair<Real> above{}, both{};
#pragma unroll 1
  for (int turn = 0; turn < brick.rows + brick.planes - 1; turn += kAhead) {
    const int first_row = turn - plane;
    Pair<Real> interpolated[kAhead];
    decltype(coder.fetch(place)) fetched[kAhead];
    if (has_work && first_row + kAhead > 0 && first_row < brick.rows) {
      Stencil<kAlongRows, Weights::kCount> stencils[kAhead];
#pragma unroll
      for (int k = 0; k < kAhead; ++k) {
        move_to(first_row + k);
        fetched[k] = coder.fetch(place);
        stencils[k] = {known, place.at};
      }
#pragma unroll
      for (int k = 0; k < kAhead; ++k) {
        const auto terms = stencils[k].finish(known);
        interpolated[k] = {weights.interpolate(terms.even), weights.interpolate(terms.odd)};
      }
    }
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      const int row = first_row + k, parity = (turn + k) % 2;
      if (has_work && 0 <= row && row < brick.rows) {
        move_to(row);
        const Pair<Real> own = interpolated[k];
        const Pair<Real> behind = plane > 0 && heeds_neighbours
                                      ? handed_on[1 - parity][threadIdx.x - kLanes]
                                      : Pair<Real>{};
        const Real even_guess =
            predictor.with_neighbours(own.even, above.even, behind.even, both.even);
        const Real odd_guess = predictor.with_neighbours(own.odd, above.odd, behind.odd, both.odd);
        const Coded even = coder.code(place, fetched[k], false, predictor.settle(even_guess));
        const Real right = from_next_lane(place.has_even ? even.code : 0);
        const Coded odd =
            coder.code(place, fetched[k], true,
                       predictor.settle(predictor.with_sides(odd_guess, even.code, right)));
        coder.keep(place, Pair<Coded>{even, odd});
        if (heeds_neighbours) {
          above = {is_escape<Real>(even.code) ? 0 : even.value - own.even,
                   is_escape<Real>(odd.code) ? 0 : odd.value - own.odd};
          both = behind;
          handed_on[parity][threadIdx.x] = above;
        }
      }
      if (heeds_neighbours) __syncthreads();
    }
  }
}

// Takes this block's share of a pass.
template <class Coder>
DEVICE void sweep_pass(const Pass& pass, const Known& known, const TilePredictor& predictor,
                       const Share& share, const Coder& coder) {
  const int plane_teams = 1 << bit_length(pass.bricks.depth - 1);
  const int points_a_part = kTeams / plane_teams * kSideReach;
  const u32 parts = ceil_div(pass.bricks.width, points_a_part);
  with_stencil(pass, [&](auto along_rows, const auto& weights) {
    for (u32 item = share.own; item < pass.bricks.count * parts; item += share.blocks) {
      const int first_point = item % parts * points_a_part + team() / plane_teams * kSideReach;
      sweep_part<decltype(along_rows)::kIs>(pass, known, weights, predictor,
                                            pass.bricks.at(item / parts), team() % plane_teams,
                                            first_point, coder);
    }
  });
}

// Writes a lane's two values to the lattice.
DEVICE void keep_values(const Known& known, const Place& place, Pair<Coded> coded) {
  Real* const even = known.fresh(place.at);
  if (place.has_even) *even = coded.even.value;
  if (place.has_odd) even[known.strides[kRowAxis]] = coded.odd.value;
}

// A token's activity, from the magnitudes of a whole step.
DEVICE u32 activity_of(u32 magnitude) {
  return from_lane(magnitude, greater(lane(), 1u) - 1) + 2 * magnitude +
         from_lane(magnitude, lesser(lane() + 1, kLanes - 1));
}

// `activity_at` is asked only for points of the brick.
template <class ActivityAt>
DEVICE u32 context_at(const Contexts& contexts, int first, ActivityAt activity_at) {
  const Contexts::Lags lags = contexts.lags(first);
  const auto at = [&](int k) {
    const int point = first + lane() - lags.of[k];
    return point < 0 ? contexts.margin : u32{activity_at(point)};
  };
  return contexts.of(at(0), at(1), at(2), at(3));
}

}  // namespace spline
