// Fits the raster form's model to a sample of a tile, and gathers what tile/forms.cpp chooses by.
// A GPU's block and the CPU run this same code, and all its sums are of integers.
#pragma once

#include "common/crew.hpp"
#include "spline/fit.hpp"
#include "spline/raster/lane.hpp"

// The CPU builds this once for each instruction set, and those copies must stay apart.
namespace spline::raster {
namespace {

struct Point {
  i64 plane, row, column;
};

struct ProbeRoom {
  static constexpr int kMostSamples = 2048;
  // The pitch keeps the arrays in different sets of a cache.
  static constexpr int kPitch = kMostSamples + 16;

  Point points[kMostSamples];
  double values[kMostSamples];  // NaN where only holes were met.
  float indices[kPitch];
  // The terms, and last what they should add up to. A hole's are all 0.
  float terms[kTerms + 1][kPitch];
  i32 scaled[kTerms + 1][kPitch];
  Moments<kTerms> moments;
  int weights[kTerms];
  float real_weights[kTerms];
};

// An axis must be so long for a pattern along it to pay.
constexpr i64 kFewestForPattern = 8;

template <class Real>
class Prober {
 public:
  SHARED Prober(const ProbeTask& task, ProbeRoom& room, Probe& found)
      : task_(task),
        view_(task.field.values),
        grid_(task.grid<Real>()),
        planes_(view_.shape[0] * view_.shape[1]),
        count_(task.is_thorough ? clamped<i64>(view_.size() >> 7, 128, ProbeRoom::kMostSamples)
                                : clamped<i64>(view_.size() >> 10, 64, 512)),
        room_(room),
        found_(found) {}

  SHARED void run() {
    crew::share(count_, [&](int sample) { draw_point(sample); });
    const i64 samples = crew::sum(count_, [&](int sample) { return is_live(sample); });
    if (!task_.is_thorough) center_grid(samples);
    crew::share(count_, [&](int sample) {
      room_.indices[sample] = index_or(0, Real(room_.values[sample]));
    });
    const u32 middle = median(samples);
    crew::once([&] {
      found_ = {};
      found_.model = task_.model;
      found_.model.middle = middle;
      found_.origin = grid_.origin;
      found_.samples = samples;
    });
    if (samples == 0) return;
    crew::share(count_, [&](int sample) { take_terms(sample); });
    fit_weights();
    if (task_.is_thorough) return fit_shares();
    count_steps();
    for (int axis = 0; axis < kRowAxis; ++axis)
      if (view_.shape[axis] >= kFewestForPattern && (axis < 2 || planes_ < kFewestForPattern))
        compare_bends(axis);
  }

 private:
  // NaN outside the tile too.
  SHARED Real value_at(i64 plane, i64 row, i64 column) const {
    const bool exists = plane >= 0 && row >= 0 && u64(column) < u64(view_.shape[kRowAxis]);
    return exists ? *address_in<Real>(view_, plane, row, column) : not_a_number<Real>();
  }

  SHARED float index_or(float otherwise, Real value) const {
    return value == value ? float(grid_.index_of(value) - task_.model.first) : otherwise;
  }

  SHARED bool is_live(int sample) const { return room_.values[sample] == room_.values[sample]; }

  SHARED void draw_point(int sample) {
    constexpr u32 kMostTries = 12;
    Real value = not_a_number<Real>();
    for (u32 tries = 0; tries < kMostTries && value != value; ++tries) {
      const u32 own = sample + tries * ProbeRoom::kMostSamples;
      const Point at = room_.points[sample] = {draw(own, 1, planes_), draw(own, 2, view_.shape[2]),
                                               draw(own, 3, view_.shape[3])};
      value = value_at(at.plane, at.row, at.column);
    }
    room_.values[sample] = value;
  }

  // Of the indices. Unlike their mean, it is not led astray by a few large ones.
  SHARED u32 median(i64 samples) const {
    u32 found = 0;
    ROLLED
    for (int bit = lesser<int>(bit_length(task_.model.span), kSpanBits); bit-- > 0;) {
      const float next = float(found | 1 << bit);
      const i64 above = crew::sum(count_, [&](int one) { return room_.indices[one] >= next; });
      if (2 * above > samples) found |= 1 << bit;
    }
    return found;
  }

