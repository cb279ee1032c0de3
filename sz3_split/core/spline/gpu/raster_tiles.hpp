// What the host and the raster form's kernels must agree on.
#pragma once

#include "spline/gpu/table.hpp"
#include "spline/raster/header.hpp"
#include "spline/raster/lane.hpp"

namespace spline::raster {

// So many teams of a block take a segment each. Their memory fills the block's.
constexpr u32 kBusyTeams = 4;

struct EncoderState {
  u32 counts[kSymbols];
  u64 entries[kSymbols];
  u32 header_size;
  alignas(2) u8 header_bytes[kLargestHeader];
};

struct DecoderState {
  Model model;
  int table_count;  // 0 if the stream is damaged.
  Lookup<token_count<float>()> lookup;
};

struct GpuTask : Task {
  Layout cut;  // What layout() gives.

  u8* state;
  // For each segment, its latest cells as far as the plane behind. Their number is a power of two.
  Cell<float>* far_cells;
  u32 far_count;
  // For an encoder, the words of each segment. For a decoder, the word at which each starts, and
  // last the end.
  u64* words;

  // Only for an encoder: room for each segment's words. Its steps lie at the start at first, and
  // the words, which grow from the end, are never more than the steps that they replace.
  u16* room;
};

struct FoundStep {
  u16 symbols[kStepCodes];
  float codes[kStepCodes];
};

static_assert(sizeof(FoundStep) == 2 * (most_words(kStepCodes) - most_words(0)));
static_assert(2 * most_words(0) % alignof(FoundStep) == 0);

}  // namespace spline::raster
