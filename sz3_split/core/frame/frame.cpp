#include "frame/frame.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "common/threads.hpp"
#include "tile/bounds.hpp"
#include "tile/coder.hpp"

namespace {

constexpr u64 kMagic = 0x465A5389;  // 89 'S' 'Z' 'F'
constexpr u64 kVersion = 2;

// They share a byte with the number of axes.
constexpr u64 kAxesBits = 63, kLogscale = 64, kStored = 128;

constexpr i64 kChecksumBytes = 8;
constexpr i64 kChecksumPiece = 256 << 10;
constexpr i64 kLongestNumber = 9;

// An array of up to kUsualTile values is one tile. A reader takes tiles up to kLargestTile.
constexpr i64 kUsualTile = 1 << 21, kLargestTile = 1 << 22;
// At the fast effort a GPU would wait for what the host does for each tile. So tiles are as large
// as can be, if that leaves so many for a host's threads.
constexpr i64 kFewestLargeTiles = 16;
// Each copy from a GPU is a wait, and so much holds the head and the sizes of 200 tiles.
constexpr i64 kFetchedAtOnce = 2048;
constexpr i64 kTilesAtOnce = 1024;
// Hashing or copying less than this does not repay the start of a thread.
constexpr i64 kBytesForAThread = 2 << 20;
// What sz3_split.h promises that decoding a tile needs at most.
constexpr i64 kDecoderBytes = 4 << 20, kDecoderBytesAValue = 64;

i64 threads_for(i64 bytes, i64 offered) { return std::min(offered, bytes / kBytesForAThread); }

// A regular grid of tiles over a folded array, numbered in C order.
struct Grid {
  Tile whole;
  i64 lengths[kAxes];

  explicit Grid(const Tile& folded) : whole(folded) {
    std::copy_n(whole.view.shape, kAxes, lengths);
  }

  bool is_cut() const { return whole.view.size() > kUsualTile; }
  i64 tile_size() const { return lengths[0] * lengths[1] * lengths[2] * lengths[3]; }
  i64 cells(int axis) const { return ceil_div(whole.view.shape[axis], lengths[axis]); }
  i64 count() const { return cells(0) * cells(1) * cells(2) * cells(3); }

  // Cubes compress best, and long rows are the quickest.
  void cut(i64 most_values = kUsualTile) {
    const auto weight = [&](int axis) { return lengths[axis] * (axis == kRowAxis ? 1 : 4); };
    while (tile_size() > most_values) {
      int longest = 0;
      for (int a = 1; a < kAxes; ++a)
        if (weight(a) > weight(longest)) longest = a;
      lengths[longest] = ceil_div(lengths[longest], 2);
    }
  }

