// How the fresh points of a pass are cut into bricks, for the CPU and the GPU alike.
//
// A brick is a box of up to 8 planes and 16,384 points. No point looks at a fresh point or a code
// outside its own brick, so the bricks of a pass can be predicted in any order, and the codes of
// all bricks of all passes can be decoded in any order. Within a brick, points are in C order.
#pragma once

#include "spline/passes.hpp"

namespace spline {

constexpr int kMostBrickPlanes = 8;
constexpr int kBrickValues = 1 << 14;
constexpr int kLongestBrickRow = 2048;

struct Brick {
  Index plane, row, point;  // Of its first point.
  int planes, rows, points;
  Index first;  // With the pass's bricks laid end to end.

  SHARED int size() const { return planes * rows * points; }
};

struct Bricks {
  Index planes, rows, points;  // Of the pass.
  int depth, height, width;    // Of a whole brick.
  Index down, across, count;

  Bricks() = default;

  SHARED explicit Bricks(const Axes& fresh)
      : planes(fresh[0] * fresh[1]), rows(fresh[2]), points(fresh[3]) {
    depth = int(lesser<Index>(planes, kMostBrickPlanes));
    height = int(lesser<Index>(rows, planes > 1 ? 16 : 128));
    // Few rows make long ones. Those are cut evenly, at multiples of 32.
    const Index pieces = ceil_div(points, 128 * greater(16 / (depth * height), 1));
    width = int(pieces == 1 ? points : round_up(ceil_div(points, pieces), 32));
    down = ceil_div(rows, height);
    across = ceil_div(points, width);
    count = ceil_div(planes, depth) * down * across;
  }

  // They are numbered in C order.
  SHARED Brick at(Index number) const {
    const Index line = number / across, slab = line / down;
    Brick brick{
        slab * depth, (line - slab * down) * height, (number - line * across) * width, 0, 0, 0, 0};
    brick.planes = int(lesser<Index>(depth, planes - brick.plane));
    brick.rows = int(lesser<Index>(height, rows - brick.row));
    brick.points = int(lesser<Index>(width, points - brick.point));
    brick.first = brick.plane * rows * points +
                  brick.planes * (brick.row * points + brick.rows * brick.point);
    return brick;
  }
};

}  // namespace spline
