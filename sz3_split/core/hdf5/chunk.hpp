// Between a chunk's values and its stored bytes. Those are a frame of the chunk without its
// padding, so padding costs nothing, returns exactly, and does not widen the values' range.
#pragma once

#include <cstdlib>
#include <memory>

#include "common/shared.hpp"
#include "hdf5/parameters.hpp"

namespace hdf5 {

// HDF5 frees a filter's result itself, so that must come from malloc.
struct Allocation {
  std::unique_ptr<u8, void (*)(void*)> data{nullptr, std::free};
  size_t size = 0;

  Allocation() = default;
  explicit Allocation(size_t size);
};

void swap_byte_order(sz3_split_type type, u8* values, size_t size);

// The request's fill values and the dataset's, in its type. Refuses one that the type cannot hold.
std::vector<u8> fills_of(const Request& request, const Dataset& dataset);

Allocation encode_chunk(const Request& request, const Dataset& dataset, Bytes values);
Allocation decode_chunk(const Dataset& dataset, Bytes stored);

}  // namespace hdf5
