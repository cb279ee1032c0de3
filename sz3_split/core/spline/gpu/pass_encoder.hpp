// The GPU encoder's passes: the choices that one block makes for a tile, and the three sweeps over
// the cells of a pass. Between the first two, the white points' interpolations wait in the place of
// their codes, and their targets and the restored black points in the stash.
#pragma once

#include "rans/gpu/lanes.hpp"
#include "spline/gpu/lattice.hpp"

namespace spline {

// The first part of a tile's scratch memory.
template <class Real>
struct EncoderState {
  Real step, origin, limit;
  Schedule schedule;
  u64 log_sizes[kMostPasses][2];
  u32 counts[kSymbols];
  EncodingEntry entries[kSymbols];
  u32 header_size;
  alignas(2) u8 header[kLargestHeader];
};

template <class Value>
DEVICE Tile<Value> tile_of(const TileTask& task) {
  return {in_global_memory(reinterpret_cast<const RealOf<Value>*>(task.values)),
          task.second != nullptr, task.shape, task.strides};
}

template <class Value>
DEVICE void plan_tile(const TileTask& task) {
  using Real = RealOf<Value>;
  __shared__ Schedule schedule;
  __shared__ Real samples[kStepSamples], step;
  __shared__ Roughness roughness[kMostPasses];
  auto& state = *task.part<EncoderState<Real>>(kState);
  const Tile<Value> tile = tile_of<Value>(task);
  if (threadIdx.x < kStepSamples)
    samples[threadIdx.x] = tile.at(offset_of(draw_point(threadIdx.x, tile.shape), tile.strides));
  clear_together(state.log_sizes);
  clear_together(state.counts);
  clear_together(roughness);
  clear_together(schedule);
  if (threadIdx.x == 0) {
    const auto sample = [&](int s) { return samples[s]; };
    state.limit = error_limit<Value>(bit_cast<double>(task.number));
    state.step = step = choose_step<Value>(state.limit, sample);
    state.origin = choose_origin(tile, sample);
    schedule.start(tile.shape);
    *task.part<Real>(kLattices + (schedule.pass_count + 1) % 2) = state.origin;
  }
  __syncthreads();
  // Each halving starts at another team, since most have few samples.
  for (int axis = 0, index = 0; axis < kAxes; ++axis) {
    for (int halving = 0; halving < halvings(tile.shape[axis]); ++halving, ++index) {
      const int samples_wanted = roughness_samples(tile.shape, halving);
      for (int s = (threadIdx.x + index * kLanes) % kThreads; s < samples_wanted; s += kThreads) {
        const Roughness one =
            roughness_at(tile, 1 / step, Probe(tile.shape, tile.strides, axis, halving, s));
        atomicAdd(&roughness[index].costs, one.costs);
        atomicAdd(&roughness[index].count, one.count);
      }
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) order_passes(schedule, roughness);
  __syncthreads();
  copy_together(schedule, state.schedule);
}

// Every thread of the block must call it. The first gets the moments of all the pieces.
template <int kTerms, class EquationAt>
DEVICE Moments<kTerms> moments_of(const Pass& pass, const Pieces& pieces, EquationAt equation_at) {
  __shared__ i32 of_threads[(kTerms + 1) * (kTerms + 2) / 2][kThreads + 1];
  __shared__ Moments<kTerms> moments;
  i32 sums[kTerms + 1][kTerms + 1] = {};
  for (int sample = threadIdx.x; sample < pieces.count * kPiece; sample += kThreads) {
    Index row;
    Axes at = pieces.start(pass, sample / kPiece, row);
    at[kRowAxis] += sample % kPiece;
    const Equation<kTerms> equation = equation_at(at, row);
    for (int i = 0; i <= kTerms; ++i)
      for (int j = 0; j <= i; ++j) sums[i][j] += equation.terms[i] * equation.terms[j];
  }
  for (int i = 0; i <= kTerms; ++i)
    for (int j = 0; j <= i; ++j) of_threads[i * (i + 1) / 2 + j][threadIdx.x] = sums[i][j];
  __syncthreads();
  const int i = threadIdx.x / (kTerms + 1), j = threadIdx.x % (kTerms + 1);
  if (i <= kTerms && j <= i) {
    i64 total = 0;
    for (u32 thread = 0; thread < kThreads; ++thread)
      total += of_threads[i * (i + 1) / 2 + j][thread];
    moments.of[i][j] = total;
  }
  __syncthreads();
  return threadIdx.x == 0 ? moments : Moments<kTerms>{};
}

// One pass of one tile, as one block sees it. Every thread of the block must call each step.
template <class Value>
class PassEncoder {
  using Real = RealOf<Value>;

 public:
  DEVICE explicit PassEncoder(PassContext& current)
      : current_(current),
        pass_(current.pass),
        state_(*current.task.part<EncoderState<Real>>(kState)),
        black_(current.task.part<Real>(kCodes) + pass_.run_start(kBlack)),
        white_(current.task.part<Real>(kCodes) + pass_.run_start(kWhite)),
        white_targets_(current.task.part<Real>(kStash)),
        black_restored_(current.task.part<Real>(kStash + 1)) {}

  DEVICE void fit_weights() const {
    const Tile<Value> tile = tile_of<Value>(current_.task);
    const Real per_step = 1 / state_.step;
    const Real* known = current_.known<Real>();
    choose_edge(tile, known, per_step);
    const Pieces pieces(pass_.rows, pass_.fresh[kRowAxis]);
    if (pieces.count == 0) return publish();
    const auto moments = moments_of<kWeights>(pass_, pieces, [&](const Axes& at, Index) {
      if (at[kRowAxis] >= pass_.fresh[kRowAxis]) return Equation<kWeights>{};
      const Real value = tile.at(offset_of(pass_.in_tile(at), tile.strides));
      return pass_.axis == kRowAxis ? equation_at<true>(at, value, per_step)
                                    : equation_at<false>(at, value, per_step);
    });
    if (threadIdx.x == 0)
      moments.solve(volume(pass_.fresh), kWeightUnit, kCoreWeights, pass_.weights);
    publish();
  }

  DEVICE void quantise_black(ThreadGroup group) const {
    clear_margins(pass_, group, black_);
    add_log_sizes(kBlack,
                  pass_.axis == kRowAxis ? sweep_black<true>(group) : sweep_black<false>(group));
  }

  DEVICE void fit_neighbour_weights() const {
    const Pieces pieces(pass_.rows, pass_.row_cells);
    if (pieces.count == 0) return;
    const Real per_step = 1 / state_.step;
    const auto moments =
        moments_of<kNeighbourWeights>(pass_, pieces, [&](const Axes& at, Index row) {
          if (is_padding(pass_, at, at[kRowAxis], kWhite)) return Equation<kNeighbourWeights>{};
          const Index place = row * pass_.row_cells + at[kRowAxis];
          return neighbour_equation(pass_.fresh,
                                    Sides(pass_, at).around(black_ + place, row_parity(at)),
                                    (white_targets_[place] - white_[place]) * per_step);
        });
    if (threadIdx.x == 0)
      moments.solve(pass_.cells, kNeighbourUnit, kNeighbourWeights, pass_.neighbour_weights);
    publish();
  }

  DEVICE void quantise_white(ThreadGroup group) const {
    add_log_sizes(kWhite,
                  pass_.axis == kRowAxis ? sweep_white<true>(group) : sweep_white<false>(group));
  }

  DEVICE void choose_symbols(ThreadGroup group) const {
    if (threadIdx.x < 2)
      pass_.levels[threadIdx.x] =
          level_of(state_.log_sizes[current_.number][threadIdx.x], pass_.cells);
    __syncthreads();
    const Expectation expectation(pass_);
    u32* symbols = current_.task.part<u32>(kSymbolsPart) + pass_.first_cell;
    float* activities = current_.activities();
    for_each_strip(pass_, group, [&](const Strip& strip) {
      const Inheritance inheritance(current_, strip.at);
      struct Cell {
        u32 symbols;
        float activity;
      };
      const auto read = [&](Index cell) {
        const Index place = strip.row_cell + cell;
        const float inherited = inheritance.of(cell);
        return Cell{expectation.symbols(inherited, black_ + place, white_[place]),
                    expectation.activity(inherited, black_[place], white_[place])};
      };
      strip.for_each(read, [&](Index cell, Cell found) {
        const bool lacks_odd = 2 * cell + 1 == pass_.fresh[kRowAxis];
        symbols[strip.row_cell + cell] =
            lacks_odd ? with_padding(found.symbols, 1 ^ row_parity(strip.at)) : found.symbols;
        if (current_.left > 0) activities[strip.row_cell + cell] = found.activity;
      });
    });
  }

 private:
  template <bool kAlongRows>
  DEVICE Equation<kWeights> equation_at(const Axes& at, Real value, Real per_step) const {
    const Stencil<Real, kAlongRows> stencil(pass_, current_.known<Real>(), at);
    const auto point = stencil.cell(at[kRowAxis] / 2, true)[at[kRowAxis] % 2];
    return weight_equation(point.features, point.is_enclosed ? point.bend : 0, value, per_step);
  }

  // Leaves the targets in the stash, where the sweeps look for them if the tile has holes.
  DEVICE void aim_at_holes(ThreadGroup group) const {
    const Tile<Value> tile = tile_of<Value>(current_.task);
    for_each_strip(pass_, group, [&](const Strip& strip) {
      strip.for_each([&](Index cell) {
#pragma unroll 1
        for (int colour = kBlack; colour <= kWhite; ++colour) {
          const Index x =
              lesser(2 * cell + (colour ^ row_parity(strip.at)), pass_.fresh[kRowAxis] - 1);
          (colour == kBlack ? black_restored_ : white_targets_)[strip.row_cell + cell] =
              tile.target(pass_, {{strip.at[0], strip.at[1], strip.at[2], x}});
        }
      });
    });
  }

  // These two return the sum of the codes' log_size.
  template <bool kAlongRows>
  DEVICE u64 sweep_black(ThreadGroup group) const {
    const Tile<Value> tile = tile_of<Value>(current_.task);
    if (tile.holes) aim_at_holes(group);
    const Weights<Real> weights(pass_);
    const Quantiser<Value> quantiser(pass_, state_.step, state_.limit);
    const Index last = pass_.fresh[kRowAxis] - 1;
    const Index stride = (pass_.spacing[kRowAxis] << kAlongRows) * tile.strides[kRowAxis];
    u64 log_sizes = 0;
    for_each_strip(pass_, group, [&](const Strip& strip) {
      const Stencil<Real, kAlongRows> stencil(pass_, current_.known<Real>(), strip.at);
      const Index first = offset_of(pass_.in_tile(strip.at), tile.strides);
      const int parity = row_parity(strip.at);
      strip.for_each([&](Index cell) {
        const Index x = 2 * cell + parity, place = strip.row_cell + cell;
        Real target = Real(tile.values[first + lesser(x, last) * stride]);
        const Real white_target = Real(tile.values[first + lesser(x ^ 1, last) * stride]);
        const Pair<Real> interpolated = stencil.interpolate(weights, cell);
        if (tile.holes) {
          target = quantiser.aim(black_restored_[place], interpolated[parity]);
        } else {
          white_targets_[place] = white_target;
        }
        const auto result = quantiser.quantise(target, interpolated[parity]);
        const Real code = x > last ? 0 : result.code;
        log_sizes += log_size(float(absolute(code)));
        black_[place] = code;
        white_[place] = interpolated[1 - parity];
        if (current_.left > 0) black_restored_[place] = result.restored;
      });
    });
    return log_sizes;
  }

  template <bool kAlongRows>
  DEVICE u64 sweep_white(ThreadGroup group) const {
    const Quantiser<Value> quantiser(pass_, state_.step, state_.limit);
    const Axes shape = pass_.merged(), strides = strides_of(shape, shape[kRowAxis]);
    u64 log_sizes = 0;
    for_each_strip(pass_, group, [&](const Strip& strip) {
      const Sides sides(pass_, strip.at);
      const int parity = row_parity(strip.at);
      const auto quantise = [&](Index cell) {
        const Index place = strip.row_cell + cell;
        const Real prediction = quantiser.predictor.with_neighbours(
            white_[place], sides.around(black_ + place, parity));
        return quantiser.quantise(quantiser.aim(white_targets_[place], prediction), prediction);
      };
      const auto put_code = [&](Index cell, typename Quantiser<Value>::Result result) {
        const Real code = is_padding(pass_, strip.at, cell, kWhite) ? 0 : result.code;
        log_sizes += log_size(float(absolute(code)));
        white_[strip.row_cell + cell] = code;
      };
      if (current_.left == 0) return strip.for_each(quantise, put_code);
      const Merger<Real, kAlongRows> merger(pass_, strip.at, current_.known<Real>(),
                                            current_.merged<Real>(), strides);
      strip.for_each([&](Index cell) {
        const Pair<Real> known = merger.known(cell);
        const Real black = black_restored_[strip.row_cell + cell];
        const auto result = quantise(cell);
        put_code(cell, result);
        merger.put(cell, known,
                   {parity ? result.restored : black, parity ? black : result.restored});
      });
    });
    return log_sizes;
  }

  DEVICE void choose_edge(const Tile<Value>& tile, const Real* known, Real per_step) const {
    __shared__ EdgeCosts sums;
    clear_together(sums);
    if (int(threadIdx.x) < edge_samples(pass_)) {
      const Axes strides = strides_of(pass_.known, pass_.known[kRowAxis]);
      const EdgeCosts costs = edge_costs_at(tile, pass_, known, strides, per_step, threadIdx.x);
      for (int order = 0; order < 3; ++order) atomicAdd(&sums.of[order], costs.of[order]);
    }
    __syncthreads();
    if (threadIdx.x == 0) pass_.edge_order = choose_edge_order(sums);
    __syncthreads();
  }

  // Makes the block's choices those of the tile.
  DEVICE void publish() const {
    __syncthreads();
    copy_together(pass_, state_.schedule.passes[current_.number]);
  }

  DEVICE void add_log_sizes(int colour, u64 log_sizes) const {
    const u64 total = block_sums(log_sizes).total;
    if (threadIdx.x == 0) atomicAdd(&state_.log_sizes[current_.number][colour], total);
  }

  const PassContext& current_;
  Pass& pass_;
  EncoderState<Real>& state_;
  Real *const black_, *const white_, *const white_targets_, *const black_restored_;
};

}  // namespace spline
