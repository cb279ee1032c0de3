// The spline encoder's kernels, which write the bytes that the CPU does.
//
//   plan             a block for each tile: chooses the step and the passes
//   tune, predict    for each pass: a block fits its weights, and then many turn points into codes
//   choose_symbols   a block for each brick: finds the contexts, and counts the symbols
//   make_tables      a block for each tile: fits the tables, and cuts the bricks into segments
//   code             a team for each segment: rANS, backwards into a room of its own
//   pack             once the host has made space: copies the header and the segments together
//
// Each takes the table of tiles, and the blocks that each tile has.
#include "spline/gpu/choices.hpp"
#include "spline/gpu/segment_writer.hpp"
#include "spline/gpu/sweep.hpp"

using namespace spline;

DEVICE EncoderState<Real>& state_of(const TileTask& tile) {
  return *as_array<EncoderState<Real>>(tile.state);
}

KERNEL(1) plan(const TileTask* tiles, u32, u64* sizes) {
  const TileTask& tile = tiles[blockIdx.x];
  const int vote = threadIdx.x < kStepSamples
                       ? level_vote_at(source_of(tile), Aim<Real>(tile.task), threadIdx.x)
                       : 0;
  const int level = block_sums(u32(vote)).total;
  if (threadIdx.x == 0) sizes[blockIdx.x] = level >= 0;
  clear_together(state_of(tile).counts);
  plan_tile(tile, state_of(tile).header);
}

// Null if the tile has no such pass.
DEVICE Pass* open_pass(PassContext<Pass>& context, const TileTask& tile, int passes_left) {
  Header<Real>& header = state_of(tile).header;
  const int p = pass_count_of(shape_of(tile)) - 1 - passes_left;
  if (p < 0) return nullptr;
  context.open(tile, header.schedule.passes[p], header.step);
  return header.schedule.passes + p;
}

// The variant 1 is for high effort.
KERNEL(1) tune(const TileTask* tiles, u32, u32 passes_left) {
  __shared__ PassContext<Pass> context;
  Pass* const kept = open_pass(context, tiles[blockIdx.x], passes_left);
  if (!kept || volume(context.pass.fresh) < kFewestPointsToTune) return;
  const Style style = context.tile.task.style;
  if (style.high_effort != bool(kVariant)) return;
  const Real per_step = 1 / step_of(context.pass, context.step, kWhole);
  choose_edge(context.tile, context.pass, per_step);
  if (const Pieces pieces(context.pass, style); pieces.count > 0)
    fit_weights<kVariant ? kWideWeights : kUsualWeights>(context.tile, context.pass, pieces,
                                                         per_step);
  copy_together(context.pass, *kept);
}

// The means of the values near two points of a row, or NaN. The second is `apart` after the first.
// This is seldom needed, and so kept out of the loop. Taking both lets their reads overlap.
__device__ __attribute__((noinline)) Pair<Real> stand_ins_at(const PassContext<Pass>& context,
                                                             Index block, Index plane, Index row,
                                                             Index point, int apart) {
  const Source<Real> tile = source_of(context.tile);
  const auto at = [&](Index own_point) INLINED {
    const Axes position = context.pass.in_tile({{block, plane, row, own_point}});
    const Real* const own = tile.values + offset_of(position, tile.strides);
    Real near[kAxes][2];
#pragma unroll
    for (int k = 0; k < 2 * kAxes; ++k) {
      const int a = k / 2;
      const Index move = (k % 2 ? 1 : -1) * (context.pass.spacing[a] / 2);
      const bool exists = move && u32(position[a] + move) < u32(tile.shape[a]);
      near[a][k % 2] = exists ? own[move * tile.strides[a]] : not_a_number<Real>();
    }
    return [=](int a, Index move) INLINED { return move > 0 ? near[a][1] : near[a][0]; };
  };
  const auto even = at(point), odd = at(point + apart);
  return {stand_in<Real, Real>(context.pass, even), stand_in<Real, Real>(context.pass, odd)};
}

class PointEncoder {
 public:
  static constexpr bool kLoadsEarly = true;

  // It adds its points' errors to `errors`.
  DEVICE PointEncoder(const PassContext<Pass>& context, bool is_last, u32& errors)
      : context_(context),
        units_(context.tile.task.error_unit),
        errors_(errors),
        quantiser_({context.pass, context.step, Real(context.tile.task.field.low),
                    Real(context.tile.task.field.high)},
                   Aim<Real>(context.tile.task).limit),
        strides_(times(context.pass.known_spacing(), source_of(context.tile).strides)),
        targets_(source_of(context.tile).values +
                 offset_of(context.pass.in_tile({}), source_of(context.tile).strides)),
        codes_(as_array<u16>(context.tile.codes)),
        is_last_(is_last),
        keeps_values_(!is_last || context.tile.task.restored) {}

