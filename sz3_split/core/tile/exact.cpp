#include "tile/exact.hpp"

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "tile/numberings.hpp"

using namespace exact;

namespace {

// A numbering may miss one in so many values, which become patches.
constexpr i64 kValuesAMiss = 64;

int work_width(const Numbering& numbering) { return numbering.is_wide() ? 8 : 4; }

spline::Field field_of(const Task& task) {
  const Numbering& numbering = task.numbering;
  return {task.tile.dense_at(task.work, work_width(numbering)), numbering.is_wide(), true, 0,
          double(numbering.span)};
}

rans::Task corrections_of(const Task& task) {
  return {reinterpret_cast<u8*>(task.corrections), task.tile.size(), 1, false, task.numbering.rest};
}

Tile table_of(const Task& task, int width) {
  const View line{nullptr, {1, 1, 1, i64(task.numbering.span + 1)}, {}};
  return {line.dense_at(task.table.entries, width), 1};
}

Coder coder_of_tables(Device& device, Type type) {
  return {exact_settings({type, {}, 0, 0, 0, false, false, {}, {}}), device, device, nullptr};
}

class NumberedEncoder {
 public:
  NumberedEncoder(Device& device, const Settings& settings, Workspace& kept, Workspace& bitmaps)
      : device_(device),
        settings_(settings),
        width_(width_of(settings.type)),
        kept_(kept),
        bitmaps_(bitmaps),
        scratch_(device.memory()) {}

  void encode(const List<Draft*>& drafts) {
    for (const NumberedTile& tile : choose_numberings(device_, settings_, drafts, scratch_)) {
      const double wanted = tile.draft->wanted_spacing;
      tile.draft->is_hopeless = wanted > 0 && tile.usual_log_spacing < rough_log2(wanted);
      if (!tile.draft->is_hopeless) tiles_.push_back(tile);
    }
    if (tiles_.empty()) return;
    for (auto open = those(tiles_, [](auto&) { return true; }); !open.empty();) open = split(open);
    store_corrections();
    store_grids();
    store_tables();
    const List<CodedBody> bodies = encode_forms(
        device_, settings_.effort,
        each(tiles_, [&](const NumberedTile& tile) { return form_task_for(tile); }), kept_);
    for (size_t i = 0; i < tiles_.size(); ++i) {
      Draft& draft = *tiles_[i].draft;
      draft.payload.flags = u32(Kind::kLossless) | Payload::kNumbered;
      draft.payload.numbering = tiles_[i].task.numbering;
      bodies[i].put_into(draft.payload);
      draft.spacing = tiles_[i].spacing;
    }
  }

 private:
  // Returns the tiles that must be split again, in another way.
  List<NumberedTile*> split(const List<NumberedTile*>& tiles) {
    const List<Task> tasks = each(tiles, [&](NumberedTile* tile) {
      Task& task = tile->task;
      task.work = scratch_.take(task.tile.size() * work_width(task.numbering));
      task.misses = bitmap_for(*tile->draft, bitmaps_);
      if (task.numbering.way == Way::kGrids) task.corrections = scratch_.take<i8>(task.tile.size());
      return task;
    });
    const List<Split> splits = device_.split_exact(width_, tasks, kept_);
    List<NumberedTile*> again;
    for (size_t i = 0; i < tiles.size(); ++i) {
      Task& task = tiles[i]->task;
      if (splits[i].corrections == 0) task.corrections = nullptr;
      if (splits[i].misses * kValuesAMiss <= tiles[i]->draft->values()) {
        task.numbering.rest = splits[i].rest;
        tiles[i]->draft->misses = splits[i].misses ? task.misses : nullptr;
        continue;
      }
      kept_.give_back(splits[i].rest.data);
      scratch_.give_back(task.work);
      task.numbering = tiles[i]->safe;
      task.plane_size = task.tile.size();
      tiles[i]->spacing = 0;
      again.push_back(tiles[i]);
    }
    return again;
  }

  List<NumberedTile*> numbered_by(Way way) {
    return those(tiles_, [=](const NumberedTile& one) { return one.task.numbering.way == way; });
  }

