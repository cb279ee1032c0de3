// How the tiles of an array are coded. With the values, these decide every byte of a payload.
#pragma once

#include <vector>

#include "planes/tasks.hpp"
#include "tile/payload.hpp"
#include "tile/types.hpp"

// As a container numbers them.
enum class Compressor : u8 { kSz3, kZfp, kSpline, kLossless, kZstandard };

// The version of its stream that this release writes.
inline int newest_version(Compressor compressor) {
  return compressor == Compressor::kSpline ? 2 : 1;
}

// How spline weighs time against size, as a container numbers it.
enum class Effort : u8 { kDefault, kHigh, kFast };

struct Settings {
  Type type;
  Compressor compressor;
  int version;       // Of the compressor's stream.
  double bound;      // On each value, or with `logscale` on its logarithm.
  double rms_bound;  // A further bound, on each tile's root-mean-square error, or 0.
  bool logscale, entropy;

  // These hold values as their bits. A complex value takes two entries.
  std::vector<u64> fills;
  std::vector<u64> valid_range;  // The least and the greatest valid value, or nothing.

  // Values go to a fixed grid, so that encoding decoded ones again moves none of them further.
  bool is_rewritable = false;
  Effort effort = Effort::kDefault;
  std::vector<u64> kept_values = {};  // As bits. For complex values they are real, for each part.
  double packed_origin = 0;           // The stored number that a reader unpacks as 0.
  bool is_detail = false;             // The bound is then a share of each plane's detail.

  bool takes_logarithms() const { return logscale && bound > 0; }
  bool is_lossy() const { return logscale || is_detail || is_float(type) ? bound > 0 : bound >= 1; }

  // Whether one absolute bound is all that limits the errors.
  bool has_one_bound() const { return is_lossy() && !logscale && !is_detail && rms_bound == 0; }

  // The most that the mean error can be, unless the bound is on logarithms.
  double usual_error() const { return rms_bound > 0 ? rms_bound : bound; }

  // See least_magnitude. Short integers may be packed though nobody has said so, and then 0 lies at
  // one end of their type if anywhere near it.
  double origin_size() const {
    if (packed_origin != 0) return absolute(packed_origin);
    return type == SZ3_SPLIT_INT8 ? 127 : type == SZ3_SPLIT_INT16 ? 32767 : 0;
  }

  // For the real or the imaginary parts of complex tiles, which are coded as tiles of their own.
  Settings of(Part part) const {
    if (part == Part::kAll) return *this;
    Settings own = *this;
    own.type = part_type(type);
    // A little under 1 / sqrt(2), so that the modulus passes a check in float32 too.
    constexpr double kShare = 0x1.6A09Cp-1;
    if (!logscale && !is_detail) own.bound *= kShare;
    own.rms_bound *= kShare;
    own.fills.clear();
    for (size_t i = part == Part::kImaginary; i < fills.size(); i += 2)
      own.fills.push_back(fills[i]);
    return own;
  }

  // None if every value returns exactly anyway.
  Kept kept() const {
    Kept kept{};
    for (size_t i = 0; is_lossy() && i < kept_values.size(); ++i)
      kept.values[kept.count++] = kept_values[i];
    return kept;
  }

  // NaN, Inf, fill values and invalid ones. The type is not complex.
  Missing missing() const {
    Missing missing{};
    with_type(type, [&](auto value) {
      using T = decltype(value);
      const auto end = [&](int which) { return number_of(from_bits<T>(valid_range[which])); };
      NumberOf<T> least = Traits<T>::kLowest, greatest = Traits<T>::kLargest;
      if (!valid_range.empty()) least = greater(end(0), least), greatest = lesser(end(1), greatest);
      missing.least =
          bits_of(rounded_to<T>(clamped(least, Traits<T>::kLowest, Traits<T>::kLargest)));
      missing.greatest =
          bits_of(rounded_to<T>(clamped(greatest, Traits<T>::kLowest, Traits<T>::kLargest)));
    });
    for (const u64 fill : fills) missing.add(fill);
    return missing;
  }
};

// Values in the host's memory, as Settings holds them.
inline std::vector<u64> bits_in(Type type, const void* values, i64 count) {
  const int width = width_of(part_type(type));
  std::vector<u64> bits(count << is_complex(type));
  for (size_t i = 0; i < bits.size(); ++i)
    std::memcpy(&bits[i], static_cast<const u8*>(values) + i * width, width);
  return bits;
}

struct Tile {
  View view;
  int axes;  // How many of the view's, from the last, are the tile's own.
  // A decoder need only fill the values whose indices are multiples of these powers of two.
  i64 steps[kAxes] = {1, 1, 1, 1};
  planes::Axes plane_axes = {};

  // The real or imaginary parts of a complex tile, each of `width` bytes.
  Tile of(Part part, int width) const {
    Tile own = *this;
    if (part == Part::kImaginary) own.view.data += width;
    return own;
  }
};

inline std::vector<Part> parts_of(Type type) {
  return is_complex(type) ? std::vector{Part::kReal, Part::kImaginary} : std::vector{Part::kAll};
}
