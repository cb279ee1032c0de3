// Encodes random arrays through the C library, checks that they return, and then decodes forged
// copies of their frames, whose checksums are repaired, both whole and as previews. Each call takes
// an instruction set at random. Every buffer has exactly its size, so the sanitizers see any access
// beyond it. fuzz_decoders.sh builds and runs this.
#define XXH_INLINE_ALL
#include <sz3_split.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "common/failure.hpp"
#include "common/host.hpp"
#include "tile/coder.hpp"

// ASan tells of every allocation, so the memory limit is not judged by the library's own count.
extern "C" {
size_t __sanitizer_get_allocated_size(const volatile void*);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void*, size_t),
                                              void (*)(const volatile void*));
}

namespace {

using Blob = std::vector<uint8_t>;
using Lengths = std::vector<int64_t>;

constexpr int kTypes = SZ3_SPLIT_COMPLEX128 + 1;
constexpr size_t kWidths[kTypes] = {4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 8, 16};
constexpr size_t kVersionAt = 7, kFlagsAt = 8, kStoredFlag = 128, kShapeAt = 17;
constexpr size_t kChecksumBytes = 8, kChecksumPiece = 256 << 10;
constexpr int64_t kOneTile = 1 << 21, kRow = 1000, kLargestOutput = 48 << 20;

std::mt19937_64 generator;
std::map<int64_t, int64_t> results;
std::map<std::string, int64_t> forms;
int64_t round_number, held_bytes, most_held_bytes;

uint64_t below(uint64_t limit) { return generator() % limit; }
double fraction() { return (generator() >> 11) * 0x1p-53; }

void choose_any_build() { choose_build(below(best_build() + 1)); }

void expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "round %lld: %s\n", (long long)round_number, what);
  std::abort();
}

// ------------------------------------------------------------------------------------------------
// Arrays

bool is_integer(int type) { return SZ3_SPLIT_INT8 <= type && type <= SZ3_SPLIT_UINT64; }

// Mostly small, and now and then of several segments.
double some_size() { return std::pow(below(40) ? 2e4 : 6e5, std::sqrt(std::sqrt(fraction()))); }

Lengths some_shape(double size) {
  Lengths shape(below(20) ? 1 + below(4) : below(9), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const double share = axis + 1 < shape.size() ? 1.5 * fraction() / (shape.size() - axis) : 1;
    size /= shape[axis] = std::ceil(std::pow(size, share));
  }
  if (!shape.empty() && !below(100)) shape[below(shape.size())] = 0;
  return shape;
}

// One value, or one part of a complex one.
void put(uint8_t* to, int type, size_t width, double number) {
  const float single = number;
  uint32_t bits;
  std::memcpy(&bits, &single, 4);
  const uint32_t half_size = std::clamp(int(bits << 1 >> 14) - (112 << 10), 0, 0x7E00);
  const uint16_t brain = bits >> 16, half = (brain & 0x8000) | half_size;
  const int64_t whole = std::isfinite(number) ? std::clamp(number, -9e18, 9e18) : 0;
  const void* from = is_integer(type)             ? (const void*)&whole
                     : type == SZ3_SPLIT_FLOAT16  ? (const void*)&half
                     : type == SZ3_SPLIT_BFLOAT16 ? (const void*)&brain
                     : width == 4                 ? (const void*)&single
                                                  : (const void*)&number;
  std::memcpy(to, from, width);
}

double some_scale(int type) {
  if (is_integer(type)) return std::pow(2, fraction() * (8 * kWidths[type] - 2));
  const bool is_double = type == SZ3_SPLIT_FLOAT64 || type == SZ3_SPLIT_COMPLEX128;
  const double reach = type == SZ3_SPLIT_FLOAT16 || below(2) ? 14 : is_double ? 1020 : 126;
  return std::pow(2, reach * (2.1 * fraction() - 1.1));
}

