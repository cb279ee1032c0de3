// The spline decoder's kernels, which give the values that the CPU does.
//
//   open_tile     a block for each tile: reads the header, and finds the segments
//   take_tokens   a team for each segment: rANS, for the bricks of all passes at once
//   restore       for each pass: turns its tokens into values
//
// A damaged header leaves a tile no passes. Otherwise only contexts, which are held to the tables
// that exist, and the places of words, which are held to their segment, depend on the stream.
#include "spline/gpu/segment_reader.hpp"
#include "spline/gpu/sweep.hpp"

using namespace spline;
using State = DecoderState<Header<Real>, Real>;

DEVICE State& state_of(const TileTask& tile) { return *as_array<State>(tile.state); }

// Every thread of the block must call it. False if the index does not fit the stream.
DEVICE bool open_segments(const TileTask& tile, const Header<Real>& header, u64 header_size) {
  const u64 all_words = tile.stream.size / 2, all_bricks = header.schedule.bricks;
  const u32 count = header.segments;
  if (count == 0) return all_words == header_size / 2;
  u64 word = (header_size + kIndexEntryBytes * u64{count - 1}) / 2, brick = 0;
  if (word > all_words) return false;
  u32 faults = 0;
  for (u32 index = threadIdx.x; index - threadIdx.x < count; index += kThreads) {
    const u8* const entry = tile.stream.data + header_size + kIndexEntryBytes * u64{index};
    const bool has_entry = index + 1 < count;
    const u64 own_bricks = has_entry ? load<u16>(entry) : 0,
              own_words = has_entry ? load_halves(entry + 2) : 0;
    const Sums<u64> bricks = block_sums(own_bricks), words = block_sums(own_words);
    const u64 first_brick = brick + bricks.before,
              end_brick = has_entry ? first_brick + own_bricks : all_bricks;
    const u64 begin = word + words.before, end = has_entry ? begin + own_words : all_words;
    brick += bricks.total;
    word += words.total;
    if (index >= count) continue;
    faults +=
        !(first_brick < end_brick && end_brick <= all_bricks && begin <= end && end <= all_words);
    as_array<Segment>(tile.segments)[index] = {u32(first_brick), u32(end_brick), begin, end};
  }
  return block_sums(faults).total == 0;
}

KERNEL(1) open_tile(const TileTask* tiles, u32, bool* sound) {
  const TileTask& tile = tiles[blockIdx.x];
  State& state = state_of(tile);
  const i64 header_size = open_header(tile, state);
  const bool is_open = header_size >= 0 && open_segments(tile, state.header, header_size);
  if (threadIdx.x > 0) return;
  const Schedule& schedule = state.header.schedule;
  const Axes steps{{tile.steps[0], tile.steps[1], tile.steps[2], tile.steps[3]}};
  state.passes = is_open ? passes_needed(schedule.passes, schedule.pass_count, steps) : 0;
  sound[blockIdx.x] = is_open;
}

DEVICE BrickNote take_note(SegmentReader& reader, int size) {
  const auto from_first_lane = [&](u32 count) {
    return from_lane(reader.take_bits(lane() == 0 ? count : 0), 0);
  };
  BrickNote note{};
  if (!from_first_lane(1)) return note;
  note.take_fields(from_first_lane(BrickNote::kLevelBits + BrickNote::kDensityBits), size);
  const u32 slots = note.coded_slots();
#pragma unroll
  for (int word = 0; word < kStretchWords; ++word) {
    if (note.density == 0 || note.coded[word] == 0) break;
    const bool is_coded = reader.slot() < slots;
    reader.advance(is_coded ? 0 : slots, is_coded ? slots : (1 << kPrecision) - slots,
                   note.coded[word] >> lane() & 1);
    note.coded[word] &= team_ballot(is_coded);
  }
  return note;
}

// The latest activities of the team's brick.
using Ring = u8[Contexts::kLongestLag];

