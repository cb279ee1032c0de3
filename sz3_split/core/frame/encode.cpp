// Takes arrays to frames. The tiles of all go through the stages together.
#include "common/failure.hpp"
#include "common/lists.hpp"
#include "common/threads.hpp"
#include "frame/frame.hpp"
#include "frame/layout.hpp"
#include "tile/bounds.hpp"
#include "tile/coder.hpp"

using namespace frame;

namespace {

// At the fast effort a GPU would wait for what the host does for each tile. So tiles are as large
// as can be, if that leaves so many for a host's threads.
constexpr i64 kFewestLargeTiles = 16;

Settings settings_of(Type type, const sz3_split_options& options) {
  const bool is_lossless = options.compressor == SZ3_SPLIT_LOSSLESS;
  const double bound = options.error_bound;
  const i32 mode = options.error_mode;
  require_zeros(options.reserved);
  require_argument(is_lossless || options.compressor == SZ3_SPLIT_SPLINE, "unknown compressor");
  require_argument((SZ3_SPLIT_ABS <= mode && mode <= SZ3_SPLIT_PSNR) || mode == SZ3_SPLIT_DETAIL,
                   "unknown error mode");
  require_argument(
      0 <= bound && bound <= Traits<double>::kLargest && (bound > 0 || mode != SZ3_SPLIT_PSNR),
      "the bound is out of range");
  require_argument(!options.logscale || mode == SZ3_SPLIT_ABS, "logscale needs an absolute bound");
  require_argument(!options.rewritable || mode == SZ3_SPLIT_ABS || mode == SZ3_SPLIT_PWREL,
                   "a rewritable frame's bound cannot depend on its values");
  require_argument(!is_lossless || !(bound > 0 || mode || options.logscale),
                   "the lossless compressor takes no bound");
  require_argument(0 <= options.fill_count && options.fill_count <= SZ3_SPLIT_MAX_FILL_VALUES &&
                       (options.fill_values || options.fill_count == 0),
                   "there may be up to 16 fill values");
  static_assert(SZ3_SPLIT_MAX_KEEP_VALUES == Kept::kMost);
  require_argument(0 <= options.keep_count && options.keep_count <= SZ3_SPLIT_MAX_KEEP_VALUES &&
                       (options.keep_values || options.keep_count == 0),
                   "there may be up to 10 values to keep");
  require_argument(!(options.high_effort && options.fast_effort),
                   "the effort is both high and fast");
  require_argument(options.threads >= 0, "the number of threads is negative");
  const Compressor compressor = is_lossless ? Compressor::kLossless : Compressor::kSpline;
  return {type,
          compressor,
          newest_version(compressor),
          0,
          0,
          options.logscale != 0,
          false,
          bits_in(type, options.fill_values, options.fill_count),
          {},
          options.rewritable != 0,
          options.fast_effort   ? Effort::kFast
          : options.high_effort ? Effort::kHigh
                                : Effort::kDefault,
          bits_in(part_type(type), options.keep_values, options.keep_count)};
}

Pieces head_of(const Settings& settings, double bound, const Array& array, bool is_stored) {
  Pieces head;
  head.value(kMagic, 4);
  for (const u64 field :
       {kVersion, u64(array.type), u64(settings.compressor), u64(settings.version)})
    head.value(field, 1);
  head.value(array.shape.size() | kLogscale * settings.logscale | kStored * is_stored, 1);
  head.value(bits_of(bound), 8);
  for (const i64 length : array.shape) head.number(length);
  return head;
}

Pieces body_of(const Grid& grid, const List<CodedTile>& coded) {
  Pieces body;
  for (int a = 0; grid.is_cut() && a < kAxes; ++a) body.number(grid.lengths[a]);
  for (size_t i = 0; i + 1 < coded.size(); ++i) body.number(coded[i].payload.size());
  for (const CodedTile& tile : coded) body.append(tile.payload);
  return body;
}

Pieces stored_body_of(Device& device, const Array& array, const View& view, Workspace& workspace,
                      i64 threads) {
  const int width = width_of(array.type);
  const View dense =
      view.is_dense(width) ? view : view.dense_at(workspace.take(array.bytes()), width);
  if (dense.data != view.data) copy_whole(device, array.type, dense, view, threads);
  Pieces body;
  const i64 piece = ceil_div(array.bytes(), greater<i64>(threads, 1));
  for (i64 start = 0; start < array.bytes(); start += piece)
    body.rest({dense.data + start, std::min(piece, array.bytes() - start)});
  return body;
}

void write(Device& device, const List<Pieces>& frames, i64 threads, const MakeRoom& make_room) {
  Pieces all, seals;
  List<Bytes> written;
  const List<u8*> places =
      make_room(each(frames, [](const Pieces& one) { return one.size() + kChecksumBytes; }));
  for (size_t i = 0; i < frames.size(); ++i) {
    all.move_to(places[i]);
    all.append(frames[i]);
    written.push_back({places[i], frames[i].size()});
  }
  all.write(device, nullptr, threads_for(all.size(), threads));
  const List<u64> checksums = checksums_of(device, written, threads);
  for (size_t i = 0; i < frames.size(); ++i) {
    seals.move_to(places[i] + frames[i].size());
    seals.value(checksums[i], kChecksumBytes);
  }
  seals.write(device, nullptr);
}

// An array on its way to a frame.
struct Source {
  const Array& array;
  Folded folded;
  Grid grid;
  List<Tile> tiles;
  Settings settings{};
  List<CodedTile> coded;

