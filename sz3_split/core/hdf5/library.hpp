// What the filter asks of the HDF5 that called it. The plugin links to no HDF5, so one file serves
// every release from 1.10 on, and two of them in one process, as with h5py and netCDF4.
#pragma once

#include <optional>
#include <string>

#include "hdf5/parameters.hpp"

namespace hdf5 {

using Id = i64;  // hid_t

class Library {
 public:
  // The one whose code holds this address.
  explicit Library(const void* caller);
  ~Library();
  Library(const Library&) = delete;

  // These take a dataset's creation property list. The first refuses one with an earlier filter.
  Words parameters(Id properties) const;
  void set_parameters(Id properties, const Words& parameters) const;
  Dataset dataset(Id properties, Id type) const;

  // Puts a message on HDF5's error stack, which becomes the text of h5py's exception.
  void push_error(const char* message) const;

 private:
  struct Number {
    sz3_split_type type;
    bool is_big_endian;

    bool operator==(const Number& other) const {
      return type == other.type && is_big_endian == other.is_big_endian;
    }
  };

  std::optional<Number> number_of(Id type) const;
  std::optional<sz3_split_type> integer_type(Id type) const;
  std::optional<sz3_split_type> float_type(Id type) const;
  std::optional<Number> part_of_complex(Id type) const;
  std::string member_name(Id type, unsigned member) const;

  void* find(const char* name) const;

  // The arguments must have the very types of the function's parameters. Refuses a failure.
  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const;

  void* handle_;
};

}  // namespace hdf5