// Waves with noise, or terraces for the flat form. They may have spikes, NaN, zeros, and the first
// value as a fill value.
Blob some_values(int type, int64_t count, int64_t row, double scale) {
  const int parts = type >= SZ3_SPLIT_COMPLEX64 ? 2 : 1;
  const size_t width = kWidths[type] / parts;
  const int terraces = below(4) ? 0 : 1 + below(3);
  const double noise = below(20) && !terraces ? std::pow(1e-5, fraction()) : 0;
  const double height = below(20) ? 1 : 0;
  const double spikes = below(3) ? 0 : 0.01, crest = below(2) ? 2 : 0.6;
  const double marker = std::vector<double>{NAN, INFINITY, 0, -scale}[below(4)];
  const bool rows_repeat = !below(6), has_decimals = !below(4);
  Blob values(count * kWidths[type]);
  for (int64_t i = 0; i < count * parts; ++i) {
    double wave = height * std::sin(i / parts % row * 0.1) * std::cos(i / row * 0.05);
    if (terraces) wave = std::trunc(wave * 1.5 * terraces) / terraces;
    if (rows_repeat) wave = std::sin(std::pow(i / parts % row, 2));
    double number = scale * (wave + noise * fraction()) * (fraction() < spikes ? 1e6 : 1);
    if (has_decimals) number = std::round(number / scale * 1e6) / 100;
    put(&values[i * width], type, width, wave > crest || i < parts ? marker : number);
  }
  return values;
}

sz3_split_options some_options(double scale, const Blob& values) {
  sz3_split_options options{};
  options.fill_values = values.data();
  options.fill_count = !values.empty() && below(2);
  options.compressor = below(6) ? SZ3_SPLIT_SPLINE : SZ3_SPLIT_LOSSLESS;
  options.high_effort = !below(5);
  options.fast_effort = !options.high_effort && !below(3);
  if (options.compressor == SZ3_SPLIT_LOSSLESS) return options;
  const int mode = options.error_mode = below(2)   ? SZ3_SPLIT_ABS
                                        : below(4) ? below(4)
                                                   : uint64_t{SZ3_SPLIT_DETAIL};
  options.logscale = mode == SZ3_SPLIT_ABS && !below(5);
  options.rewritable = (mode == SZ3_SPLIT_ABS || mode == SZ3_SPLIT_PWREL) && !below(3);
  options.allow_outliers = 1;
  static const uint64_t zero = 0;
  options.keep_values = &zero;
  options.keep_count = !options.fill_count && !below(5);
  const double share = below(15) ? std::pow(below(4) ? 1e-4 : 1e-16, fraction()) : 0;
  options.error_bound = mode == SZ3_SPLIT_PSNR                       ? 20 + 100 * fraction()
                        : mode == SZ3_SPLIT_ABS && !options.logscale ? share * scale
                                                                     : share;
  return options;
}

// ------------------------------------------------------------------------------------------------
// Forgery

Blob damage(Blob stream) {
  for (uint64_t changes = 1 + below(2) * below(6); changes > 0 && !stream.empty(); --changes) {
    // Heads, sizes and tables lie near the ends.
    const size_t size = stream.size(), near = below(std::min<size_t>(size, 16 << below(7)));
    const size_t place = below(3) == 0 ? below(size) : below(4) ? near : size - 1 - near;
    const auto first = stream.begin() + place;
    const auto last = stream.begin() + std::min(size, place + 1 + below(1 << below(10)));
    switch (below(12)) {
      case 0:
        stream.resize(place);
        break;
      case 1:
        stream.insert(first, 1 + below(8), uint8_t(generator()));
        break;
      case 2:
        stream.erase(first, last);
        break;
      case 3:
        std::fill(first, last, below(2) ? 0 : 0xFF);
        break;
      case 4:
        std::generate(first, last, [] { return uint8_t(generator()); });
        break;
      case 5:
        *first = below(kTypes);
        break;
      default:
        *first ^= 1 << below(8);
    }
  }
  return Blob(stream.begin(), stream.end());
}

Blob with_checksum(const Blob& body) {
  uint64_t checksum = 0;
  for (size_t start = 0; start < body.size(); start += kChecksumPiece)
    checksum += XXH3_64bits_withSeed(&body[start], std::min(kChecksumPiece, body.size() - start),
                                     start / kChecksumPiece);
  Blob forged(body.size() + kChecksumBytes);
  std::memcpy(&*std::copy(body.begin(), body.end(), forged.begin()), &checksum, kChecksumBytes);
  return forged;
}

