// How one block gathers the samples from which spline/tuning.hpp and spline/fit.hpp choose. Every
// thread of the block must call these functions.
#pragma once

#include "spline/gpu/stencil.hpp"

namespace spline {

DEVICE Source<Real> source_of(const TileTask& tile) {
  const View& view = tile.task.field.values;
  return {as_array<const Real>(view.data), shape_of(view), strides_of(view)};
}

// Chooses the step, the origin and the passes.
DEVICE void plan_tile(const TileTask& task, Header<Real>& header) {
  __shared__ Schedule schedule;
  __shared__ Real samples[kStepSamples], step;
  __shared__ Roughness roughness[kMostPasses];
  const Source<Real> tile = source_of(task);
  if (threadIdx.x < kStepSamples)
    samples[threadIdx.x] = tile.at(draw_point(threadIdx.x, tile.shape));
  clear_together(roughness);
  clear_together(schedule);
  if (threadIdx.x == 0) {
    const Aim<Real> aim(task.task);
    const auto sample = [&](int s) { return samples[s]; };
    header.step = step = choose_step(aim, sample);
    origin_of(task) = header.origin = choose_origin(tile, aim, sample);
    schedule.start(tile.shape);
  }
  __syncthreads();
  // Each halving starts at another team, since most have few samples.
  for (int axis = 0, index = 0; axis < kAxes; ++axis) {
    for (int halving = 0; halving < halvings(tile.shape.pick(axis)); ++halving, ++index) {
      const int wanted = roughness_samples(tile.shape, halving);
      for (int s = (threadIdx.x + index * kLanes) % kThreads; s < wanted; s += kThreads) {
        const Roughness one =
            roughness_at(tile, 1 / step, Probe(tile.shape, tile.strides, axis, halving, s));
        atomicAdd(&roughness[index].costs, one.costs);
        atomicAdd(&roughness[index].count, one.count);
      }
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) plan_passes(schedule, roughness, task.task.style);
  __syncthreads();
  copy_together(schedule, header.schedule);
}

DEVICE void choose_edge(const TileTask& task, Pass& pass, Real per_step) {
  __shared__ EdgeCosts sums;
  clear_together(sums);
  if (int(threadIdx.x) < edge_samples(pass)) {
    const Known known(pass, task);
    const EdgeCosts costs =
        edge_costs_at(source_of(task), pass, known.values, known.strides, per_step, threadIdx.x);
    for (int order = 0; order < 3; ++order) atomicAdd(&sums.of[order], costs.of[order]);
  }
  __syncthreads();
  if (threadIdx.x == 0) pass.edge_order = choose_edge_order(sums);
  __syncthreads();
}

// Adds up so many equations, and lets the first thread call solve(their moments).
template <int kTerms, class EquationOf, class Solve>
DEVICE void fit(int count, EquationOf equation_of, Solve solve) {
  __shared__ Moments<kTerms> moments;
  clear_together(moments);
  i32 sums[kTerms + 1][kTerms + 1] = {};
#pragma unroll 4
  for (int index = threadIdx.x; index < count; index += kThreads) {
    const Equation<kTerms> equation = equation_of(index);
#pragma unroll
    for (int i = 0; i <= kTerms; ++i)
#pragma unroll
      for (int j = 0; j <= i; ++j) sums[i][j] += equation.terms[i] * equation.terms[j];
  }
#pragma unroll
  for (int i = 0; i <= kTerms; ++i) {
#pragma unroll
    for (int j = 0; j <= i; ++j) {
      const u64 total = team_sums(u64(i64{sums[i][j]})).total;
      if (lane() == 0) atomicAdd(reinterpret_cast<u64*>(&moments.of[i][j]), total);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) solve(moments);
  __syncthreads();
}

struct SampleRow {
  Axes at;
  bool exists;
};

// Returns where the rows of all pieces start, in shared memory.
DEVICE const SampleRow* find_sample_rows(const Pass& pass, const Known& known,
                                         const Pieces& pieces) {
  __shared__ SampleRow rows[kMostPieces * kSampleRows];
  for (int row = threadIdx.x; row < pieces.count * kSampleRows; row += kThreads) {
    Axes at;
    const bool exists = pieces.start(pass, row / kSampleRows, row % kSampleRows, at);
    rows[row] = {at, exists};
    if (pass.axis != kRowAxis) continue;
    if (at[kRowAxis] == 0) known.extend(at, false);
    if (at[kRowAxis] + kPiece + 2 > known.last_place) known.extend(at, true);
  }
  __syncthreads();
  return rows;
}

template <class Stencil, int kTerms>
DEVICE void take_samples(const TileTask& task, const Pass& pass, const Known& known,
                         const SampleRow* rows, int pieces, Real per_step, Stencil stencil,
                         Samples<kTerms>& samples) {
  constexpr int kPairs = kPiece / 2;
  const Source<Real> tile = source_of(task);
  const Index stride = pass.known_spacing()[kRowAxis] * tile.strides[kRowAxis];
#pragma unroll 2
  for (int index = threadIdx.x; index < pieces * kSampleRows * kPairs; index += kThreads) {
    const int row = index / kPairs, first = 2 * (index % kPairs);
    Axes at = rows[row].at;
    const Index left = pass.fresh[kRowAxis] - at[kRowAxis] - first;
    if (left > 0) at[kRowAxis] += first;
    const Real* const target = tile.values + offset_of(pass.in_tile(at), tile.strides);
    const Pair<Real> targets{left > 0 ? target[0] : not_a_number<Real>(),
                             left > 1 ? target[stride] : not_a_number<Real>()};
    stencil.start(known, at);
    stencil.load(known);
#pragma unroll
    for (int odd = 0; odd < 2; ++odd) {
      Samples<kTerms>::measure(
          stencil.template finish<kTerms>(known, odd, known.last_place),
          odd ? targets.odd : targets.even, per_step, [&](int term, Real steps) {
            samples.of[row % kSampleRows][term][row / kSampleRows * kPiece + first + odd] =
                rows[row].exists ? float(steps) : 0;
          });
    }
  }
  __syncthreads();
}

template <int kTerms>
DEVICE void fit_weights(const TileTask& task, Pass& pass, const Pieces& pieces, Real per_step) {
  __shared__ float weights[kWideWeights];
  Samples<kTerms>& samples = *as_array<Samples<kTerms>>(task.samples);
  const Known known(pass, task);
  const SampleRow* const rows = find_sample_rows(pass, known, pieces);
  with_stencil(pass, [&](auto stencil) {
    take_samples(task, pass, known, rows, pieces.count, per_step, stencil, samples);
  });
  const int count = pieces.count * kPiece;
  fit<kTerms>(
      kSampleRows * count,
      [&](int i) {
        return samples.for_weights(i / kPiece % kSampleRows,
                                   i / kPiece / kSampleRows * kPiece + i % kPiece);
      },
      [&](const auto& moments) {
        moments.solve_weights(pass, regularization_for<kTerms>(), weights);
      });
  fit<kNeighbours>(
      count, [&](int i) { return samples.for_neighbours(weights, i); },
      [&](const auto& moments) {
        moments.solve_neighbours(pass, regularization_for<kTerms>(), weights);
      });
  for (int i = threadIdx.x; i < count; i += kThreads) samples.find_innovation(weights, i);
  fit<1>(
      count, [&](int i) { return samples.for_sides(i); },
      [&](const auto& moments) { moments.solve_sides(pass, regularization_for<kTerms>()); });
}

}  // namespace spline
