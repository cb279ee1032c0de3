// The HDF5 filter, as HDF5 loads and calls it. docs/hdf5.md is its manual.
#include <cstdio>
#include <utility>

#include "common/failure.hpp"
#include "hdf5/chunk.hpp"
#include "hdf5/library.hpp"

namespace hdf5 {
namespace {

constexpr unsigned kReverse = 0x100;  // H5Z_FLAG_REVERSE

// netCDF and HDF5's tools hide the error stack, and HDF5 2 takes nothing for it from a filter. So
// the reason goes to the standard error.
auto report(const char* what) {
  std::array<char, 100 + sizeof latest_reason()> message;
  std::snprintf(message.data(), message.size(), "sz3_split cannot %s: %s", what, latest_reason());
  std::fprintf(stderr, "%s\n", message.data());
  return message;
}

// Tools such as nccopy and NCO give a new dataset the parameters of an old one: all of them, or
// only the first. Its values may then be in other units, or be differences, and have spent their
// bound anyway. So they are stored exactly.
Request request_in(const Words& given) {
  const bool is_inherited = has_dataset(given) || given.size() == 1;
  return is_inherited ? Request(sz3_split_hdf5_options{}) : Request(given);
}

// HDF5 calls this when it creates a dataset. A failure here stops that, even if the filter is
// optional, so all that can be refused is refused here.
int set_local(Id properties, Id type, Id) {
  const Library library(__builtin_return_address(0));
  const i64 result = exported([&] {
    const Request request = request_in(library.parameters(properties));
    const Dataset dataset = library.dataset(properties, type);
    fills_of(request, dataset);  // This refuses one that the type cannot hold.
    Words parameters = request.words();
    for (const u32 word : dataset.words()) parameters.push_back(word);
    library.set_parameters(properties, parameters);
    return 0;
  });
  if (result == 0) return 0;
  exported([&] {
    library.push_error(report("filter this dataset").data());
    return 0;
  });
  return -1;
}

// Replaces the buffer and returns the size of its contents, or on failure leaves it and returns 0.
size_t filter(unsigned flags, size_t count, const unsigned* words, size_t size, size_t* capacity,
              void** buffer) {
  const bool reads = flags & kReverse;
  const i64 result = exported([&] {
    const Words parameters(words, words + count);
    const Dataset dataset(parameters);
    const Bytes given{static_cast<u8*>(*buffer), i64(size)};
    Allocation made =
        reads ? decode_chunk(dataset, given) : encode_chunk(Request(parameters), dataset, given);
    std::free(std::exchange(*buffer, made.data.release()));
    return *capacity = made.size;
  });
  if (result >= 0) return result;
  report(reads ? "decode a chunk" : "encode a chunk");
  return 0;
}

// H5Z_class2_t
const struct {
  int version = 1;
  int id = SZ3_SPLIT_HDF5_FILTER;
  unsigned encodes = 1, decodes = 1;
  const char* name = "sz3_split";
  void* can_apply = nullptr;
  decltype(&hdf5::set_local) set_local = hdf5::set_local;
  decltype(&hdf5::filter) filter = hdf5::filter;
} kClass;

}  // namespace
}  // namespace hdf5

EXPORT int H5PLget_plugin_type() { return 0; }  // H5PL_TYPE_FILTER
EXPORT const void* H5PLget_plugin_info() { return &hdf5::kClass; }
