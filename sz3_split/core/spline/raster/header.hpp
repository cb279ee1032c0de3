// The header of a stream in the raster form, for the CPU and the GPU alike.
#pragma once

#include "spline/header.hpp"
#include "spline/raster/task.hpp"

namespace spline::raster {

struct Header {
  Model model;
  int table_count;
  Table tables[kContexts];

  // Returns the header's size, or -1 if what was read is damaged.
  template <class Coder>
  SHARED i64 transfer(Coder coder, bool is_bitmap) {
    if (!is_bitmap) {
      u32 first = model.first;
      coder.bits(first, 32);
      model.first = first;
      coder.bits(model.span, kSpanBits);
      coder.bits(model.middle, kSpanBits);
      transfer_weights(coder, model.weights, kTerms, 7, kLargestWeight);
      for (int& share : model.shares) transfer_count(coder, share, 3, kShareUnit);
    }
    transfer_tables<float>(coder, table_count, tables);
    for (Table& table : tables) table.is_binary = is_bitmap;
    const i64 size = coder.finish();
    return coder.sound() ? size : -1;
  }
};

// After the header, each segment but the last has a u32 with its words.
constexpr int kIndexEntryBytes = 4;

// A value takes at most 21 raw bits, and 19 for its token.
SHARED constexpr i64 most_words(i64 cells) { return 3 * cells + kLargestStates; }

}  // namespace spline::raster
