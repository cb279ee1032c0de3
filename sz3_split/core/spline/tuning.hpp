// What the spline encoder chooses, for the CPU and the GPU alike. Every choice comes from a fixed
// sample, and samples are added up as integers, so that the order of the sums cannot matter.
#pragma once

#include "spline/header.hpp"

namespace spline {

// A number below `limit`, the same for a sample and a purpose wherever it is drawn.
SHARED Index draw(u32 sample, u32 purpose, Index limit) {
  u32 hash = (4 * sample + purpose + 1) * 0x9E3779B1u;
  hash = (hash ^ hash >> 15) * 0x85EBCA77u;
  return Index(u64(hash >> 8) * u64(limit) >> 24);
}

SHARED Axes draw_point(u32 sample, const Axes& shape) {
  Axes at;
  for (int a = 0; a < kAxes; ++a) at[a] = draw(sample, a, shape[a]);
  return at;
}

// About the bits, in 256ths, of an error of so many steps.
template <class Real>
SHARED u32 cost_of(Real steps) {
  return log_size(float(lesser(absolute(steps), Real(0x1p60))));
}

// The values to encode. A hole reads as NaN.
template <class Value>
struct Tile {
  using Real = RealOf<Value>;

  const Real* values;
  bool holes;
  Axes shape, strides;

  SHARED Real at(Index offset) const { return values[offset]; }

  // What a pass aims at for a fresh point. A hole has no aim, unless finer passes will predict
  // values from it: then it stands in for those.
  SHARED Real target(const Pass& pass, const Axes& point) const {
    const Axes position = pass.in_tile(point);
    const Index offset = offset_of(position, strides);
    if (values[offset] == values[offset]) return values[offset];
    Real sum = 0;
    int count = 0;
    for (int a = 0; a < kAxes; ++a) {
      const Index reach = pass.spacing[a] / 2;
      for (Index move = -reach; reach && move <= reach; move += 2 * reach) {
        const Index there = offset + move * strides[a];
        if (position[a] + move < 0 || position[a] + move >= shape[a] ||
            values[there] != values[there])
          continue;
        sum += Real(values[there]) / (2 * kAxes);
        ++count;
      }
    }
    if (count == 0) return not_a_number<Real>();
    const Real largest = Ieee<Real>::kLargest;
    return Predictor<Value>::settle(
        clamped(sum * (Real(2 * kAxes) / Real(count)), -largest, largest));
  }

  // The raw bits of an escape.
  SHARED WordOf<Real> exact_bits(const Pass& pass, Index cell, int colour) const {
    const Index row = cell / pass.row_cells;
    Axes point = pass.row_at(row);
    point[kRowAxis] = 2 * (cell - row * pass.row_cells) + (colour ^ row_parity(point));
    const Real value = target(pass, point);
    return value == value ? bits_of(value) : 0;
  }
};

template <class Value>
SHARED RealOf<Value> error_limit(double bound) {
  using Real = RealOf<Value>;
  if (Kind<Value>::kWhole)
    return Real(lesser(bound, double(largest_code<Real>()) / 2)) + Real(0.25);
  const Real near = Real(lesser(bound, double(Ieee<Real>::kLargest)));
  return near > bound ? bit_cast<Real>(bits_of(near) - 1) : near;
}

constexpr int kStepSamples = 64;

// Twice the bound, less what rounding to the type may add to an error. `sample` gives the values.
template <class Value, class Sample>
SHARED RealOf<Value> choose_step(RealOf<Value> limit, Sample sample) {
  using Real = RealOf<Value>;
  if (Kind<Value>::kWhole) return 2 * nearest(limit) + 1;
  constexpr Real kLargest = Ieee<Real>::kLargest;
  Real finest = kLargest, margins = 0;
  int count = 0;
  for (int s = 0; s < kStepSamples; ++s) {
    const Real size = absolute(sample(s));
    if (!(size > 0)) continue;
    const Real ulp = size - bit_cast<Real>(bits_of(size) - 1);
    finest = lesser(finest, ulp);
    margins += ulp < limit ? ulp / limit : 1;
    ++count;
  }
  const Real margin = count ? 2 * margins / Real(count) : 0;
  const Real step = lesser(limit, kLargest / 4) * (2 - clamped(margin, Real(0x1p-10), Real(1)));
  // A step below the spacing of the values would only spend bits.
  return greater(greater(step, count ? finest : 0), 8 * Ieee<Real>::kSmallestNormal);
}

// The first value, or for a hole the first sample that is none.
template <class Value, class Sample>
SHARED RealOf<Value> choose_origin(const Tile<Value>& tile, Sample sample) {
  RealOf<Value> origin = tile.at(0);
  for (int s = 0; s < kStepSamples && origin != origin; ++s) origin = sample(s);
  return origin == origin ? origin : 0;
}

// A mean cost over samples that met no hole.
struct Roughness {
  u32 costs, count;

