// The kernels that decode version 1 of the spline stream, which docs/spline-stream-1.md specifies.
//
// A pass takes five launches: contexts and rANS for each colour, and then the values. A team
// decodes a segment, and leaves its states in memory between runs. A damaged header leaves a tile
// no passes.
#include "spline/gpu/segment_reader.hpp"
#include "spline/gpu/stencil.hpp"

namespace spline::stream1 {

using State = DecoderState<Header<Real>, Real>;

DEVICE State& state_of(const TileTask& tile) { return *as_array<State>(tile.state); }

// Every thread of the block must call it. False if the sizes do not fit the stream.
DEVICE bool open_segments(const TileTask& tile, Index count, u64 header_size) {
  const u64 all_words = tile.stream.size / 2;
  u64 start = header_size / 2 + 2 * u64(count - 1);
  if (start > all_words) return false;
  u32 faults = 0;
  for (Index index = threadIdx.x; index - Index(threadIdx.x) < count; index += kThreads) {
    const u64 words =
        index + 1 < count ? load_halves(tile.stream.data + header_size + 4 * index) : 0;
    const Sums<u64> sums = block_sums(words);
    const u64 begin = start + sums.before, end = index + 1 < count ? begin + words : all_words;
    start += sums.total;
    if (index >= count) continue;
    const bool fits = begin + 2 * kLanes <= end && end <= all_words;
    faults += !fits;
    Segment& segment = as_array<Segment>(tile.segments)[index];
    segment.next = begin + 2 * kLanes;
    segment.end = end;
    for (u32 l = 0; fits && l < kLanes; ++l)
      segment.states[l] = load_halves(tile.stream.data + 2 * begin + 4 * l);
  }
  return block_sums(faults).total == 0;
}

// One pass of one tile, as one block sees it.
class PassDecoder {
 public:
  DEVICE PassDecoder(const PassContext<Pass>& context, int number, const Share& share)
      : tile_(context.tile),
        pass_(context.pass),
        state_(state_of(tile_)),
        sizes_(tile_.task.field.values),
        number_(number),
        share_(share) {}

  DEVICE void choose_contexts(int colour) const {
    __shared__ Pass before;
    copy_together(state_.header.passes[greater(number_ - 1, 0)], before);
    const Expectation expectation(pass_, state_.header.table_count);
    Real* const black = codes(kBlack);
    // White points look for black codes before and after the run too.
    for (Index i = first_thread(); colour == kBlack && i < pass_.margin();
         i += share_.blocks * kThreads)
      black[-1 - i] = black[pass_.cells + i] = 0;
    const Known known(pass_, tile_);
    for_each_cell([&](Index place, const Axes& row, Index cell) {
      if (colour == kBlack && cell == 0 && pass_.axis == kRowAxis)
        for (int end = 0; end < 2; ++end) known.extend(row, end);
      float& inherited = activities(number_)[place];
      if (colour == kBlack) {
        const Parents parents(before, pass_, row);
        const float* const earlier = activities(number_ + 1) + parents.cell(cell);
        inherited = number_ == 0
                        ? kFirstInherited
                        : earlier[parents.row(0, row[2])] + earlier[parents.row(1, row[2])];
      }
      const u32 context = colour == kBlack ? expectation.black_context(inherited)
                                           : expectation.white_context(inherited, black + place);
      tile_.codes[place] = is_padding(pass_, row, cell, colour) ? 0 : context;
    });
  }

  DEVICE void take_run(int colour) const {
    __shared__ NearLookup lookup;
    lookup.copy(state_.lookup, state_.header.table_count);
    for (Index index = share_.first_team(); index < state_.header.segments;
         index += share_.teams()) {
      Segment& segment = as_array<Segment>(tile_.segments)[index];
      const u64 next = lesser(segment.next, segment.end);
      SegmentReader reader(reinterpret_cast<const u16*>(tile_.stream.data) + next,
                           segment.end - next, segment.states[lane()]);
      take_cells(reader, lookup.finder(), CellRange(pass_, index, state_.header.segments), colour);
      sync_team();
      segment.states[lane()] = reader.state();
      if (lane() == 0) segment.next += reader.words_taken();
    }
  }

  DEVICE void restore() const {
    const Known known(pass_, tile_);
    const Expectation expectation(pass_);
    const Interpolator<kUsualWeights> interpolate(pass_, known);
    with_stencil(pass_, [&](auto stencil) {
      for_each_cell([&](Index place, Axes at, Index cell) {
        const CellRestorer<Real> restorer(pass_, at, state_.header.step, kWhole);
        const int parity = row_parity(at);
        at[kRowAxis] = 2 * cell;
        stencil.start(known, at);
        stencil.load(known);
        const auto [even, odd] = interpolate(stencil);
        const Real black_code = codes(kBlack)[place], white_code = codes(kWhite)[place];
        const Real black = is_escape<Real>(black_code) ? exact(kBlack)[place] : restorer.black(parity ? odd : even, black_code);
        const Real white = is_escape<Real>(white_code) ? exact(kWhite)[place]
                                                       : restorer.white(parity ? even : odd, white_code, codes(kBlack) + place);
        stencil.keeper(known)(parity ? white : black, parity ? black : white);
        float& activity = activities(number_)[place];
        activity = expectation.activity(activity, black_code, white_code);
      });
    });
  }

