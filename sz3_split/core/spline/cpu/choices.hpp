// How the CPU's encoder gathers the samples from which spline/tuning.hpp and spline/fit.hpp choose.
#pragma once

#include "spline/cpu/refiner.hpp"
#include "spline/fit.hpp"

namespace spline::ISA {

// Reads every so many values of part of a row of the tile.
template <class Real>
class RowReader {
 public:
  RowReader(const Source<Real>& tile, Index stride)
      : stride_(stride),
        end_(tile.values + offset_of(tile.shape, tile.strides) -
             offset_of({{1, 1, 1, 1}}, tile.strides) + 1) {}

  // What it returns may be read on to a multiple of two vectors.
  INLINE const Real* read(const Real* from, int count, Real* spare) const {
    if (end_ - from < (count + kOvershoot) * stride_ || stride_ > 4) {
      for (int i = 0; i < count; ++i) spare[i] = from[i * stride_];
    } else if (stride_ == 1) {
      return from;
    } else if (stride_ == 2) {
      for (int i = 0; i < count; i += kLanesOf<Real>)
        store(spare + i, load_strided<2>(from + 2 * i));
    } else {
      for (int i = 0; i < count; i += kLanesOf<Real>)
        store(spare + i, load_strided<4>(from + 4 * i));
    }
    return spare;
  }

  // The processor does not foresee the jumps from row to row.
  INLINE void prefetch(const Real* from, int count) const {
    const Index each = std::max<Index>(64 / sizeof(Real), stride_);
    for (Index i = 0; i < count * stride_; i += each) __builtin_prefetch(from + i);
  }

