// What a frame's writer and its reader share.
#pragma once

#include <algorithm>

#include "frame/array.hpp"

namespace frame {

constexpr u64 kMagic = 0x465A5389;  // 89 'S' 'Z' 'F'
constexpr u64 kVersion = 2;

// They share a byte with the number of axes.
constexpr u64 kAxesBits = 63, kLogscale = 64, kStored = 128;

constexpr i64 kChecksumBytes = 8;

// An array of up to kUsualTile values is one tile. A reader takes tiles up to kLargestTile.
constexpr i64 kUsualTile = 1 << 21, kLargestTile = 1 << 22;

// A regular grid of tiles over a folded array, numbered in C order.
struct Grid {
  Tile whole;
  i64 lengths[kAxes];

  explicit Grid(const Tile& folded) : whole(folded) {
    std::copy_n(whole.view.shape, kAxes, lengths);
  }

  bool is_cut() const { return whole.view.size() > kUsualTile; }
  i64 tile_size() const { return lengths[0] * lengths[1] * lengths[2] * lengths[3]; }
  i64 cells(int axis) const { return ceil_div(whole.view.shape[axis], lengths[axis]); }
  i64 count() const { return cells(0) * cells(1) * cells(2) * cells(3); }

  // Cubes compress best, and long rows are the quickest. Planes that are `kept` stay whole as long
  // as an axis before them can be cut.
  void cut(i64 most_values = kUsualTile, planes::Axes kept = {}) {
    const auto weight = [&](int axis) -> i64 {
      if (kept.bits == 0) return lengths[axis] * (axis == kRowAxis ? 1 : 4);
      const bool is_outer = kept.bits >> (kRowAxis - axis) == 0;
      return lengths[axis] == 1 ? 0 : is_outer ? lengths[axis] + (i64{1} << 56) : lengths[axis];
    };
    const auto is_one_plane = [&] {
      for (int a = 0; a < kAxes && !kept.has(a); ++a)
        if (lengths[a] > 1) return false;
      return kept.bits != 0;
    };
    while (tile_size() > (is_one_plane() ? kLargestTile : most_values)) {
      int longest = 0;
      for (int a = 1; a < kAxes; ++a)
        if (weight(a) > weight(longest)) longest = a;
      lengths[longest] = ceil_div(lengths[longest], 2);
    }
  }

  List<Tile> tiles(i64 first, i64 end) const {
    List<Tile> found(end - first, whole);
    for (i64 number = first; number < end; ++number) {
      View& view = found[number - first].view;
      i64 rest = number;
      for (int a = kRowAxis; a >= 0; rest /= cells(a--)) {
        const i64 start = rest % cells(a) * lengths[a];
        view.data += start * view.strides[a];
        view.shape[a] = std::min(lengths[a], view.shape[a] - start);
      }
    }
    return found;
  }
};

// Those of the offered threads that hashing or copying so many bytes repays.
i64 threads_for(i64 bytes, i64 offered);

List<u64> checksums_of(Device& device, const List<Bytes>& frames, i64 threads);

// Copies between two views of a whole array, in parts that are small enough for any device.
void copy_whole(Device& device, Type type, const View& to, const View& from, i64 threads);

}  // namespace frame