// Stretches that are left out keep the zero tokens with which the host has filled the array.
DEVICE void take_brick(SegmentReader& reader, const NearLookup& lookup, int tables,
                       const TileTask& tile, const Brick& brick, Ring& ring) {
  const int size = brick.size();
  const BrickNote note = take_note(reader, size);
  if (note.is_empty()) return;
  const Contexts contexts(brick, note, tables);
  u8* const tokens = as_array<u8>(tile.tokens) + brick.first;
  Real* const extras = as_array<Real>(tile.extras) + brick.first;
  u64 flags = note.coded[0] | u64{note.coded[1]} << 32;
#pragma unroll 1
  for (int start = 0; start < size; start += kStretchCodes, flags >>= 1) {
    if (start == 64 * kStretchCodes) flags = note.coded[2] | u64{note.coded[3]} << 32;
    if (flags % 2 == 0) {
      store(ring + (start + 4 * lane()) % sizeof ring, u32{0});
      sync_team();
      continue;
    }
#pragma unroll
    for (int first = start; first < start + kStretchCodes; first += kStepCodes) {
      const int point = first + lane();
      const u32 context =
          context_at(contexts, first, [&](int other) { return ring[u32(other) % sizeof ring]; });
      const Taken taken = reader.take_step(lookup, context, point < size);
      ring[u32(point) % sizeof ring] = u8(activity_of(magnitude_of(taken.token)));
      if (point < size) tokens[point] = u8(taken.token);
      if (taken.token >= kEscapeToken) extras[point] = taken.extra;
      sync_team();
    }
  }
}

// Reads a segment's bricks up to `end_brick`. It is sound if every lane returns true.
DEVICE bool take_segment(const TileTask& tile, const State& state, const Segment& segment,
                         u32 end_brick, const NearLookup& lookup) {
  __shared__ struct { alignas(4) Ring ring; } of_teams[kTeams];
  Ring& ring = of_teams[team()].ring;
  // Until the first brick, the ring holds the states, and their size.
  u32* const states = reinterpret_cast<u32*>(ring);
  const u64 words = segment.end - segment.begin;
  sync_team();
  if (lane() == 0)
    states[kLanes] =
        u32(transfer_states(BitReader(tile.stream.data + 2 * segment.begin, 2 * words), states));
  sync_team();
  const i32 size = states[kLanes];
  if (size < 0) return false;
  SegmentReader reader(reinterpret_cast<const u16*>(tile.stream.data) + segment.begin + size / 2,
                       words - size / 2, states[lane()]);
  sync_team();
  for (u32 number = segment.first_brick; number < lesser(segment.end_brick, end_brick); ++number)
    take_brick(reader, lookup, state.header.table_count, tile, state.header.schedule.brick(number),
               ring);
  return segment.end_brick > end_brick ||
         (reader.state() == kLowestState && reader.words_taken() == words - size / 2);
}

KERNEL(4) take_tokens(const TileTask* tiles, u32 blocks_each, bool* sound) {
  __shared__ NearLookup lookup;
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  const State& state = state_of(tile);
  const Schedule& schedule = state.header.schedule;
  if (state.passes == 0 || share.own * kTeams >= state.header.segments) return;
  lookup.copy(state.lookup, state.header.table_count);
  const u32 end_brick = state.passes < schedule.pass_count
                            ? schedule.passes[state.passes].first_brick
                            : schedule.bricks;
  for (u32 index = share.first_team(); index < state.header.segments; index += share.teams()) {
    const Segment segment = as_array<Segment>(tile.segments)[index];
    if (segment.first_brick < end_brick && !take_segment(tile, state, segment, end_brick, lookup))
      sound[share.tile] = false;
  }
}

struct PointDecoder {
  const Known& known;
  const TilePredictor& predictor;
  const u8* tokens;
  const Real* extras;

  DEVICE Pair<u32> fetch(const Place& place) const {
    return {tokens[place.number], place.has_odd ? tokens[place.number + 1] : kZeroToken};
  }

  DEVICE Coded code(const Place& place, Pair<u32> fetched, bool is_odd, Real prediction) const {
    const u32 token = is_odd ? fetched.odd : fetched.even;
    const Taken taken{token, token >= kEscapeToken ? extras[place.number + is_odd] : 0};
    return {taken.code(),
            token == kEscapeToken ? taken.extra : predictor.restore(prediction, taken.code())};
  }

  DEVICE void keep(const Place& place, Pair<Coded> coded) const {
    keep_values(known, place, coded);
  }
};

KERNEL(4) restore(const TileTask* tiles, u32 blocks_each, u32 passes_left) {
  __shared__ PassContext<Pass> context;
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  const State& state = state_of(tile);
  const int p = pass_count_of(shape_of(tile.lattice)) - 1 - passes_left;
  if (p < 0 || p >= state.passes) return;
  context.open(tile, state.header.schedule.passes[p], state.header.step);
  const Known known(context.pass, context.tile.lattice);
  const Field& field = context.tile.task.field;
  const TilePredictor predictor(context.pass, context.step, Real(field.low), Real(field.high));
  sweep_pass(context.pass, known, predictor, share,
             PointDecoder{known, predictor, as_array<u8>(context.tile.tokens),
                          as_array<Real>(context.tile.extras)});
}