Blob forge(const Blob& frame) {
  return with_checksum(damage({frame.begin(), frame.end() - kChecksumBytes}));
}

// From the frame of one row, a sound frame of many such tiles, which no encoder of ours writes.
Blob with_many_tiles(const Blob& frame) {
  Blob body(frame.begin(), frame.begin() + kShapeAt);
  const Blob payload(frame.begin() + kShapeAt + 3, frame.end() - kChecksumBytes);
  const auto add_number = [&](uint64_t number) {
    for (; number >= 0x80; number >>= 7) body.push_back(number | 0x80);
    body.push_back(number);
  };
  const int64_t rows = kOneTile / kRow + 1;
  for (const int64_t length : Lengths{rows, kRow, 1, 1, 1, kRow}) add_number(length);
  for (int64_t row = 1; row < rows; ++row) add_number(payload.size());
  for (int64_t row = 0; row < rows; ++row) body.insert(body.end(), payload.begin(), payload.end());
  return with_checksum(body);
}

// ------------------------------------------------------------------------------------------------
// Decoding

// What sz3_split.h says to allow.
size_t ample_limit(const sz3_split_description& held) {
  return (4 << 20) + 64 * std::min<int64_t>(held.bytes / kWidths[held.type], 4 << 20);
}

// Into dense memory, or with the axes' order reversed.
int64_t decode(Blob& out, const Blob& frame, const sz3_split_description& held, size_t limit,
               bool transposes) {
  Lengths strides(held.axes, kWidths[held.type]);
  for (int a = 1; a < held.axes; ++a) strides[a] = strides[a - 1] * held.shape[a - 1];
  const sz3_split_layout layout{held.type, held.axes, held.shape, strides.data()};
  out = Blob(std::min(held.bytes, kLargestOutput));
  choose_any_build();
  most_held_bytes = held_bytes = 0;
  const int64_t result = sz3_split_decode(out.data(), out.size(), transposes ? &layout : nullptr,
                                          frame.data(), frame.size(), limit);
  expect(most_held_bytes <= int64_t(limit), "the decoder held more memory than its limit");
  return result;
}

// The payload of a frame that is one tile, with its own axes.
std::optional<Bytes> payload_of(const Blob& frame, const sz3_split_description& held) {
  if (frame[kFlagsAt] & kStoredFlag || held.axes < 1 || held.axes > kAxes ||
      held.bytes / int64_t(kWidths[held.type]) > kOneTile)
    return {};
  size_t start = kShapeAt;
  for (int a = 0; a < held.axes; ++start) a += frame[start] < 0x80;
  return Bytes{const_cast<u8*>(&frame[start]), i64(frame.size() - kChecksumBytes - start)};
}

// Only containers offer previews, so this calls the stage that they call. If all the values are
// known, the preview's must be among them.
int64_t preview(const Blob& frame, const sz3_split_description& held, const Blob* all) {
  const auto payload = payload_of(frame, held);
  if (!payload) return 0;
  const int width = kWidths[held.type];
  Blob out(held.bytes);
  Tile tile{{nullptr, {1, 1, 1, 1}, {}}, held.axes};
  for (int a = 0; a < held.axes; ++a) {
    tile.view.shape[kAxes - held.axes + a] = held.shape[a];
    tile.steps[kAxes - held.axes + a] = 1 << below(below(4) ? 4 : 12);
  }
  tile.view = tile.view.dense_at(out.data(), width);
  Settings settings{};
  settings.type = Type(held.type);
  settings.compressor =
      held.compressor == SZ3_SPLIT_LOSSLESS ? Compressor::kLossless : Compressor::kSpline;
  settings.version = frame[kVersionAt];
  choose_any_build();
  const int64_t result = exported([&] {
    decode_tiles({settings, cpu(), cpu(), nullptr}, {*payload}, {tile});
    return 0;
  });
  const View wanted = tile.view.every(tile.steps);
  for (i64 point = 0; all && result == 0 && point < wanted.size(); ++point) {
    i64 at = 0;
    for (i64 a = kRowAxis, rest = point; a >= 0; rest /= wanted.shape[a--])
      at += rest % wanted.shape[a] * wanted.strides[a];
    expect(!std::memcmp(&out[at], &(*all)[at], width), "a preview has other values");
  }
  return result;
}