  // A calm background flickers between two points unless it lies near one. So this moves the origin
  // by the mean error a few times, and keeps that if it has gone further than chance would take it.
  SHARED void center_grid(i64 samples) {
    constexpr int kUnits = 1024;
    const Grid<Real> given = grid_;
    i64 moved = 0;
    ROLLED
    for (int turn = 0; turn < 4 && samples >= 256; ++turn) {
      const i64 errors = crew::sum(count_, [&](int sample) INLINED {
        const Real steps = given.steps_to(Real(room_.values[sample])) - Real(moved) / kUnits;
        return steps == steps ? i32((steps - nearest<Real>(steps)) * kUnits) : 0;
      });
      moved = clamped<i64>(moved + errors / samples, -kUnits / 2 + 8, kUnits / 2 - 8);
    }
    const Real move = Real(moved) / kUnits * given.step;
    if (moved > kUnits / 6 || moved < -kUnits / 6)
      grid_.origin += task_.field.is_whole ? Real(i64(move)) : move;
  }

  // Much as a Lane has them.
  OUT_OF_LINE Neighbours<float> around(const Point& at) const {
    const auto near = [&](int back, int up, int left) INLINED {
      return value_at(at.plane - back, at.row - up, at.column - left);
    };
    const Real north = near(0, 1, 0), behind = near(1, 0, 0);
    Neighbours<float> own;
    own.west = index_or(index_or(index_or(found_.model.middle, behind), north), near(0, 0, 1));
    own.far_west = index_or(own.west, near(0, 0, 2));
    own.north = index_or(own.west, north);
    own.north_west = index_or(own.north, near(0, 1, 1));
    own.north_east = index_or(own.north, near(0, 1, -1));
    own.behind = index_or(own.west, behind);
    own.behind_west = index_or(own.behind, near(1, 0, 1));
    own.behind_north = index_or(own.behind, near(1, 1, 0));
    own.behind_north_west = index_or(own.behind_north, near(1, 1, 1));
    return own;
  }

  SHARED void take_terms(int sample) {
    const bool exists = is_live(sample);
    const Neighbours<float> own = around(room_.points[sample]);
    own.terms(found_.model.middle, true,
              [&](int k, float term) INLINED { room_.terms[k][sample] = exists ? term : 0; });
    room_.terms[kTerms][sample] = exists ? room_.indices[sample] - own.west : 0;
  }

  // With the latest weights.
  SHARED float error_of(int sample) const {
    float error = room_.terms[kTerms][sample];
    UNROLLED
    for (int k = 0; k < kTerms; ++k) error -= room_.real_weights[k] * room_.terms[k][sample];
    return error;
  }

  // Least squares on the first samples, each divided by its size_of().
  template <class SizeOf>
  SHARED void solve(int count, SizeOf size_of) {
    crew::share(count, [&](int sample) INLINED {
      const float scale = kEquationSize / size_of(sample);
      UNROLLED
      for (int k = 0; k <= kTerms; ++k)
        room_.scaled[k][sample] = i32(clamped(room_.terms[k][sample] * scale, -0x1p24f, 0x1p24f));
    });
    crew::share((kTerms + 1) * (kTerms + 1), [&](int cell) {
      const int i = cell / (kTerms + 1), j = cell % (kTerms + 1);
      if (j > i) return;
      i64 sum = 0;
      for (int sample = 0; sample < count; ++sample)
        sum += i64{room_.scaled[i][sample]} * room_.scaled[j][sample];
      room_.moments.of[i][j] = sum;
    });
    crew::once([&] {
      room_.moments.solve(Index(lesser<i64>(view_.size(), 1 << 30)), kWeightUnit, kTerms,
                          {0, 20, 0, 0}, room_.weights, room_.real_weights);
    });
  }

  // A code's cost grows only with the logarithm of its error. So each turn scales the samples by
  // their errors in the turn before. Two plain models go first: the middle index, which suits
  // noise, and the value before, which suits jumps.
  SHARED void fit_weights() {
    const int turns = task_.is_thorough ? 3 : 2;
    const Predictor predictor(found_.model, true);
    i64 least_cost = 0;
    ROLLED
    for (int turn = -1; turn <= turns; ++turn) {
      const bool is_plain = turn <= 0;
      crew::share(is_plain ? kTerms : 0, [&](int k) {
        room_.real_weights[k] = turn < 0 && k == 0;
        room_.weights[k] = turn < 0 && k == 0 ? kWeightUnit : 0;
      });
      const i64 both = crew::sum(count_, [&](int sample) INLINED {
        const float index = room_.indices[sample];
        const float guess = nearest<float>(predictor.settle(index - error_of(sample)));
        const float code = predictor.code_of(index, guess);
        return room_.values[sample] == room_.values[sample] ? cost_of(code) << 12 | u32{code != 0}
                                                            : 0;
      });
      // Weights blur the peaks that a plain model may have, so they must gain more than chance.
      const i64 cost = (both >> 12) - (is_plain ? (both >> 12) / 64 + 256 * kTerms : 0);
      if (turn < 0 || cost < least_cost) {
        least_cost = cost;
        crew::once([&] {
          found_.cost = both >> 12, found_.misses = both % (1 << 12);
          for (int k = 0; k < kTerms; ++k) found_.model.weights[k] = room_.weights[k];
        });
      }
      if (turn < 0 || turn == turns) continue;
      const float share = turn == 0 ? 0.25f : 0.05f;
      solve(count_, [&](int sample) INLINED {
        float near = 0;
        UNROLLED
        for (int k = 1; k <= 4; ++k) near += absolute(room_.terms[k][sample]);
        return 1 + absolute(error_of(sample)) + share * near;
      });
    }
  }

