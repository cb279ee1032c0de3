// The kernels of spline's raster form. ELEMENT is float, which the codes are for any field.
//
//   probe         a block for each tile: fits the model
//   predict       a team for each segment: finds the symbols, and counts them
//   make_tables   a block for each tile: fits the tables, and writes the header
//   code          a team for each segment: rANS, backwards into a room of its own
//   pack          once the host has made space: copies the header and the segments together
//
//   open_tile     a block for each tile: reads the header, and finds the segments
//   restore       a team for each segment
//
// predict and restore have the variant 1 for bitmaps.
#include "spline/gpu/segment_reader.hpp"
#include "spline/gpu/step_writer.hpp"
#include "tile/gpu/walk.hpp"
// After those, which bring what they build on.
#include "spline/gpu/raster_tiles.hpp"
#include "spline/raster/probe.hpp"

namespace raster = spline::raster;
using raster::Cell, raster::GpuTask, raster::kBusyTeams, raster::Layout;
using spline::as_array, spline::kContexts, spline::kMostTokens, spline::StepWriter;

constexpr u32 kIdleSymbol = spline::kSymbols;

KERNEL(1)
probe(const raster::ProbeTask* tasks, u32 blocks_each, raster::Probe* probes,
      raster::ProbeRoom* rooms) {
  const raster::ProbeTask& task = own_task(tasks, blocks_each);
  task.field.is_wide ? raster::Prober<double>(task, rooms[blockIdx.x], probes[blockIdx.x]).run()
                     : raster::Prober<float>(task, rooms[blockIdx.x], probes[blockIdx.x]).run();
}

// The latest cells of a team's segment, as far as the line above.
struct NearCells {
  static constexpr u32 kCount = 512;
  static_assert(kCount >= Layout::kWidest + 1 + kLanes);

  Cell<float> of[kCount];
};

// Where a lane is in the field and in the bitmap.
struct Position {
  u8* value;
  u32 bit;
};

// Takes a team through a segment. read(position) gives what step() needs of a cell in a line, and
// is called a step ahead. step(lane, cell's number, position, what was read) must leave the lane.
template <bool kIsBitmap, class Read, class Step>
DEVICE void walk(const GpuTask& task, const raster::Predictor& predictor, u32 segment,
                 NearCells& near, Read read, Step step) {
  const i32 pitch = task.cut.pitch, behind = task.cut.behind;
  const i32 steps = task.cut.steps_in(segment);
  const i64 value_stride = task.field.values.strides[kRowAxis];
  const u32 bit_stride = task.places.strides[kRowAxis], far_mask = task.far_count - 1;
  Cell<float>* const far = in_global_memory(task.far_cells) + u64{segment} * task.far_count;
  raster::Lane<float, kIsBitmap> own(lane(), task.cut);

  // The way through the tile runs one step ahead of the lane, so that no step waits for memory.
  raster::Outline<float> coming{}, next_line{};
  Position ahead{}, next_start{}, present{};
  i32 x = pitch - 1 - lane() * task.cut.skew;
  decltype(read(ahead)) loaded{};
  raster::Fetched<float> fetched{};
#pragma unroll 1
  for (i32 number = -1, until_turn = 0, turn = 0; number < steps; ++number) {
    const u32 cell = number * kLanes + lane();
    if (number >= 0) {
      const Cell<float> north_east = near.of[(cell - pitch + kLanes) % near.kCount];
      fetched.north_east = north_east.index, fetched.north_east_error = north_east.error;
      own.enter(coming, fetched, predictor);
    }
    present = ahead;
    const auto given = loaded;

    if (until_turn-- == 0) {
      const raster::Line line = task.cut.line(segment, turn++ * kLanes + lane());
      next_line = outline_of(line);
      next_start = {spline::address_in<u8>(task.field.values, line.plane, line.row, line.column),
                    u32(spline::offset_in(task.places, line.plane, line.row, line.column))};
      until_turn = pitch - 1;
    }
    ahead = {ahead.value + value_stride, ahead.bit + bit_stride};
    if (++x == pitch) x = 0, coming = next_line, ahead = next_start;
    if (x < coming.width) loaded = read(ahead);
    if (coming.links >= coming.kBehind) {
      const Cell<float> from_behind = far[(cell + kLanes - behind) & far_mask];
      fetched.behind = from_behind.index, fetched.behind_error = from_behind.error;
      fetched.behind_north = far[(cell + kLanes - behind - pitch) & far_mask].index;
    }

    if (number < 0) continue;
    const Cell<float> kept = step(own, cell, present, given);
    near.of[cell % near.kCount] = kept;
    if (behind > 0) far[cell & far_mask] = kept;
    sync_team();
  }
}