void count_form(const Blob& frame, const sz3_split_description& held) {
  const auto bytes = payload_of(frame, held);
  if (!bytes || held.type >= SZ3_SPLIT_COMPLEX64) return;
  const Payload payload = cpu().read_payloads({{*bytes, Part::kAll, int(kWidths[held.type])}})[0];
  if (payload.has(Payload::kShift)) ++forms["a shift"];
  if (payload.has(Payload::kMarkers))
    ++forms[payload.markers[0].places.differenced_axes == CodedBitmap::kList ? "a listed marker"
                                                                             : "a marker"];
  if (payload.has(Payload::kMarkers) &&
      payload.markers[0].places.differenced_axes == CodedBitmap::kRaster)
    ++forms["a raster bitmap"];
  if (payload.has(Payload::kNumbered))
    ++forms["numbering " + std::to_string(u64(payload.numbering.way))];
  if (payload.has(Payload::kScaled)) ++forms["scaled planes"];
  if (payload.has(Payload::kPattern)) ++forms["a pattern"];
  if (payload.has(Payload::kRaster)) return void(++forms["raster form"]);
  if (!payload.uses_codec()) return;
  if (payload.has(Payload::kShortExponential)) ++forms["short logarithms"];
  if (payload.has(Payload::kDifferences)) return void(++forms["difference form"]);
  ++forms[frame[kVersionAt] == 1 ? "stream 1" : payload.body.size % 2 ? "flat form" : "stream 2"];
}

void decode_forged(const Blob& frame) {
  Blob out;
  sz3_split_description held;
  int64_t result = sz3_split_describe(&held, frame.data(), frame.size());
  if (result == 0) {
    const size_t limit = ample_limit(held) >> (below(4) ? 0 : below(12));
    result = std::min<int64_t>(decode(out, frame, held, limit, !below(4)), 0);
    expect(result != SZ3_SPLIT_TOO_SMALL || held.bytes > kLargestOutput, "it wants more room");
    if (!below(3)) {
      const int64_t previewed = preview(frame, held, nullptr);
      expect(previewed == 0 || previewed == SZ3_SPLIT_DAMAGED, sz3_split_error_text(previewed));
    }
  }
  expect(result == 0 || result == SZ3_SPLIT_DAMAGED || result == SZ3_SPLIT_NEWER ||
             result == SZ3_SPLIT_TOO_SMALL || result == SZ3_SPLIT_OVER_LIMIT,
         sz3_split_error_text(result));
  ++results[result];
}

// Returns the values of the sound frame.
Blob fuzz_frame(const Blob& frame) {
  Blob out, other;
  sz3_split_description held;
  expect(sz3_split_describe(&held, frame.data(), frame.size()) == 0, "a sound frame was refused");
  expect(decode(out, frame, held, ample_limit(held), false) == held.bytes,
         "a sound frame did not decode within the memory that the header names");
  count_form(frame, held);
  for (int turn = 0; turn < 3; ++turn)
    expect(preview(frame, held, &out) == 0, "a sound frame gave no preview");
  const int64_t tight = decode(other, frame, held, ample_limit(held) >> below(10), true);
  expect(tight == held.bytes || tight == SZ3_SPLIT_OVER_LIMIT, "a tight limit gave another error");
  for (int copy = 0; copy < (held.bytes < kOneTile ? 60 : 12); ++copy) decode_forged(forge(frame));
  return out;
}

template <class Real>
void check_bound(const Blob& values, const Blob& out, double bound) {
  for (size_t at = 0; at < values.size(); at += sizeof(Real)) {
    Real wanted, found;
    std::memcpy(&wanted, &values[at], sizeof wanted);
    std::memcpy(&found, &out[at], sizeof found);
    expect(!std::memcmp(&wanted, &found, sizeof found) ||
               std::abs((long double)wanted - found) <= bound * (1 + 0x1p-52L),
           "a value left its bound");
  }
}