  // Finds how well the size of each neighbour's error foretells that of a value's own.
  SHARED void fit_shares() {
    const Predictor predictor(found_.model, true);
    const int count = count_ / 2;
    crew::share(count, [&](int sample) {
      const Point at = room_.points[sample];
      const auto error_or = [&](float otherwise, int back, int up, int left) {
        const Point near{at.plane - back, at.row - up, at.column - left};
        const Real value = value_at(near.plane, near.row, near.column);
        if (value != value) return otherwise;
        return absolute(index_or(0, value) - predictor.predict(around(near)));
      };
      const float west = error_or(0, 0, 0, 1),
                  recent = 0.6f * west + 0.4f * error_or(west, 0, 0, 2);
      const float sides = 0.5f * (error_or(recent, 0, 1, 1) + error_or(recent, 0, 1, -1));
      const float sizes[] = {recent, error_or(recent, 0, 1, 0), sides, error_or(recent, 1, 0, 0),
                             around(at).slope()};
      const bool exists = is_live(sample);
      for (int k = 0; k < kTerms; ++k)
        room_.terms[k][sample] = !exists        ? 0
                                 : k < kShares  ? cost_of(sizes[k])
                                 : k == kShares ? 2048
                                                : 0;
      room_.terms[kTerms][sample] = cost_of(error_or(0, 0, 0, 0));
    });
    solve(count, [](int) INLINED { return 256.0f; });
    crew::once([&] {
      // A little of each guards against a sample's noise.
      constexpr int kPrior[kShares] = {96, 24, 24, 8, 8};
      int total = 0;
      for (int k = 0; k < kShares; ++k)
        total += room_.weights[k] = greater(room_.weights[k], 0) + kPrior[k];
      for (int k = 0; k < kShares; ++k)
        found_.model.shares[k] = (room_.weights[k] * kShareUnit + total / 2) / total;
    });
  }

  SHARED void count_steps() {
    const Real fine = Real(task_.fine * task_.step);
    const i64 both = crew::sum(count_, [&](int sample) {
      const auto [plane, row, column] = room_.points[sample];
      const Real gap = absolute(value_at(plane, row, column) - value_at(plane, row, column - 1));
      return gap >= fine ? 1 << 12 : gap > 0 ? 1 : 0;
    });
    crew::once([&] { found_.fine = both % (1 << 12), found_.coarse = both >> 12; });
  }

  SHARED void compare_bends(int axis) {
    const i64 inner = view_.shape[1], length = view_.shape[axis];
    const Real per_unit = 4 / grid_.step;
    const auto bend = [&](const Point& at) {
      const auto near = [&](int move) { return value_at(at.plane, at.row, at.column + move); };
      return ((near(-1) - near(0)) + (near(1) - near(0))) * per_unit;
    };
    const i64 both = crew::sum(count_ / 2, [&](int sample) {
      const Point at = room_.points[sample];
      // About half of the axis away. At one fixed distance, a cycle would pass for a pattern.
      const i64 far = length / 2 - length / 8 + draw(sample, 0, length / 8 * 2 + 1);
      Point moved = at;
      if (axis == 0) moved.plane = (at.plane + far * inner) % planes_;
      if (axis == 1) moved.plane = at.plane - at.plane % inner + (at.plane + far) % inner;
      if (axis == 2) moved.row = (at.row + far) % view_.shape[2];
      const Real own = bend(at), change = own - bend(moved);
      return change == change ? i64{cost_of(own)} << 32 | cost_of(change) : 0;
    });
    crew::once([&] { found_.bends[axis] = both >> 32, found_.moved_bends[axis] = u32(both); });
  }

  const ProbeTask& task_;
  const View& view_;
  Grid<Real> grid_;
  const i64 planes_;
  const int count_;
  ProbeRoom& room_;
  Probe& found_;
};

}  // namespace
}  // namespace spline::raster