  DEVICE const TilePredictor& predictor() const { return quantiser_; }
  DEVICE bool keeps_values() const { return keeps_values_; }

  DEVICE void start(const Place& place, int) {
    targets_ += offset_of(place.start, strides_);
    to_odd_ = place.has_odd ? strides_[kRowAxis] : 0;
  }

  DEVICE Pair<Real> fetch() {
    const Real* const even = targets_;
    targets_ = moved(even, strides_[2]);
    prefetch(moved(even, kRowsAhead * strides_[2]));
    return {*even, *moved(even, to_odd_)};
  }

  DEVICE Coded code(const Place& place, Pair<Real>& targets, bool is_odd, Real prediction) {
    if (!is_odd) {
      originals_ = targets;
      aim_at_holes(place, targets);
    }
    const bool exists = is_odd ? place.has_odd : place.has_even;
    const Real target = is_odd ? targets.odd : targets.even;
    auto result = quantiser_.attempt(target, prediction);
    ShortCode code = ShortCode::of_near(result.code);
    const bool is_usual =
        (absolute(result.value - target) < quantiser_.limit) & ShortCode::holds(result.code);
    if (RARELY(exists & !is_usual)) {
      result = quantiser_.quantise(target, prediction);
      code = ShortCode::of_any(result.code, result.value,
                               as_array<Real>(context_.tile.extras)[place.number + is_odd]);
    }
    const Real original = is_odd ? originals_.odd : originals_.even;
    if (exists & (original == original)) errors_ += units_.of<u32>(result.value - original);
    if (exists) (codes_ + place.number)[is_odd] = u16(code.bits);
    return {result.code, result.value};
  }

 private:
  DEVICE void aim_at_holes(const Place& place, Pair<Real>& targets) const {
    if (!RARELY(!is_last_ & ((targets.even != targets.even) | (targets.odd != targets.odd))))
      return;
    const Pair<Real> means =
        stand_ins_at(context_, place.start[0], place.start[1], place.start[2] + place.row,
                     place.start[3], place.has_odd);
    const auto aim = [&](Real target, Real mean) {
      return target == target || mean != mean ? target : quantiser_.settle(mean);
    };
    targets = {aim(targets.even, means.even), aim(targets.odd, means.odd)};
  }

  const PassContext<Pass>& context_;
  const ErrorUnits<Real> units_;
  u32& errors_;
  Pair<Real> originals_;  // The latest two targets, but with NaN for their stand-ins.
  const Quantiser<Real, kWhole> quantiser_;
  const Axes strides_;
  const Real* targets_;
  Index to_odd_ = 0;
  u16* const codes_;
  const bool is_last_, keeps_values_;
};

KERNEL(3) predict(const TileTask* tiles, u32 blocks_each, u32 passes_left, u64* errors) {
  __shared__ PassContext<Pass> context;
  const Share share(blocks_each);
  if (!open_pass(context, tiles[share.tile], passes_left)) return;
  const Known known(context.pass, context.tile);
  u32 own_errors = 0;
  const PointEncoder encoder(context, passes_left == 0, own_errors);
  sweep_pass(context.pass, known, encoder.predictor(), share, encoder);
  add_all(errors[share.tile], u64(i64(i32(own_errors))));
}

// The same as magnitude_of(its token), for the size of a code that a ShortCode holds.
DEVICE u32 magnitude_of_size(u32 size) {
  const u32 of_large =
      (bits_of(float(size)) >> 22) - (bits_of(16.0f) >> 22) + magnitude_of(kFirstLargeToken);
  return size <= kZeroToken ? size : of_large;
}

