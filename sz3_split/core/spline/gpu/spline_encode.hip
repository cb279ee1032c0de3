// The spline encoder's kernels, which write the bytes that the CPU does.
//
//   plan             a block for each tile: chooses the step and the passes
//   tune, predict    for each pass: a block fits its weights, and then many turn points into tokens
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
  if (threadIdx.x == 0) sizes[blockIdx.x] = 0;
  clear_together(state_of(tile).counts);
  plan_tile(tile, state_of(tile).header);
}

// Null if the tile has no such pass.
DEVICE Pass* open_pass(PassContext<Pass>& context, const TileTask& tile, int passes_left) {
  Header<Real>& header = state_of(tile).header;
  const int p = pass_count_of(shape_of(tile.lattice)) - 1 - passes_left;
  if (p < 0) return nullptr;
  context.open(tile, header.schedule.passes[p], header.step);
  return header.schedule.passes + p;
}

KERNEL(1) tune(const TileTask* tiles, u32, u32 passes_left) {
  __shared__ PassContext<Pass> context;
  Pass* const kept = open_pass(context, tiles[blockIdx.x], passes_left);
  if (!kept || volume(context.pass.fresh) < kFewestPointsToTune) return;
  const Style style = context.tile.task.style;
  const Real per_step = 1 / step_of(context.pass, context.step, kWhole);
  choose_edge(context.tile, context.pass, per_step);
  if (const Pieces pieces(context.pass, style); pieces.count > 0) {
    style.works_hard ? fit_weights<kWideWeights>(context.tile, context.pass, pieces, per_step)
                     : fit_weights<kUsualWeights>(context.tile, context.pass, pieces, per_step);
  }
  copy_together(context.pass, *kept);
}

// The mean of the values near a hole, or NaN. It is seldom needed, and so kept out of the loop.
__device__ __attribute__((noinline)) Real stand_in_at(const PassContext<Pass>& context, Index block,
                                                      Index plane, Index row, Index point) {
  const Source<Real> tile = source_of(context.tile);
  const Axes position = context.pass.in_tile({{block, plane, row, point}});
  const Real* const own = tile.values + offset_of(position, tile.strides);
  return stand_in<Real, Real>(context.pass, [&](int a, Index move) {
    return u32(position[a] + move) < u32(tile.shape[a]) ? own[move * tile.strides[a]]
                                                        : not_a_number<Real>();
  });
}

class PointEncoder {
 public:
  DEVICE PointEncoder(const PassContext<Pass>& context, const Known& known, bool is_last)
      : context_(context),
        known_(known),
        quantiser_({context.pass, context.step, Real(context.tile.task.field.low),
                    Real(context.tile.task.field.high)},
                   Aim<Real>(context.tile.task).limit),
        strides_(times(context.pass.known_spacing(), source_of(context.tile).strides)),
        targets_(source_of(context.tile).values + strides_.pick(known.axis) / 2),
        tokens_(as_array<u8>(context.tile.tokens)),
        aims_at_holes_(context.tile.task.has_holes && !is_last),
        keeps_values_(!is_last || context.tile.task.restored) {}

  DEVICE const TilePredictor& predictor() const { return quantiser_; }

  DEVICE Pair<Real> fetch(const Place& place) const {
    const Real* const even = targets_ + offset_of(place.at, strides_);
    return {even[0], even[place.has_odd ? strides_[kRowAxis] : 0]};
  }

  DEVICE Coded code(const Place& place, Pair<Real> targets, bool is_odd, Real prediction) const {
    Real target = is_odd ? targets.odd : targets.even;
    if (aims_at_holes_ && target != target && (is_odd ? place.has_odd : place.has_even)) {
      const Real mean =
          stand_in_at(context_, place.at[0], place.at[1], place.at[2], place.at[3] + is_odd);
      if (mean == mean) target = quantiser_.settle(mean);
    }
    const auto result = quantiser_.quantise(target, prediction);
    return {result.code, result.value};
  }

  DEVICE void keep(const Place& place, Pair<Coded> coded) const {
    if (keeps_values_) keep_values(known_, place, coded);
    if (place.has_even) keep_token(place.number, coded.even);
    if (place.has_odd) keep_token(place.number + 1, coded.odd);
  }

 private:
  DEVICE void keep_token(Index number, Coded coded) const {
    const u32 token = u32(token_of<Real>(coded.code));
    tokens_[number] = u8(token);
    if (token >= kEscapeToken)
      as_array<Real>(context_.tile.extras)[number] =
          token == kEscapeToken ? coded.value : coded.code;
  }