  void store_corrections() {
    const auto tiles = those(tiles_, [](const NumberedTile& one) { return one.task.corrections; });
    const List<Bytes> streams = device_.encode_rans(
        each(tiles, [](const NumberedTile* one) { return corrections_of(one->task); }), kept_);
    for (size_t i = 0; i < tiles.size(); ++i) tiles[i]->task.numbering.rest = streams[i];
  }

  void store_grids() {
    device_.copy_bytes(each(numbered_by(Way::kGrids), [&](NumberedTile* tile) {
      Bytes& side = tile->task.numbering.side;
      const CopyBytesTask copy{kept_.take(side.size), side};
      side.data = copy.to;
      return copy;
    }));
  }

  // A table is a tile of its own. No value repeats in it, so it has no table in turn.
  void store_tables() {
    const auto tiles = numbered_by(Way::kTable);
    if (tiles.empty()) return;
    const List<CodedTile> coded = encode_tiles(
        coder_of_tables(device_, settings_.type),
        each(tiles, [&](const NumberedTile* one) { return table_of(one->task, width_); }),
        scratch_);
    Pieces all;
    for (size_t i = 0; i < tiles.size(); ++i) {
      u8* const place = kept_.take(coded[i].payload.size());
      tiles[i]->task.numbering.side = {place, coded[i].payload.size()};
      all.move_to(place);
      all.append(coded[i].payload);
    }
    all.write(device_, nullptr);
  }

  FormTask form_task_for(const NumberedTile& tile) const {
    const spline::Field field = field_of(tile.task);
    const spline::Style style{settings_.effort == Effort::kHigh, false};
    const Draft& draft = *tile.draft;
    return {{field, 0, 0, draft.holes != nullptr, style, nullptr, 0},
            0,
            field.high,
            0,
            0,
            draft.holes,
            draft.values(),
            0,
            tile.task.numbering.rest.size > draft.values()};
  }

  Device& device_;
  const Settings& settings_;
  const int width_;
  Workspace &kept_, &bitmaps_, scratch_;
  List<NumberedTile> tiles_;
};

// The tiles as rANS takes them, and the copies between those that are not dense and their
// stand-ins.
struct DenseTiles {
  List<rans::Task> tasks;
  List<CopyTask> copies;  // To the stand-ins.

  DenseTiles(Type type, const List<View>& tiles, Workspace& workspace) {
    const int width = width_of(type);
    for (const View& tile : tiles) {
      const bool suits = tile.is_dense(width);
      if (!suits) copies.push_back({dense_like(tile, width, workspace), tile});
      tasks.push_back(
          {suits ? tile.data : copies.back().to.data, tile.size(), width, is_float(type), {}});
    }
  }
};

}  // namespace

Settings exact_settings(Settings settings) {
  settings.compressor = Compressor::kLossless;
  settings.version = newest_version(Compressor::kLossless);
  settings.bound = settings.rms_bound = 0;
  settings.logscale = settings.entropy = settings.is_rewritable = settings.is_detail = false;
  return settings;
}

void encode_numbered(Device& device, const Settings& settings, const List<Draft*>& drafts,
                     Workspace& kept, Workspace& scratch) {
  if (!drafts.empty()) NumberedEncoder(device, settings, kept, scratch).encode(drafts);
}

bool is_possible(Type type, const Numbering& numbering) {
  const u64 bits = 8 * width_of(type), mantissa = encoding_of(type).mantissa_bits;
  if (numbering.span > lesser(kLargestSpan, ~u64{0} >> (64 - bits))) return false;
  switch (numbering.way) {
    case Way::kIntegers:
      return mantissa == 0 && numbering.dropped < bits && numbering.divisor > 0 &&
             numbering.divisor <= ~u64{0} >> (64 - bits);
    case Way::kFloats:
      return mantissa > 0 && numbering.zeros <= numbering.dropped &&
             numbering.dropped <= mantissa && numbering.floor > 0 &&
             numbering.floor < (u64{1} << (bits - 1 - mantissa)) - 1;
    case Way::kGrids:
      return mantissa > 0 && bits >= 32;
    case Way::kTable:
      return numbering.span < ValueTable::kMostEntries;
    default:
      return false;
  }
}

