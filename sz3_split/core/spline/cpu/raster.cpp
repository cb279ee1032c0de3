// The raster form on the CPU. Lines are copied to their cells and back 32 at a time, so that a step
// reads and writes whole vectors.
#include "spline/cpu/spline.hpp"
#include "spline/cpu/steps.hpp"
#include "spline/raster/header.hpp"
#include "spline/raster/probe.hpp"

namespace spline::ISA {
namespace {

using raster::Layout, raster::Line, raster::Task;
using V = f32xN;

// Goes between a tile's lines and their cells.
class Lines {
 public:
  Lines(const Task& task, const raster::Model& model) : task_(task), first_(model.first) {}

  void read(const Line& line, float* cells) const {
    if (task_.is_bitmap) return read_bits(line, 1, cells);
    task_.field.is_wide ? read<double>(line, cells) : read<float>(line, cells);
  }

  void read_holes(const Line& line, float* cells) const {
    read_bits(line, not_a_number<float>(), cells);
  }

  void write(const Line& line, const float* cells) const {
    if (task_.is_bitmap) return write_bits(line, cells);
    task_.field.is_wide ? write<double>(line, cells) : write<float>(line, cells);
  }

 private:
  // A line's values on their way to its cells or from them, with room for whole vectors.
  using Row = float[Layout::kWidest + kGroupLanes];

  INLINE static void scatter(const Row& row, int width, float* cells) {
#pragma GCC unroll 8
    for (int x = 0; x < width; ++x) cells[kStepCodes * x] = row[x];
  }

  INLINE static V gathered(const float* cells, int x) {
    return V(collect([&](int lane) INLINED { return bits_of(cells[kStepCodes * (x + lane)]); }));
  }

  void read_bits(const Line& line, float where_set, float* cells) const {
    const i64 stride = task_.places.strides[kRowAxis];
    const i64 first = offset_in(task_.places, line.plane, line.row, line.column);
    const u8* const bytes = reinterpret_cast<u8*>(task_.bitmap);
    const auto bits_from = [=](i64 place) { return load<u32>(bytes + place / 8) >> place % 8; };
    Row row;
    if (stride == 1) {
      for (int x = 0; x < line.width; x += kGroupLanes) {
        const i32xN bits = (i32xN{} + i32(bits_from(first + x))) >> kLaneIndex & 1;
        store(row + x, -bits & pattern_of(where_set));
      }
    } else {
      for (int x = 0; x < line.width; ++x)
        store(row + x, bits_of(where_set) & -(bits_from(first + x * stride) & 1));
    }
    scatter(row, line.width, cells);
  }

  // The bitmap starts as zeros.
  void write_bits(const Line& line, const float* cells) const {
    const i64 stride = task_.places.strides[kRowAxis];
    const i64 first = offset_in(task_.places, line.plane, line.row, line.column);
    for (int x = 0; x < line.width; x += kGroupLanes) {
      const i32xN is_set = (i32xN(gathered(cells, x)) != 0) & (kLaneIndex < line.width - x);
      u64 bits = 0;
      // The portable build's vectors are half as long as a group.
      for (int lane = 0; lane < kGroupLanes; lane += kLanesOf<i32>)
        bits |= lane_bits(load<Vector<i32>>(reinterpret_cast<const i32*>(&is_set) + lane)) << lane;
      if (stride == 1 && bits) {
        u64* const words = task_.bitmap + (first + x) / 64;
        words[0] |= bits << (first + x) % 64;
        if (const u64 more = bits >> 1 >> (63 - (first + x) % 64)) words[1] |= more;
        continue;
      }
      for (; bits; bits &= bits - 1) {
        const i64 place = first + (x + __builtin_ctzll(bits)) * stride;
        task_.bitmap[place / 64] |= u64{1} << place % 64;
      }
    }
  }

  // Calls body(x, the line's value there), in a loop that is vectorised where the row is dense.
  template <class Real, class Body>
  INLINE void for_each_value(const Line& line, Body body) const {
    const View& view = task_.field.values;
    Real* const values = address_in<Real>(view, line.plane, line.row, line.column);
    const i64 pitch = view.strides[kRowAxis] / sizeof(Real);
    const int width = line.width;
    if (pitch == 1) {
      INDEPENDENT
      for (int x = 0; x < width; ++x) body(x, values[x]);
    } else {
      for (int x = 0; x < width; ++x) body(x, values[x * pitch]);
    }
  }

