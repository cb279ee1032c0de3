// The passes of a spline stream and their geometry, for the CPU and the GPU alike.
// docs/spline-stream.md defines the terms.
//
// A pass knows a lattice of the tile, and adds the fresh points halfway between its points along
// one axis. Fresh points are black or white, as on a chessboard. Two that follow each other in a
// row form a cell, so a cell has one of each colour. A run is the codes of one colour, by cell.
#pragma once

#include "common/view.hpp"

namespace spline {

// Counts the values of a tile. A GPU takes only tiles that are small enough for it.
#ifdef DEVICE
using Index = i32;
#else
using Index = i64;
#endif

constexpr int kMostPasses = 64;
constexpr int kTaps = 6;
constexpr int kWeights = 3;
constexpr int kNeighbourWeights = 3;
constexpr int kStepCodes = 32;
constexpr int kSegmentValues = 1 << 18;

constexpr int kBlack = 0;
constexpr int kWhite = 1;

// A shape, a position or the strides of an array. The last axis is the fastest.
struct Axes {
  Index along[kAxes];

  SHARED Index& operator[](int axis) { return along[axis]; }
  SHARED Index operator[](int axis) const { return along[axis]; }

  // For an axis that varies: indexing would move a GPU's registers to memory.
  SHARED Index pick(int axis) const {
    return axis == 0 ? along[0] : axis == 1 ? along[1] : axis == 2 ? along[2] : along[3];
  }
};

SHARED Index volume(const Axes& shape) { return shape[0] * shape[1] * shape[2] * shape[3]; }

SHARED Index offset_of(const Axes& at, const Axes& strides) {
  return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
}

SHARED Axes strides_of(const Axes& shape, Index row_pitch) {
  return {{shape[1] * shape[2] * row_pitch, shape[2] * row_pitch, row_pitch, 1}};
}

// The passes along an axis of this length.
SHARED int halvings(Index length) { return bit_length(length - 1); }

// The axis across which a pass looks to either side.
SHARED int cross_axis(int axis) { return axis == kRowAxis ? 2 : kRowAxis; }

struct Pass {
  // What the header stores.
  int axis;

  int edge_order;
  int weights[kWeights];
  int neighbour_weights[kNeighbourWeights];
  int levels[2];

  // What follows from the shape and the order of the axes.
  Axes known, fresh;
  Axes spacing;  // In the tile, of the lattice that the pass leaves.
  Index rows, row_cells, cells;
  Index first_code, first_cell;  // With all passes laid end to end.

  SHARED Axes merged() const {
    Axes shape;
    for (int a = 0; a < kAxes; ++a) shape[a] = known[a] + (a == axis ? fresh[a] : 0);
    return shape;
  }

  // How far, in cells, a white point's context looks to either side.
  SHARED Index margin() const { return rows > 1 ? row_cells : 1; }

  // Leaves room after a run for its last step to be whole, and for vectors to overshoot.
  SHARED Index run_pitch() const { return round_up(cells, kStepCodes) + kStepCodes; }
  SHARED Index run_start(int colour) const {
    return first_code + (colour + 1) * margin() + colour * run_pitch();
  }

  // The position of a row's first point.
  SHARED Axes row_at(Index row) const {
    const Index plane = row / fresh[2], block = fresh[0] == 1 ? 0 : plane / fresh[1];
    return {{block, plane - block * fresh[1], row - plane * fresh[2], 0}};
  }

  SHARED Axes in_tile(const Axes& at) const {
    Axes position;
    for (int a = 0; a < kAxes; ++a) position[a] = (a == axis ? 2 * at[a] + 1 : at[a]) * spacing[a];
    return position;
  }

  // How many cells away the rows on either side are, along axis 1 or 2, mirrored at the ends.
  SHARED Index side_cells(const Axes& at, int across, int side) const {
    if (fresh[across] == 1) return 0;
    const int direction = at[across] == 0 ? 1 : at[across] == fresh[across] - 1 ? -1 : side;
    return direction * (across == 1 ? fresh[2] : 1) * row_cells;
  }
};

// The colour of a row's even points, which is also where its black points lie within their cells.
SHARED int row_parity(const Axes& at) { return (at[1] + at[2]) & 1; }

struct Schedule {
  Axes shape;
  int pass_count;
  Pass passes[kMostPasses];  // Coarse to fine.
  Index codes, cells;
  Index segments;

  SHARED void start(const Axes& tile_shape) {
    shape = tile_shape;
    pass_count = 0;
    for (int a = 0; a < kAxes; ++a) pass_count += halvings(shape[a]);
    segments = ceil_div(volume(shape), kSegmentValues);
  }

  // Works out the geometry from each pass's axis. False if those do not suit the shape.
  SHARED bool lay_out() {
    Axes lattice = shape, spacing = {{1, 1, 1, 1}};
    for (int p = pass_count - 1; p >= 0; --p) {
      Pass& pass = passes[p];
      if (lattice[pass.axis] == 1) return false;
      pass.spacing = spacing;
      pass.fresh = lattice;
      pass.fresh[pass.axis] /= 2;
      lattice[pass.axis] -= pass.fresh[pass.axis];
      pass.known = lattice;
      pass.rows = pass.fresh[0] * pass.fresh[1] * pass.fresh[2];
      pass.row_cells = (pass.fresh[kRowAxis] + 1) / 2;
      pass.cells = pass.rows * pass.row_cells;
      spacing[pass.axis] *= 2;
    }
    codes = cells = 0;
    for (int p = 0; p < pass_count; ++p) {
      passes[p].first_code = codes;
      passes[p].first_cell = cells;
      codes = passes[p].run_start(kWhite) + passes[p].run_pitch();
      cells += passes[p].run_pitch();
    }
    return true;
  }

  // The cells of a run that a segment codes, in whole steps.
  struct Share {
    Index begin, end;
  };

  SHARED Share share(const Pass& pass, Index segment) const {
    const Index steps = ceil_div(pass.cells, kStepCodes);
    const Index each = (steps + segments - 1) / segments;
    return {lesser(segment * each, steps) * kStepCodes,
            lesser((segment + 1) * each, steps) * kStepCodes};
  }

  // In codes. No segment has more than the first.
  SHARED Index longest_segment() const {
    Index longest = 0;
    for (int p = 0; p < pass_count; ++p) longest += 2 * share(passes[p], 0).end;
    return longest;
  }
};

}  // namespace spline
