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
auto report(const char* what, i64 code) {
  std::array<char, 400> message;
  std::snprintf(message.data(), message.size(), "sz3_split cannot %s: %s", what,
                code == SZ3_SPLIT_NO_MEMORY ? "out of memory" : latest_reason());
  std::fprintf(stderr, "%s\n", message.data());
  return message;
}

// Parameters that come from another dataset show that this one is its copy, as by nccopy.
void adapt_to_copy(const Dataset& original, Request& request, Dataset& copy) {
  // The values have spent their bound, so unless they lie on the grid they must be kept exactly.
  if (request.write_once) request.bound = 0;
  // nccopy turns filling off, and then netCDF does not tell HDF5 of the fill value.
  if (!copy.has_fill && copy.type == original.type) {
    copy.has_fill = original.has_fill;
    copy.fill = original.fill;
  }
}

// HDF5 calls this when it creates a dataset. A failure here stops that, even if the filter is
// optional, so all that can be refused is refused here.
int set_local(Id properties, Id type, Id) {
  const Library library(__builtin_return_address(0));
  const i64 result = exported([&] {
    const Words given = library.parameters(properties);
    Request request(given);
    Dataset dataset = library.dataset(properties, type);
    if (has_dataset(given)) adapt_to_copy(Dataset(given), request, dataset);
    fills_of(request, dataset);  // This refuses one that the type cannot hold.
    Words parameters = request.words();
    for (const u32 word : dataset.words()) parameters.push_back(word);
    library.set_parameters(properties, parameters);
    return 0;
  });
  if (result == 0) return 0;
  exported([&] {
    library.push_error(report("filter this dataset", result).data());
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
  report(reads ? "decode a chunk" : "encode a chunk", result);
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
