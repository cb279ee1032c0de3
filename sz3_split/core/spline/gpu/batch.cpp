#include "spline/gpu/batch.hpp"

#include <algorithm>
#include <numeric>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "spline/gpu/table.hpp"

namespace spline {
namespace {

constexpr i64 kMostValues = (i64{1} << 31) - (1 << 20);
constexpr i64 kTeams = Queue::kThreads / kStepCodes;

// Kernels are compiled for one kind of field at a time. Integers stand for whole numbers.
constexpr const char* kElements[] = {"float", "double", "i32", "i64"};
int element_of(const Field& field) { return field.is_wide + 2 * field.is_whole; }

Axes shape_of(const View& view) {
  return {{view.shape[0], view.shape[1], view.shape[2], view.shape[3]}};
}

// Rows of at least so many values, for a tile of this shape.
View rows_like(View tile, i64 pitch, int width) {
  const i64 length = std::exchange(tile.shape[kRowAxis], pitch);
  tile = tile.dense_at(nullptr, width);
  tile.shape[kRowAxis] = length;
  return tile;
}

// A tile's three lattices, as TileTask describes them, one after another.
struct Lattices {
  View views[3];
  i64 bytes = 0;

  Lattices(const View& tile, int width, bool needs_first) {
    constexpr i64 kAround = 8;
    for (int k = !needs_first; k < 3; ++k) {
      const i64 length = ceil_div(tile.shape[kRowAxis], 1 << k);
      views[k] = rows_like(tile, k ? round_up(length + kAround, 8) : round_up(length, 4), width);
      const i64 size = views[k].shape[0] * views[k].strides[0];
      require_argument(size / width <= kMostValues,
                       "a tile is too large for spline on the GPU; use layer mode, or the CPU");
      offsets_[k] = bytes + (k ? kAround * width : 0);
      bytes = round_up(offsets_[k] + size, 128);
    }
  }

  View at(u8* memory, int k) const {
    View view = views[k];
    view.data = memory + offsets_[k];
    return view;
  }

 private:
  i64 offsets_[3];
};

bool can_be_lattice(const View& view, int width) {
  View rows = view;
  rows.shape[kRowAxis] = 1;
  return view.strides[kRowAxis] == width && view.shape[kRowAxis] % 4 == 0 && rows.is_aligned(16);
}

TileTask task_for(const Field& field) {
  TileTask tile{};
  tile.task.field = field;
  tile.task.field.values = field.arranged();
  return tile;
}

i64 room_for_codes(const View& tile) {
  return tile.size() + kSpareCodes * most_bricks(shape_of(tile));
}

// Tiles of one kind. Every tile gets the same number of blocks, which share out its work whatever
// their number. So that is only an estimate, and the card alone learns the order of the passes.
// Those are counted from the finest, so that tiles of unlike shapes do their large ones together.
class Batch {
 public:
  Batch(Queue& queue, const char* program, int element)
      : scratch(queue), queue_(queue), program_(program), element_(kElements[element]) {}

  // The passes are to leave their values in `out`, unless its data is null.
  void add(const TileTask& tile, const View& out) {
    const View& view = tile.task.field.values;
    const int width = tile.task.field.width();
    lattices_.emplace_back(view, width, !out.data || !can_be_lattice(out, width));
    tiles.push_back(tile);
    tiles.back().lattices[0] = out;
    values = std::max(values, view.size());
    passes = std::max(passes, pass_count_of(shape_of(view)));
  }

  // Gives each tile a part of one array.
  template <class SizeOf>
  void share_out(u8* TileTask::*part, SizeOf size_of) {
    const std::vector<size_t> sizes = each(tiles, [&](const TileTask& tile) {
      return round_up(size_of(tile.task.field.values, tile), 128);
    });
    u8* next = scratch.take(std::accumulate(sizes.begin(), sizes.end(), size_t{0}));
    for (size_t i = 0; i < tiles.size(); next += sizes[i++]) tiles[i].*part = next;
  }

