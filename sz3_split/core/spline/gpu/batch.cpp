#include "spline/gpu/batch.hpp"

#include <algorithm>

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

TileTask task_for(const Field& field) {
  require_argument(field.values.size() <= kMostValues,
                   "a tile is too large for spline on the GPU; use layer mode, or the CPU");
  TileTask tile{};
  tile.task.field = field;
  tile.task.field.values = tile.lattice = field.arranged();
  return tile;
}

// Tiles of one kind. Every tile gets the same number of blocks, which share out its work whatever
// their number. So that is only an estimate, and the card alone learns the order of the passes.
// Those are counted from the finest, so that tiles of unlike shapes do their large ones together.
class Batch {
 public:
  Batch(Queue& queue, const char* program, int element)
      : scratch(queue), queue_(queue), program_(program), element_(kElements[element]) {}

  void add(const TileTask& tile) {
    tiles.push_back(tile);
    values = std::max(values, tile.lattice.size());
    passes = std::max(passes, pass_count_of(shape_of(tile.lattice)));
  }

  // Gives each tile a part of one array, and returns that.
  template <class SizeOf>
  Bytes share_out(u8* TileTask::*part, SizeOf size_of) {
    const std::vector<size_t> sizes = each(tiles, [&](const TileTask& tile) {
      return round_up(size_of(tile.lattice, tile.task), 16);
    });
    size_t total = 0;
    for (const size_t size : sizes) total += size;
    u8* const all = scratch.take(total);
    for (size_t i = 0, start = 0; i < tiles.size(); start += sizes[i++])
      tiles[i].*part = all + start;
    return {all, i64(total)};
  }

  // For a pass with so many after it, if a block takes so many points.
  i64 blocks_for(int passes_left, i64 points) const {
    return ceil_div(3 * (values >> std::min(passes_left + 1, 62)) / 2 + 1, points);
  }

  i64 blocks_for_segments() const { return ceil_div(values, kTeams << 15); }

  template <class... Arguments>
  void launch(const char* kernel, i64 blocks_each, Arguments... arguments) {
    if (!table_) table_ = queue_.upload(tiles, scratch);
    queue_.launch({program_, element_, kernel}, tiles.size() * blocks_each, table_, blocks_each,
                  arguments...);
  }

  Workspace scratch;
  std::vector<TileTask> tiles;
  i64 values = 0;  // Of the largest tile.
  int passes = 0;

 private:
  Queue& queue_;
  const char *program_, *element_;
  const TileTask* table_ = nullptr;
};

constexpr i64 kPointsABlock = kBrickValues / 2;

template <class Real>
void make_room_to_encode(Batch& batch) {
  const auto for_each_value = [](i64 bytes) {
    return [=](const View& tile, auto&) { return tile.size() * bytes; };
  };
  const auto for_each_brick = [](i64 bytes) {
    return [=](const View& tile, auto&) { return (most_bricks(shape_of(tile)) + 1) * bytes; };
  };
  batch.share_out(&TileTask::state, [](auto&, auto&) { return sizeof(EncoderState<Real>); });
  batch.share_out(&TileTask::tokens, for_each_value(1));
  batch.share_out(&TileTask::extras, for_each_value(sizeof(Real)));
  batch.share_out(&TileTask::symbols, for_each_value(2));
  batch.share_out(&TileTask::notes, for_each_brick(sizeof(BrickNote)));
  batch.share_out(&TileTask::segments, for_each_brick(sizeof(Segment)));
  batch.share_out(&TileTask::samples, [](auto&, const EncodeTask& task) {
    return task.style.works_hard ? sizeof(Samples<kWideWeights>) : sizeof(Samples<kUsualWeights>);
  });
  batch.share_out(&TileTask::room, [](const View& tile, auto&) {
    return largest_segment(tile.size(), most_bricks(shape_of(tile)), sizeof(Real));
  });
  // The segments are written only after the passes, so until then their room can hold the lattice.
  for (TileTask& tile : batch.tiles)
    if (!tile.task.restored) tile.lattice = tile.lattice.dense_at(tile.room, sizeof(Real));
}

// Returns the streams' sizes, on the card.
const i64* run_encoder(Batch& batch) {
  i64* const sizes = batch.scratch.take<i64>(batch.tiles.size());
  batch.launch("plan", 1, sizes);
  for (int left = batch.passes - 1; left >= 0; --left) {
    // Pass p adds at most 2^p points.
    if (i64{1} << (batch.passes - 1 - left) >= kFewestPointsToTune) batch.launch("tune", 1, left);
    batch.launch("predict", batch.blocks_for(left, kPointsABlock), left);
  }
  batch.launch("choose_symbols", ceil_div(batch.values, kBrickValues) + batch.passes);
  batch.launch("make_tables", 1);
  batch.launch("code", batch.blocks_for_segments() + 1, sizes);
  return sizes;
}

