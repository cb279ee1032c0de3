// Finds the values that fill a good share of a tile, wherever they lie in its range, from a fixed
// sample. For the CPU and the GPU alike.
#pragma once

#include "tile/tasks.hpp"

template <class T>
struct ValueSample {
  static constexpr int kMost = 256;

  NumberOf<T> numbers[kMost];
  i32 is_known[kMost];  // 0 for a missing value.

  SHARED static int size_for(const View& tile) {
    return int(lesser(clamped<i64>(tile.size() / 256, 64, kMost), tile.size()));
  }

  // There is one in each of so many equal parts of the tile.
  SHARED void take(const SurveyTask& task, int index, int size) {
    const i64 part = task.tile.size() / size;
    u32 hash = (index + 1) * 0x9E3779B1u;
    hash = (hash ^ hash >> 15) * 0x85EBCA77u;
    const Cursor<i64> place(task.tile, index * part + i64((hash >> 16) * u64(part) >> 16));
    // Adding 0 turns -0 into 0.
    numbers[index] = number_of(load<T>(place.address())) + NumberOf<T>(0);
    is_known[index] = !task.missing.includes<T>(numbers[index]);
  }

  // A key that ranks the common values, or 0. Only a value's first occurrence has one.
  SHARED u32 key_of(int index, int size, double bound) const {
    constexpr int kFewest = 5;
    const NumberOf<T> own = numbers[index];
    int count = 0, earlier = 0;
    for (int i = 0; i < size; ++i) count += numbers[i] == own;
    if (count < kFewest || !is_known[index]) return 0;
    for (int i = 0; i < index; ++i) earlier += numbers[i] == own;
    if (earlier > 0) return 0;

    // In counts and in quantized data all values repeat, and a calm background has many just beside
    // it. Neither marks anything, so a value must outnumber those around it.
    double nearest = Traits<double>::kLargest;
    for (int i = 0; i < size; ++i)
      if (is_known[i] && numbers[i] != own) nearest = lesser(nearest, distance(numbers[i], own));
    int beside = 0, within_bound = 0;
    for (int i = 0; i < size; ++i) {
      if (!is_known[i] || numbers[i] == own) continue;
      beside += distance(numbers[i], own) / 2 <= nearest;
      within_bound += distance(numbers[i], own) <= bound;
    }
    return count > 2 * beside && count > within_bound ? count * kMost + index : 0;
  }

  SHARED u64 bits_at(u32 key) const { return bits_of(rounded_to<T>(numbers[key % kMost])); }
};