void decode_numbered(Device& device, Type type, const List<NumberedToDecode>& tiles) {
  if (tiles.empty()) return;
  const int width = width_of(type);
  Workspace scratch(device.memory());
  List<CopyBytesTask> grids;
  List<rans::Task> corrections;
  List<Tile> tables;
  List<Bytes> table_payloads;
  List<FormToDecode> forms;
  const List<Task> tasks = each(tiles, [&](const NumberedToDecode& tile) {
    Task task{};
    const Numbering& numbering = task.numbering = tile.payload->numbering;
    task.tile = tile.tile;
    task.encoding = encoding_of(type);
    task.holes = tile.holes;
    task.plane_size = numbering.way == Way::kGrids ? plane_size_of(tile.tile) : tile.tile.size();
    task.work = scratch.take(tile.tile.size() * work_width(numbering));
    if (numbering.way == Way::kGrids) {
      const i64 planes = tile.tile.size() / task.plane_size;
      require_sound(numbering.side.size == i64(planes * sizeof(PlaneGrid)),
                    "its grids do not suit its planes");
      PlaneGrid* const aligned = scratch.take<PlaneGrid>(planes);
      grids.push_back({reinterpret_cast<u8*>(aligned), numbering.side});
      task.grids = aligned;
      if (numbering.rest.size > 0) {
        task.corrections = scratch.take<i8>(tile.tile.size());
        corrections.push_back(corrections_of(task));
      }
    } else if (numbering.way == Way::kTable) {
      // So a table's own table is at most half as long, and tables cannot nest without end.
      require_sound(i64(numbering.span) < tile.tile.size() / 2, "its table is too long");
      task.table.entries = scratch.take((numbering.span + 1) * width);
      tables.push_back(table_of(task, width));
      table_payloads.push_back(numbering.side);
    }
    forms.push_back({{field_of(task), tile.payload->body, 2, {1, 1, 1, 1}},
                     tile.payload->flags,
                     tile.payload->form,
                     tile.holes});
    return task;
  });
  device.copy_bytes(grids);
  device.decode_rans(corrections);
  if (!tables.empty()) decode_tiles(coder_of_tables(device, type), table_payloads, tables);
  decode_forms(device, forms);
  device.join_exact(width, tasks);
}

Bytes encode_bytes(const Coder& coder, const Tile& tile, Workspace& workspace) {
  Workspace scratch;
  const DenseTiles dense(SZ3_SPLIT_UINT8, {tile.view}, scratch);
  coder.device.copy(1, dense.copies);
  const Bytes stream =
      coder.foreign->encode({tile.view.dense_at(dense.tasks[0].values, 1), 1}, SZ3_SPLIT_UINT8, 0);
  u8* const kept = workspace.take(stream.size);
  coder.device.copy_bytes({{kept, stream}});
  return {kept, stream.size};
}

void decode_bytes(const Coder& coder, Bytes stream, const Tile& tile) {
  const u8* const bytes = coder.foreign->decode(stream, tile, SZ3_SPLIT_UINT8);
  coder.device.copy(1, {{tile.view, tile.view.dense_at(bytes, 1)}});
}

List<Bytes> encode_planes(Device& device, Type type, const List<View>& tiles,
                          Workspace& workspace) {
  Workspace scratch(device.memory());
  const DenseTiles dense(type, tiles, scratch);
  device.copy(width_of(type), dense.copies);
  return device.encode_rans(dense.tasks, workspace);
}

void decode_planes(Device& device, Type type, const List<View>& tiles, const List<Bytes>& streams) {
  Workspace scratch(device.memory());
  DenseTiles dense(type, tiles, scratch);
  for (size_t i = 0; i < tiles.size(); ++i) dense.tasks[i].stream = streams[i];
  device.decode_rans(dense.tasks);
  device.copy(width_of(type), each(dense.copies, [](const CopyTask& copy) {
                return CopyTask{copy.from, copy.to};
              }));
}