// Returns its frame.
Blob fuzz_array(int type, const Lengths& shape) {
  const sz3_split_layout layout{type, int(shape.size()), shape.data(), nullptr};
  int64_t count = 1;
  for (const int64_t length : shape) count *= length;
  const double scale = some_scale(type);
  const Blob values = some_values(type, count, shape.empty() ? 1 : shape.back(), scale);
  const sz3_split_options options = some_options(scale, values);
  Blob room(sz3_split_max_size(&layout));
  const auto encode = [&](int build) {
    choose_build(build);
    const i64 end = sz3_split_encode(room.data(), room.size(), values.data(), &layout, &options);
    expect(end > 0, sz3_split_error_text(end));
    return Blob(room.begin(), room.begin() + end);
  };
  const Blob frame = encode(best_build());
  for (int build = 0; build < best_build(); ++build)
    expect(encode(build) == frame, "two instruction sets wrote different frames");

  const Blob out = fuzz_frame(frame);
  expect(options.error_bound > 0 || out == values, "values changed at a bound of 0");
  if (options.error_mode != SZ3_SPLIT_ABS || options.logscale) return frame;
  if (type == SZ3_SPLIT_FLOAT32) check_bound<float>(values, out, options.error_bound);
  if (type == SZ3_SPLIT_FLOAT64) check_bound<double>(values, out, options.error_bound);
  return frame;
}

void fuzz_rans(int type) {
  const size_t width = kWidths[type], count = some_size() / width;
  Blob values(count * width), out(values.size()), room(sz3_split_rans_max_size(type, count));
  const double spread = std::pow(300, fraction()) - 1;
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = int64_t(-std::log(1 - fraction()) * spread) >> i % width;
  const int64_t end = sz3_split_rans_encode(room.data(), room.size(), values.data(), type, count);
  expect(end >= 0, sz3_split_error_text(end));
  const auto decode = [&](const Blob& stream) {
    choose_any_build();
    return sz3_split_rans_decode(out.data(), type, count, stream.data(), stream.size());
  };
  const Blob stream(room.begin(), room.begin() + end);
  expect(decode(stream) == 0 && out == values, "a sound rANS stream did not return");
  for (int copy = 0; copy < 20; ++copy) {
    const int64_t result = decode(damage(stream));
    expect(result == 0 || result == SZ3_SPLIT_DAMAGED, sz3_split_error_text(result));
    ++results[result];
  }
}

}  // namespace

int main(int count, char** arguments) {
  expect(count >= 3, "expected the number of arrays, a seed, and any files of frames");
  __sanitizer_install_malloc_and_free_hooks(
      [](const volatile void*, size_t size) {
        most_held_bytes = std::max(most_held_bytes, held_bytes += size);
      },
      [](const volatile void* block) { held_bytes -= __sanitizer_get_allocated_size(block); });
  generator.seed(std::atoll(arguments[2]));
  // Old streams have a decoder and no encoder, so only files can bring them.
  for (int i = 3; i < count; ++i) {
    std::ifstream file(arguments[i], std::ios::binary);
    const Blob frame(std::istreambuf_iterator<char>(file), {});
    for (int turn = 0; turn < 2; ++turn) fuzz_frame(frame);
  }
  for (round_number = 1; round_number <= std::atoll(arguments[1]); ++round_number) {
    const int type = round_number % kTypes;
    fuzz_array(type, some_shape(some_size()));
    fuzz_rans(type);
    // Large frames are slow, so they come seldom.
    if (round_number % 101 == 50) fuzz_array(type, {int64_t(129 + below(20)), 128, 128});
    if (round_number % 101 == 0)
      if (const Blob row = fuzz_array(type, {1, kRow}); !(row[kFlagsAt] & kStoredFlag))
        fuzz_frame(with_many_tiles(row));
  }
  for (const auto& [result, times] : results)
    std::printf("%8lld times: %s\n", (long long)times, sz3_split_error_text(result));
  for (const auto& [form, times] : forms)
    std::printf("%8lld sound tiles: %s\n", (long long)times, form.c_str());
  expect(forms.size() == 16, "one of the forms never came up");
  std::printf("no faults on %d instruction sets\n", best_build() + 1);
}
