// The values from which the host chooses a tile's numbering.
#pragma once

#include <optional>

#include "device/device.hpp"

namespace exact {

// A value as its bits, or nothing for a hole or a place outside the tile.
using Found = std::optional<u64>;

struct Sample {
  // A value, and the two before it along each axis.
  struct Point {
    u64 own;
    Found before[kAxes][2];
  };

  Type type;
  List<Point> points;
  List<List<u64>> planes;  // Some values of each that was asked for.
};

struct SampleTask {
  View tile;
  Missing holes;
  int points;
  i64 planes;  // So many of the first.
};

int points_for(const View& tile);

List<Sample> take_samples(Device& device, Type type, const List<SampleTask>& tasks);

// One of the planes that plane_size_of() cuts a tile into.
View plane_of(const View& tile, i64 plane);

Encoding encoding_of(Type type);

// Within a tenth. It gives the same on every machine, which libm's need not.
inline double rough_log2(double size) { return (i64(bits_of(size)) - i64(bits_of(1.0))) * 0x1p-52; }

}  // namespace exact
