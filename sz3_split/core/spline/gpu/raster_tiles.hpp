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

  // Only for an encoder: the symbol and the code of each cell, and room for each segment's words.
  u16* symbols;
  float* codes;
  u16* room;
};

}  // namespace spline::raster
