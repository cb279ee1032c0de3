// Takes frames back to arrays. The tiles of all go through the stages together.
#include <numeric>

#include "common/failure.hpp"
#include "common/lists.hpp"
#include "common/threads.hpp"
#include "frame/frame.hpp"
#include "frame/layout.hpp"
#include "tile/detail.hpp"

using namespace frame;

namespace {

constexpr i64 kMagicBytes = 4, kLongestNumber = 9;
// Each copy from a GPU is a wait, and so much holds the head and the sizes of 200 tiles.
constexpr i64 kFetchedAtOnce = 2048;
constexpr i64 kTilesAtOnce = 1024;
// What sz3_split.h promises that decoding a tile needs at most.
constexpr i64 kDecoderBytes = 4 << 20, kDecoderBytesAValue = 64;

// Calls body(i) for each frame. In a list, a failure names its frame.
template <class Body>
void for_each_frame(size_t count, Body body) {
  for (size_t i = 0; i < count; ++i) {
    try {
      body(i);
    } catch (Failure& failure) {
      if (count > 1) failure.reason += " (at index " + std::to_string(i) + ")";
      throw;
    }
  }
}

// As NumPy would put it.
std::string text_of(Type type, const List<i64>& shape) {
  constexpr const char* kNames[] = {"float32", "float64",  "int8",      "int16",     "int32",
                                    "int64",   "uint8",    "uint16",    "uint32",    "uint64",
                                    "float16", "bfloat16", "complex64", "complex128"};
  std::string text;
  for (const i64 length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return '(' + text + (shape.size() == 1 ? ",) of " : ") of ") + kNames[type];
}

// Brings parts of a device's memory to the host, with one wait.
List<Bytes> fetch(Device& device, const List<Bytes>& parts, List<u8>& copy) {
  i64 size = 0;
  for (const Bytes& part : parts) size += part.size;
  const Buffer together(device.memory(), size);
  copy.resize(size);
  List<CopyBytesTask> tasks;
  i64 place = 0;
  const List<Bytes> copies = each(parts, [&](const Bytes& part) {
    tasks.push_back({together.data() + place, part});
    return Bytes{copy.data() + std::exchange(place, place + part.size), part.size};
  });
  device.copy_bytes(tasks);
  device.download(copy.data(), together.data(), size);
  return copies;
}

}  // namespace

// Collects tiles, and decodes as many together as have the same coder.
class TileQueue {
 public:
  TileQueue(Device& device, i64 threads) : device_(device), threads_(threads) {}

  void add(const Settings& settings, Bytes payload, const Tile& tile) {
    const bool is_alike = settings_ && settings_->type == settings.type &&
                          settings_->compressor == settings.compressor &&
                          settings_->version == settings.version;
    if (!is_alike || i64(tiles_.size()) == kTilesAtOnce) flush();
    settings_ = &settings;
    payloads_.push_back(payload);
    tiles_.push_back(tile);
  }

  void flush() {
    if (tiles_.empty()) return;
    i64 largest = 0;
    for (const Tile& tile : tiles_) largest = std::max(largest, tile.view.size());
    // A limit that suffices for one thread must never fail because there are more.
    const size_t memory_each = kDecoderBytes + kDecoderBytesAValue * largest;
    const i64 threads = std::min<size_t>(threads_, MemoryLimit::room() / memory_each);
    const Coder coder{*settings_, device_, device_, nullptr};
    share_out(threads, tiles_.size(), [&](i64 first, i64 end) {
      decode_tiles(coder, part_of(payloads_, first, end), part_of(tiles_, first, end));
    });
    payloads_.clear(), tiles_.clear();
  }

