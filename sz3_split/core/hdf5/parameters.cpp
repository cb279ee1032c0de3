#include "hdf5/parameters.hpp"

#include <algorithm>

#include "common/failure.hpp"
#include "frame/array.hpp"

namespace hdf5 {
namespace {

enum RequestWord { kLength, kRequestFlags, kBound, kFillCount = kBound + 2, kFills };
enum RequestFlag : u32 {
  kWriteOnce = 1,
  kPointwise = 2,
  kLogscale = 4,
  kHighEffort = 8,
  kKeeps = 16,
  kFastEffort = 32,
  kDetail = 64,
  kAllRequestFlags = 127
};

enum DatasetWord { kType, kDatasetFlags, kFill };
enum DatasetFlag : u32 { kBigEndian = 1, kHasFill = 2, kPadsWithFill = 4, kAllDatasetFlags = 7 };

// The dataset's own fill value takes the last place.
constexpr i64 kMostFills = SZ3_SPLIT_MAX_FILL_VALUES - 1;
// The last two are for the -1 and the 0 of signed integers.
constexpr size_t kMostKept = SZ3_SPLIT_MAX_KEEP_VALUES - 2;

constexpr const char* kNewer = "the filter's parameters need a later release; upgrade sz3_split";

void append(Words& words, const void* data, size_t size) {
  const size_t start = words.size();
  words.resize(start + ceil_div(size, sizeof(u32)));
  std::memcpy(&words[start], data, size);
}

std::vector<double> numbers_at(const void* first, i64 count) {
  require_argument(0 <= count && count <= kMostFills && (first || count == 0),
                   "the filter takes up to 15 fill values, and up to 8 values to keep");
  std::vector<double> numbers(count);
  if (count) std::memcpy(numbers.data(), first, count * sizeof(double));
  return numbers;
}

}  // namespace

Request::Request(const sz3_split_hdf5_options& options)
    : bound(options.error_bound),
      is_pointwise(options.error_mode == SZ3_SPLIT_PWREL),
      is_detail(options.error_mode == SZ3_SPLIT_DETAIL),
      logscale(options.logscale),
      write_once(options.write_once),
      high_effort(options.high_effort),
      fast_effort(options.fast_effort) {
  require_zeros(options.reserved);
  require_argument(is_pointwise || is_detail || options.error_mode == SZ3_SPLIT_ABS,
                   "a chunk does not know its dataset's range");
  fills = numbers_at(options.fill_values, options.fill_count);
  kept = numbers_at(options.keep_values, options.keep_count);
  check();
}

Request::Request(const Words& words) {
  require_argument(words.size() >= kFills && words.size() >= words[kLength] &&
                       words[kLength] >= kFills + u64{2} * words[kFillCount],
                   "the filter's parameters are malformed; get them from sz3_split config, "
                   "sz3_split.hdf5.Filter or sz3_split_hdf5_parameters");
  const u32 flags = words[kRequestFlags];
  const u32 end_of_fills = kFills + 2 * words[kFillCount];
  const u64 keep_count = flags & kKeeps && end_of_fills < words[kLength] ? words[end_of_fills] : 0;
  require(flags <= kAllRequestFlags &&
              words[kLength] == end_of_fills + (flags & kKeeps ? 1 + 2 * keep_count : 0),
          SZ3_SPLIT_NEWER, kNewer);
  bound = load<double>(&words[kBound]);
  is_pointwise = flags & kPointwise;
  is_detail = flags & kDetail;
  logscale = flags & kLogscale;
  write_once = flags & kWriteOnce;
  high_effort = flags & kHighEffort;
  fast_effort = flags & kFastEffort;
  fills = numbers_at(words.data() + kFills, words[kFillCount]);
  if (keep_count) kept = numbers_at(&words[end_of_fills + 1], keep_count);
  check();
}

void Request::check() const {
  require_argument(0 <= bound && bound <= Traits<double>::kLargest,
                   "the bound must be a finite number, 0 or more");
  require_argument(logscale + is_pointwise + is_detail <= 1, "logscale needs an absolute bound");
  require_argument(write_once || !is_detail, "a bound on the detail needs write_once");
  require_argument(!(high_effort && fast_effort), "the effort is both high and fast");
  require_argument(kept.size() <= kMostKept, "the filter keeps up to 8 values");
}

Words Request::words() const {
  Words words{0, kWriteOnce * write_once | kPointwise * is_pointwise | kLogscale * logscale |
                     kHighEffort * high_effort | kFastEffort * fast_effort | kDetail * is_detail |
                     kKeeps * !kept.empty()};
  append(words, &bound, sizeof bound);
  words.push_back(fills.size());
  for (const double fill : fills) append(words, &fill, sizeof fill);
  if (!kept.empty()) words.push_back(kept.size());
  for (const double value : kept) append(words, &value, sizeof value);
  words[kLength] = words.size();
  return words;
}

Dataset::Dataset(const Words& parameters) : fill{} {
  require_argument(has_dataset(parameters),
                   "the dataset was created where the filter could not be loaded, or holds no "
                   "numbers; create it again with the filter in HDF5_PLUGIN_PATH");
  const Words words(parameters.begin() + parameters[kLength], parameters.end());
  const char* const malformed = "the filter's parameters are damaged";
  require_sound(words.size() > kFill, malformed);
  const u32 flags = words[kDatasetFlags];
  require(is_type(words[kType]) && flags <= kAllDatasetFlags, SZ3_SPLIT_NEWER, kNewer);
  type = Type(words[kType]);
  is_big_endian = flags & kBigEndian;
  has_fill = flags & kHasFill;
  pads_with_fill = flags & kPadsWithFill;
  const size_t first_axis = kFill + ceil_div(width_of(type), sizeof(u32));
  require_sound(words.size() > first_axis, malformed);
  std::memcpy(fill.data(), &words[kFill], width_of(type));
  chunk_shape.assign(words.begin() + first_axis, words.end());
  require_sound(
      is_possible(type, chunk_shape) && std::count(chunk_shape.begin(), chunk_shape.end(), 0) == 0,
      malformed);
}

Words Dataset::words() const {
  Words words{type,
              kBigEndian * is_big_endian | kHasFill * has_fill | kPadsWithFill * pads_with_fill};
  append(words, fill.data(), width_of(type));
  words.insert(words.end(), chunk_shape.begin(), chunk_shape.end());
  return words;
}

}  // namespace hdf5
