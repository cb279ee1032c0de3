#include "spline/gpu/batch.hpp"

#include <algorithm>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "spline/gpu/table.hpp"

namespace spline {
namespace {

constexpr i64 kMostCodes = (i64{1} << 31) - (1 << 20);
constexpr i64 kCellsABlock = 4096, kFewestFineCells = 2048;

// Leaves room for the worst order of passes, since only the card learns the real one.
i64 lay_out(const View& view, i64 width, bool encoding, u64* offsets) {
  const i64 values = view.size(), row = view.shape[kRowAxis], rows = values / row;
  const i64 segments = ceil_div(values, kSegmentValues);
  i64 passes = 0, largest_known = 1;
  for (const i64 n : view.shape) {
    passes += halvings(n);
    if (n > 1) largest_known = std::max<i64>(largest_known, values / n * ceil_div(n, 2));
  }
  const i64 all_cells = (values + rows * (halvings(row) + 1)) / 2 + 1,
            most_cells = values / 4 + rows + 1;
  const i64 margin = rows > 1 ? ceil_div(row, 2) : 1;
  const i64 all_codes = 2 * (all_cells + std::min(passes * margin, all_cells) + 64 * passes);
  require_argument(all_codes <= kMostCodes,
                   "a tile is too large for spline on the GPU; use layer mode, or the CPU");
  const i64 sizes[kParts] = {
      i64(encoding ? kEncoderState + 4 * segments : kDecoderState + kSegmentState * segments),
      width * (encoding ? all_codes : 2 * (most_cells + margin + 32)),
      encoding ? 4 * (all_cells + 64 * passes) : most_cells,
      width * largest_known,
      width * (2 * largest_known / 3 + 1),
      4 * most_cells,
      4 * most_cells,
      width * most_cells,
      width * most_cells};
  i64 size = 0;
  for (int part = 0; part < kParts; size += round_up(sizes[part++], 256)) offsets[part] = size;
  const i64 buffers = (2 * all_cells + 128 * passes * segments) * (width + 3) + 128 * segments;
  return encoding ? std::max<i64>(size, offsets[kLattices] + round_up(buffers, 256)) : size;
}

struct Batch {
  Queue& queue;
  Workspace workspace;
  const char *program, *element;
  std::vector<TileFields> rows;
  const TileFields* table = nullptr;
  i64 largest = 0;

  void add(const Field& field, TileFields row, bool encoding) {
    const View view = field.arranged();
    row.values = view.data;
    row.scratch = workspace.take(lay_out(view, field.width(), encoding, row.offsets));
    for (int a = 0; a < kAxes; ++a)
      row.lengths[a] = view.shape[a], row.pitches[a] = view.strides[a] / field.width();
    largest = std::max(largest, view.size());
    rows.push_back(row);
  }

  i64 segments() const { return ceil_div(largest, kSegmentValues); }
  int fine_passes() const { return bit_length(largest / (4 * kFewestFineCells)); }
  i64 blocks(int left) const { return ceil_div(largest >> (left + 2), kCellsABlock); }

  template <class... Arguments>
  void launch(const char* kernel, i64 blocks_each, Arguments... arguments) {
    if (!table) table = queue.upload(rows, workspace);
    queue.launch({program, element, kernel}, rows.size() * blocks_each, table, blocks_each,
                 arguments...);
  }
};

constexpr const char* kElements[] = {"float", "double", "i32", "i64"};
int element_of(const Field& field) { return field.is_wide + 2 * field.is_whole; }

}  // namespace

std::vector<Bytes> encode_batch(Queue& queue, const std::vector<EncodeTask>& tasks,
                                Workspace& workspace) {
  std::vector<Bytes> streams(tasks.size());
  for (int element = 0; element < 4; ++element) {
    Batch batch{queue, Workspace(queue), "spline_encode", kElements[element], {}};
    std::vector<Bytes*> owners;
    for (const EncodeTask& task : tasks) {
      if (element_of(task.field) != element) continue;
      batch.add(task.field,
                {nullptr,
                 reinterpret_cast<u8*>(task.has_holes),
                 bit_cast<u64>(task.bound),
                 nullptr,
                 0,
                 0,
                 {},
                 {},
                 {}},
                true);
      owners.push_back(&streams[&task - tasks.data()]);
    }
    if (owners.empty()) continue;
    i64* sizes = batch.workspace.take<i64>(owners.size());
    batch.launch("coarse", 1, batch.fine_passes(), sizes);
    for (int left = batch.fine_passes() - 1; left >= 0; --left) {
      batch.launch("fit_weights", 1, left);
      batch.launch("quantise_black", batch.blocks(left), left);
      batch.launch("fit_neighbour_weights", 1, left);
      batch.launch("quantise_white", batch.blocks(left), left);
      batch.launch("choose_symbols", batch.blocks(left), left);
    }
    batch.launch("count", batch.segments());
    batch.launch("tables", 1);
    batch.launch("code", ceil_div(batch.segments(), 8), sizes);
    const std::vector<i64> found = queue.download(sizes, owners.size());
    for (size_t i = 0; i < owners.size(); ++i) *owners[i] = {workspace.take(found[i]), found[i]};
    batch.launch("pack", batch.segments(),
                 queue.upload(each(owners, [](Bytes* one) { return one->data; }), batch.workspace));
  }
  return streams;
}

void decode_batch(Queue& queue, const std::vector<DecodeTask>& tasks, bool* sound) {
  for (int element = 0; element < 4; ++element) {
    Batch batch{queue, Workspace(queue), "spline_decode", kElements[element], {}};
    for (const DecodeTask& task : tasks)
      if (element_of(task.field) == element)
        batch.add(task.field,
                  {nullptr,
                   task.stream.data,
                   u64(task.stream.size),
                   nullptr,
                   task.low,
                   task.high,
                   {},
                   {},
                   {}},
                  false);
    if (batch.rows.empty()) continue;
    batch.launch("coarse", 1, batch.fine_passes(), sound);
    for (int left = batch.fine_passes() - 1; left >= 0; --left) {
      for (const int colour : {kBlack, kWhite}) {
        batch.launch("choose_contexts", batch.blocks(left), left, colour);
        batch.launch("take_run", ceil_div(batch.segments(), 8), left, colour);
      }
      batch.launch("restore", batch.blocks(left), left);
    }
    batch.launch("check", 1, sound);
    sound += batch.rows.size();
  }
}

}  // namespace spline
