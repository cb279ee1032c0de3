#include "hdf5/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cctype>

#include "common/failure.hpp"
#include "hdf5/chunk.hpp"
#include "tile/types.hpp"

namespace hdf5 {
namespace {

// Of HDF5's enumerations: H5T_class_t, H5T_order_t, H5D_fill_value_t, H5D_fill_time_t, H5E_type_t.
constexpr int kInteger = 0, kFloat = 1, kCompound = 6, kComplex = 11;
constexpr int kLittleEndian = 0, kBigEndian = 1;
constexpr int kChosenFill = 2, kNeverFill = 1;
constexpr int kMajorError = 0, kMinorError = 1;

constexpr size_t kMostParameters = 256;  // HDF5 refuses to be asked for more.

constexpr const char* kComplexNames[] = {"r i", "re im", "real imag", "real imaginary"};

struct FloatFormat {
  Type type;
  size_t exponent_bits, mantissa_bits;
};

constexpr FloatFormat kFloatFormats[] = {{SZ3_SPLIT_FLOAT32, 8, 23},
                                         {SZ3_SPLIT_FLOAT64, 11, 52},
                                         {SZ3_SPLIT_FLOAT16, 5, 10},
                                         {SZ3_SPLIT_BFLOAT16, 8, 7}};

}  // namespace

Library::Library(const void* caller) {
  Dl_info found{};
  dladdr(caller, &found);
  handle_ = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
}

Library::~Library() {
  if (handle_) dlclose(handle_);
}

void* Library::find(const char* name) const {
  void* const function = handle_ ? dlsym(handle_, name) : nullptr;
  require_argument(function,
                   "the filter cannot reach an HDF5 that is linked statically; link the program "
                   "to the shared HDF5");
  return function;
}

template <class Result, class... Arguments>
Result Library::call(const char* name, Arguments... arguments) const {
  const Result result = reinterpret_cast<Result (*)(Arguments...)>(find(name))(arguments...);
  if (i64(result) < 0) throw Failure{SZ3_SPLIT_BAD_ARGUMENT, std::string(name) + " failed"};
  return result;
}

Words Library::parameters(Id properties) const {
  Words words(kMostParameters);
  size_t count = words.size();
  char name[64] = "";
  const int first = call("H5Pget_filter2", properties, 0u, nullptr, &count, words.data(),
                         sizeof name, +name, nullptr);
  if (first != SZ3_SPLIT_HDF5_FILTER)
    throw Failure{SZ3_SPLIT_BAD_ARGUMENT, "the filter must see the values themselves, but filter " +
                                              std::to_string(first) + " (" + name +
                                              ") comes before it; turn that one off"};
  for (int index = call("H5Pget_nfilters", properties) - 1; index > 0; --index)
    require_argument(call("H5Pget_filter2", properties, unsigned(index), nullptr, nullptr, nullptr,
                          size_t{0}, nullptr, nullptr) != SZ3_SPLIT_HDF5_FILTER,
                     "the filter is set twice; set it once");
  words.resize(std::min(count, words.size()));
  return words;
}

void Library::set_parameters(Id properties, const Words& parameters) const {
  unsigned flags;
  call("H5Pget_filter2", properties, 0u, &flags, nullptr, nullptr, size_t{0}, nullptr, nullptr);
  call("H5Pmodify_filter", properties, SZ3_SPLIT_HDF5_FILTER, flags, parameters.size(),
       parameters.data());
}

Dataset Library::dataset(Id properties, Id type) const {
  const std::optional<Number> number = number_of(type);
  require_argument(
      number.has_value(),
      "the filter takes integers of 1, 2, 4 or 8 bytes, floats of 2, 4 or 8, and "
      "complex numbers, but this dataset has another type; store it without the filter");
  Dataset dataset{};
  dataset.type = number->type;
  dataset.is_big_endian = number->is_big_endian;

  int fill_status, fill_time;
  call("H5Pfill_value_defined", properties, &fill_status);
  call("H5Pget_fill_time", properties, &fill_time);
  dataset.has_fill = fill_status == kChosenFill;
  dataset.pads_with_fill = dataset.has_fill && fill_time != kNeverFill;
  if (dataset.has_fill) call("H5Pget_fill_value", properties, type, dataset.fill.data());
  if (dataset.is_big_endian) swap_byte_order(dataset.type, dataset.fill.data(), sizeof(Value));

  i64 shape[SZ3_SPLIT_MAX_AXES];
  dataset.chunk_shape.assign(shape,
                             shape + call("H5Pget_chunk", properties, SZ3_SPLIT_MAX_AXES, +shape));
  return dataset;
}

std::optional<Library::Number> Library::number_of(Id type) const {
  const int kind = call("H5Tget_class", type);
  if (kind == kCompound || kind == kComplex) {
    const std::optional<Number> part = part_of_complex(type);
    if (!part || part->type > SZ3_SPLIT_FLOAT64) return {};
    const Type whole = Type(SZ3_SPLIT_COMPLEX64 + part->type);
    if (call<size_t>("H5Tget_size", type) != size_t(width_of(whole))) return {};
    return Number{whole, part->is_big_endian};
  }
  if (kind != kInteger && kind != kFloat) return {};
  const std::optional<Type> found = kind == kInteger ? integer_type(type) : float_type(type);
  const int order = call("H5Tget_order", type);
  const bool uses_every_bit =
      call<size_t>("H5Tget_precision", type) == 8 * call<size_t>("H5Tget_size", type);
  if (!found || !uses_every_bit || (order != kLittleEndian && order != kBigEndian)) return {};
  return Number{*found, order == kBigEndian};
}

std::optional<Type> Library::integer_type(Id type) const {
  const int narrowest = call("H5Tget_sign", type) ? SZ3_SPLIT_INT8 : SZ3_SPLIT_UINT8;
  for (int step = 0; step < 4; ++step)
    if (call<size_t>("H5Tget_size", type) == size_t{1} << step) return Type(narrowest + step);
  return {};
}

std::optional<Type> Library::float_type(Id type) const {
  size_t sign_at, exponent_at, exponent_bits, mantissa_at, mantissa_bits;
  call("H5Tget_fields", type, &sign_at, &exponent_at, &exponent_bits, &mantissa_at, &mantissa_bits);
  const bool is_ieee = mantissa_at == 0 && exponent_at == mantissa_bits &&
                       sign_at + 1 == 8 * call<size_t>("H5Tget_size", type) &&
                       sign_at == exponent_at + exponent_bits;
  for (const FloatFormat& format : kFloatFormats)
    if (is_ieee && exponent_bits == format.exponent_bits && mantissa_bits == format.mantissa_bits &&
        call<size_t>("H5Tget_ebias", type) == (size_t{1} << (exponent_bits - 1)) - 1)
      return format.type;
  return {};
}

std::string Library::member_name(Id type, unsigned member) const {
  char* const given = call<char*>("H5Tget_member_name", type, member);
  std::string name = given ? given : "";
  call("H5free_memory", given);
  for (char& letter : name) letter = std::tolower(u8(letter));
  return name;
}

// HDF5 2 has complex types. Before it, and in h5py, they are compounds of two like members, which
// only their names tell from any other pair.
std::optional<Library::Number> Library::part_of_complex(Id type) const {
  const auto taken = [&](Id part) {
    const std::optional<Number> number = number_of(part);
    call("H5Tclose", part);
    return number;
  };
  if (call("H5Tget_class", type) == kComplex) return taken(call<Id>("H5Tget_super", type));
  if (call("H5Tget_nmembers", type) != 2) return {};
  const std::string names = member_name(type, 0) + " " + member_name(type, 1);
  if (!std::count(std::begin(kComplexNames), std::end(kComplexNames), names)) return {};
  const std::optional<Number> first = taken(call<Id>("H5Tget_member_type", type, 0u));
  return first == taken(call<Id>("H5Tget_member_type", type, 1u)) ? first : std::nullopt;
}

void Library::push_error(const char* message) const {
  // The ids of HDF5's own errors are variables, of which a program may have made its own copies.
  const Id family = call<Id>("H5Eregister_class", "sz3_split", "sz3_split", "filter");
  const Id major = call<Id>("H5Ecreate_msg", family, kMajorError, "sz3_split filter");
  const Id minor = call<Id>("H5Ecreate_msg", family, kMinorError, "Refused");
  using Push = int(Id, const char*, const char*, unsigned, Id, Id, Id, const char*, ...);
  const Id current_stack = 0;
  reinterpret_cast<Push*>(find("H5Epush2"))(current_stack, "sz3_split", "filter", 0, family, major,
                                            minor, "%s", message);
}

}  // namespace hdf5
