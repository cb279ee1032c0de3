// What the host and the rANS kernels must agree on.
#pragma once

#include "rans/slots.hpp"

using rans::kSegmentsPerChunk;

// One array of a batch. The items of a launch have values of one width.
struct ItemFields {
  u8* values;
  u64 count;
  u8* stream;  // at an even address; it starts with the head
  u64 stream_size;
  u8* scratch;
  u32 first_stretch, first_bundle;  // counted over the items before this one
  u32 index;                        // in the caller's order
  u32 rotation;                     // 1 for floats, otherwise 0
  u32 head_offset, head_size;       // the head lies this far after this item
  u32 segment_bits;
};

struct alignas(16) ChunkNote {
  u64 offset;  // in the bare stream
  u32 size;
  u32 symbols;  // in the table; 0 if there is none
  u16 stored_words[kSegmentsPerChunk];
  u8 constants[kSegmentsPerChunk];
  u8 weights[256];
};
