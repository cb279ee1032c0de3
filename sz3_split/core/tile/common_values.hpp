// Finds the values that fill a good share of a tile, wherever they lie in its range, from a fixed
// sample of those that are no holes. For the CPU and the GPU alike.
#pragma once

#include "tile/tasks.hpp"

template <class T>
struct ValueSample {
  static constexpr int kMost = 256;

  NumberOf<T> numbers[kMost];
  // The bitmap of holes is cut into equal parts. This counts the other values in each.
  i64 values_in_part[kMost];

  SHARED static int size_for(i64 values) {
    return int(lesser(clamped<i64>(values / 256, 64, kMost), values));
  }

  // Where a tile has holes, all parts must be counted before a value is taken.
  SHARED void count_part(const SurveyTask& task, int part) {
    const i64 end = lesser((part + 1) * words_a_part(task), bitmap_words(task.tile.size()));
    i64 count = 0;
    for (i64 word = part * words_a_part(task); word < end; ++word)
      count += set_bits(~task.holes[word]);
    values_in_part[part] = count;
  }

  // There is one in each of `size` equal shares of the values.
  SHARED void take(const SurveyTask& task, i64 values, int index, int size) {
    const i64 share = values / size;
    u32 hash = (index + 1) * 0x9E3779B1u;
    hash = (hash ^ hash >> 15) * 0x85EBCA77u;
    const i64 earlier = index * share + i64((hash >> 16) * u64(share) >> 16);
    const bool has_holes = values < task.tile.size();
    const Cursor<i64> place(task.tile, has_holes ? place_after(task, earlier) : earlier);
    // Adding 0 turns -0 into 0.
    numbers[index] = number_of(load<T>(place.address())) + NumberOf<T>(0);
  }

  // A key that ranks the common values, or 0. Only a value's first occurrence has one.
  SHARED u32 key_of(int index, int size, double bound) const {
    constexpr int kFewest = 5;
    const NumberOf<T> own = numbers[index];
    int count = 0, earlier = 0;
    for (int i = 0; i < size; ++i) count += numbers[i] == own;
    if (count < kFewest) return 0;
    for (int i = 0; i < index; ++i) earlier += numbers[i] == own;
    if (earlier > 0) return 0;

    // In counts and in quantized data all values repeat, and a calm background has many just beside
    // it. Neither marks anything, so a value must outnumber those around it.
    double nearest = Traits<double>::kLargest;
    for (int i = 0; i < size; ++i)
      if (numbers[i] != own) nearest = lesser(nearest, distance(numbers[i], own));
    int beside = 0, within_bound = 0;
    for (int i = 0; i < size; ++i) {
      if (numbers[i] == own) continue;
      beside += distance(numbers[i], own) / 2 <= nearest;
      within_bound += distance(numbers[i], own) <= bound;
    }
    return count > 2 * beside && count > within_bound ? count * kMost + index : 0;
  }

  SHARED u64 bits_at(u32 key) const { return bits_of(rounded_to<T>(numbers[key % kMost])); }

 private:
  SHARED static i64 words_a_part(const SurveyTask& task) {
    return (bitmap_words(task.tile.size()) + kMost - 1) / kMost;
  }

  // The index in the tile of the value that has so many before it, not counting holes.
  SHARED i64 place_after(const SurveyTask& task, i64 earlier) const {
    int part = 0;
    while (earlier >= values_in_part[part]) earlier -= values_in_part[part++];
    i64 word = part * words_a_part(task);
    while (earlier >= set_bits(~task.holes[word])) earlier -= set_bits(~task.holes[word++]);
    u64 values = ~task.holes[word];
    for (; earlier > 0; --earlier) values &= values - 1;
    return 64 * word + bit_length(values & -values) - 1;
  }
};