  // Shares out the room, and puts the lattices there. An encoder uses it again for the segments.
  template <class SizeOf>
  void make_room(SizeOf least_size_of) {
    share_out(&TileTask::room, [&](const View& view, const TileTask& tile) {
      return std::max<i64>(least_size_of(view), lattices_[&tile - tiles.data()].bytes);
    });
    for (size_t i = 0; i < tiles.size(); ++i) {
      View(&own)[3] = tiles[i].lattices;
      const View out = own[0];
      const bool is_direct = out.data && can_be_lattice(out, tiles[i].task.field.width());
      for (int k = is_direct; k < 3; ++k) own[k] = lattices_[i].at(tiles[i].room, k);
      if (out.data && !is_direct) copies_.push_back({out, own[0]});
    }
  }

  // After the passes.
  void deliver(Device& device) const { device.copy(tiles[0].task.field.width(), copies_); }

  // For a pass with so many after it, if a block takes so many points.
  i64 blocks_for(int passes_left, i64 points) const {
    return ceil_div(3 * (values >> std::min(passes_left + 1, 62)) / 2 + 1, points);
  }

  // A segment has a brick at least. Blocks that find none end at once.
  i64 blocks_for_segments() const { return ceil_div(values, kTeams * kBrickValues); }

  u32 busy_teams() const { return Queue::busy_teams(values * tiles.size()); }

  template <class... Arguments>
  void launch(const char* kernel, i64 blocks_each, Arguments... arguments) {
    launch_variant(kernel, 0, blocks_each, arguments...);
  }

  template <class... Arguments>
  void launch_variant(const char* kernel, int variant, i64 blocks_each, Arguments... arguments) {
    if (!table_) table_ = queue_.upload(tiles, scratch);
    queue_.launch({program_, element_, kernel, variant}, tiles.size() * blocks_each, table_,
                  blocks_each, arguments...);
  }

  Workspace scratch;
  std::vector<TileTask> tiles;
  i64 values = 0;  // Of the largest tile.
  int passes = 0;

