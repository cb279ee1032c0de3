// The body of a payload: a codec's stream of the tile's values, after their transform.
#pragma once

#include "tile/coder.hpp"
#include "tile/forms.hpp"

// The transform that a payload's kind and fields describe.
Transform transform_of(Type type, const Payload& payload);

inline int work_width(const Transform& transform) { return transform.is_wide ? 8 : 4; }

// Whether the floats that the codec decodes are the tile's values, with no transform.
bool gives_final_values(const Coder& coder, Type type, const Transform& transform);

// What a codec is to do for a tile.
struct Work {
  double bound;
  double low, high;  // The range of the values that it sees.
  double step;       // These three are for spline; see spline::EncodeTask.
  spline::Style style;
  double error_unit;
  double error_allowance;  // What the errors may add up to, in those units.
};

struct BodyToEncode {
  Tile tile;
  Transform transform;
  Work work;
  const u64* holes;  // May be null.
  i64 values;        // How many are no holes.
  bool holes_are_nan;
  u64* signs;    // To be written. May be null.
  u8* restored;  // Unless this is null, it gets the floats that the codec will decode, densely.
  double background;  // spline lays a grid through this value, if it can.
};

struct BodyToDecode {
  Tile tile;
  Transform transform;
  const Payload* payload;
  const u64 *signs, *holes;  // Each may be null.
};

// Whether a codec's own check is sound for this work, so that it needs no guard.
bool keeps_bound(Compressor compressor, const Transform& transform, const Work& work);

// Whether a point of the difference form's grid returns as this value of the tile's range. The
// transform has no shift.
bool can_give(Type type, const Transform& transform, const CodedForm& coded, u64 bits);

// The tiles' type is `type`, which is not complex. Streams are left in the workspace.
List<CodedBody> encode_bodies(const Coder& coder, Type type, const List<BodyToEncode>& bodies,
                              Workspace& workspace);
void decode_bodies(const Coder& coder, Type type, const List<BodyToDecode>& bodies);