 private:
  DEVICE Real* array(int which) const {
    return as_array<Real>(tile_.extras) + which * sizes_.pitch() + round_up(sizes_.margin, 32);
  }
  DEVICE Real* codes(int colour) const { return array(colour); }
  DEVICE Real* exact(int colour) const { return array(2 + colour); }
  DEVICE float* activities(int number) const {
    return reinterpret_cast<float*>(array(4 + number % 2));
  }

  DEVICE Index first_thread() const { return share_.own * kThreads + threadIdx.x; }

  // Calls body(its place in the run, its row, its place in that row).
  template <class Body>
  DEVICE void for_each_cell(Body body) const {
#pragma unroll 2
    for (u32 place = first_thread(); place < u32(pass_.cells); place += share_.blocks * kThreads) {
      const Index row = place / u32(pass_.row_cells);
      body(place, pass_.row_at(row), place - row * pass_.row_cells);
    }
  }

  // Contexts are loaded a batch of steps ahead.
  DEVICE void take_cells(SegmentReader& reader, NearLookup::Finder lookup, CellRange range,
                         int colour) const {
    constexpr int kBatch = 8;
    const Index end = lesser(range.end, pass_.cells);
    const u8* const contexts = as_array<u8>(tile_.codes);
    Real *const own_codes = codes(colour), *const own_exact = exact(colour);
    u32 next[kBatch];
    const auto load_batch = [&](Index cell) {
#pragma unroll
      for (int k = 0; k < kBatch; ++k)
        next[k] = cell + k * kStepCodes < end ? contexts[cell + k * kStepCodes] : 0;
    };
    load_batch(range.begin + lane());
    for (Index cell = range.begin + lane(); cell < range.end;) {
      u64 batch = 0;
#pragma unroll
      for (int k = 0; k < kBatch; ++k) batch |= u64{next[k]} << 8 * k;
      load_batch(cell + kBatch * kStepCodes);
#pragma unroll 2
      for (int k = 0; k < kBatch; ++k, cell += kStepCodes, batch >>= 8) {
        const Taken taken = reader.take_step(lookup, batch & 0xFF, cell < end);
        if (cell < end) own_codes[cell] = taken.code();
        if (taken.token == kEscapeToken) own_exact[cell] = taken.extra;
      }
    }
  }

  const TileTask& tile_;
  const Pass& pass_;
  const State& state_;
  const Sizes sizes_;
  const int number_;
  const Share share_;
};

template <class Step>
DEVICE void in_pass(const TileTask* tiles, u32 blocks_each, int passes_left, Step step) {
  __shared__ PassContext<Pass> context;
  const Share share(blocks_each);
  const State& state = state_of(tiles[share.tile]);
  const int p = state.passes - 1 - passes_left;
  if (p < 0) return;
  context.open(tiles[share.tile], state.header.passes[p], state.header.step);
  step(PassDecoder(context, p, share));
}

KERNEL(1) open_tile(const TileTask* tiles, u32, bool* sound) {
  const TileTask& tile = tiles[blockIdx.x];
  State& state = state_of(tile);
  const i64 header_size = open_header(tile, state);
  const bool is_open = header_size >= 0 && open_segments(tile, state.header.segments, header_size);
  if (threadIdx.x > 0) return;
  state.passes = is_open ? state.header.pass_count : 0;
  sound[blockIdx.x] = is_open;
}

KERNEL(6) choose_contexts(const TileTask* tiles, u32 blocks_each, u32 passes_left, u32 colour) {
  in_pass(tiles, blocks_each, passes_left,
          [=](const PassDecoder& pass) { pass.choose_contexts(colour); });
}

KERNEL(2) take_run(const TileTask* tiles, u32 blocks_each, u32 passes_left, u32 colour) {
  in_pass(tiles, blocks_each, passes_left, [=](const PassDecoder& pass) { pass.take_run(colour); });
}

KERNEL(4) restore(const TileTask* tiles, u32 blocks_each, u32 passes_left) {
  in_pass(tiles, blocks_each, passes_left, [](const PassDecoder& pass) { pass.restore(); });
}

KERNEL(1) check(const TileTask* tiles, u32, bool* sound) {
  if (!sound[blockIdx.x]) return;
  const TileTask& tile = tiles[blockIdx.x];
  u32 faults = 0;
  for (Index index = team(); index < state_of(tile).header.segments; index += kTeams) {
    const Segment& segment = as_array<Segment>(tile.segments)[index];
    faults |= segment.states[lane()] != kLowestState || segment.next != segment.end;
  }
  if (block_sums(faults).total && threadIdx.x == 0) sound[blockIdx.x] = false;
}

}  // namespace spline::stream1