  template <class Real>
  void read(const Line& line, float* cells) const {
    const Grid<Real> grid = task_.grid<Real>();
    const i32 first = first_;
    Row indices;
    for_each_value<Real>(line, [&](int x, Real value) INLINED {
      indices[x] = value == value ? i32(u32(grid.index_of(value)) - first) : not_a_number<float>();
    });
    scatter(indices, line.width, cells);
  }

  template <class Real>
  void write(const Line& line, const float* cells) const {
    const Grid<Real> grid = task_.grid<Real>();
    const u32 first = first_;
    Row indices;
    for (int x = 0; x < line.width; x += kGroupLanes) store(indices + x, gathered(cells, x));
    for_each_value<Real>(
        line, [&](int x, Real& value) INLINED { value = grid.value(i32(indices[x]) + first); });
  }

  const Task& task_;
  const i32 first_;
};

// The lanes of a segment, and their cells.
template <bool kIsBitmap>
class Walk {
 public:
  Walk(const Layout& layout, const raster::Model& model, Workspace& workspace)
      : layout_(layout), predictor(model, layout.behind > 0) {
    const i64 before = round_up(layout.behind + layout.pitch, kStepCodes);
    const i64 size = before + layout.cells_each() + kGroupLanes * kStepCodes;
    indices = workspace.take<float>(size) + before;
    errors_ = workspace.take<float>(size) + before;
  }

  // Calls open(line, its cells) before each line's first step and close(line, its cells) after its
  // last. In between, step(first cell) must leave every group, and may return false to stop.
  template <class Open, class Step, class Close>
  INLINE bool through(i64 segment, Open open, Step step, Close close) {
    for (int g = 0; g < rans::kGroups; ++g)
      lanes[g] = {to_floats(kGroupLanes * g + kLaneIndex), layout_};
    const int steps = layout_.steps_in(segment), pitch = layout_.pitch;
    Line lines[2][kStepCodes] = {};
    const auto for_lines = [&](int turn, auto use) {
      for (int lane = 0; lane < kStepCodes; ++lane)
        if (const Line& line = lines[turn & 1][lane]; line.width > 0)
          use(line, indices + (turn * kStepCodes + lane) * pitch);
    };
    int turn = 0;
    for (; turn * pitch < steps; ++turn) {
      alignas(64) float widths[kStepCodes], links[kStepCodes];
      for (int lane = 0; lane < kStepCodes; ++lane) {
        const Line& line = lines[turn & 1][lane] = layout_.line(segment, turn * kStepCodes + lane);
        const raster::Outline<float> outline = outline_of(line);
        widths[lane] = outline.width, links[lane] = outline.links;
      }
      for_lines(turn, open);
      const int end = std::min(steps, (turn + 1) * pitch) * kStepCodes;
      for (int cell = turn * pitch * kStepCodes; cell < end; cell += kStepCodes) {
        UNROLLED
        for (int g = 0; g < rans::kGroups; ++g) {
          const int own = kGroupLanes * g;
          lanes[g].enter({load<V>(widths + own), load<V>(links + own)}, fetch(cell + own),
                         predictor);
        }
        if (!step(cell)) return false;
      }
      for_lines(turn - 1, close);
    }
    for_lines(turn - 1, close);
    return true;
  }

  INLINE void leave(int cell, int group, V index, i32xN has_value) {
    const raster::Cell<V> kept = lanes[group].leave(index, has_value);
    store(indices + cell + kGroupLanes * group, kept.index);
    if (!kIsBitmap) store(errors_ + cell + kGroupLanes * group, kept.error);
  }

 private:
  INLINE raster::Fetched<V> fetch(int cell) const {
    const int north_east = cell - layout_.pitch + kStepCodes, behind = cell - layout_.behind;
    return {load<V>(indices + north_east), load<V>(indices + behind),
            load<V>(indices + behind - layout_.pitch), load<V>(errors_ + north_east),
            load<V>(errors_ + behind)};
  }

  const Layout layout_;
  float* errors_;