  Source(Device& device, const Array& given, const Settings& asked)
      : array(given), folded(device, given), grid(folded.tile()) {
    if (array.size() == 0) return;
    folded.load();
    const bool is_large =
        asked.effort == Effort::kFast && array.size() >= kFewestLargeTiles * kLargestTile;
    grid.cut(is_large ? kLargestTile : kUsualTile,
             asked.is_detail ? folded.tile().plane_axes : planes::Axes{});
    tiles = grid.tiles(0, grid.count());
  }

  // The absolute bound that all its values keep.
  double bound() const {
    if (!settings.is_detail) return settings.bound;
    double widest = 0;
    for (const CodedTile& tile : coded) widest = greater(widest, tile.widest_bound);
    return lesser(widest, Traits<double>::kLargest);
  }

  // Only a bound that depends on the range can differ within a call.
  bool goes_with(const Source& other) const {
    return settings.bound == other.settings.bound && settings.rms_bound == other.settings.rms_bound;
  }
};

// The payloads refer to the workspaces, to which it adds one for each tile.
void encode_together(Device& device, Source* first_source, Source* end_source, i64 threads,
                     List<Workspace>& workspaces) {
  List<Tile> tiles;
  List<CodedTile*> places;
  for (Source* source = first_source; source < end_source; ++source) {
    tiles.insert(tiles.end(), source->tiles.begin(), source->tiles.end());
    source->coded.resize(source->tiles.size());
    for (CodedTile& place : source->coded) places.push_back(&place);
  }
  if (tiles.empty()) return;
  // The payloads outlive the threads that make them.
  Memory& memory = threads > 1 && tiles.size() > 1 ? heap_memory() : device.memory();
  const size_t earlier = workspaces.size();
  while (workspaces.size() < earlier + tiles.size()) workspaces.emplace_back(memory);
  const Coder coder{first_source->settings, device, device, nullptr};
  share_out(threads, tiles.size(), [&](i64 first, i64 end) {
    List<CodedTile> own =
        encode_tiles(coder, part_of(tiles, first, end), workspaces[earlier + first]);
    for (i64 i = first; i < end; ++i) *places[i] = std::move(own[i - first]);
  });
}

void encode_with(Device& device, const List<Array>& arrays, i64 threads, const Settings& asked,
                 const std::function<Settings(const List<Tile>&)>& settings_for,
                 const MakeRoom& make_room) {
  i64 bytes = 0;
  for (const Array& array : arrays) bytes += array.bytes();
  device.expect(bytes);
  List<Source> sources;
  sources.reserve(arrays.size());
  for (const Array& array : arrays) {
    Source& source = sources.emplace_back(device, array, asked);
    source.settings = settings_for(source.tiles);
  }
  List<Workspace> workspaces;
  for (Source *first = sources.data(), *end = first, *last = first + sources.size(); first < last;
       first = end) {
    while (end < last && end->goes_with(*first)) ++end;
    encode_together(device, first, end, threads, workspaces);
  }

  const List<Pieces> bodies =
      each(sources, [](const Source& one) { return body_of(one.grid, one.coded); });
  const auto is_stored = [&](size_t i) { return bodies[i].size() >= arrays[i].bytes(); };
  // A lone array that did not shrink frees its payloads before it takes room for a copy.
  if (arrays.size() == 1 && is_stored(0)) workspaces.clear();
  Workspace copies(device.memory());
  List<Pieces> frames;
  for (size_t i = 0; i < arrays.size(); ++i) {
    Pieces& frame = frames.emplace_back(
        head_of(sources[i].settings, sources[i].bound(), arrays[i], is_stored(i)));
    if (!is_stored(i)) {
      frame.append(bodies[i]);
    } else if (arrays[i].size() > 0) {
      frame.append(
          stored_body_of(device, arrays[i], sources[i].folded.tile().view, copies, threads));
    }
  }
  write(device, frames, threads, make_room);
}

}  // namespace

void encode_frames(Device& device, const List<Array>& arrays, const sz3_split_options& options,
                   const MakeRoom& make_room) {
  if (arrays.empty()) return;
  Settings unsettled = settings_of(arrays[0].type, options);
  unsettled.is_detail = options.error_mode == SZ3_SPLIT_DETAIL;
  // Adding 0 turns -0 into 0.
  const Goal goal{sz3_split_error_mode(options.error_mode), options.error_bound + 0,
                  options.allow_outliers != 0};
  const auto settings_for = [&](const List<Tile>& tiles) {
    return settle(device, unsettled, goal, tiles, options.threads);
  };
  encode_with(device, arrays, options.threads, unsettled, settings_for, make_room);
}

void encode_frames(Device& device, const List<Array>& arrays, const Settings& settings,
                   const MakeRoom& make_room) {
  encode_with(
      device, arrays, 1, settings, [&](const List<Tile>&) { return settings; }, make_room);
}
