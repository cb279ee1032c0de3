// The filter's parameters, which HDF5 calls cd_values: the user's request, and then the facts of
// the dataset, which the filter adds. docs/hdf5.md specifies them.
#pragma once

#include <array>
#include <vector>

#include "common/host.hpp"
#include "sz3_split.h"

namespace hdf5 {

using Words = std::vector<u32>;

// One value of any type, in the machine's byte order, and then zeros.
using Value = std::array<u8, 16>;

struct Request {
  double bound;
  bool is_pointwise, is_detail, logscale, write_once, high_effort, fast_effort;
  std::vector<double> fills, kept;

  explicit Request(const sz3_split_hdf5_options& options);
  explicit Request(const Words& parameters);

  Words words() const;

 private:
  void check() const;
};

// All that a reader needs. It can skip a request that it does not understand.
struct Dataset {
  sz3_split_type type;
  bool is_big_endian;
  bool has_fill;        // Whether its creator chose a fill value.
  bool pads_with_fill;  // Whether that is what HDF5 puts where nothing was written, or else zeros.
  Value fill;
  std::vector<i64> chunk_shape;

  Dataset() = default;
  explicit Dataset(const Words& parameters);

  Words words() const;
};

// Whether a dataset's facts follow the request.
inline bool has_dataset(const Words& parameters) {
  return !parameters.empty() && parameters.size() > parameters[0];
}

}  // namespace hdf5
