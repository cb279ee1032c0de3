// The body of a payload: a codec's stream of the tile's values, after their transform.
#pragma once

#include "tile/coder.hpp"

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
  bool holes_are_nan;
  u64* signs;    // To be written. May be null.
  u8* restored;  // Unless this is null, it gets the floats that the codec will decode, densely.
  double background;  // The difference form lays its grid through this value, if it can.
};

struct CodedBody {
  Bytes stream;
  i64 errors;  // See spline::Stream.
  std::optional<CodedDifferences> differences = {};

  i64 size() const {
    if (!differences) return stream.size;
    return stream.size + differences->low_bits.size + differences->widths.size +
           differences->quads.size;
  }

  void put_into(Payload& payload) const {
    payload.body = stream;
    if (differences) payload.flags |= Payload::kDifferences, payload.differences = *differences;
  }
};

struct BodyToDecode {
  Tile tile;
  Transform transform;
  Bytes stream;
  const CodedDifferences* differences;  // These two may be null.
  const u64* signs;
};

// Whether a codec's own check is sound for this work, so that it needs no guard.
bool keeps_bound(Compressor compressor, const Transform& transform, const Work& work);

// Whether a point of the difference form's grid returns as this value of the tile's range. The
// transform has no shift.
bool can_give(Type type, const Transform& transform, const CodedDifferences& coded, u64 bits);

// The tiles' type is `type`, which is not complex. Streams are left in the workspace.
List<CodedBody> encode_bodies(const Coder& coder, Type type, const List<BodyToEncode>& bodies,
                              Workspace& workspace);
void decode_bodies(const Coder& coder, Type type, const List<BodyToDecode>& bodies);

// A lossless body is a rANS stream of the values themselves.
List<Bytes> encode_lossless(Device& device, Type type, const List<View>& tiles,
                            Workspace& workspace);
void decode_lossless(Device& device, Type type, const List<View>& tiles,
                     const List<Bytes>& streams);
