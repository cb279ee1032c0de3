// What each set of axes would cost at one place of a tile, for the CPU and the GPU alike.
#pragma once

#include "spline/differences/task.hpp"

// The CPU builds this once for each instruction set, and those copies must stay apart.
namespace spline::differences {
namespace {

// A place along an axis that has one before it, if any has.
SHARED i64 draw_place(u32 sample, u32 axis, i64 length) {
  return length > 1 ? 1 + draw(sample, axis, i32(lesser<i64>(length - 1, 1 << 30))) : 0;
}

template <class Real>
SHARED void add_sample(const Task& task, u32 sample, Costs& costs) {
  const View& view = task.field.values;
  const Grid<Real> grid = task.grid<Real>();
  const i64 plane = draw_place(sample, 1, view.shape[0] * view.shape[1]);
  const i64 row = draw_place(sample, 2, view.shape[2]);
  const i64 column = draw_place(sample, 3, greater<i64>(view.shape[3] - kGroup + 1, 2)) - 1;
  const i64 pitch = view.strides[kRowAxis] / i64{sizeof(Real)};
  const int count = lesser<i64>(kGroup, view.shape[3] - 1);

  // A hole has the index 0, as have points outside the tile.
  i32 around[4][kGroup + 1], meets_hole[kGroup + 1] = {};
  for (int corner = 0; corner < 4; ++corner) {
    const i64 own_plane = plane - corner / 2, own_row = row - corner % 2;
    const bool exists = own_plane >= 0 && own_row >= 0;
    const Real* const values =
        exists ? address_in<Real>(view, own_plane, own_row, column) : nullptr;
    Real read[kGroup + 1];
    for (int i = 0; i <= kGroup; ++i)
      read[i] = exists && i <= count ? values[i * pitch] : grid.origin;
    for (int i = 0; i <= kGroup; ++i) {
      around[corner][i] = read[i] == read[i] ? grid.index_of(read[i]) : 0;
      meets_hole[i] |= read[i] != read[i];
    }
  }
  for (u32 axes = 0; axes < kAxisSets; ++axes) {
    // Across rows or planes, a hole repeats its neighbour and so costs little.
    const i32 skips_holes = axes > kAlongRow;
    u32 cost = 0;
    for (int i = 0; i < kGroup; ++i) {
      const i32 found = difference(
          axes, [&](int corner, int back) INLINED { return around[corner][i + 1 - back]; });
      const i32 is_skipped = (i >= count) | (skips_holes & (meets_hole[i] | meets_hole[i + 1]));
      cost += cost_of(float(found & (is_skipped - 1)));
    }
    costs.of[axes] += cost;
  }
}

}  // namespace
}  // namespace spline::differences
