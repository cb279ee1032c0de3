// Exact coding: a tile's values become whole numbers, and spline stores those.
//
//   tile -> mask -> numbering -> spline's forms -> payload
//                       `-> the rest
#pragma once

#include "tile/draft.hpp"

// What codes tiles of this type exactly, as the `lossless` compressor would.
Settings exact_settings(Settings settings);

// Fills in the payloads of surveyed drafts, but for their holes and patches. The streams are left
// in `kept`, and the bitmaps of the patches in `scratch`.
void encode_numbered(Device& device, const Settings& settings, const List<Draft*>& drafts,
                     Workspace& kept, Workspace& scratch);

struct NumberedToDecode {
  View tile;
  const Payload* payload;
  const u64* holes;  // May be null.
};

// Whether a payload's numbering is one that values of this type can have.
bool is_possible(Type type, const exact::Numbering& numbering);

void decode_numbered(Device& device, Type type, const List<NumberedToDecode>& tiles);

// For the compressor of bytes, whose coder has a foreign codec.
Bytes encode_bytes(const Coder& coder, const Tile& tile, Workspace& workspace);
void decode_bytes(const Coder& coder, Bytes stream, const Tile& tile);

// The plain way, for what numbering does not shrink: a rANS stream of the values' byte planes.
List<Bytes> encode_planes(Device& device, Type type, const List<View>& tiles, Workspace& workspace);
void decode_planes(Device& device, Type type, const List<View>& tiles, const List<Bytes>& streams);
