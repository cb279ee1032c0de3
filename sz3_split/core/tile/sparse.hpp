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
  // From this many bytes on, an encoder tries the raster form too, which is smaller and slower.
  i64 dear_from = kNever;

  static constexpr i64 kNever = i64{1} << 62;
};

// The values of a tile that are stored apart from its body.
struct Holes {
  Tile tile;
  const u64* bits;
  i64 count;
  std::optional<u64> only_value;  // If all are known to hold these bits.
  List<u64> likely_values;        // Otherwise, those that many may hold.
  Payload* payload;
  i64 dear_from;  // As in a Marked.
};

// Gives each common value among the holes a bitmap of its own, and lists the rest in the mask.
void encode_holes(Device& device, Type type, List<Holes> tiles, Workspace& workspace);

// These two fill in the coded parts. All three leave their streams in the workspace.
// The first returns how many bits of each are set.
List<i64> encode_bitmaps(Device& device, const List<Marked<CodedBitmap>>& items,
                         Workspace& workspace);
void encode_exact_values(Device& device, Type type, const List<Marked<CodedValues>>& items,
                         Workspace& workspace);

// Fills in the bits, which it leaves in the workspace. Returns how many of each are set.
List<i64> decode_bitmaps(Device& device, List<Marked<CodedBitmap>>& items, Workspace& workspace);

// Puts the values in their places in the tiles.
void restore_exact_values(Device& device, Type type, List<Marked<CodedValues>> items);

// The markers and the masks of a batch's payloads.
class HoleDecoder {
 public:
  HoleDecoder(Device& device, Type type, List<Payload>& payloads, const List<Tile>& tiles);

  // All the holes of a payload that skips them, or null if it has none.
  const u64* holes_of(size_t payload) const { return holes_[payload]; }

  // Puts their values into the tiles.
  void restore();

 private:
  Device& device_;
  const Type type_;
  Workspace scratch_;
  // One marker of each tile at a time, since a forged payload's may overlap.
  List<FillTask> fills_[Payload::kMostMarkers];
  List<Marked<CodedValues>> masks_;
  List<i64> mask_counts_;
  List<const u64*> holes_;
};