 private:
  Queue& queue_;
  const char *program_, *element_;
  const TileTask* table_ = nullptr;
  std::vector<Lattices> lattices_;
  std::vector<CopyTask> copies_;
};

constexpr i64 kPointsABlock = kBrickValues / 2;

template <class Real>
void share_out_codes(Batch& batch) {
  batch.share_out(&TileTask::codes,
                  [](const View& tile, auto&) { return room_for_codes(tile) * sizeof(u16); });
  batch.share_out(&TileTask::extras,
                  [](const View& tile, auto&) { return room_for_codes(tile) * sizeof(Real); });
}

template <class Real>
void make_room_to_encode(Batch& batch) {
  const auto for_each_brick = [](i64 bytes) {
    return [=](const View& tile, auto&) { return (most_bricks(shape_of(tile)) + 1) * bytes; };
  };
  batch.share_out(&TileTask::state, [](auto&, auto&) { return sizeof(EncoderState<Real>); });
  share_out_codes<Real>(batch);
  batch.share_out(&TileTask::notes, for_each_brick(sizeof(BrickNote)));
  batch.share_out(&TileTask::segments, for_each_brick(sizeof(Segment)));
  batch.share_out(&TileTask::samples, [](auto&, const TileTask& tile) {
    return tile.task.style.high_effort ? sizeof(Samples<kWideWeights>)
                                       : sizeof(Samples<kUsualWeights>);
  });
  batch.make_room([](const View& tile) {
    return largest_segment(tile.size(), most_bricks(shape_of(tile)), sizeof(Real));
  });
}

// Returns two words for each tile, on the card. First come the streams' sizes, each plus 1 if its
// tile is level, and then the sums of their errors.
const i64* run_encoder(Device& device, Queue& queue, Batch& batch) {
  i64* const sizes = queue.zeros<i64>(2 * batch.tiles.size(), batch.scratch);
  i64* const errors = sizes + batch.tiles.size();
  bool has_effort[2] = {};
  for (const TileTask& tile : batch.tiles) has_effort[tile.task.style.high_effort] = true;
  batch.launch("plan", 1, sizes);
  for (int left = batch.passes - 1; left >= 0; --left) {
    // Pass p adds at most 2^p points.
    const bool is_tuned = i64{1} << (batch.passes - 1 - left) >= kFewestPointsToTune;
    for (const bool is_high : {false, true})
      if (is_tuned && has_effort[is_high]) batch.launch_variant("tune", is_high, 1, left);
    batch.launch("predict", batch.blocks_for(left, kPointsABlock), left, errors);
  }
  batch.deliver(device);
  batch.launch("choose_symbols", ceil_div(batch.values, kBrickValues) + batch.passes);
  batch.launch("make_tables", 1);
  batch.launch("code", batch.blocks_for_segments() + 1, batch.busy_teams(), sizes);
  return sizes;
}

template <class Real>
void run_decoder(Batch& batch, bool* sound) {
  batch.share_out(&TileTask::state, [](auto&, auto&) { return sizeof(DecoderState<Real>); });
  share_out_codes<Real>(batch);
  batch.share_out(&TileTask::segments, [](const View& tile, auto&) {
    return most_bricks(shape_of(tile)) * sizeof(Segment);
  });
  batch.launch("open_tile", 1, sound);
  batch.launch("take_codes", batch.blocks_for_segments(), batch.busy_teams(), sound);
  for (int left = batch.passes - 1; left >= 0; --left)
    batch.launch("restore", batch.blocks_for(left, kPointsABlock), left);
}

}  // namespace

std::vector<Stream> encode_batch(Device& device, Queue& queue, const std::vector<EncodeTask>& tasks,
                                 Workspace& workspace) {
  std::vector<Stream> streams(tasks.size());
  for (int element = 0; element < 4; ++element) {
    Batch batch(queue, "spline_encode", element);
    std::vector<Stream*> owners;
    for (const EncodeTask& task : tasks) {
      if (element_of(task.field) != element) continue;
      TileTask tile = task_for(task.field);
      const Field arranged = tile.task.field;
      tile.task = task;
      tile.task.field = arranged;
      batch.add(tile, task.restored_field().arranged());
      owners.push_back(&streams[&task - tasks.data()]);
    }
    if (owners.empty()) continue;
    (element % 2 ? make_room_to_encode<double> : make_room_to_encode<float>)(batch);
    const size_t count = owners.size();
    const std::vector<i64> words = queue.download(run_encoder(device, queue, batch), 2 * count);
    for (size_t i = 0; i < count; ++i) {
      const i64 size = words[i] / 2 * 2;
      *owners[i] = {{workspace.take(size), size}, words[i] % 2 == 1, words[count + i]};
    }
    const auto places = each(owners, [](const Bytes* stream) { return stream->data; });
    batch.launch("pack", 2 * batch.blocks_for_segments(), queue.upload(places, batch.scratch));
  }
  return streams;
}

void decode_batch(Device& device, Queue& queue, const std::vector<DecodeTask>& tasks, bool* sound) {
  for (int element = 0; element < 4; ++element) {
    Batch batch(queue, "spline_decode", element);
    for (const DecodeTask& task : tasks) {
      if (element_of(task.field) != element) continue;
      TileTask tile = task_for(task.field);
      tile.stream = task.stream;
      batch.add(tile, tile.task.field.values);
    }
    if (batch.tiles.empty()) continue;
    batch.make_room([](auto&) { return 0; });
    (element % 2 ? run_decoder<double> : run_decoder<float>)(batch, sound);
    batch.deliver(device);
    sound += batch.tiles.size();
  }
}

}  // namespace spline
