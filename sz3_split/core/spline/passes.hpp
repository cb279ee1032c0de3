// The passes of a spline stream and their geometry, for the CPU and the GPU alike.
// docs/spline-stream.md defines the terms.
//
// A pass knows a lattice of the tile, and adds the fresh points halfway between its points along
// one axis:
//
//   known  K . K . K . K      after the pass  K f K f K f K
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

// The known points along the axis from which a fresh one is interpolated.
constexpr int kTaps = 6;

// The weights of an interpolation: two for its line, one for the bend across it, and three more
// for a wide stencil.
constexpr int kLineWeights = 2, kUsualWeights = 3, kWideWeights = 6;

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

SHARED Axes times(const Axes& one, const Axes& other) {
  return {{one[0] * other[0], one[1] * other[1], one[2] * other[2], one[3] * other[3]}};
}

SHARED Axes strides_of(const Axes& shape, Index row_pitch) {
  return {{shape[1] * shape[2] * row_pitch, shape[2] * row_pitch, row_pitch, 1}};
}

// Where the points that are known so far lie.
template <class Real>
struct Lattice {
  Real* values;
  Axes strides;

  SHARED Real* at(const Axes& point) const { return values + offset_of(point, strides); }
};

// The passes along an axis of this length.
SHARED int halvings(Index length) { return bit_length(length - 1); }

SHARED int pass_count_of(const Axes& shape) {
  return halvings(shape[0]) + halvings(shape[1]) + halvings(shape[2]) + halvings(shape[3]);
}

// The two axes along which a pass looks to either side of its line.
SHARED int cross_axis(int axis, int which) {
  return which == 0 ? (axis == kRowAxis ? 2 : kRowAxis) : (axis >= 2 ? 1 : 2);
}

// What passes have in common in every version of the stream.
struct PassShape {
  // What the header stores.
  int axis;
  int edge_order;
  int weights[kWideWeights];

  // What follows from the tile's shape and the order of the axes.
  Axes known, fresh;
  Axes spacing;  // In the tile, of the lattice that the pass leaves.

  // How many of the weights are in use.
  SHARED int weight_count() const {
    return weights[3] | weights[4] | weights[5] ? kWideWeights
           : weights[2]                         ? kUsualWeights
                                                : kLineWeights;
  }

  // In the tile, of the lattice that the pass knows.
  SHARED Axes known_spacing() const {
    Axes wider;
    for (int a = 0; a < kAxes; ++a) wider[a] = spacing[a] << (a == axis);
    return wider;
  }

  SHARED Axes in_tile(const Axes& at) const {
    Axes position;
    for (int a = 0; a < kAxes; ++a) position[a] = (a == axis ? 2 * at[a] + 1 : at[a]) * spacing[a];
    return position;
  }

  // Axes 0 and 1 together count the planes.
  SHARED Axes point_at(Index plane, Index row, Index point) const {
    const Index block = fresh[0] == 1 ? 0 : plane / fresh[1];
    return {{block, plane - block * fresh[1], row, point}};
  }
};

// Works out the geometry from each pass's axis. False if those, or the edge orders, do not suit the
// shape. Passes go from coarse to fine.
template <class Pass>
SHARED bool lay_out_passes(Pass* passes, int count, Axes lattice) {
  Axes spacing = {{1, 1, 1, 1}};
  for (int p = count - 1; p >= 0; --p) {
    PassShape& pass = passes[p];
    if (lattice[pass.axis] == 1) return false;
    pass.spacing = spacing;
    pass.fresh = lattice;
    pass.fresh[pass.axis] /= 2;
    lattice[pass.axis] -= pass.fresh[pass.axis];
    pass.known = lattice;
    spacing[pass.axis] *= 2;
    if (pass.edge_order >= lattice[pass.axis]) return false;
  }
  return true;
}

// How many passes, from the first, give every point whose indices are multiples of `steps`.
template <class Pass>
SHARED int passes_needed(const Pass* passes, int count, const Axes& steps) {
  while (count > 0 &&
         passes[count - 1].spacing[passes[count - 1].axis] < steps[passes[count - 1].axis])
    --count;
  return count;
}

}  // namespace spline
