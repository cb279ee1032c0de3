// Bitmaps, and exact values at some places of a tile. Masks, signs and patches are made of them.
#pragma once

#include "tile/coder.hpp"

// Something of a tile, as a bitmap and as the part of a payload that stores it.
template <class Coded>
struct Marked {
  Tile tile;
  const u64* bits;
  Coded* coded;
  std::optional<u64> only_value = {};  // If every marked place is known to hold these bits.
};

// These two fill in the coded parts, whose streams they leave in the workspace.
void encode_bitmaps(Device& device, const List<Marked<CodedBitmap>>& items, Workspace& workspace);
void encode_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items,
                         Workspace& workspace);

// Fills in the bits, which it leaves in the workspace. Returns how many of each are set.
List<i64> decode_bitmaps(Device& device, List<Marked<CodedBitmap>>& items, Workspace& workspace);

// Puts the values in their places in the tiles.
void restore_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items);
