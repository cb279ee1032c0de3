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
  Axes start;  // Of the even one, in the brick's first row.
  u32 row;     // Within the brick.
  u32 number;  // Of the even one, in the tile's codes.
  bool has_even, has_odd;
};

struct Coded {
  Real code, value;
};

// Where a thread puts its residuals in even turns. Those of odd turns follow all of these. Within a
// template, each instance would have its own.
DEVICE SharedAddress handed_on() {
  __shared__ Two residuals[2][kThreads];
  return shared_address(&residuals[0][threadIdx.x]);
}

// Extends those of a brick's rows whose ends the points from `first` to `end` will look past. Every
// thread of the block must call it.
DEVICE void extend_rows(const Pass& pass, const Known& known, const Brick& brick, int first,
                        int end) {
  const int row = threadIdx.x / 2, plane = row / brick.rows;
  const bool is_end = threadIdx.x % 2;
  if (plane < brick.planes &&
      (is_end ? brick.point + end + 2 > known.last_place : brick.point + first == 0))
    known.extend(pass.point_at(brick.plane + plane, brick.row + row - plane * brick.rows, 0),
                 is_end);
  __syncthreads();
}

// A Coder has:
//   start(place, width)                        goes to a brick's first row;
//   fetch()                                    loads what the two points need, row after row;
//   code(place, fetched, is_odd, prediction)   gives one point's code and value;
//   kLoadsEarly                                whether a row is to be loaded a turn early;
//   keeps_values()                             whether anything will read those values.
template <int kWeights, class Stencil, class Coder>
DEVICE void sweep_part(const Pass& pass, const Known& known, const TilePredictor& predictor,
                       const Brick& brick, u32 first_number, int plane, int first_point,
                       Stencil stencil, Coder coder) {
  // A row is loaded while the one before it is coded, if the registers allow.
  constexpr bool kLoadsEarly =
      Coder::kLoadsEarly && kWeights * sizeof(Real) <= kUsualWeights * sizeof(float);
  constexpr int kTurnBytes = kThreads * sizeof(Two);
  const Interpolator<kWeights> interpolate(pass, known);
  const bool heeds_neighbours = pass.heeds_neighbours(), has_behind = heeds_neighbours && plane > 0;
  const int point = first_point + 2 * lane();
  const bool has_right = lane() + 1 < kLanes && point + 2 < brick.points;
  const u32 rows = plane < brick.planes && first_point < brick.points ? brick.rows : 0;
  // A lane without points reads those of another.
  const int own_plane = lesser(plane, brick.planes - 1),
            own_point = point < brick.points ? point : 0;
  Place place{pass.point_at(brick.plane + own_plane, brick.row, brick.point + own_point),
              u32(-plane), first_number + own_plane * brick.rows * brick.points + own_point,
              point < brick.points, point + 1 < brick.points};
  stencil.start(known, place.start);
  coder.start(place, brick.points);
  decltype(coder.fetch()) next;
  if (kLoadsEarly) stencil.load(known), next = coder.fetch();

  const SharedAddress own_residuals = handed_on();
  const u32 next_lane = opaque((lane() + 1) % kLanes);
  Two above{}, both{};
#pragma unroll 1
  for (int turns = brick.rows + brick.planes - 1, parity = 0; turns > 0;
       --turns, ++place.row, parity ^= kTurnBytes) {
    if (place.row < rows) {
      if (!kLoadsEarly) stencil.load(known), next = coder.fetch();
      const Pair<Real> own = interpolate(stencil);
      auto fetched = next;
      const auto keep = stencil.keeper(known);
      stencil.move_on(known);
      if (kLoadsEarly && place.row + 1 < rows) stencil.load(known), next = coder.fetch();

      const Two behind =
          has_behind ? shared<Two>(own_residuals + (parity ^ kTurnBytes) - kLanes * sizeof(Two))
                     : Two{};
      const Real even_guess =
          predictor.with_neighbours(own.even, above.of[0], behind.of[0], both.of[0]);
      const Real odd_guess =
          predictor.with_neighbours(own.odd, above.of[1], behind.of[1], both.of[1]);
      const Coded even = coder.code(place, fetched, false, predictor.settle(even_guess));
      const Real right = bit_cast<Real>(from_lane(bits_of(even.code), next_lane));
      const Coded odd = coder.code(
          place, fetched, true,
          predictor.settle(predictor.with_sides(odd_guess, even.code, has_right ? right : 0)));
      if (place.has_even && coder.keeps_values()) keep(even.value, odd.value);
      const auto residual = [&](Coded coded, Real interpolated) {
        return heeds_neighbours && !is_escape<Real>(coded.code) ? coded.value - interpolated : 0;
      };
      both = behind;
      shared<Two>(own_residuals + parity) =
          above = {{residual(even, own.even), residual(odd, own.odd)}};
      place.number += brick.points;
    }
    if (heeds_neighbours) __syncthreads();
  }
}

// Takes this block's share of a pass.
template <class Coder>
DEVICE void sweep_pass(const Pass& pass, const Known& known, const TilePredictor& predictor,
                       const Share& share, const Coder& coder) {
  const u32 own_team = whole_team();
  const int plane_bits = bit_length(pass.bricks.depth - 1);
  const int points_a_part = (kTeams >> plane_bits) * kSideReach;
  const u32 parts = ceil_div(pass.bricks.width, points_a_part);
  for (u32 item = share.own; item < pass.bricks.count * parts; item += share.blocks) {
    const Brick brick = pass.bricks.at(item / parts);
    const int first = item % parts * points_a_part, plane = own_team % (1 << plane_bits);
    const int own_first = first + (own_team >> plane_bits) * kSideReach;
    const u32 number =
        first_code_of(pass.first_brick + item / parts, pass.first_value + brick.first);
    with_stencil(pass, [&](auto stencil) {
      if (stencil.kExtendsRows)
        extend_rows(pass, known, brick, first, lesser(first + points_a_part, brick.points));
      if (pass.weight_count() == kWideWeights) {
        sweep_part<kWideWeights>(pass, known, predictor, brick, number, plane, own_first, stencil,
                                 coder);
      } else {
        sweep_part<kUsualWeights>(pass, known, predictor, brick, number, plane, own_first, stencil,
                                  coder);
      }
    });
  }
}

// A token's activity, from the magnitudes of a whole step.
DEVICE u32 activity_of(u32 magnitude) {
  return from_lane(magnitude, greater(lane(), 1u) - 1) + 2 * magnitude +
         from_lane(magnitude, lesser(lane() + 1, kLanes - 1));
}

}  // namespace spline
