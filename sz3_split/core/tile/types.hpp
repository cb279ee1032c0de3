// The host's way from a type's number to code for that type.
#pragma once

#include "sz3_split.h"
#include "tile/numbers.hpp"

using Type = sz3_split_type;

inline bool is_type(i64 number) { return 0 <= number && number <= SZ3_SPLIT_COMPLEX128; }
inline bool is_complex(Type type) { return type >= SZ3_SPLIT_COMPLEX64; }

// The type of a complex number's parts, and any other type itself.
inline Type part_type(Type type) {
  return is_complex(type) ? Type(type - SZ3_SPLIT_COMPLEX64) : type;
}

// Calls body with a value of the type, or for a complex one of its parts.
template <class Body>
auto with_type(Type type, Body body) {
  switch (part_type(type)) {
    case SZ3_SPLIT_FLOAT32:
      return body(float{});
    case SZ3_SPLIT_FLOAT64:
      return body(double{});
    case SZ3_SPLIT_INT8:
      return body(i8{});
    case SZ3_SPLIT_INT16:
      return body(i16{});
    case SZ3_SPLIT_INT32:
      return body(i32{});
    case SZ3_SPLIT_INT64:
      return body(i64{});
    case SZ3_SPLIT_UINT8:
      return body(u8{});
    case SZ3_SPLIT_UINT16:
      return body(u16{});
    case SZ3_SPLIT_UINT32:
      return body(u32{});
    case SZ3_SPLIT_UINT64:
      return body(u64{});
    case SZ3_SPLIT_FLOAT16:
      return body(Float16{});
    default:
      return body(Bfloat16{});
  }
}

// Calls body with an unsigned integer of 1, 2, 4 or 8 bytes.
template <class Body>
auto with_word(i64 width, Body body) {
  return width == 1   ? body(u8{})
         : width == 2 ? body(u16{})
         : width == 4 ? body(u32{})
                      : body(u64{});
}

inline int width_of(Type type) {
  return with_type(type, [](auto value) { return int(sizeof value); }) << is_complex(type);
}

inline bool is_float(Type type) {
  return with_type(type, [](auto value) { return Traits<decltype(value)>::kFloat; });
}

// As the kernels' source spells it.
inline const char* name_of(Type type) {
  constexpr const char* kNames[] = {"float", "double", "i8",  "i16", "i32",     "i64",
                                    "u8",    "u16",    "u32", "u64", "Float16", "Bfloat16"};
  return kNames[type];
}

inline const char* word_of(int width) {
  return width == 1 ? "u8" : width == 2 ? "u16" : width == 4 ? "u32" : "u64";
}

// These take the bits of a value that is not complex.

inline double to_double(Type type, u64 bits) {
  return with_type(type,
                   [=](auto like) { return double(number_of(from_bits<decltype(like)>(bits))); });
}

inline u64 rank_of(Type type, u64 bits) {
  return with_type(type, [=](auto like) { return u64(rank_of(from_bits<decltype(like)>(bits))); });
}

// The value nearest to a number within the type's range. For an integer type, that is whole.
inline u64 nearest_bits(Type type, double number) {
  return with_type(type, [=](auto like) {
    using T = decltype(like);
    return u64{bits_of(rounded_to<T>(NumberOf<T>(number)))};
  });
}

inline bool lies_within(Type type, u64 value, u64 low, u64 high) {
  return with_type(type, [=](auto like) {
    const auto number = [](u64 bits) { return number_of(from_bits<decltype(like)>(bits)); };
    return number(low) <= number(value) && number(value) <= number(high);
  });
}

// The one that NumPy, C and Fortran write.
inline u64 usual_nan(Type type) {
  return type == SZ3_SPLIT_FLOAT32   ? 0x7FC00000
         : type == SZ3_SPLIT_FLOAT64 ? u64{0x7FF8} << 48
         : type == SZ3_SPLIT_FLOAT16 ? 0x7E00
                                     : 0x7FC0;
}

// `high` less `low`. For integers, only the result is rounded.
inline double span_between(Type type, u64 low, u64 high) {
  if (is_float(type)) return to_double(type, high) - to_double(type, low);
  return double(rank_of(type, high) - rank_of(type, low));
}
