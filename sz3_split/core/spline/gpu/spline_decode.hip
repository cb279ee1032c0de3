// The spline decoder's kernels, which give the values that the CPU does.
//
//   open_tile     a block for each tile: reads the header, and finds the segments
//   take_codes    a team for each segment: rANS, for the bricks of all passes at once
//   restore       for each pass: turns its codes into values
//
// A damaged header leaves a tile no passes. Otherwise only contexts, which are held to the tables
// that exist, and the places of words, which are held to their segment, depend on the stream.
#include "spline/gpu/segment_reader.hpp"
#include "spline/gpu/sweep.hpp"

using namespace spline;
using State = DecoderState<Real>;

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
  state.passes = is_open ? state.header.schedule.pass_count : 0;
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

// The latest activities of the team's brick. Its first stretch is there again after its end, so
// that no stretch of reads need wrap.
using Ring = u8[Contexts::kLongestLag + kStretchCodes];

DEVICE void take_brick(SegmentReader& reader, NearLookup::Finder lookup, const State& state,
                       const TileTask& tile, u32 number, Ring& ring) {
  constexpr u32 kPeriod = Contexts::kLongestLag;
  const Brick brick = state.header.schedule.brick(number);
  const int size = brick.size();
  const BrickNote note = take_note(reader, size);
  const Contexts contexts(brick, note, state.header.table_count);
  for (u32 i = 4 * lane(); i < sizeof ring; i += 4 * kLanes)
    store(ring + i, contexts.margin * 0x01010101u);
  sync_team();
  const u32 own_first = first_code_of(number, brick.first) + lane();
  u64 flags = note.coded[0] | u64{note.coded[1]} << 32;
#pragma unroll 1
  for (int start = 0; start < size; start += kStretchCodes, flags >>= 1) {
    if (start == 64 * kStretchCodes) flags = note.coded[2] | u64{note.coded[3]} << 32;
    u16* const codes = as_array<u16>(tile.codes) + (own_first + start);
    u8* const own = ring + start % kPeriod + lane();
    const auto keep = [&](int first, u32 code, u32 activity) {
      codes[first] = u16(code);
      own[first] = u8(activity);
      if (start % kPeriod == 0) own[kPeriod + first] = u8(activity);
      sync_team();
    };
    if (flags % 2 == 0) {
#pragma unroll
      for (int first = 0; first < kStretchCodes; first += kStepCodes)
        keep(first, ShortCode::kZero, 0);
      continue;
    }
    const Contexts::Lags lags = contexts.lags(start);
#pragma unroll
    for (int first = 0; first < kStretchCodes; first += kStepCodes) {
      const auto at = [&](int lag) {
        return (ring + (start + lane() - lags.of[lag]) % kPeriod)[first];
      };
      const Taken taken = reader.take_step(lookup, contexts.of(at(0), at(1), at(2), at(3)),
                                           first < size - start - int(lane()));
      ShortCode code{taken.token + (ShortCode::kZero - kZeroToken)};
      u32 magnitude = distance_from_zero(taken.token);
      if (!taken.are_all_small) {
        code = ShortCode::of_any(taken.code(), taken.extra,
                                 as_array<Real>(tile.extras)[own_first + start + first]);
        magnitude = magnitude_of(taken.token);
      }
      keep(first, code.bits, activity_of(magnitude));
    }
  }
}

// The segment is sound if every lane returns true.
DEVICE bool take_segment(const TileTask& tile, const State& state, const Segment& segment,
                         NearLookup::Finder lookup) {
  __shared__ struct { alignas(4) Ring ring; } of_teams[kTeams];
  Ring& ring = of_teams[team()].ring;
  // Until the first brick, the ring holds the states.
  return read_segment(tile.stream.data + 2 * segment.begin, segment.end - segment.begin,
                      reinterpret_cast<u32*>(ring), [&](SegmentReader& reader) {
                        for (u32 number = segment.first_brick; number < segment.end_brick; ++number)
                          take_brick(reader, lookup, state, tile, number, ring);
                      });
}

KERNEL(4) take_codes(const TileTask* tiles, u32 blocks_each, u32 busy_teams, bool* sound) {
  __shared__ NearLookup lookup;
  __shared__ TileTask tile;
  const Share share(blocks_each);
  copy_together(tiles[share.tile], tile);
  const State& state = state_of(tile);
  if (state.passes == 0 || share.own * busy_teams >= state.header.segments) return;
  lookup.copy(state.lookup, state.header.table_count);
  if (whole_team() >= busy_teams) return;
  for (u32 index = share.first_team(busy_teams); index < state.header.segments;
       index += share.teams(busy_teams))
    if (!take_segment(tile, state, Segment(as_array<Segment>(tile.segments)[index]),
                      lookup.finder()))
      sound[share.tile] = false;
}

struct PointDecoder {
  // It has so little to keep in registers that more blocks at once hide the waits better.
  static constexpr bool kLoadsEarly = false;

  const TilePredictor& predictor;
  const TileTask& tile;
  const u16* codes;
  int width;

  DEVICE bool keeps_values() const { return true; }

  DEVICE void start(const Place& place, int brick_width) {
    codes += place.number;
    width = brick_width;
  }

  DEVICE Pair<u32> fetch() {
    const u16* const even = codes;
    codes = moved(even, width);
    prefetch(even + kRowsAhead * kStretchCodes);
    return {even[0], even[1]};
  }

  DEVICE Coded code(const Place& place, Pair<u32> fetched, bool is_odd, Real prediction) const {
    const ShortCode code{is_odd ? fetched.odd : fetched.even};
    Real number = code.near_code();
    if (RARELY(code.has_extra())) {
      number = as_array<Real>(tile.extras)[place.number + is_odd];
      if (code.bits == ShortCode::kEscape) return {-Real(0), number};
    }
    return {number, predictor.restore(prediction, number)};
  }
};

KERNEL(5) restore(const TileTask* tiles, u32 blocks_each, u32 passes_left) {
  __shared__ PassContext<Pass> context;
  const Share share(blocks_each);
  const TileTask& tile = tiles[share.tile];
  const State& state = state_of(tile);
  const int p = pass_count_of(shape_of(tile)) - 1 - passes_left;
  if (p < 0 || p >= state.passes) return;
  context.open(tile, state.header.schedule.passes[p], state.header.step);
  const Known known(context.pass, context.tile);
  const Field& field = context.tile.task.field;
  const TilePredictor predictor(context.pass, context.step, Real(field.low), Real(field.high));
  sweep_pass(context.pass, known, predictor, share,
             PointDecoder{predictor, context.tile, as_array<u16>(context.tile.codes), 0});
}
