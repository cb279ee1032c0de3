// The sweeps that treat each plane of a tile on its own, as a device offers them.
#pragma once

#include "common/view.hpp"
#include "tile/values.hpp"

namespace planes {

// A line has one row.
struct Plane {
  u8* data;
  i64 rows, columns, row_stride, column_stride;

  SHARED u8* at(i64 row, i64 column) const {
    return data + row * row_stride + column * column_stride;
  }

  SHARED View view() const {
    return {data, {1, 1, rows, columns}, {0, 0, row_stride, column_stride}};
  }
};

// Up to two of a view's axes, which its planes span. Bit 0 stands for the last axis.
struct Axes {
  u32 bits;

  SHARED bool has(int axis) const { return bits >> (kRowAxis - axis) & 1; }

  SHARED i64 count(const View& view) const {
    i64 planes = 1;
    for (int a = 0; a < kAxes; ++a) planes *= has(a) ? 1 : view.shape[a];
    return planes;
  }

  // Planes are numbered in C order.
  SHARED Plane plane(const View& view, i64 number) const {
    Plane found{view.data, 1, 1, 0, 0};
    bool has_columns = false;
    for (int a = kRowAxis; a >= 0; --a) {
      if (!has(a)) {
        found.data += number % view.shape[a] * view.strides[a];
        number /= view.shape[a];
      } else if (has_columns) {
        found.rows = view.shape[a], found.row_stride = view.strides[a];
      } else {
        found.columns = view.shape[a], found.column_stride = view.strides[a];
        has_columns = true;
      }
    }
    return found;
  }
};

// A plane's entry in a payload. A value is `origin + work * step`.
struct Scaling {
  double origin;              // If it is NaN, the payload's patches hold the whole plane.
  u32 step_bits, bound_bits;  // The upper halves of float64.

  SHARED static u32 upper_half(double size) { return u32(bits_of(size) >> 32); }
  SHARED static double number_in(u32 upper_half) { return bit_cast<double>(u64{upper_half} << 32); }

  SHARED double step() const { return number_in(step_bits); }
  SHARED double bound() const { return number_in(bound_bits); }
};

enum class Stage {
  kSurvey,    // Finds `count` to `detail`.
  kScale,     // From the tile to the work, in which a hole is NaN.
  kUnscale,   // And back.
  kCheck,     // Finds `errors` and `violations`.
  kEvidence,  // Finds all but `detail`.
};

struct Task {
  View tile;
  Axes axes;
  Missing missing;
  View other;             // The work, or for the last two stages the decoded values.
  bool is_wide;           // Whether the work is float64.
  const Scaling* scales;  // For each plane. In the last two stages, null stands for no bounds.
  double low, high;       // Values return within these. The sums count from `low`.
  double origin_size;     // See least_magnitude.
};

// Of the values that are not missing.
struct Sums {
  double count, low, high;
  double sum, squares;  // Of the values less the task's `low`.
  double magnitudes;
  double detail;
  double errors, error_squares, violations;
  // Along the rows and across them: the squares of neighbours' differences, and of their errors.
  double slopes[2], slope_errors[2];
};

}  // namespace planes
