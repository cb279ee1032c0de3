// The GPU encoder's passes: the choices that one block makes for a tile, and the three sweeps over
// the cells of a pass. Between the first two, the white points' interpolations wait in the place of
// their codes, and their targets and the restored black points in the stash.
#pragma once

#include "rans_lanes.hpp"
#include "spline_job.hpp"

namespace spline {

// The first part of a tile's scratch memory.
template <class Real>
struct EncoderState {
  Real step, origin, limit;
  Plan plan;
  u64 log_sizes[kMostPasses][2];
  u32 counts[kSymbols];
  EncodingEntry entries[kSymbols];
  u32 header_size;
  alignas(2) u8 header[kLargestHeader];
};

template <class Value>
DEVICE Tile<Value> tile_of(const Job& job) {
  return {in_global_memory(reinterpret_cast<const Value*>(job.values)), job.second, job.shape,
          job.strides};
}

template <class Value>
DEVICE void plan_tile(const Job& job) {
  using Real = RealOf<Value>;
  __shared__ Plan plan;
  __shared__ Real samples[kStepSamples], step;
  __shared__ Roughness roughness[kMostPasses];
  auto& state = *job.part<EncoderState<Real>>(kState);
  const Tile<Value> tile = tile_of<Value>(job);
  if (threadIdx.x < kStepSamples)
    samples[threadIdx.x] = tile.at(offset_of(draw_point(threadIdx.x, tile.shape), tile.strides));
  clear_together(state.log_sizes);
  clear_together(state.counts);
  clear_together(roughness);
  clear_together(plan);
  if (threadIdx.x == 0) {
    const auto sample = [&](int s) { return samples[s]; };
    state.limit = error_limit<Value>(bit_cast<double>(job.number));
    state.step = step = choose_step<Value>(state.limit, sample);
    state.origin = choose_origin(tile, sample);
    plan.start(tile.shape);
    *job.part<Real>(kLattices + (plan.pass_count + 1) % 2) = state.origin;
  }
  __syncthreads();
  // Each halving starts at another team, since most have few samples.
  for (int axis = 0, index = 0; axis < kAxes; ++axis) {
    for (int halving = 0; halving < halvings(tile.shape[axis]); ++halving, ++index) {
      const int samples_wanted = roughness_samples(tile.shape, halving);
      for (int s = (threadIdx.x + index * kLanes) % kThreads; s < samples_wanted; s += kThreads) {
        const Roughness one = roughness_at(tile, 1 / step, axis, halving, s);
        atomicAdd(&roughness[index].costs, one.costs);
        atomicAdd(&roughness[index].count, one.count);
      }
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) order_passes(plan, roughness);
  __syncthreads();
  copy_together(plan, state.plan);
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
  DEVICE explicit PassEncoder(Stage& stage)
      : stage_(stage),
        pass_(stage.pass),
        state_(*stage.job.part<EncoderState<Real>>(kState)),
        black_(stage.job.part<Real>(kCodes) + pass_.run_start(kBlack)),
        white_(stage.job.part<Real>(kCodes) + pass_.run_start(kWhite)),
        white_targets_(stage.job.part<Real>(kStash)),
        black_restored_(stage.job.part<Real>(kStash + 1)) {}

  DEVICE void fit_weights() const {
    const Tile<Value> tile = tile_of<Value>(stage_.job);
    const Real per_step = 1 / state_.step;
    const Real* known = stage_.known<Real>();
    choose_edge(tile, known, per_step);
    const Pieces pieces(pass_.rows, pass_.fresh[kRowAxis]);
    if (pieces.count == 0) return publish();
    const auto moments = moments_of<kWeights>(pass_, pieces, [&](const Axes& at, Index) {
      const Index x = at[kRowAxis];
      if (x >= pass_.fresh[kRowAxis]) return Equation<kWeights>{};
      const Stencil<Real> stencil(pass_, known, at);
      const Real value = tile.at(offset_of(pass_.in_tile(at), tile.strides));
      const Features<Real> features = stencil.features(x);
      return weight_equation(features, stencil.encloses(x) ? stencil.bend(features, x) : 0, value,
                             per_step);
    });
    if (threadIdx.x == 0)
      moments.solve(volume(pass_.fresh), kWeightUnit, kCoreWeights, pass_.weights);
    publish();
  }

  DEVICE void quantise_black(Crew crew) const {
    const Tile<Value> tile = tile_of<Value>(stage_.job);
    const Weights<Real> weights(pass_);
    const Quantiser<Value> quantiser(pass_, state_.step, state_.limit);
    const Real* known = stage_.known<Real>();
    const Index points = pass_.fresh[kRowAxis];
    const Index stride =
        (pass_.spacing[kRowAxis] << (pass_.axis == kRowAxis)) * tile.strides[kRowAxis];
    u64 log_sizes = 0;
    for_each_strip(pass_, crew, [&](const Strip& strip) {
      const Stencil<Real> stencil(pass_, known, strip.at);
      const Index first = offset_of(pass_.in_tile(strip.at), tile.strides);
      const int parity = row_parity(strip.at);
      const auto target = [&](Index x) {
        if (x >= points) return Real(0);
        const Real value = Real(tile.values[first + x * stride]);
        if (!tile.holes || !tile.holes[first + x * stride]) return value;
        return aim_at_hole(stage_, {{strip.at[0], strip.at[1], strip.at[2], x}});
      };
      strip.for_each([&](Index cell) {
        const Index x = 2 * cell + parity, place = strip.row_cell + cell;
        const Real black_target = target(x), white_target = target(x ^ 1);
        Real interpolated[2];
        stencil.interpolate_cell(weights, cell, points, interpolated);
        const Real prediction = x >= points ? 0 : parity ? interpolated[1] : interpolated[0];
        const auto result = quantiser.quantise(quantiser.aim(black_target, prediction), prediction);
        log_sizes += log_size(float(absolute(result.code)));
        black_[place] = result.code;
        white_[place] = parity ? interpolated[0] : interpolated[1];
        white_targets_[place] = white_target;
        if (stage_.left > 0) black_restored_[place] = result.restored;
      });
    });
    clear_margins(pass_, crew, black_);
    add_log_sizes(kBlack, log_sizes);
  }

  DEVICE void fit_echoes() const {
    const Pieces pieces(pass_.rows, pass_.row_cells);
    if (pieces.count == 0) return;
    const Real per_step = 1 / state_.step;
    const auto moments = moments_of<kEchoes>(pass_, pieces, [&](const Axes& at, Index row) {
      if (is_padding(pass_, at, at[kRowAxis], kWhite)) return Equation<kEchoes>{};
      const Index place = row * pass_.row_cells + at[kRowAxis];
      return echo_equation(pass_.fresh, Sides(pass_, at).around(black_ + place, row_parity(at)),
                           (white_targets_[place] - white_[place]) * per_step);
    });
    if (threadIdx.x == 0) moments.solve(pass_.cells, kEchoUnit, kEchoes, pass_.echoes);
    publish();
  }

  DEVICE void quantise_white(Crew crew) const {
    const Quantiser<Value> quantiser(pass_, state_.step, state_.limit);
    const Axes shape = pass_.merged(), strides = strides_of(shape, shape[kRowAxis]);
    const bool is_last = stage_.left == 0;
    u64 log_sizes = 0;
    for_each_strip(pass_, crew, [&](const Strip& strip) {
      const Sides sides(pass_, strip.at);
      const Merger<Real> merger(pass_, strip.at, stage_.known<Real>(), stage_.merged<Real>(),
                                strides);
      const int parity = row_parity(strip.at);
      strip.for_each([&](Index cell) {
        const Index place = strip.row_cell + cell;
        const Real target = white_targets_[place], black = is_last ? 0 : black_restored_[place];
        const Real echoed =
            quantiser.predictor.with_echoes(white_[place], sides.around(black_ + place, parity));
        const Real prediction = is_padding(pass_, strip.at, cell, kWhite) ? 0 : echoed;
        const auto result = quantiser.quantise(quantiser.aim(target, prediction), prediction);
        log_sizes += log_size(float(absolute(result.code)));
        if (!is_last)
          merger.put(cell, parity ? result.restored : black, parity ? black : result.restored);
        white_[place] = result.code;
      });
    });
    add_log_sizes(kWhite, log_sizes);
  }

  DEVICE void choose_symbols(Crew crew) const {
    if (threadIdx.x < 2)
      pass_.levels[threadIdx.x] =
          level_of(state_.log_sizes[stage_.number][threadIdx.x], pass_.cells);
    __syncthreads();
    const Expectation expectation(pass_);
    u32* symbols = stage_.job.part<u32>(kSymbolsPart) + pass_.first_cell;
    float* activities = stage_.activities();
    for_each_strip(pass_, crew, [&](const Strip& strip) {
      const Inheritance inheritance(stage_, strip.at);
      strip.for_each([&](Index cell) {
        const Index place = strip.row_cell + cell;
        const float inherited = inheritance.of(cell);
        const Real black = black_[place], white = white_[place];
        const u32 both = expectation.symbols(inherited, black_ + place, white);
        const bool lacks_odd = 2 * cell + 1 == pass_.fresh[kRowAxis];
        symbols[place] = lacks_odd ? with_padding(both, 1 ^ row_parity(strip.at)) : both;
        if (stage_.left > 0) activities[place] = expectation.activity(inherited, black, white);
      });
    });
  }

 private:
  __device__ __attribute__((noinline)) static Real aim_at_hole(const Stage& stage, Axes point) {
    return tile_of<Value>(stage.job).target(stage.pass, point);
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
    copy_together(pass_, state_.plan.passes[stage_.number]);
  }

  DEVICE void add_log_sizes(int colour, u64 log_sizes) const {
    const u64 total = block_sums(log_sizes).total;
    if (threadIdx.x == 0) atomicAdd(&state_.log_sizes[stage_.number][colour], total);
  }

  const Stage& stage_;
  Pass& pass_;
  EncoderState<Real>& state_;
  Real *const black_, *const white_, *const white_targets_, *const black_restored_;
};

}  // namespace spline
