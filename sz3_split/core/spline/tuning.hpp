// What the spline encoder chooses, for the CPU and the GPU alike. Every choice comes from a fixed
// sample, and samples are added up as integers, so that the order of the sums cannot matter.
#pragma once

#include "spline/header.hpp"
#include "spline/interpolation.hpp"
#include "spline/tallies.hpp"
#include "spline/tasks.hpp"

namespace spline {

SHARED Axes draw_point(u32 sample, const Axes& shape) {
  Axes at;
  for (int a = 0; a < kAxes; ++a) at[a] = draw(sample, a, shape[a]);
  return at;
}

// The values to encode. A hole is NaN.
template <class Real>
struct Source {
  const Real* values;
  Axes shape, strides;

  SHARED Real at(const Axes& position) const { return values[offset_of(position, strides)]; }
};

// What the encoder is to keep, and how it is to go about it.
template <class Real>
struct Aim {
  Real limit;  // An error that rounds to less than this is within the bound.
  Real step;   // The step that was asked for, or 0.
  Real low, high;
  bool is_whole;
  Style style;

  SHARED explicit Aim(const EncodeTask& task)
      : step(Real(lesser(task.step, double(Traits<Real>::kLargest)))),
        low(Real(task.field.low)),
        high(Real(task.field.high)),
        is_whole(task.field.is_whole),
        style(task.style) {
    const double most = is_whole ? largest_code<Real>() / 2 : Traits<Real>::kLargest;
    const Real near = Real(lesser(task.bound, most));
    limit = is_whole            ? near + Real(0.25)
            : near > task.bound ? bit_cast<Real>(bits_of(near) - 1)
                                : near;
  }
};

// A hole has no value to aim at. But finer passes will predict real values from it, so it stands in
// for their mean. near(axis, move) is the value so far away, or NaN past the tile's ends.
template <class Real, class T, class Near>
SHARED T stand_in(const PassShape& pass, Near near) {
  T sum{}, count{};
  UNROLLED
  for (int a = 0; a < kAxes; ++a) {
    if (pass.spacing[a] == 1) continue;
    const T sides[] = {near(a, -(pass.spacing[a] / 2)), near(a, pass.spacing[a] / 2)};
    for (const T& value : sides) {
      sum += value == value ? value / (2 * kAxes) : T{};
      count += value == value ? T{} + 1 : T{};
    }
  }
  return sum * (Real(2 * kAxes) / count);
}

constexpr int kStepSamples = 64;

template <class Real>
constexpr Real kFinestStep = 8 * kSmallestNormal<Real>;

// Twice the bound, less what rounding to the type may add to an error. `sample` gives the values.
template <class Real, class Sample>
SHARED Real largest_step(const Aim<Real>& aim, Sample sample) {
  const Real limit = aim.limit;
  if (aim.is_whole) return 2 * nearest<Real>(limit) + 1;
  constexpr Real kLargest = Traits<Real>::kLargest;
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
  return greater(greater(step, count ? finest : 0), kFinestStep<Real>);
}

template <class Real, class Sample>
SHARED Real choose_step(const Aim<Real>& aim, Sample sample) {
  const Real largest = largest_step(aim, sample);
  return aim.step > 0 ? clamped<Real>(aim.step, aim.is_whole ? 1 : kFinestStep<Real>, largest)
                      : largest;
}

// The first value, or for a hole the first sample that is none.
template <class Real, class Sample>
SHARED Real choose_origin(const Source<Real>& tile, const Aim<Real>& aim, Sample sample) {
  Real origin = tile.values[0];
  for (int s = 0; s < kStepSamples && origin != origin; ++s) origin = sample(s);
  return origin == origin ? origin : clamped<Real>(0, aim.low, aim.high);
}

// A sample's vote on whether its tile is level: for if it is within the bound of the next value in
// its row, and otherwise against. A hole has none. The tile is level unless the sum is below 0.
template <class Real>
SHARED int level_vote_at(const Source<Real>& tile, const Aim<Real>& aim, u32 sample) {
  Axes at = draw_point(sample, tile.shape);
  const Real value = tile.at(at);
  at[kRowAxis] = lesser<Index>(at[kRowAxis] + 1, tile.shape[kRowAxis] - 1);
  const Real distance = absolute(tile.at(at) - value);
  return distance < aim.limit ? 3 : distance >= aim.limit ? -5 : 0;
}

// A mean cost over samples that met no hole.
struct Roughness {
  u32 costs, count;

  // In 65536ths of a bit.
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
template <class Real>
SHARED Roughness roughness_at(const Source<Real>& tile, Real per_step, const Probe& probe) {
  const auto line = [&](Index k) { return tile.values[probe.known_offset(k)]; };
  const Real error = tile.values[probe.fresh_offset()] -
                     cubic_at<Real>(line, probe.known, probe.i, probe.known > 2);
  if (error != error) return {0, 0};
  return {cost_of(error * per_step), 1};
}

// Orders the passes so that the finer each is, the smoother its axis. `roughness` holds each axis's
// halvings, finest first, one axis after another.
//
// Where a pass interpolates the original values to well within a step, what it has to code is the
// error of the points that it knows. Then it pays to give the passes before it a smaller step.
SHARED void plan_passes(Schedule& schedule, const Roughness* roughness, Style style) {
  const float smooth = style.minds_rms ? 0x1.8p16f : 0x1p15f;
  const float growth = style.minds_rms ? 0.17f : 0.105f, most = style.minds_rms ? 4 : 2;
  int next[kAxes], end[kAxes];
  for (int a = 0; a < kAxes; ++a) {
    next[a] = a ? end[a - 1] : 0;
    end[a] = next[a] + halvings(schedule.shape[a]);
  }
  // Where the samples have missed all that there is, this makes the axes take turns.
  const auto score = [&](int a) {
    return roughness[next[a]].mean() + (128u << 2 * lesser(next[a] - (a ? end[a - 1] : 0), 8));
  };
  float divisor = 1;
  for (int p = schedule.pass_count - 1; p >= 0; --p) {
    int best = -1;
    for (int a = kAxes - 1; a >= 0; --a)
      if (next[a] < end[a] && (best < 0 || score(a) < score(best))) best = a;
    Pass& pass = schedule.passes[p] = {};
    pass.axis = best;
    pass.step_divisor = int(kDivisorUnit * (divisor - 1) + 0.5f);
    const float smoothness = greater(1 - float(roughness[next[best]++].mean()) / smooth, 0.0f);
    divisor = lesser(divisor * (1 + growth * smoothness), most);
  }
  schedule.lay_out();
}

// The costs of the three edge orders.
struct EdgeCosts {
  u32 of[3];
};

// A pass of fewer points is not worth any choice.
constexpr Index kFewestPointsToTune = 512;

SHARED int edge_samples(const Pass& pass) {
  const Index points = volume(pass.fresh);
  return pass.known[pass.axis] < 2 || points < kFewestPointsToTune
             ? 0
             : int(clamped<Index>(points >> 9, 8, 64));
}

// Tries each order on a fresh point at one end of a line of the `known` lattice.
template <class Real>
SHARED EdgeCosts edge_costs_at(const Source<Real>& tile, const Pass& pass, const Real* known,
                               const Axes& strides, Real per_step, u32 sample) {
  const Index length = pass.known[pass.axis], i = sample & 1 ? pass.fresh[pass.axis] - 1 : 0;
  Axes point = draw_point(sample, pass.fresh);
  point[pass.axis] = i;
  const Real value = tile.at(pass.in_tile(point));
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

}  // namespace spline