  SHARED u32 mean() const { return count ? u32((u64{costs} << 8) / count) : 0; }
};

constexpr int kMostProbes = 384;

SHARED int roughness_samples(const Axes& shape, int halving) {
  const int finest = int(clamped<Index>(volume(shape) >> 10, 24, kMostProbes));
  return greater(finest >> lesser(halving, 8), 8);
}

template <class Real, class Line>
SHARED Real cubic_at(Line line, Index length, Index i, int order) {
  const Real inner = line(i) + tap(line, length, i + 1, order);
  const Real outer = tap(line, length, i - 1, order) + tap(line, length, i + 2, order);
  return Real(0.5) * inner - Real(0.0625) * (outer - inner);
}

// A line of known points along an axis that has been halved so many times, and one fresh point.
struct Probe {
  Index first, stride, known, i;

  Probe() = default;
  SHARED Probe(const Axes& shape, const Axes& strides, int axis, int halving, u32 sample) {
    const Index points = ((shape[axis] - 1) >> halving) + 1;
    known = points - points / 2;
    i = draw(sample, axis, points / 2);
    stride = strides[axis] << halving;
    first = 0;
    for (int a = 0; a < kAxes; ++a)
      if (a != axis && shape[a] > 1) first += draw(sample, a, shape[a]) * strides[a];
  }

  SHARED Index known_offset(Index k) const { return first + 2 * k * stride; }
  SHARED Index fresh_offset() const { return known_offset(i) + stride; }
};

// How badly the line interpolates there.
template <class Value>
SHARED Roughness roughness_at(const Tile<Value>& tile, RealOf<Value> per_step, const Probe& probe) {
  using Real = RealOf<Value>;
  const auto line = [&](Index k) { return tile.at(probe.known_offset(k)); };
  const Real error =
      tile.at(probe.fresh_offset()) - cubic_at<Real>(line, probe.known, probe.i, probe.known > 2);
  if (error != error) return {0, 0};
  return {cost_of(error * per_step), 1};
}

// Orders the passes so that the finer each is, the smoother its axis. `roughness` holds each axis's
// halvings, finest first, one axis after another.
SHARED void order_passes(Schedule& schedule, const Roughness* roughness) {
  int next[kAxes], end[kAxes];
  for (int a = 0; a < kAxes; ++a) {
    next[a] = a ? end[a - 1] : 0;
    end[a] = next[a] + halvings(schedule.shape[a]);
  }
  for (int p = schedule.pass_count - 1; p >= 0; --p) {
    int best = -1;
    for (int a = kAxes - 1; a >= 0; --a)
      if (next[a] < end[a] &&
          (best < 0 || roughness[next[a]].mean() < roughness[next[best]].mean()))
        best = a;
    schedule.passes[p] = {};
    schedule.passes[p].axis = best;
    ++next[best];
  }
  schedule.lay_out();
}

// The costs of the three edge orders.
struct EdgeCosts {
  u32 of[3];
};

SHARED int edge_samples(const Pass& pass) {
  const Index points = volume(pass.fresh);
  return pass.known[pass.axis] < 2 || points < 32 ? 0 : int(clamped<Index>(points >> 9, 8, 64));
}

// Tries each order on a fresh point at one end of a line of the `known` lattice.
template <class Value>
SHARED EdgeCosts edge_costs_at(const Tile<Value>& tile, const Pass& pass,
                               const RealOf<Value>* known, const Axes& strides,
                               RealOf<Value> per_step, u32 sample) {
  using Real = RealOf<Value>;
  const Index length = pass.known[pass.axis], i = sample & 1 ? pass.fresh[pass.axis] - 1 : 0;
  Axes point = draw_point(sample, pass.fresh);
  point[pass.axis] = i;
  const Real value = tile.at(offset_of(pass.in_tile(point), tile.strides));
  point[pass.axis] = 0;
  const Real* first = known + offset_of(point, strides);
  const auto line = [&](Index k) { return first[k * strides[pass.axis]]; };
  EdgeCosts costs;
  for (int order = 0; order < 3; ++order) {
    const int possible = int(lesser<Index>(order, length - 1));
    costs.of[order] = cost_of((value - cubic_at<Real>(line, length, i, possible)) * per_step);
  }
  return costs;
}

SHARED int choose_edge_order(const EdgeCosts& costs) {
  const int lower = costs.of[1] < costs.of[0];
  return costs.of[2] < costs.of[lower] ? 2 : lower;
}

// Weights are fitted to pieces of rows, which suits vectors and caches.
constexpr int kPiece = 16;
constexpr int kMostPieces = 96;

struct Pieces {
  Index per_row, all;
  int count;