DEVICE void choose_symbols_of(const TileTask& tile, Index number, const Brick& brick,
                              u32 (&counts)[kContexts][kNearTokens]) {
  __shared__ u8 with_margin[Contexts::kLongestLag + kBrickValues];
  __shared__ BrickNote note;
  constexpr int kSteps = kStretchCodes / kStepCodes;
  const int size = brick.size();
  const u32 own_first = first_code_of(number, brick.first) + lane();
  u16* const codes = as_array<u16>(tile.codes) + own_first;
  const Real* const extras = as_array<Real>(tile.extras) + own_first;
  u8* const activities = with_margin + Contexts::kLongestLag + lane();
  if (threadIdx.x == 0) note = {};
  if (const int past = size + threadIdx.x; past < round_up(size, kStretchCodes))
    (codes - lane())[past] = ShortCode::kZero;
  __syncthreads();
  // A team takes a stretch at a time.
  u32 magnitudes = 0;
#pragma unroll 2
  for (int first = whole_team() * kStretchCodes; first < size; first += kTeams * kStretchCodes) {
    u32 found[kSteps], sum = 0;
    prefetch(codes + first + 4 * kTeams * kStretchCodes + 3 * lane());
#pragma unroll
    for (int k = 0; k < kSteps; ++k) found[k] = codes[first + k * kStepCodes];
    u32 sizes[kSteps], largest = 0;
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
      sizes[k] = distance_from_zero(found[k] - (ShortCode::kZero - kZeroToken));
      largest = greater(largest, sizes[k]);
    }
    if (RARELY(largest > ShortCode::kLargest)) {
#pragma unroll
      for (int k = 0; k < kSteps; ++k)
        sizes[k] = magnitude_of(ShortCode{found[k]}.token(extras[first + k * kStepCodes]));
    } else {
#pragma unroll
      for (int k = 0; k < kSteps; ++k) sizes[k] = magnitude_of_size(sizes[k]);
    }
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
      activities[first + k * kStepCodes] = u8(activity_of(sizes[k]));
      sum += sizes[k];
    }
    magnitudes += sum;
    const u32 stretch = u32(first) / kStretchCodes;
    if (team_ballot(sum > 0) && lane() == 0)
      atomicAdd(&note.coded[stretch / 32], 1u << stretch % 32);
  }
  const u32 total = block_sums(magnitudes).total;
  if (threadIdx.x == 0) {
    note.settle(total, size);
    as_array<BrickNote>(tile.notes)[number] = note;
  }
  __syncthreads();
  const Contexts contexts(brick, note, kContexts);
  for (int i = threadIdx.x; i < contexts.lags(0).of[3]; i += kThreads)
    with_margin[Contexts::kLongestLag - 1 - i] = u8(contexts.margin);
  __syncthreads();

#pragma unroll 2
  for (int first = whole_team() * kStretchCodes; first < size; first += kTeams * kStretchCodes) {
    if (!note.is_coded(u32(first) / kStretchCodes)) continue;
    const Contexts::Lags lags = contexts.lags(first);
    u32 found[kSteps];
#pragma unroll
    for (int k = 0; k < kSteps; ++k) found[k] = codes[first + k * kStepCodes];
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
      const auto at = [&](int lag) { return (activities + first - lags.of[lag])[k * kStepCodes]; };
      codes[first + k * kStepCodes] =
          u16(contexts.of(at(0), at(1), at(2), at(3)) << ShortCode::kContextShift | found[k]);
    }
  }
  __syncthreads();

  const u32 stride = note.counting_stride();
#pragma unroll 2
  for (int first = team() * stride * kStepCodes; first + int(lane()) < size;
       first += kTeams * stride * kStepCodes) {
    if (!note.is_coded(u32(first) / kStretchCodes)) continue;
    const Symbol symbol(codes[first]);
    const u32 token = symbol.code.token(extras[first]);
    if (token < kNearTokens) {
      atomicAdd(&counts[symbol.context][token], stride);
    } else {
      atomicAdd(&state_of(tile).counts[symbol.context * kMostTokens + token], stride);
    }
  }
  __syncthreads();
}

KERNEL(6) choose_symbols(const TileTask* tiles, u32 blocks_each) {
  __shared__ u32 counts[kContexts][kNearTokens];
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  const Schedule& schedule = state_of(tile).header.schedule;
  if (Index(share.own) >= schedule.bricks) return;
  clear_together(counts);
  for (Index number = share.own; number < schedule.bricks; number += share.blocks)
    choose_symbols_of(tile, number, schedule.brick(number), counts);
  for (u32 i = threadIdx.x; i < kContexts * kNearTokens; i += kThreads) {
    const u32 context = i / kNearTokens, token = i % kNearTokens;
    if (counts[context][token])
      atomicAdd(&state_of(tile).counts[context << 8 | token], counts[context][token]);
  }
}

