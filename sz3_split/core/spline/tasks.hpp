// The spline codec, as a device offers it. docs/spline-stream.md specifies the stream.
#pragma once

#include "common/view.hpp"

namespace spline {

constexpr char kDamaged[] = "the spline stream is damaged";

// Floats in aligned memory, with positive strides.
struct Field {
  View values;
  bool is_wide;   // float64, and not float32.
  bool is_whole;  // They are whole numbers of at most 2^21, or 2^49 if wide, and return as such.
  // No value lies outside these, or returns outside them. Version 1 ignores them.
  double low, high;

  SHARED int width() const { return is_wide ? 8 : 4; }

  // The axes as a stream has them: those of length 1 in front, and a long one along the rows.
  SHARED View arranged() const { return arranged(values.strides); }

  // The same, with other numbers in the place of the strides.
  SHARED View arranged(const i64 (&strides)[kAxes]) const {
    constexpr i64 kShortestRow = 16;
    View view{values.data, {1, 1, 1, 1}, {0, 0, 0, width()}};
    int longest = kRowAxis;
    for (int from = kRowAxis, to = kRowAxis; from >= 0; --from) {
      if (values.shape[from] == 1) continue;
      view.shape[to] = values.shape[from];
      view.strides[to] = strides[from];
      if (view.shape[to] >= view.shape[longest]) longest = to;
      --to;
    }
    if (view.shape[kRowAxis] >= kShortestRow || view.shape[longest] < kShortestRow) return view;
    View swapped = view;
    for (int a = 0; a < kAxes; ++a) {
      const int other = a == longest ? kRowAxis : a == kRowAxis ? longest : a;
      swapped.shape[a] = view.shape[other];
      swapped.strides[a] = view.strides[other];
    }
    return swapped;
  }
};

// The choices of an encoder. A decoder needs none of them.
struct Style {
  bool high_effort;  // It takes a wide stencil, more samples and longer segments.
  bool minds_rms;    // It is after a small mean square error, and not just the bound.
};

struct EncodeTask {
  Field field;
  double bound;    // Whole for whole numbers. At 0, the same bits come back.
  double step;     // Of the finest pass, or 0 for the largest that the bound allows.
  bool has_holes;  // NaN stands for a value that does not matter. All others are finite.
  Style style;
  u8* restored;  // Unless this is null, it gets what a decoder will give, densely.
  // The unit of Stream::errors. It is a power of two of at least 2^-15 bounds, and within 2^-100
  // and 2^100. If it is 0 instead, that sum means nothing.
  double error_unit;

  SHARED Field restored_field() const {
    Field same = field;
    same.values = field.values.dense_at(restored, field.width());
    return same;
  }
};

struct Stream : Bytes {
  bool is_level;  // Whether most values are within the bound of the next in their row.
  i64 errors;     // The sum of decoded less original, each rounded to whole units.
  // Whether a grid might make it smaller, but with too many events for the flat form to be quick.
  bool is_busy = false;
};

struct DecodeTask {
  Field field;
  Bytes stream;
  int version;
  // Only the values whose indices are multiples of these need be right. Each is a power of two.
  i64 steps[kAxes];
};

}  // namespace spline
