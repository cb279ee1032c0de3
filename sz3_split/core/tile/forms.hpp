// Chooses among the forms of spline, for the CPU and the GPU alike, and decodes any of them.
//
//   interpolation   for smooth values; tile/flat.cpp lets the flat form take level tiles from it
//   raster          for rough ones, meshes and particles
//   differences     for the fast effort
//   pattern         the mean along an axis, and then the rest in one of the first two forms
#pragma once

#include "device/device.hpp"
#include "tile/settings.hpp"

struct FormTask : spline::EncodeTask {
  double low, high;  // The range of the values, which may be narrower than the field's limits.
  double zero;       // A grid has a point as near to this as can be.
  double error_allowance;      // What the errors may add up to, in their unit.
  const u64* holes;            // Where the field is NaN. May be null.
  i64 values;                  // How many are no holes.
  double own_steps;            // A grid of the values' own is coarser from so many steps on, or 0.
  bool is_small_part = false;  // Whether raw bits take most of the payload, whatever the form.
};

// What a sample says of whether the values lie on a coarser grid than the bound's.
enum class OwnGrid { kNo, kPerhaps, kLikely, kShown };

struct CodedBody {
  Bytes stream;
  i64 errors;     // See spline::Stream.
  u64 flags = 0;  // Those of a payload that name the form.
  CodedForm form{};
  OwnGrid own_grid = OwnGrid::kPerhaps;

  bool has(Payload::Flag flag) const { return flags & flag; }

  i64 size() const {
    const CodedDifferences& parts = form.differences;
    return stream.size + form.pattern.size + parts.low_bits.size + parts.widths.size +
           parts.quads.size + (has(Payload::kRaster) ? 2 * sizeof(double) : 0);
  }

  void put_into(Payload& payload) const {
    payload.body = stream;
    payload.flags |= flags;
    payload.form = form;
  }
};

// The streams are left in the workspace.
List<CodedBody> encode_forms(Device& device, Effort effort, const List<FormTask>& tasks,
                             Workspace& workspace);

struct FormToDecode : spline::DecodeTask {
  u64 flags;
  CodedForm form;
  const u64* holes;  // The raster form needs them. May be null.
};

void decode_forms(Device& device, List<FormToDecode> tasks);

// Room for the same shape, with values of this width.
inline View dense_like(const View& view, int width, Workspace& workspace) {
  return view.dense_at(workspace.take(view.size() * width), width);
}