 public:
  const raster::Predictor predictor;
  raster::Lane<V, kIsBitmap> lanes[rans::kGroups];
  float* indices;
};

// The symbols and the codes of all cells, which rANS goes through backwards once it has its tables.
struct Symbols {
  // Several sets of counts shorten the wait when one symbol repeats.
  static constexpr int kSets = 4, kPitch = kSymbols + kMostTokens + 8;

  u16* symbols;
  float* codes;
};

template <bool kIsBitmap>
void find_symbols(const Task& task, const Layout& layout, const Symbols& out, u64* counts) {
  Workspace scratch;
  Walk<kIsBitmap> walk(layout, task.model, scratch);
  const Lines lines(task, task.model);
  for (i64 segment = 0; segment < layout.segments; ++segment) {
    u16* const symbols = out.symbols + segment * layout.cells_each();
    float* const codes = out.codes + segment * layout.cells_each();
    const auto step = [&](int cell) INLINED {
      UNROLLED
      for (int g = 0; g < rans::kGroups; ++g) {
        const auto& lane = walk.lanes[g];
        const int own = cell + kGroupLanes * g;
        const V given = load<V>(walk.indices + own);
        const i32xN has_value = lane.is_in_line() & (given == given);
        const V index = has_value ? given : V{}, code = lane.code_of(index, walk.predictor);
        const i32xN symbol = lesser(lane.context(), i32xN{} + (kContexts - 1)) * kMostTokens +
                             token_of_code<float>(code);
        store(symbols + own, __builtin_convertvector(has_value ? symbol : i32xN{} + kIdleSymbol,
                                                     VectorType<u16, kGroupLanes>::Type));
        store(codes + own, code);
        walk.leave(cell, g, index, has_value);
      }
      return true;
    };
    walk.through(
        segment, [&](const Line& line, float* cells) { lines.read(line, cells); }, step,
        [](const Line&, float*) {});

    for (int cell = 0, end = layout.steps_in(segment) * kStepCodes; cell < end;
         cell += kStepCodes) {
      // Quiet steps, and those among holes, hold one symbol.
      if (!std::memcmp(symbols + cell, symbols + cell + 1, (kStepCodes - 1) * sizeof(u16))) {
        counts[symbols[cell]] += kStepCodes;
        continue;
      }
      UNROLLED
      for (int i = 0; i < kStepCodes; ++i) ++counts[i % out.kSets * out.kPitch + symbols[cell + i]];
    }
  }
}

template <bool kIsBitmap>
bool decode_segments(const Task& task, const raster::Header& header, Bytes rest) {
  const Layout layout = task.layout();
  const i64 index_size = raster::kIndexEntryBytes * (layout.segments - 1);
  if (rest.size < index_size || rest.size % 2) return false;
  Workspace scratch;
  const i64 count = (rest.size - index_size) / 2;
  const u16 *next = copy_of_words(rest.data + index_size, count, scratch), *const end =
                                                                               next + count;
  const u32* const entries = decoding_tables(header.tables, header.table_count, scratch);
  const i32xN idle_context = i32xN{} + header.table_count;
  Walk<kIsBitmap> walk(layout, header.model, scratch);
  const Lines lines(task, header.model);
  const bool has_holes = !kIsBitmap && task.bitmap;

  for (i64 segment = 0; segment < layout.segments; ++segment) {
    const i64 words = segment + 1 == layout.segments
                          ? end - next
                          : load<u32>(rest.data + raster::kIndexEntryBytes * segment);
    if (words > end - next) return false;
    const std::optional<rans::Decoder> opened = open_run(next, words);
    if (!opened) return false;
    rans::Decoder decoder = *opened;
    next += words;
    const auto step = [&](int cell) INLINED {
      i32xN has_value[rans::kGroups];
      const Lanes contexts = stage([&](int g) INLINED {
        const V marks = load<V>(walk.indices + cell + kGroupLanes * g);
        has_value[g] = walk.lanes[g].is_in_line();
        if (has_holes) has_value[g] &= marks == marks;
        return has_value[g] ? lesser(walk.lanes[g].context(), idle_context - 1) : idle_context;
      });
      alignas(64) float codes[kStepCodes] = {}, escapes[kStepCodes];
      bool has_escapes;
      if (!has_holes || any(stage([&](int g) INLINED { return has_value[g]; }).any_bits()))
        take_step(decoder, entries, contexts, codes, escapes, has_escapes);
      UNROLLED
      for (int g = 0; g < rans::kGroups; ++g)
        walk.leave(cell, g,
                   walk.lanes[g].index_of(load<V>(codes + kGroupLanes * g), walk.predictor),
                   has_value[g]);
      return !decoder.overran();
    };
    const auto open = [&](const Line& line, float* cells) {
      if (has_holes) lines.read_holes(line, cells);
    };
    const auto close = [&](const Line& line, float* cells) { lines.write(line, cells); };
    if (!walk.through(segment, open, step, close) || !decoder.ended_soundly()) return false;
  }
  return true;
}

}  // namespace

raster::Probe probe_raster(const raster::ProbeTask& task) {
  const Buffer room(host_memory(), sizeof(raster::ProbeRoom));
  raster::Probe found;
  task.field.is_wide ? raster::Prober<double>(task, *room.data<raster::ProbeRoom>(), found).run()
                     : raster::Prober<float>(task, *room.data<raster::ProbeRoom>(), found).run();
  return found;
}

Bytes encode_raster(const Task& task, Workspace& workspace) {
  const Layout layout = task.layout();
  const i64 cells = layout.segments * layout.cells_each();
  Workspace scratch;
  const Symbols all{scratch.take<u16>(cells), scratch.take<float>(cells)};
  u64* const counts = scratch.take<u64>(all.kSets * all.kPitch);
  const auto counts_of = [&](int set, int context) {
    return counts + set * all.kPitch + context * kMostTokens;
  };
  for (int set = 0; set < all.kSets; ++set)
    for (int context = 0; context <= kContexts; ++context)
      std::fill_n(counts_of(set, context), token_count<float>(), 0);
  (task.is_bitmap ? find_symbols<true> : find_symbols<false>)(task, layout, all, counts);
  for (int set = 1; set < all.kSets; ++set)
    for (int context = 0; context < kContexts; ++context)
      for (int token = 0; token < token_count<float>(); ++token)
        counts_of(0, context)[token] += counts_of(set, context)[token];

  raster::Header& header = *new (scratch.take<raster::Header>(1)) raster::Header{task.model, 0, {}};
  header.table_count = fit_tables<float>(counts, header.tables);
  u8* const front = scratch.take(kLargestHeader + raster::kIndexEntryBytes * layout.segments);
  u8* const index = front + header.transfer(BitWriter(front), task.is_bitmap);
  const u32* const entries = encoding_tables<float>(header.tables, header.table_count, scratch);

  // Only the end of this is touched.
  const i64 room = layout.segments * raster::most_words(layout.cells_each());
  u16 *const end = scratch.take<u16>(room) + room, *words = end;
  for (i64 segment = layout.segments - 1; segment >= 0; --segment) {
    rans::Encoder encoder(words);
    const i64 first = segment * layout.cells_each();
    for (i64 cell = first + layout.steps_in(segment) * kStepCodes; cell > first;) {
      const u16* const symbols = all.symbols + (cell -= kStepCodes);
      put_step(encoder, StepEntries(entries, symbols), entries, symbols, all.codes + cell);
    }
    const u16* const after = std::exchange(words, close_run(encoder));
    store<u32>(index + raster::kIndexEntryBytes * segment, after - words);
  }
  const i64 front_size = index - front + raster::kIndexEntryBytes * (layout.segments - 1);
  const i64 size = front_size + 2 * (end - words);
  u8* const stream = workspace.take(size);
  std::memcpy(stream, front, front_size);
  std::memcpy(stream + front_size, words, size - front_size);
  return {stream, size};
}

bool decode_raster(const Task& task) {
  Workspace scratch;
  raster::Header& header = *new (scratch.take<raster::Header>(1)) raster::Header{};
  const i64 size = header.transfer(BitReader(task.stream.data, task.stream.size), task.is_bitmap);
  if (size < 0) return false;
  if (task.is_bitmap) std::fill_n(task.bitmap, ceil_div(task.places.size(), 64), 0);
  return (task.is_bitmap
              ? decode_segments<true>
              : decode_segments<false>)(task, header,
                                        {task.stream.data + size, task.stream.size - size});
}

}  // namespace spline::ISA
