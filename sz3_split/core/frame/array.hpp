// A caller's array, of any number of axes, and how it becomes a tile of at most four.
#pragma once

#include "device/device.hpp"
#include "tile/settings.hpp"

struct Array {
  u8* data;
  Type type;
  List<i64> shape, strides;
  u32 plane_axes;  // See plane_axes_of. A part of a larger array has those of the whole.

  // Refuses a layout that breaks the rules of sz3_split.h.
  Array(const void* values, const sz3_split_layout& layout);

  i64 size() const;
  i64 bytes() const { return size() * width_of(type); }
};

// Whether an array may have this shape.
bool is_possible(Type type, const List<i64>& shape);

// An array as one tile. A single value has one axis. With more than four, axes of
// length 1 are dropped, and the slowest of the rest are merged until four remain. Where strides
// forbid that, the tile is a dense copy.
class Folded {
 public:
  Folded(Device& device, const Array& array);

  const Tile& tile() const { return tile_; }

  // From the array to the tile, and back.
  void load() const { copy(true); }
  void store() const { copy(false); }

 private:
  void copy(bool loads) const;

  Device& device_;
  Array array_;
  Tile tile_;
  Buffer copy_;
};

// Also takes complex values.
void copy_values(Device& device, Type type, const List<CopyTask>& tasks);