DEVICE bool bit_at(const u64* bitmap, u32 place) {
  return in_global_memory(reinterpret_cast<const u32*>(bitmap))[place / 32] >> place % 32 & 1;
}

// The segment of this team, which it must skip if that lies past the last.
DEVICE u32 own_segment(u32 blocks_each) {
  const u32 own = whole_team();
  return own < kBusyTeams ? blockIdx.x % blocks_each * kBusyTeams + own : ~0u;
}

DEVICE bool is_idle_block(const GpuTask& task, u32 blocks_each) {
  return blockIdx.x % blocks_each * kBusyTeams >= task.cut.segments;
}

DEVICE u16* room_of(const GpuTask& task, u32 segment) {
  return in_global_memory(task.room) + segment * raster::most_words(task.cut.cells_each());
}

KERNEL(3) predict(const GpuTask* tasks, u32 blocks_each) {
  constexpr int kTokens = spline::token_count<float>();
  __shared__ u32 counts[kContexts][kTokens];
  __shared__ NearCells near[kBusyTeams];
  const GpuTask& task = own_task(tasks, blocks_each);
  if (is_idle_block(task, blocks_each)) return;
  clear_together(counts);
  if (const u32 segment = own_segment(blocks_each); segment < task.cut.segments) {
    const raster::Predictor predictor(task.model, task.cut.behind > 0);
    const spline::Grid<float> narrow = task.grid<float>();
    const spline::Grid<double> wide = task.grid<double>();
    const bool is_wide = task.field.is_wide;
    const u32 first = task.model.first;
    auto* const steps = reinterpret_cast<raster::FoundStep*>(room_of(task, segment));
    const auto read = [&](Position at) -> u64 {
      if (kVariant) return bit_at(task.bitmap, at.bit);
      return is_wide ? load<u64>(in_global_memory(at.value))
                     : load<u32>(in_global_memory(at.value));
    };
    const auto index_in = [&](const auto& grid, auto value) {
      return value == value ? float(i32(grid.index_of(value) - first)) : not_a_number<float>();
    };
    walk<kVariant>(task, predictor, segment, near[team()], read,
                   [&](auto& own, u32 cell, Position, u64 bits) {
                     const float given = kVariant  ? float(u32(bits))
                                         : is_wide ? index_in(wide, from_bits<double>(bits))
                                                   : index_in(narrow, from_bits<float>(bits));
                     const bool has_value = own.is_in_line() && given == given;
                     raster::FoundStep& step = steps[cell / kLanes];
                     const float code = step.codes[lane()] = own.code_of(given, predictor);
                     const u32 context = lesser<u32>(own.context(), kContexts - 1);
                     const u32 token = spline::token_of_code<float>(code);
                     step.symbols[lane()] = has_value ? context * kMostTokens + token : kIdleSymbol;
                     if (has_value) atomicAdd(&counts[context][token], 1u);
                     return own.leave(given, has_value);
                   });
  }
  __syncthreads();
  u32* const all = as_array<raster::EncoderState>(task.state)->counts;
  for (u32 i = threadIdx.x; i < kContexts * kTokens; i += kThreads)
    if (const u32 count = counts[i / kTokens][i % kTokens])
      atomicAdd(all + i / kTokens * kMostTokens + i % kTokens, count);
}