  const PassContext<Pass>& context_;
  const Known& known_;
  const Quantiser<Real, kWhole> quantiser_;
  const Axes strides_;
  const Real* const targets_;
  u8* const tokens_;
  const bool aims_at_holes_, keeps_values_;
};

KERNEL(3) predict(const TileTask* tiles, u32 blocks_each, u32 passes_left) {
  __shared__ PassContext<Pass> context;
  const Share share(blocks_each);
  if (!open_pass(context, tiles[share.tile], passes_left)) return;
  const Known known(context.pass, context.tile.lattice);
  const PointEncoder encoder(context, known, passes_left == 0);
  sweep_pass(context.pass, known, encoder.predictor(), share, encoder);
}

// Tokens from this one up are so rare that they are counted in global memory.
constexpr u32 kTokensCountedNearby = 64;

DEVICE void choose_symbols_of(const TileTask& tile, Index number, const Brick& brick,
                              u32 (&counts)[kContexts][kTokensCountedNearby]) {
  __shared__ u8 tokens[kBrickValues], activities[kBrickValues];
  __shared__ BrickNote note;
  const int size = brick.size(), steps = ceil_div(size, kStepCodes);
  const u8* const own = as_array<u8>(tile.tokens) + brick.first;
  if (threadIdx.x == 0) note = {};
  __syncthreads();
  // A team takes a stretch at a time.
  u32 magnitudes = 0;
#pragma unroll 2
  for (int stretch = team(); stretch < stretches_in(size); stretch += kTeams) {
    constexpr int kSteps = kStretchCodes / kStepCodes;
    const int first = stretch * kStretchCodes + lane();
    u32 found[kSteps], sum = 0;
#pragma unroll
    for (int k = 0; k < kSteps; ++k)
      found[k] = first + k * kStepCodes < size ? own[first + k * kStepCodes] : kZeroToken;
#pragma unroll
    for (int k = 0; k < kSteps; ++k) {
      const u32 magnitude = magnitude_of(found[k]);
      tokens[first + k * kStepCodes] = u8(found[k]);
      activities[first + k * kStepCodes] = u8(activity_of(magnitude));
      sum += magnitude;
    }
    magnitudes += sum;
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
  const u32 stride = note.counting_stride();
  u16* const symbols = as_array<u16>(tile.symbols) + brick.first;
  u32 phase = team() % stride;
  const u32 advance = kTeams % stride;
#pragma unroll 4
  for (int step = team(); step < steps; step += kTeams) {
    const int point = step * kStepCodes + lane();
    const bool is_counted = phase == 0;
    phase += advance - (phase + advance >= stride ? stride : 0);
    if (!note.is_coded(step * kStepCodes / kStretchCodes) || point >= size) continue;
    const u32 token = tokens[point];
    const u32 context =
        context_at(contexts, step * kStepCodes, [&](int other) { return activities[other]; });
    symbols[point] = u16(context << 8 | token);
    if (!is_counted) continue;
    if (token < kTokensCountedNearby) {
      atomicAdd(&counts[context][token], stride);
    } else {
      atomicAdd(&state_of(tile).counts[context << 8 | token], stride);
    }
  }
  __syncthreads();
}

KERNEL(5) choose_symbols(const TileTask* tiles, u32 blocks_each) {
  __shared__ u32 counts[kContexts][kTokensCountedNearby];
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  const Schedule& schedule = state_of(tile).header.schedule;
  if (Index(share.own) >= schedule.bricks) return;
  clear_together(counts);
  for (Index number = share.own; number < schedule.bricks; number += share.blocks)
    choose_symbols_of(tile, number, schedule.brick(number), counts);
  for (u32 i = threadIdx.x; i < kContexts * kTokensCountedNearby; i += kThreads) {
    const u32 context = i / kTokensCountedNearby, token = i % kTokensCountedNearby;
    if (counts[context][token])
      atomicAdd(&state_of(tile).counts[context << 8 | token], counts[context][token]);
  }
}

// A token that the table lacks takes the rare one's entry.
DEVICE void fill_entries(const Table& table, EncodingEntry* entries) {
  const TableSlots slots(table);
  constexpr int kRareLane = kRareToken / TableSlots::kTokensALane,
                kRare = kRareToken % TableSlots::kTokensALane;
  const Slots rare{from_lane(slots.starts[kRare], kRareLane),
                   from_lane(slots.frequency(kRare), kRareLane)};
#pragma unroll
  for (int k = 0; k < TableSlots::kTokensALane; ++k) {
    const u32 token = TableSlots::token(k);
    const bool is_rare = slots.frequency(k) == 0 || token == kRareToken;
    entries[token] =
        encoding_entry(is_rare ? rare : Slots{slots.starts[k], slots.frequency(k)}, kPrecision);
    entries[token].fields |= is_rare ? kHasRaw | kIsRare : token > kRareToken ? kHasRaw : 0;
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
  const u64 each = segment_cost(block_sums(own_costs).total, tile.task.style.works_hard);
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
  clear_together(tables);
  // A thread for each table, in different teams as far as they go, since their loops differ.
  if (const int context = lane() * kTeams + team(); context < kContexts)
    tables[context].fit(state.counts + context * kMostTokens, token_count<Real>());
  __syncthreads();
  int count = kContexts;
  while (count > 1 && tables[count - 1].length == 0) --count;
  for (int context = team(); context < kContexts; context += kTeams)
    fill_entries(tables[lesser(context, count - 1)],
                 reinterpret_cast<EncodingEntry*>(state.entries) + context * kMostTokens);
  const u32 segments = cut_segments(tile, state.header.schedule);
  if (threadIdx.x == 0) state.header.table_count = count, state.header.segments = segments;
  copy_together(tables, state.header.tables);
}

// A tile's last block writes its header meanwhile. All add what they have written to its size.
KERNEL(4) code(const TileTask* tiles, u32 blocks_each, u64* sizes) {
  __shared__ Header<Real> header;
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  EncoderState<Real>& state = state_of(tile);
  const u32 count = state.header.segments;
  if (share.own + 1 == share.blocks) {
    copy_together(state.header, header);
    if (threadIdx.x > 0) return;
    state.header_size = u32(header.transfer(BitWriter(state.header_bytes)));
    atomicAdd(sizes + share.tile,
              u64{state.header_size} + kIndexEntryBytes * (greater(count, 1u) - 1));
    return;
  }
  if (share.own * kTeams >= count) return;
  copy_together(state.header.schedule, header.schedule);
  for (u32 index = share.first_team(); index < count; index += share.teams() - kTeams) {
    Segment& segment = as_array<Segment>(tile.segments)[index];
    SegmentWriter writer(tile, reinterpret_cast<EncodingEntry*>(state.entries),
                         as_array<u16>(tile.room) + segment.end);
    for (u32 number = segment.end_brick; number-- > segment.first_brick;)
      writer.put_brick(header.schedule.brick(number),
                       BrickNote(as_array<BrickNote>(tile.notes)[number]));
    const u32 words = writer.finish();
    if (lane() > 0) continue;
    segment.begin = segment.end - words;
    atomicAdd(sizes + share.tile, 2 * u64{words});
  }
}

DEVICE void copy_halves(const u16* __restrict__ from, u32 count, u16* __restrict__ to) {
#pragma unroll 8
  for (u32 i = threadIdx.x; i < count; i += kThreads) to[i] = from[i];
}

KERNEL(4) pack(const TileTask* tiles, u32 blocks_each, u16* const* streams) {
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  const EncoderState<Real>& state = state_of(tile);
  const Segment* const segments = as_array<Segment>(tile.segments);
  const u32 count = state.header.segments;
  u16 *const stream = in_global_memory(streams[share.tile]), *const index =
                                                                 stream + state.header_size / 2;
  if (share.own == 0)
    copy_halves(reinterpret_cast<const u16*>(state.header_bytes), state.header_size / 2, stream);
  for (u32 number = share.own; number < count; number += share.blocks) {
    u64 earlier = 0;
    for (u32 other = threadIdx.x; other < number; other += kThreads)
      earlier += segments[other].end - segments[other].begin;
    const Segment segment = segments[number];
    const u32 words = u32(segment.end - segment.begin);
    copy_halves(as_array<u16>(tile.room) + segment.begin, words,
                index + kIndexEntryBytes / 2 * (count - 1) + block_sums(earlier).total);
    if (threadIdx.x > 0 || number + 1 == count) continue;
    u16* const entry = index + kIndexEntryBytes / 2 * number;
    entry[0] = u16(segment.end_brick - segment.first_brick);
    store_halves(reinterpret_cast<u8*>(entry + 1), words);
  }
}
