#include "hdf5/chunk.hpp"

#include <algorithm>
#include <cmath>

#include "common/failure.hpp"
#include "frame/frame.hpp"

namespace hdf5 {
namespace {

Value padding_of(const Dataset& dataset) { return dataset.pads_with_fill ? dataset.fill : Value{}; }

Array chunk_at(const u8* values, const Dataset& dataset) {
  const List<i64>& shape = dataset.chunk_shape;
  return Array(values, {dataset.type, i32(shape.size()), shape.data(), nullptr});
}

// The smallest box from the chunk's origin outside which there is only padding.
Array without_padding(const Array& chunk, const Value& padding) {
  const int width = width_of(chunk.type);
  const i64 row_length = chunk.shape.back();
  Array box = chunk;
  std::fill(box.shape.begin(), box.shape.end(), 0);
  // From the last row back, since the last value of most chunks settles it.
  for (i64 row = chunk.size() / row_length - 1; row >= 0 && box.shape != chunk.shape; --row) {
    const u8* const values = chunk.data + row * row_length * width;
    i64 length = row_length;
    while (length > 0 && !std::memcmp(values + (length - 1) * width, &padding, width)) --length;
    if (length == 0) continue;
    box.shape.back() = std::max(box.shape.back(), length);
    i64 rest = row;
    for (int a = int(chunk.shape.size()) - 2; a >= 0; rest /= chunk.shape[a--])
      box.shape[a] = std::max(box.shape[a], rest % chunk.shape[a] + 1);
  }
  return box;
}

// Each copy doubles what is filled.
void pad(const Array& chunk, const Value& padding) {
  const i64 size = chunk.bytes();
  std::memcpy(chunk.data, &padding, width_of(chunk.type));
  for (i64 done = width_of(chunk.type); done < size; done *= 2)
    std::memcpy(chunk.data + done, chunk.data, std::min(done, size - done));
}

// A float is rounded to the type, as the data's own fill values were.
template <class T>
bool can_hold(double number) {
  if constexpr (Traits<T>::kFloat) return absolute(NumberOf<T>(number)) <= Traits<T>::kLargest;
  // As a float64, the largest 64-bit integer has been rounded up already.
  return Traits<T>::kLowest <= number && number < double(Traits<T>::kLargest) + 1 &&
         number == std::floor(number);
}

Value value_of(Type type, double number) {
  Value value{};
  with_type(type, [&](auto like) {
    using T = decltype(like);
    if (!can_hold<T>(number))
      throw Failure{SZ3_SPLIT_BAD_ARGUMENT, "the dataset's type cannot hold the fill value " +
                                                std::to_string(number) + "; leave that out"};
    store(&value, rounded_to<T>(NumberOf<T>(number)));
  });
  return value;
}

// The nearest values of the type. Nothing can reach one that lies outside the type's range.
std::vector<u8> kept_in(Type type, const Request& request) {
  std::vector<double> numbers = request.kept;
  // An attribute may tell readers to take the integers as unsigned. Then these two lie far apart.
  if (!is_float(type) && type <= SZ3_SPLIT_INT64) numbers.insert(numbers.end(), {-1, 0});
  std::vector<u8> kept;
  for (double number : numbers) {
    if (!is_float(type)) number = std::nearbyint(number);
    if (!with_type(type, [=](auto like) { return can_hold<decltype(like)>(number); })) continue;
    const Value value = value_of(type, number);
    kept.insert(kept.end(), value.begin(), value.begin() + width_of(type));
  }
  return kept;
}

// Integers that are meant as unsigned may have been coded so, by a writer that knew it.
bool can_be_stored_as(Type held, Type type) {
  return held == type || (!is_float(held) && !is_float(type) && width_of(held) == width_of(type));
}

}  // namespace

Allocation::Allocation(size_t size) : size(size) {
  data.reset(static_cast<u8*>(std::malloc(size)));
  if (!data) throw std::bad_alloc();
}

void swap_byte_order(Type type, u8* values, size_t size) {
  with_word(width_of(part_type(type)), [=](auto word) {
    for (u8* at = values; at < values + size; at += sizeof word)
      store(at,
            decltype(word)(__builtin_bswap64(load<decltype(word)>(at)) >> (64 - 8 * sizeof word)));
  });
}

std::vector<u8> fills_of(const Request& request, const Dataset& dataset) {
  std::vector<u8> fills;
  const auto add = [&](const Value& fill) {
    fills.insert(fills.end(), fill.begin(), fill.begin() + width_of(dataset.type));
  };
  // NaN and Inf return exactly without being named.
  for (const double fill : request.fills)
    if (std::isfinite(fill)) add(value_of(dataset.type, fill));
  if (dataset.has_fill) add(dataset.fill);
  return fills;
}

Allocation encode_chunk(const Request& request, const Dataset& dataset, Bytes values) {
  Array chunk = chunk_at(values.data, dataset);
  require_argument(values.size == chunk.bytes(), "the chunk does not have its dataset's size");
  // If this fails, HDF5 may store its buffer unfiltered, so that must stay as it is.
  Workspace workspace;
  if (dataset.is_big_endian) {
    chunk.data =
        static_cast<u8*>(std::memcpy(workspace.take(values.size), values.data, values.size));
    swap_byte_order(chunk.type, chunk.data, values.size);
  }
  const std::vector<u8> fills = fills_of(request, dataset);
  const std::vector<u8> kept = kept_in(part_type(chunk.type), request);
  sz3_split_options options{};
  options.error_bound = request.bound;
  options.error_mode = request.is_pointwise ? SZ3_SPLIT_PWREL
                       : request.is_detail  ? SZ3_SPLIT_DETAIL
                                            : SZ3_SPLIT_ABS;
  options.logscale = request.logscale;
  options.fill_values = fills.data();
  options.fill_count = fills.size() / width_of(chunk.type);
  options.rewritable = !request.write_once;
  options.high_effort = request.high_effort;
  options.fast_effort = request.fast_effort;
  options.keep_values = kept.data();
  options.keep_count = kept.size() / width_of(part_type(chunk.type));
  Allocation frame;
  encode_frames(cpu(), {without_padding(chunk, padding_of(dataset))}, options,
                [&](const List<i64>& sizes) {
                  frame = Allocation(sizes[0]);
                  return List<u8*>{frame.data.get()};
                });
  return frame;
}

Allocation decode_chunk(const Dataset& dataset, Bytes stored) {
  const Frames frame(cpu(), {stored});
  const sz3_split_description held = frame.description(0);
  const List<i64> shape(held.shape, held.shape + held.axes);
  require_sound(can_be_stored_as(Type(held.type), dataset.type) &&
                    std::equal(shape.begin(), shape.end(), dataset.chunk_shape.begin(),
                               dataset.chunk_shape.end(), std::less_equal<>()),
                "it does not suit its dataset's type and chunk shape");
  Allocation values(chunk_at(nullptr, dataset).bytes());
  Array box = chunk_at(values.data.get(), dataset);
  if (shape != box.shape) pad(box, padding_of(dataset));
  box.type = Type(held.type);
  box.shape = shape;
  frame.decode({box});
  if (dataset.is_big_endian) swap_byte_order(dataset.type, box.data, values.size);
  return values;
}

}  // namespace hdf5
