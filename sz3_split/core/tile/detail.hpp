// The mode `detail`, which gives each plane of a tile its own bound.
//
// Each plane has its mean taken off and is divided by its bound, and the codec takes all planes
// together, at a bound of 1.
#pragma once

#include "tile/draft.hpp"

// Codes drafts whose payloads have the flag kScaled, or makes them give up. Streams are left in
// `kept`, and bitmaps in `bitmaps`.
void encode_scaled(const Coder& coder, const Settings& settings, const List<Draft*>& drafts,
                   Workspace& kept, Workspace& bitmaps);

struct ScaledToDecode {
  Tile tile;
  const Payload* payload;
  const u64* holes;  // May be null.
};

void decode_scaled(const Coder& coder, Type type, const List<ScaledToDecode>& tiles);

// Raises each plane's entry in `bounds` to the bound that it has in the payload. Those are float64
// on the host, or complex128 for complex values, with the tile's shape and strides of 0 in a plane.
void read_bounds(Type type, Bytes payload, const Tile& bounds);