 private:
  Device& device_;
  const i64 threads_;
  const Settings* settings_ = nullptr;
  List<Bytes> payloads_;
  List<Tile> tiles_;
};

Frames::Frames(Device& device, const List<Bytes>& frames, i64 threads)
    : device_(device), threads_(threads) {
  constexpr char kNoFrame[] = "it does not start like a frame";
  List<Bytes> sealed, ends;
  i64 bytes = 0;
  for_each_frame(frames.size(), [&](size_t i) {
    require_sound(frames[i].size >= kMagicBytes + kChecksumBytes, kNoFrame);
    const Bytes own = sealed.emplace_back(Bytes{frames[i].data, frames[i].size - kChecksumBytes});
    ends.push_back({own.data, std::min(own.size, kFetchedAtOnce)});
    ends.push_back({own.data + own.size, kChecksumBytes});
    bytes += own.size;
  });
  device.expect(2 * bytes);
  ends = fetch(device, ends, fetched_);
  for_each_frame(frames.size(),
                 [&](size_t i) { require_sound(load<u32>(ends[2 * i].data) == kMagic, kNoFrame); });
  const List<u64> checksums = checksums_of(device, sealed, threads);
  for_each_frame(frames.size(), [&](size_t i) {
    require_sound(load<u64>(ends[2 * i + 1].data) == checksums[i], "its checksum does not match");
    frames_.emplace_back(sealed[i], ends[2 * i]);
  });
}

void Frames::decode(const List<Array>& outs) const {
  TileQueue queue(device_, threads_);
  List<Folded> folded;
  folded.reserve(outs.size());
  for_each_frame(outs.size(), [&](size_t i) { frames_[i].require_fit(outs[i]); });
  for (size_t i = 0; i < outs.size(); ++i)
    if (outs[i].size() > 0)
      frames_[i].decode(device_, folded.emplace_back(device_, outs[i]).tile(), threads_, queue);
  queue.flush();
  for (const Folded& one : folded) one.store();
}

Frame::Frame(Bytes bytes, Bytes start) : settings_{}, first_byte_(bytes.data), start_(start) {
  ByteReader head({start.data, std::min(start.size, kFrameOverhead)});
  const i64 fetched = head.left();
  const auto field = [&](int width) {
    u64 bits;
    head.value(bits, width);
    return bits;
  };
  field(kMagicBytes);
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

void Frame::require_fit(const Array& out) const {
  if (out.type == settings_.type && out.shape == shape_) return;
  throw Failure{SZ3_SPLIT_MISMATCH, "the frame holds " + text_of(settings_.type, shape_) +
                                        ", but out is " + text_of(out.type, out.shape)};
}

// Brings a part of the frame to the host.
Bytes Frame::on_host(Device& device, Bytes part, Workspace& workspace) const {
  const i64 offset = part.data - first_byte_;
  if (offset + part.size <= start_.size) return {start_.data + offset, part.size};
  u8* copy = workspace.take(part.size);
  device.download(copy, part.data, part.size);
  return {copy, part.size};
}

void Frame::decode_stored(Device& device, const Tile& whole, i64 threads) const {
  const int width = width_of(settings_.type);
  if (whole.view.is_dense(width) && threads <= 1)
    return device.copy_bytes({{whole.view.data, body_}});
  Workspace workspace(device.memory());
  Bytes values = body_;
  device.align({&values}, workspace);
  copy_whole(device, settings_.type, whole.view, whole.view.dense_at(values.data, width), threads);
}

void Frame::decode(Device& device, const Tile& whole, i64 threads, TileQueue& queue) const {
  if (is_stored_) return decode_stored(device, whole, threads);
  for_each_tile(device, whole,
                [&](Bytes payload, const Tile& tile) { queue.add(settings_, payload, tile); });
}

void Frame::read_bounds(const Array& bounds) const {
  require_sound(shape_ == bounds.shape, "it does not fit its chunk");
  if (is_stored_) return;
  for_each_tile(cpu(), Folded(cpu(), bounds).tile(), [&](Bytes payload, const Tile& tile) {
    ::read_bounds(settings_.type, payload, tile);
  });
}

void Frame::for_each_tile(Device& device, const Tile& whole,
                          const std::function<void(Bytes, const Tile&)>& use) const {
  Workspace workspace;
  Bytes rest = body_;
  // Reads up to so many numbers from the start of the rest, which moves on past them.
  const auto read_numbers = [&](i64 count) {
    u64* numbers = workspace.take<u64>(count);
    if (count == 0) return numbers;
    ByteReader reader(
        on_host(device, {rest.data, std::min(rest.size, count * kLongestNumber)}, workspace));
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

  for (i64 tile = 0; tile < count; ++tile) {
    const u64 size = tile + 1 < count ? sizes[tile] : rest.size;
    require_sound(size <= u64(rest.size), "its tiles overrun it");
    use({rest.data, i64(size)}, grid.tiles(tile, tile + 1)[0]);
    rest = {rest.data + size, rest.size - i64(size)};
  }
}