// Returns how many segments there are.
DEVICE u32 cut_segments(const TileTask& tile, const Schedule& schedule) {
  const BrickNote* const notes = as_array<BrickNote>(tile.notes);
  Segment* const segments = as_array<Segment>(tile.segments);
  const Index bricks = schedule.bricks;
  u64 own_costs = 0;
  for (Index number = threadIdx.x; number < bricks; number += kThreads)
    own_costs += notes[number].cost();
  const u64 each = segment_cost(block_sums(own_costs).total, tile.task.style.high_effort);
  u64 earlier = 0;
  u32 count = 0;
  for (Index number = threadIdx.x; number - Index(threadIdx.x) < bricks; number += kThreads) {
    const u64 cost = number < bricks ? notes[number].cost() : 0;
    const Sums<u64> costs = block_sums(cost);
    const u64 before = earlier + costs.before;
    const bool is_last =
        number < bricks && (number + 1 == bricks || before / each != (before + cost) / each);
    const Sums<u32> ends = block_sums(u32{is_last});
    if (is_last) {
      const Brick brick = schedule.brick(number);
      Segment* const own = segments + count + ends.before;
      own[0].end_brick = own[1].first_brick = number + 1;
      own[0].end = largest_segment(brick.first + brick.size(), number + 1, sizeof(Real)) / 2;
    }
    earlier += costs.total;
    count += ends.total;
  }
  if (threadIdx.x == 0) segments[0].first_brick = 0;
  return count;
}

KERNEL(1) make_tables(const TileTask* tiles, u32) {
  __shared__ Table tables[kContexts];
  const TileTask& tile = tiles[blockIdx.x];
  EncoderState<Real>& state = state_of(tile);
  const int count =
      fit_tables(state.counts, false, tables, reinterpret_cast<EncodingEntry*>(state.entries));
  const u32 segments = cut_segments(tile, state.header.schedule);
  if (threadIdx.x == 0) state.header.table_count = count, state.header.segments = segments;
  copy_together(tables, state.header.tables);
}

// A tile's last block writes its header meanwhile. All add what they have written to its size.
KERNEL(4) code(const TileTask* tiles, u32 blocks_each, u32 busy_teams, u64* sizes) {
  __shared__ union {
    Header<Real> header;
    struct {
      Schedule schedule;
      NearEntries near;
    } coding;
  } own;
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  EncoderState<Real>& state = state_of(tile);
  const u32 count = state.header.segments;
  if (share.own + 1 == share.blocks) {
    copy_together(state.header, own.header);
    if (threadIdx.x > 0) return;
    state.header_size = u32(own.header.transfer(BitWriter(state.header_bytes)));
    atomicAdd(sizes + share.tile,
              u64{state.header_size} + kIndexEntryBytes * (greater(count, 1u) - 1));
    return;
  }
  if (share.own * busy_teams >= count) return;
  auto& [schedule, near] = own.coding;
  const EncodingEntry* const entries = reinterpret_cast<EncodingEntry*>(state.entries);
  for (u32 i = threadIdx.x; i < kContexts * kNearTokens; i += kThreads)
    near[i / kNearTokens][i % kNearTokens] =
        entries[i / kNearTokens * kMostTokens + i % kNearTokens];
  copy_together(state.header.schedule, schedule);
  if (whole_team() >= busy_teams) return;
  for (u32 index = share.first_team(busy_teams); index < count;
       index += share.teams(busy_teams) - busy_teams) {
    Segment& segment = as_array<Segment>(tile.segments)[index];
    SegmentWriter writer(tile, near, entries, as_array<u16>(tile.room) + segment.end);
    for (u32 number = segment.end_brick; number-- > segment.first_brick;) {
      const Brick brick = schedule.brick(number);
      writer.put_brick(first_code_of(number, brick.first), brick.size(),
                       as_array<BrickNote>(tile.notes)[number]);
    }
    const u32 words = writer.finish();
    if (lane() > 0) continue;
    segment.begin = segment.end - words;
    atomicAdd(sizes + share.tile, 2 * u64{words});
  }
}

KERNEL(6) pack(const TileTask* tiles, u32 blocks_each, u16* const* streams) {
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  const EncoderState<Real>& state = state_of(tile);
  const Segment* const segments = as_array<Segment>(tile.segments);
  const u32 count = state.header.segments;
  u16* const stream = in_global_memory(streams[share.tile]);
  u16* const index = stream + state.header_size / 2;
  if (share.own == 0) copy_run(state.header_bytes, state.header_size, stream);
  for (u32 number = share.own; number < count; number += share.blocks) {
    u64 earlier = 0;
    for (u32 other = threadIdx.x; other < number; other += kThreads)
      earlier += segments[other].end - segments[other].begin;
    const Segment segment = segments[number];
    const u32 words = u32(segment.end - segment.begin);
    copy_run(as_array<u16>(tile.room) + segment.begin, 2 * words,
             index + kIndexEntryBytes / 2 * (count - 1) + block_sums(earlier).total);
    if (threadIdx.x > 0 || number + 1 == count) continue;
    u16* const entry = index + kIndexEntryBytes / 2 * number;
    entry[0] = u16(segment.end_brick - segment.first_brick);
    store_halves(reinterpret_cast<u8*>(entry + 1), words);
  }
}
