// Which axes of an array its planes span. docs/bounds.md gives the rule.
#pragma once

#include <vector>

#include "planes/tasks.hpp"

// Bit 0 stands for the last axis.
inline u32 plane_axes_of(const std::vector<i64>& shape) {
  constexpr i64 kMostComponents = 9, kMostLevels = 256, kCellsALevel = 32;
  // From the last. Past three, an array of many axes may have them merged in its tiles.
  const size_t most = shape.size() > kAxes ? kAxes - 1 : kAxes;
  std::vector<int> axes;
  for (size_t back = 0; back < shape.size() && axes.size() < most; ++back)
    if (shape.rbegin()[back] > 1) axes.push_back(back);
  const auto length = [&](size_t i) { return i < axes.size() ? shape.rbegin()[axes[i]] : 1; };
  size_t first = 0;
  while (first < axes.size() && length(first) <= kMostComponents) ++first;
  if (first == axes.size()) first = 0;
  if (axes.empty()) return 0;
  const auto are_levels_of = [](i64 levels, i64 cells) {
    return levels == 1 || (levels <= kMostLevels && cells >= kCellsALevel * levels);
  };
  if (are_levels_of(length(first + 1), length(first))) return 1u << axes[first];
  if (are_levels_of(length(first), length(first + 1))) return 1u << axes[first + 1];
  return 1u << axes[first] | 1u << axes[first + 1];
}