KERNEL(1) make_tables(const GpuTask* tasks, u32, u64* sizes) {
  __shared__ raster::Header header;
  const GpuTask& task = tasks[blockIdx.x];
  raster::EncoderState& state = *as_array<raster::EncoderState>(task.state);
  const int count = spline::fit_tables(state.counts, task.is_bitmap, header.tables,
                                       reinterpret_cast<EncodingEntry*>(state.entries));
  __syncthreads();
  if (threadIdx.x > 0) return;
  header.model = task.model, header.table_count = count;
  state.header_size = u32(header.transfer(spline::BitWriter(state.header_bytes), task.is_bitmap));
  sizes[blockIdx.x] = state.header_size + raster::kIndexEntryBytes * (task.cut.segments - 1);
}

KERNEL(4) code(const GpuTask* tasks, u32 blocks_each, u64* sizes) {
  constexpr int kTokens = spline::token_count<float>(), kAhead = 4;
  __shared__ EncodingEntry entries[kContexts][kTokens];
  const GpuTask& task = own_task(tasks, blocks_each);
  if (is_idle_block(task, blocks_each)) return;
  const auto* const all =
      reinterpret_cast<EncodingEntry*>(as_array<raster::EncoderState>(task.state)->entries);
  crew::share(kContexts * kTokens, [&](u32 i) {
    entries[i / kTokens][i % kTokens] = all[i / kTokens * kMostTokens + i % kTokens];
  });
  const u32 segment = own_segment(blocks_each);
  if (segment >= task.cut.segments) return;
  const auto* const steps = reinterpret_cast<raster::FoundStep*>(room_of(task, segment));
  StepWriter writer(room_of(task, segment + 1));

  // Steps are loaded while the later ones are coded, so that the states seldom wait for memory.
  u32 next_symbols[kAhead];
  float next_codes[kAhead];
  const auto load_before = [&](i32 end) {
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      const i32 step = end - 1 - k;
      next_symbols[k] = step >= 0 ? steps[step].symbols[lane()] : kIdleSymbol;
      next_codes[k] = step >= 0 ? steps[step].codes[lane()] : 0;
    }
  };
  i32 end = task.cut.steps_in(segment);
#pragma unroll 1
  for (load_before(end); end > 0;) {
    StepWriter::Item items[kAhead];
#pragma unroll
    for (int k = 0; k < kAhead; ++k) {
      const u32 symbol = next_symbols[k], token = symbol % kMostTokens;
      items[k] = {token,
                  symbol == kIdleSymbol ? EncodingEntry{} : entries[symbol / kMostTokens][token],
                  next_codes[k]};
    }
    load_before(end -= kAhead);
#pragma unroll
    for (const StepWriter::Item& item : items) writer.put_step(item);
  }
  const u32 words = writer.finish();
  if (lane() > 0) return;
  task.words[segment] = words;
  atomicAdd(sizes + blockIdx.x / blocks_each, 2 * u64{words});
}

// A block does each segment.
KERNEL(6) pack(const GpuTask* tasks, u32 blocks_each, u8* const* streams) {
  const GpuTask& task = tasks[blockIdx.x / blocks_each];
  const u32 segment = blockIdx.x % blocks_each, count = task.cut.segments;
  if (segment >= count) return;
  const raster::EncoderState& state = *as_array<raster::EncoderState>(task.state);
  u8 *const stream = streams[blockIdx.x / blocks_each], *const index = stream + state.header_size;
  if (segment == 0) copy_run(state.header_bytes, state.header_size, stream);
  const u64 earlier = crew::sum(segment, [&](u32 other) { return task.words[other]; });
  const u32 words = u32(task.words[segment]);
  copy_run(room_of(task, segment + 1) - words, 2 * words,
           index + raster::kIndexEntryBytes * (count - 1) + 2 * earlier);
  if (threadIdx.x == 0 && segment + 1 < count)
    store_halves(index + raster::kIndexEntryBytes * segment, words);
}

