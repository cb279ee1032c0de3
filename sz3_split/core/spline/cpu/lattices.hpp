// Where the CPU keeps the points that are known so far.
//
// Rows are dense, so that vectors can run along them. A pass across the rows writes its fresh rows
// between the known ones, where room has been left for them. Only a pass along the rows copies what
// it knows, into the other of two arrays. The last pass writes to the tile itself.
#pragma once

#include <algorithm>

#include "common/memory.hpp"
#include "common/reals.hpp"
#include "spline/interpolation.hpp"
#include "spline/tasks.hpp"
#include "tile/cpu/sweeps.hpp"

namespace spline::ISA {

// Loops along a row run on to a multiple of two vectors, and so up to this far past its end.
constexpr int kOvershoot = 32;

inline Axes axes_of(const i64 (&numbers)[kAxes]) {
  return {{numbers[0], numbers[1], numbers[2], numbers[3]}};
}

// A view with dense rows. If its own are not, this is a copy.
template <class Real>
class Rows {
 public:
  explicit Rows(const View& view) : own_(view), view_(view) {
    if (own_.strides[kRowAxis] == sizeof(Real)) return;
    copy_ = Buffer(host_memory(), own_.size() * sizeof(Real));
    view_ = own_.dense_at(copy_.data(), sizeof(Real));
  }

  Axes shape() const { return axes_of(view_.shape); }

  Lattice<Real> lattice() const {
    Lattice<Real> lattice{reinterpret_cast<Real*>(view_.data), {}};
    for (int a = 0; a < kAxes; ++a) lattice.strides[a] = view_.strides[a] / i64{sizeof(Real)};
    return lattice;
  }

  void load() const {
    if (copy_.data()) ::ISA::copy(sizeof(Real), {view_, own_});
  }

  void store() const {
    if (copy_.data()) ::ISA::copy(sizeof(Real), {own_, view_});
  }

 private:
  View own_, view_;
  Buffer copy_;
};

template <class Real>
class Lattices {
 public:
  // Lattice p is what pass p knows, for each of the first `count` passes.
  template <class Pass>
  Lattices(const Pass* passes, int count, Real origin, Workspace& workspace) {
    Index sizes[2] = {kOvershoot, kOvershoot};
    int arrays[kMostPasses];
    Axes spacing{}, strides{};
    for (int p = count - 1, array = 0; p >= 0; --p) {
      const PassShape& pass = passes[p];
      if (p == count - 1 || pass.axis == kRowAxis) {
        // An odd number of cache lines keeps rows from competing for the same sets.
        const Index lines = ceil_div(pass.known[kRowAxis] + kOvershoot + kTaps, 16) | 1;
        spacing = pass.known_spacing();
        strides = strides_of(pass.known, 16 * lines);
        if (strides[1] % 32 == 0) strides[0] = (strides[1] += 16) * pass.known[1];
        array ^= 1;
        sizes[array] = std::max(sizes[array], strides[0] * pass.known[0]);
      }
      arrays[p] = array;
      for (int a = 0; a < kAxes; ++a)
        known_[p].strides[a] = strides[a] * (pass.known_spacing()[a] / spacing[a]);
    }
    Real* const memory[] = {workspace.take<Real>(sizes[0]), workspace.take<Real>(sizes[1])};
    for (int p = 0; p < count; ++p) known_[p].values = memory[arrays[p]];
    if (count > 0) *known_[0].values = origin;
  }

  const Lattice<Real>& known(int p) const { return known_[p]; }

 private:
  Lattice<Real> known_[kMostPasses];
};

// Gives each known row the points past its ends that a pass will read.
template <class Real>
void extend_rows(const PassShape& pass, const Lattice<Real>& known) {
  const int order = pass.axis == kRowAxis ? pass.edge_order : 0;
  for (Index block = 0; block < pass.known[0]; ++block) {
    for (Index plane = 0; plane < pass.known[1]; ++plane) {
      for (Index row = 0; row < pass.known[2]; ++row) {
        Real* const first = known.at({{block, plane, row, 0}});
        extend_row<2>(first, -1, order);
        extend_row<3>(first + pass.known[kRowAxis] - 1, 1, order);
      }
    }
  }
}

}  // namespace spline::ISA