template <class Real>
void run_decoder(Queue& queue, Batch& batch, bool* sound) {
  batch.share_out(&TileTask::state,
                  [](auto&, auto&) { return sizeof(DecoderState<Header<Real>, Real>); });
  batch.share_out(&TileTask::extras,
                  [](const View& tile, auto&) { return tile.size() * sizeof(Real); });
  batch.share_out(&TileTask::segments, [](const View& tile, auto&) {
    return most_bricks(shape_of(tile)) * sizeof(Segment);
  });
  const Bytes tokens =
      batch.share_out(&TileTask::tokens, [](const View& tile, auto&) { return tile.size(); });
  queue.fill(const_cast<u8*>(tokens.data), kZeroToken, tokens.size);
  batch.launch("open_tile", 1, sound);
  batch.launch("take_tokens", batch.blocks_for_segments(), sound);
  for (int left = batch.passes - 1; left >= 0; --left)
    batch.launch("restore", batch.blocks_for(left, kPointsABlock), left);
}

template <class Real>
void run_decoder_of_stream_1(Queue&, Batch& batch, bool* sound) {
  using namespace stream1;
  batch.share_out(&TileTask::state,
                  [](auto&, auto&) { return sizeof(DecoderState<stream1::Header<Real>, Real>); });
  batch.share_out(&TileTask::tokens, [](const View& tile, auto&) { return Sizes(tile).cells; });
  batch.share_out(&TileTask::extras, [](const View& tile, auto&) {
    return Sizes::kArrays * Sizes(tile).pitch() * sizeof(Real);
  });
  batch.share_out(&TileTask::segments, [](const View& tile, auto&) {
    return ceil_div(tile.size(), kSegmentValues) * sizeof(stream1::Segment);
  });
  batch.launch("open_tile", 1, sound);
  for (int left = batch.passes - 1; left >= 0; --left) {
    const i64 blocks = batch.blocks_for(left, 4096);
    for (const int colour : {kBlack, kWhite}) {
      batch.launch("choose_contexts", blocks, left, colour);
      batch.launch("take_run", ceil_div(batch.values, kTeams * kSegmentValues), left, colour);
    }
    batch.launch("restore", blocks, left);
  }
  batch.launch("check", 1, sound);
}

}  // namespace

std::vector<Bytes> encode_batch(Queue& queue, const std::vector<EncodeTask>& tasks,
                                Workspace& workspace) {
  std::vector<Bytes> streams(tasks.size());
  for (int element = 0; element < 4; ++element) {
    Batch batch(queue, "spline_encode", element);
    std::vector<Bytes*> owners;
    for (const EncodeTask& task : tasks) {
      if (element_of(task.field) != element) continue;
      TileTask tile = task_for(task.field);
      tile.task = {tile.task.field, task.bound, task.step,
                   task.has_holes,  task.style, task.restored};
      if (task.restored) tile.lattice = task.restored_field().arranged();
      batch.add(tile);
      owners.push_back(&streams[&task - tasks.data()]);
    }
    if (owners.empty()) continue;
    (element % 2 ? make_room_to_encode<double> : make_room_to_encode<float>)(batch);
    const std::vector<i64> sizes = queue.download(run_encoder(batch), owners.size());
    for (size_t i = 0; i < owners.size(); ++i) *owners[i] = {workspace.take(sizes[i]), sizes[i]};
    const auto places = each(owners, [](const Bytes* stream) { return stream->data; });
    batch.launch("pack", kTeams * batch.blocks_for_segments() / 2,
                 queue.upload(places, batch.scratch));
  }
  return streams;
}

void decode_batch(Queue& queue, const std::vector<DecodeTask>& tasks, bool* sound) {
  const bool is_stream_1 = tasks.front().version == 1;
  for (int element = 0; element < 4; ++element) {
    Batch batch(queue, is_stream_1 ? "spline_decode_1" : "spline_decode", element);
    for (const DecodeTask& task : tasks) {
      if (element_of(task.field) != element) continue;
      TileTask tile = task_for(task.field);
      tile.stream = task.stream;
      std::copy_n(task.field.arranged(task.steps).strides, kAxes, tile.steps);
      batch.add(tile);
    }
    if (batch.tiles.empty()) continue;
    if (is_stream_1) {
      (element % 2 ? run_decoder_of_stream_1<double> : run_decoder_of_stream_1<float>)(queue, batch,
                                                                                       sound);
    } else {
      (element % 2 ? run_decoder<double> : run_decoder<float>)(queue, batch, sound);
    }
    sound += batch.tiles.size();
  }
}

}  // namespace spline