  SHARED Pieces(Index rows, Index row_length)
      : per_row(ceil_div(row_length, kPiece)), all(rows * per_row) {
    constexpr Index kFewestPoints = 512;
    const Index wanted = lesser(clamped<Index>(all / 32, 8, kMostPieces), all);
    count = rows * row_length < kFewestPoints ? 0 : int(wanted);
  }

  // One from each of `count` equal stretches of the pass.
  SHARED Axes start(const Pass& pass, int piece, Index& row) const {
    const Index index = Index((i64{all} * piece + draw(piece, 0, all)) / count);
    row = index / per_row;
    Axes at = pass.row_at(row);
    at[kRowAxis] = (index - row * per_row) * kPiece;
    return at;
  }
};

constexpr int kEquationSize = 1 << 12;

// One equation of a least-squares fit, void if it holds NaN: the terms that should add up to the
// last. It is scaled to about unit size, since a code's cost grows only with the logarithm of its
// error.
template <int kTerms>
struct Equation {
  i32 terms[kTerms + 1];  // At most kEquationSize.

  template <class Real>
  SHARED static Equation from(const Real (&steps)[kTerms + 1]) {
    Real size = 8 + 2 * absolute(steps[kTerms]);
    for (int k = 0; k < kTerms; ++k) size += absolute(steps[k]);
    const bool usable = size < Real(0x1p100);
    const Real scale = kEquationSize / size;
    Equation equation;
    for (int k = 0; k <= kTerms; ++k)
      equation.terms[k] = i32(usable ? nearest(steps[k] * scale) : 0);
    return equation;
  }
};

template <class Real>
SHARED Equation<kWeights> weight_equation(const Features<Real>& at, Real bend, Real value,
                                          Real per_step) {
  const Real steps[] = {at.near * per_step, (at.far - 3 * at.near) * per_step, bend * per_step,
                        ((value - Real(0.5) * at.inner) + Real(0.0625) * at.near) * per_step};
  return Equation<kWeights>::from(steps);
}

template <class Real>
SHARED Equation<kNeighbourWeights> neighbour_equation(const Axes& fresh,
                                                      const Neighbours<Real>& black,
                                                      Real error_in_steps) {
  const Real steps[] = {Real(fresh[1] > 1) * black.sums[0], Real(fresh[2] > 1) * black.sums[1],
                        black.sums[2], error_in_steps};
  return Equation<kNeighbourWeights>::from(steps);
}

// The weights that are kept for any gain. The last costs time too.
constexpr int kCoreWeights = 2;

// The sums of the products of the equations' terms. Only j <= i is filled.
template <int kTerms>
struct Moments {
  i64 of[kTerms + 1][kTerms + 1];

  // Leaves the weights 0 unless they should save more bits on `points` than they cost to store.
  // Those past the `core` must also be worth their time.
  SHARED void solve(Index points, int unit, int core, int (&weights)[kTerms]) const {
    double matrix[kTerms + 1][kTerms + 1], solution[kTerms];
    for (int i = 0; i <= kTerms; ++i)
      for (int j = 0; j <= i; ++j) matrix[i][j] = double(of[i][j]);
    // The ridge keeps a term that is absent, or a copy of another, from running away.
    for (int i = 0; i < kTerms; ++i) matrix[i][i] += matrix[i][i] * 0x1p-12 + 16;
    double left[kTerms + 1];  // The squared error after so many terms.
    for (int k = 0; k < kTerms; ++k) {
      left[k] = matrix[kTerms][kTerms];
      for (int i = k + 1; i <= kTerms; ++i) {
        const double factor = matrix[i][k] / matrix[k][k];
        for (int j = k + 1; j <= i; ++j) matrix[i][j] -= factor * matrix[j][k];
      }
    }
    left[kTerms] = matrix[kTerms][kTerms];
    // As shares of the squared error: a set of weights costs about 30 bits.
    const double needed = 45 / double(points), for_time = 0.01;
    int used = left[core] - left[kTerms] > (needed + for_time) * left[kTerms] ? kTerms : core;
    if (left[0] - left[used] <= needed * left[used]) used = 0;
    for (int k = kTerms - 1; k >= 0; --k) {
      double rest = matrix[kTerms][k];
      for (int i = k + 1; i < kTerms; ++i) rest -= matrix[i][k] * solution[i];
      const double largest = kLargestWeight;
      weights[k] =
          k < used ? int(nearest(clamped(rest / matrix[k][k] * unit, -largest, largest))) : 0;
      solution[k] = double(weights[k]) / unit;
    }
  }
};

}  // namespace spline