 private:
  Index stride_;
  const Real* end_;
};

template <class Real>
Roughness measure_roughness(const Source<Real>& tile, int axis, int halving, Real per_step) {
  // Asking for all the values first lets their cache misses overlap.
  Probe probes[kMostProbes];
  const int count = roughness_samples(tile.shape, halving);
  for (int s = 0; s < count; ++s) {
    const Probe& probe = probes[s] = Probe(tile.shape, tile.strides, axis, halving, s);
    __builtin_prefetch(tile.values + probe.fresh_offset());
    for (int tap : {-1, 0, 1, 2})
      __builtin_prefetch(tile.values +
                         probe.known_offset(clamped<Index>(probe.i + tap, 0, probe.known - 1)));
  }
  Roughness sum{};
  for (int s = 0; s < count; ++s) {
    const Roughness one = roughness_at(tile, per_step, probes[s]);
    sum.costs += one.costs;
    sum.count += one.count;
  }
  return sum;
}

// Chooses the step, the origin and the passes.
template <class Real>
Header<Real>& plan_tile(const Source<Real>& tile, const Aim<Real>& aim, Workspace& workspace) {
  Header<Real>& header = *new (workspace.take<Header<Real>>(1)) Header<Real>{};
  const auto sample = [&](int s) { return tile.at(draw_point(s, tile.shape)); };
  header.step = choose_step(aim, sample);
  header.origin = choose_origin(tile, aim, sample);
  header.schedule.start(tile.shape);
  Roughness roughness[kMostPasses], *next = roughness;
  for (int axis = 0; axis < kAxes; ++axis)
    for (int halving = 0; halving < halvings(tile.shape[axis]); ++halving)
      *next++ = measure_roughness(tile, axis, halving, 1 / header.step);
  plan_passes(header.schedule, roughness, aim.style);
  return header;
}

template <class Real>
void choose_edge(Pass& pass, const Source<Real>& tile, const Lattice<Real>& known, Real per_step) {
  EdgeCosts sums{};
  for (int s = 0; s < edge_samples(pass); ++s) {
    const EdgeCosts costs = edge_costs_at(tile, pass, known.values, known.strides, per_step, s);
    for (int order = 0; order < 3; ++order) sums.of[order] += costs.of[order];
  }
  pass.edge_order = choose_edge_order(sums);
}

// Adds the equations of the first `count` samples, which is a multiple of kPiece.
template <int kTerms, class EquationOf>
INLINE void add_equations(Moments<kTerms>& moments, int count, EquationOf equation_of) {
  constexpr int kBatch = 64;  // Its products add up within 32 bits.
  alignas(64) i32 wide[kTerms + 1][kBatch];
  alignas(64) i16 terms[kTerms + 1][kBatch];
  for (int first = 0; first < count; first += kBatch) {
    for (int piece = 0; piece < kBatch; piece += kPiece) {
      if (first + piece >= count) {
        for (auto& column : wide) std::fill_n(column + piece, kPiece, 0);
        continue;
      }
      INDEPENDENT
      for (int i = piece; i < piece + kPiece; ++i) {
        const Equation<kTerms> equation = equation_of(first + i);
        UNROLLED
        for (int k = 0; k <= kTerms; ++k) wide[k][i] = equation.terms[k];
      }
    }
    for (int k = 0; k <= kTerms; ++k) std::copy_n(wide[k], kBatch, terms[k]);
    for (int i = 0; i <= kTerms; ++i) {
      for (int j = 0; j <= i; ++j) {
        i32 sum = 0;
        for (int k = 0; k < kBatch; ++k) sum += terms[i][k] * terms[j][k];
        moments.of[i][j] += sum;
      }
    }
  }
}

template <int kTerms, class Real>
void take_samples(Samples<kTerms>& samples, const Pass& pass, const Pieces& pieces,
                  const Source<Real>& tile, const Lattice<Real>& known, Real per_step,
                  RowBuffer<Real>* spare) {
  const RowReader<Real> reader(tile, pass.known_spacing()[kRowAxis]);
  const auto in_tile = [&](const Axes& at) {
    return tile.values + offset_of(pass.in_tile(at), tile.strides);
  };
  // Asking for all the values first lets their cache misses overlap.
  struct Row {
    Axes at;
    bool exists;
  } rows[kMostPieces][kSampleRows];
  for (int piece = 0; piece < pieces.count; ++piece) {
    for (int which = 0; which < kSampleRows; ++which) {
      Row& row = rows[piece][which];
      row.exists = pieces.start(pass, piece, which, row.at);
      reader.prefetch(in_tile(row.at), kPiece);
    }
  }
  for (int piece = 0; piece < pieces.count; ++piece) {
    for (int which = 0; which < kSampleRows; ++which) {
      const auto& [at, exists] = rows[piece][which];
      const int points = std::min<Index>(kPiece, pass.fresh[kRowAxis] - at[kRowAxis]);
      const Stencil<Real> stencil(pass, known, {at, 1, kPiece}, true, spare);
      const Real* const targets = reader.read(in_tile(at), points, spare[kTaps].at);
      for (int i = 0; i < kPiece; i += kLanesOf<Real>) {
        const Vector<Real> target = lane_numbers<Real>() < Real(points - i)
                                        ? load_vector(targets + i)
                                        : not_a_number<Real>();
        const auto put = [&, exists = exists](int term, Vector<Real> steps) INLINED {
          const auto floats = __builtin_convertvector(steps, Vector<Real, float>);
          store(&samples.of[which][term][piece * kPiece + i], exists ? floats : decltype(floats){});
        };
        Samples<kTerms>::measure(stencil.template terms<kTerms>(i, lane_numbers<Real>() + Real(i)),
                                 target, per_step, put);
      }
    }
  }
}

// The lattice's rows must be extended.
template <int kTerms, class Real>
void fit_weights(Pass& pass, const Pieces& pieces, const Source<Real>& tile,
                 const Lattice<Real>& known, Real per_step, RowBuffer<Real>* spare) {
  const Buffer memory(host_memory(), sizeof(Samples<kTerms>));
  Samples<kTerms>& samples = *memory.data<Samples<kTerms>>();
  take_samples(samples, pass, pieces, tile, known, per_step, spare);
  const int count = pieces.count * kPiece;
  float weights[kWideWeights];

  Moments<kTerms> line{};
  for (int row = 0; row < kSampleRows; ++row)
    add_equations(line, count,
                  [&](int sample) INLINED { return samples.for_weights(row, sample); });
  line.solve_weights(pass, regularization_for<kTerms>(), weights);

  Moments<kNeighbours> neighbours{};
  add_equations(neighbours, count,
                [&](int sample) INLINED { return samples.for_neighbours(weights, sample); });
  neighbours.solve_neighbours(pass, regularization_for<kTerms>(), weights);

  Moments<1> sides{};
  for (int sample = 0; sample < count; ++sample) samples.find_innovation(weights, sample);
  add_equations(sides, count, [&](int sample) INLINED { return samples.for_sides(sample); });
  sides.solve_sides(pass, regularization_for<kTerms>());
}

}  // namespace spline::ISA
