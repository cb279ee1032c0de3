// The body of a payload: a codec's stream of the tile's values, after their transform.
#pragma once

#include "tile/coder.hpp"

// The transform that a payload's kind and fields describe.
Transform transform_of(Type type, const Payload& payload);

// What a codec is to do for a tile.
struct Work {
  double bound;
  double low, high;  // The range of the values that it sees.
  double step;       // These two are for spline; see spline::EncodeTask.
  spline::Style style;
};

struct BodyToEncode {
  Tile tile;
  Transform transform;
  Work work;
  const u64* holes;  // May be null.
  bool holes_are_nan;
  u64* signs;   // To be written. May be null.
  u8* decoded;  // Unless this is null, it gets what a decoder will give, densely.
};

struct BodyToDecode {
  Tile tile;
  Transform transform;
  Bytes stream;
  const u64* signs;  // May be null.
};

// Whether a codec's own check is sound for this work, so that it needs no guard.
bool keeps_bound(Compressor compressor, const Transform& transform, const Work& work);

// The tiles' type is `type`, which is not complex. Streams are left in the workspace.
List<Bytes> encode_bodies(const Coder& coder, Type type, const List<BodyToEncode>& bodies,
                          Workspace& workspace);
void decode_bodies(const Coder& coder, Type type, const List<BodyToDecode>& bodies);

// A lossless body is a rANS stream of the values themselves.
List<Bytes> encode_lossless(Device& device, Type type, const List<View>& tiles,
                            Workspace& workspace);
void decode_lossless(Device& device, Type type, const List<View>& tiles,
                     const List<Bytes>& streams);
