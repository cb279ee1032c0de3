// Bitmaps, and exact values at some places of a tile. Markers, masks, signs and patches are made of
// them.
#pragma once

#include "tile/coder.hpp"

// Something of a tile, as a bitmap and as the part of a payload that stores it.
template <class Coded>
struct Marked {
  Tile tile;
  const u64* bits;
  Coded* coded;
};

// The values of a tile that are stored apart from its body.
struct Holes {
  Tile tile;
  const u64* bits;
  i64 count;
  std::optional<u64> only_value;  // If all are known to hold these bits.
  List<u64> likely_values;        // Otherwise, those that many may hold.
  Payload* payload;
};

// Gives each common value among the holes a bitmap of its own, and lists the rest in the mask.
void encode_holes(Device& device, Type type, List<Holes> tiles, Workspace& workspace);

// These two fill in the coded parts. All three leave their streams in the workspace.
void encode_bitmaps(Device& device, const List<Marked<CodedBitmap>>& items, Workspace& workspace);
void encode_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items,
                         Workspace& workspace);

// Fills in the bits, which it leaves in the workspace. Returns how many of each are set.
List<i64> decode_bitmaps(Device& device, List<Marked<CodedBitmap>>& items, Workspace& workspace);

// These two put the values in their places in the tiles.
void restore_markers(Device& device, Type type, const List<Marked<CodedMarker>>& items);
void restore_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items);