// Every thread of the block must call it. False if the index does not fit the stream.
DEVICE bool open_segments(const GpuTask& task, u64 header_size) {
  const u32 count = task.cut.segments;
  const u64 all_words = task.stream.size / 2;
  u64 word = (header_size + raster::kIndexEntryBytes * u64{count - 1}) / 2;
  if (word > all_words) return false;
  for (u32 index = threadIdx.x; index - threadIdx.x < count; index += kThreads) {
    const u8* const entry = task.stream.data + header_size + raster::kIndexEntryBytes * u64{index};
    const Sums<u64> words = block_sums<u64>(index + 1 < count ? load_halves(entry) : 0);
    if (index < count) task.words[index] = word + words.before;
    word += words.total;
  }
  if (threadIdx.x == 0) task.words[count] = all_words;
  return word <= all_words;
}

KERNEL(1) open_tile(const GpuTask* tasks, u32, bool* sound) {
  __shared__ raster::Header header;
  __shared__ i64 size;
  const GpuTask& task = tasks[blockIdx.x];
  raster::DecoderState& state = *as_array<raster::DecoderState>(task.state);
  clear_together(header);
  crew::once([&] {
    size = header.transfer(spline::BitReader(task.stream.data, task.stream.size), task.is_bitmap);
  });
  const bool is_open = size >= 0 && task.stream.size % 2 == 0 && open_segments(task, size);
  if (is_open) spline::fill_lookup(header.tables, header.table_count, state.lookup);
  if (task.is_bitmap)
    crew::share(bitmap_words(task.places.size()), [&](u32 word) { task.bitmap[word] = 0; });
  if (threadIdx.x > 0) return;
  state.model = header.model, state.table_count = is_open ? header.table_count : 0;
  sound[blockIdx.x] = is_open;
}

KERNEL(2) restore(const GpuTask* tasks, u32 blocks_each, bool* sound) {
  __shared__ spline::NearLookup lookup;
  __shared__ NearCells near[kBusyTeams];
  const GpuTask& task = own_task(tasks, blocks_each);
  const raster::DecoderState& state = *as_array<raster::DecoderState>(task.state);
  const u32 tables = state.table_count;
  if (tables == 0 || is_idle_block(task, blocks_each)) return;
  lookup.copy(state.lookup, tables);
  const u32 segment = own_segment(blocks_each);
  if (segment >= task.cut.segments) return;

  const raster::Predictor predictor(state.model, task.cut.behind > 0);
  const spline::Grid<float> narrow = task.grid<float>();
  const spline::Grid<double> wide = task.grid<double>();
  const spline::NearLookup::Finder finder = lookup.finder();
  const bool is_wide = task.field.is_wide;
  const u32 first = state.model.first;
  u64* const bitmap = task.bitmap;
  const auto is_hole = [&](Position at) { return !kVariant && bitmap && bit_at(bitmap, at.bit); };
  const auto put = [&](Position at, float index) {
    if (kVariant) {
      if (index != 0) atomicOr(reinterpret_cast<u32*>(bitmap) + at.bit / 32, 1u << at.bit % 32);
    } else if (u8* const to = in_global_memory(at.value); is_wide) {
      store(to, wide.value(i32(index) + first));
    } else {
      store(to, narrow.value(i32(index) + first));
    }
  };
  const auto take_steps = [&](spline::SegmentReader& reader) {
    walk<kVariant>(
        task, predictor, segment, near[team()], is_hole,
        [&](auto& own, u32, Position at, bool hole) {
          const bool has_value = own.is_in_line() && !hole;
          const float code =
              reader.take_step(finder, lesser<u32>(own.context(), tables - 1), has_value).code();
          const Cell<float> kept = own.leave(own.index_of(code, predictor), has_value);
          if (own.is_in_line()) put(at, kept.index);
          return kept;
        });
  };
  const u64 begin = task.words[segment];
  if (!spline::read_segment(task.stream.data + 2 * begin, task.words[segment + 1] - begin,
                            reinterpret_cast<u32*>(near + team()), take_steps))
    sound[blockIdx.x / blocks_each] = false;
}