  List<Tile> tiles(i64 first, i64 end) const {
    List<Tile> found(end - first, whole);
    for (i64 number = first; number < end; ++number) {
      View& view = found[number - first].view;
      i64 rest = number;
      for (int a = kRowAxis; a >= 0; rest /= cells(a--)) {
        const i64 start = rest % cells(a) * lengths[a];
        view.data += start * view.strides[a];
        view.shape[a] = std::min(lengths[a], view.shape[a] - start);
      }
    }
    return found;
  }
};

// Its pieces can be hashed at once.
u64 checksum_of(Device& device, Bytes bytes, i64 threads) {
  List<ChecksumTask> tasks;
  for (i64 start = 0; start < bytes.size; start += kChecksumPiece)
    tasks.push_back(
        {{bytes.data + start, std::min(kChecksumPiece, bytes.size - start)}, tasks.size()});
  std::atomic<u64> sum{0};
  share_out(threads_for(bytes.size, threads), tasks.size(), [&](i64 first, i64 end) {
    for (const u64 hash : device.checksums(part_of(tasks, first, end))) sum += hash;
  });
  return sum;
}

Settings settings_of(Type type, const sz3_split_options& options) {
  const auto is_zero = [](i64 word) { return word == 0; };
  const bool is_lossless = options.compressor == SZ3_SPLIT_LOSSLESS;
  const double bound = options.error_bound;
  const i32 mode = options.error_mode;
  require_argument(std::all_of(options.reserved, std::end(options.reserved), is_zero),
                   "the reserved options must be 0");
  require_argument(is_lossless || options.compressor == SZ3_SPLIT_SPLINE, "unknown compressor");
  require_argument(SZ3_SPLIT_ABS <= mode && mode <= SZ3_SPLIT_PSNR, "unknown error mode");
  require_argument(
      0 <= bound && bound <= Traits<double>::kLargest && (bound > 0 || mode != SZ3_SPLIT_PSNR),
      "the bound is out of range");
  require_argument(!options.logscale || mode == SZ3_SPLIT_ABS, "logscale needs an absolute bound");
  require_argument(!options.rewritable || mode == SZ3_SPLIT_ABS || mode == SZ3_SPLIT_PWREL,
                   "a rewritable frame's bound cannot depend on its range");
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

Pieces head_of(const Settings& settings, const Array& array, bool is_stored) {
  Pieces head;
  head.value(kMagic, 4);
  for (const u64 field :
       {kVersion, u64(array.type), u64(settings.compressor), u64(settings.version)})
    head.value(field, 1);
  head.value(array.shape.size() | kLogscale * settings.logscale | kStored * is_stored, 1);
  head.value(bits_of(settings.bound), 8);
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

// Copies between two views of a whole array, in parts that are small enough for any device.
void copy_whole(Device& device, Type type, const View& to, const View& from, i64 threads) {
  const auto parts_of = [](const View& view) {
    Grid grid({view, kAxes});
    grid.cut();
    return grid.tiles(0, grid.count());
  };
  const List<Tile> targets = parts_of(to), sources = parts_of(from);
  List<CopyTask> tasks;
  for (size_t i = 0; i < targets.size(); ++i) tasks.push_back({targets[i].view, sources[i].view});
  share_out(threads, tasks.size(),
            [&](i64 first, i64 end) { copy_values(device, type, part_of(tasks, first, end)); });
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

i64 write(Device& device, Pieces frame, const Pieces& body, i64 threads,
          const std::function<u8*(i64)>& make_room) {
  frame.append(body);
  u8* const out = make_room(frame.size() + kChecksumBytes);
  frame.write(device, out, threads_for(frame.size(), threads));
  const u64 checksum = checksum_of(device, {out, frame.size()}, threads);
  device.upload(out + frame.size(), &checksum, kChecksumBytes);
  return frame.size() + kChecksumBytes;
}

// The payloads refer to the workspaces, of which there is one for each tile.
List<CodedTile> encode_on_threads(const Coder& coder, const List<Tile>& tiles, i64 threads,
                                  List<Workspace>& workspaces) {
  // The payloads outlive the threads that make them.
  Memory& memory = threads > 1 && tiles.size() > 1 ? heap_memory() : coder.device.memory();
  while (workspaces.size() < tiles.size()) workspaces.emplace_back(memory);
  List<CodedTile> coded(tiles.size());
  share_out(threads, tiles.size(), [&](i64 first, i64 end) {
    List<CodedTile> own = encode_tiles(coder, part_of(tiles, first, end), workspaces[first]);
    std::move(own.begin(), own.end(), coded.begin() + first);
  });
  return coded;
}

i64 encode_with(Device& device, const Array& array, i64 threads, bool is_fast,
                const std::function<Settings(const List<Tile>&)>& settings_for,
                const std::function<u8*(i64)>& make_room) {
  if (array.size() == 0)
    return write(device, head_of(settings_for({}), array, true), {}, 1, make_room);

  device.expect(array.bytes());
  const Folded folded(device, array);
  folded.load();
  Grid grid(folded.tile());
  grid.cut(is_fast && array.size() >= kFewestLargeTiles * kLargestTile ? kLargestTile : kUsualTile);
  const List<Tile> tiles = grid.tiles(0, grid.count());
  const Coder coder{settings_for(tiles), device, device, nullptr};
  List<Workspace> workspaces;
  Pieces body = body_of(grid, encode_on_threads(coder, tiles, threads, workspaces));
  const bool is_stored = body.size() >= array.bytes();
  if (is_stored) {
    workspaces.clear();
    body = stored_body_of(device, array, folded.tile().view,
                          workspaces.emplace_back(device.memory()), threads);
  }
  return write(device, head_of(coder.settings, array, is_stored), body, threads, make_room);
}

}  // namespace

i64 encode_frame(Device& device, const Array& array, const sz3_split_options& options,
                 const std::function<u8*(i64)>& make_room) {
  const Settings unsettled = settings_of(array.type, options);
  // Adding 0 turns -0 into 0.
  const Goal goal{sz3_split_error_mode(options.error_mode), options.error_bound + 0,
                  options.allow_outliers != 0};
  const auto settings_for = [&](const List<Tile>& tiles) {
    return settle(device, unsettled, goal, tiles, options.threads);
  };
  return encode_with(device, array, options.threads, options.fast_effort, settings_for, make_room);
}

i64 encode_frame(Device& device, const Array& array, const Settings& settings,
                 const std::function<u8*(i64)>& make_room) {
  return encode_with(
      device, array, 1, settings.effort == Effort::kFast,
      [&](const List<Tile>&) { return settings; }, make_room);
}

Frame::Frame(Device& device, Bytes bytes, i64 threads)
    : device_(device), threads_(threads), settings_{} {
  device.expect(2 * bytes.size);
  start_.resize(std::min(bytes.size, kFetchedAtOnce));
  device.download(start_.data(), first_byte_ = bytes.data, start_.size());
  ByteReader head({start_.data(), std::min(bytes.size, kFrameOverhead)});
  const i64 fetched = head.left();
  const auto field = [&](int width) {
    u64 bits;
    head.value(bits, width);
    return bits;
  };
  require_sound(field(4) == kMagic && bytes.size >= 4 + kChecksumBytes,
                "it does not start like a frame");
  bytes.size -= kChecksumBytes;
  u64 checksum;
  device.download(&checksum, bytes.data + bytes.size, kChecksumBytes);
  require_sound(checksum == checksum_of(device, bytes, threads), "its checksum does not match");

  const u64 version = field(1), type = field(1), compressor = field(1), stream = field(1);
  const bool is_known =
      compressor == u64(Compressor::kSpline) || compressor == u64(Compressor::kLossless);
  require(1 <= version && version <= kVersion && is_type(type) && is_known && stream >= 1 &&
              int(stream) <= newest_version(Compressor(compressor)),
          SZ3_SPLIT_NEWER, "it uses a version, type or compressor that this release does not know");
  const u64 flags = field(1);
  settings_.type = Type(type);
  settings_.compressor = Compressor(compressor);
  settings_.version = stream;
  settings_.bound = bit_cast<double>(field(8));
  settings_.logscale = flags & kLogscale;
  is_stored_ = flags & kStored;
  for (u64 axis = 0, length; axis < (flags & kAxesBits); ++axis) {
    head.number(length);
    shape_.push_back(length);
  }
  const i64 head_size = fetched - head.left();
  require_sound(head.is_whole() && head_size <= bytes.size && is_possible(settings_.type, shape_) &&
                    0 <= settings_.bound && settings_.bound <= Traits<double>::kLargest,
                "its head is malformed");
  body_ = {bytes.data + head_size, bytes.size - head_size};
  // Each tile takes two bytes at least.
  const i64 size = description().bytes, values = size / width_of(settings_.type);
  require_sound(is_stored_ ? body_.size == size : 0 < values && values / kLargestTile < body_.size,
                "its size does not suit its shape");
}

sz3_split_description Frame::description() const {
  const bool is_lossless = settings_.compressor == Compressor::kLossless;
  sz3_split_description description{};
  description.type = settings_.type;
  description.axes = shape_.size();
  std::copy(shape_.begin(), shape_.end(), description.shape);
  description.bytes = std::accumulate(shape_.begin(), shape_.end(), i64{width_of(settings_.type)},
                                      std::multiplies<>());
  description.error_bound = settings_.bound;
  description.logscale = settings_.logscale;
  description.compressor = is_lossless ? SZ3_SPLIT_LOSSLESS : SZ3_SPLIT_SPLINE;
  return description;
}

void Frame::decode(const Array& out) const {
  require(out.type == settings_.type && out.shape == shape_, SZ3_SPLIT_MISMATCH,
          "it holds another type or shape");
  if (out.size() == 0) return;
  const Folded folded(device_, out);
  is_stored_ ? decode_stored(folded.tile()) : decode_tiles(folded.tile());
  folded.store();
}

// Brings a part of the frame to the host.
Bytes Frame::fetch(Bytes part, Workspace& workspace) const {
  const i64 offset = part.data - first_byte_;
  if (offset + part.size <= i64(start_.size())) return {start_.data() + offset, part.size};
  u8* copy = workspace.take(part.size);
  device_.download(copy, part.data, part.size);
  return {copy, part.size};
}

void Frame::decode_stored(const Tile& whole) const {
  const int width = width_of(settings_.type);
  if (whole.view.is_dense(width) && threads_ <= 1)
    return device_.copy_bytes({{whole.view.data, body_}});
  Workspace workspace(device_.memory());
  Bytes values = body_;
  device_.align({&values}, workspace);
  copy_whole(device_, settings_.type, whole.view, whole.view.dense_at(values.data, width),
             threads_);
}

void Frame::decode_tiles(const Tile& whole) const {
  Workspace workspace;
  Bytes rest = body_;
  // Reads up to so many numbers from the start of the rest, which moves on past them.
  const auto read_numbers = [&](i64 count) {
    u64* numbers = workspace.take<u64>(count);
    if (count == 0) return numbers;
    ByteReader reader(fetch({rest.data, std::min(rest.size, count * kLongestNumber)}, workspace));
    const i64 fetched = reader.left();
    for (i64 i = 0; i < count; ++i) reader.number(numbers[i]);
    require_sound(reader.is_whole(), "its index is cut short");
    rest = {rest.data + (fetched - reader.left()), rest.size - (fetched - reader.left())};
    return numbers;
  };

  Grid grid(whole);
  if (grid.is_cut()) {
    std::copy_n(read_numbers(kAxes), kAxes, grid.lengths);
    for (int a = 0; a < kAxes; ++a)
      require_sound(0 < grid.lengths[a] && grid.lengths[a] <= whole.view.shape[a],
                    "its tiles do not fit its shape");
  }
  const i64 count = grid.count();
  require_sound(grid.tile_size() <= kLargestTile && count <= rest.size,
                "its tiles are too large or too many");
  const u64* sizes = read_numbers(count - 1);

  const Coder coder{settings_, device_, device_, nullptr};
  // A limit that suffices for one thread must never fail because there are more.
  const size_t memory_each = kDecoderBytes + kDecoderBytesAValue * grid.tile_size();
  const i64 threads = std::min<size_t>(threads_, MemoryLimit::room() / memory_each);
  for (i64 first = 0; first < count; first += kTilesAtOnce) {
    const i64 end = std::min(first + kTilesAtOnce, count);
    List<Bytes> payloads;
    for (i64 tile = first; tile < end; ++tile) {
      const u64 size = tile + 1 < count ? sizes[tile] : rest.size;
      require_sound(size <= u64(rest.size), "its tiles overrun it");
      payloads.push_back({rest.data, i64(size)});
      rest = {rest.data + size, rest.size - i64(size)};
    }
    share_out(threads, end - first, [&](i64 from, i64 to) {
      ::decode_tiles(coder, part_of(payloads, from, to), grid.tiles(first + from, first + to));
    });
  }
}
