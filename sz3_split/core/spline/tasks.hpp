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

  SHARED int width() const { return is_wide ? 8 : 4; }

  // The axes as a stream has them: those of length 1 in front, and a long one along the rows.
  SHARED View arranged() const {
    constexpr i64 kShortestRow = 16;
    View view{values.data, {1, 1, 1, 1}, {0, 0, 0, width()}};
    int longest = kRowAxis;
    for (int from = kRowAxis, to = kRowAxis; from >= 0; --from) {
      if (values.shape[from] == 1) continue;
      view.shape[to] = values.shape[from];
      view.strides[to] = values.strides[from];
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

struct EncodeTask {
  Field field;
  double bound;    // Whole for whole numbers. At 0, the same bits come back.
  bool has_holes;  // NaN stands for a value that does not matter. All others are finite.
};

struct DecodeTask {
  Field field;
  Bytes stream;
  int version;
  double low, high;  // Values are clamped to these.
};

}  // namespace spline
