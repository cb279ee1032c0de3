// What the host and the spline kernels must agree on.
#pragma once

#include "spline/fit.hpp"

namespace spline {

// A row of the table that the kernels get. Its views have their axes arranged.
struct TileTask {
  EncodeTask task;  // A decoder has only the field.
  Bytes stream;

  // Rows are dense, start at a multiple of 16 bytes, and have room up to a multiple of 4 values. A
  // pass across the rows writes its fresh ones between those that it knows. A pass along them moves
  // on to another array: to the first once the rows are whole, and before that to the other two in
  // turn. Those have room around each row. For a decoder, the first is mostly the output itself.
  View lattices[3];

  // The tile's scratch memory.
  u8* state;
  u8* codes;   // A ShortCode for each fresh point, brick after brick.
  u8* extras;  // A Real for each, of which only those of far codes and escapes are touched.
  u8* segments;
  u8* room;             // For the lattices, and after them an encoder's segments.
  u8 *notes, *samples;  // Only for an encoder.
};

// Where a brick's codes start. Each brick has whole stretches to itself.
constexpr int kSpareCodes = 2 * kStretchCodes;

SHARED u32 first_code_of(u32 brick, u32 first_value) {
  return first_value / kStretchCodes * kStretchCodes + brick * kSpareCodes;
}

struct Segment {
  u32 first_brick, end_brick;
  u64 begin, end;  // In words: in the room for an encoder, and in the stream for a decoder.
};

// Finds a slot's token in two steps, from tables small enough for shared memory.
template <int kEntries>
struct Lookup {
  static constexpr int kGroups = (1 << kPrecision) / 16;

  // For 16 slots: a bit for each entry that starts among them, and above that how many start before
  // them.
  u32 groups[kContexts][kGroups];
  // For each token that has slots: frequency << 20 | first slot << 8 | token.
  u32 entries[kContexts][kEntries];
};

// A kernel counts in 32 bits, so its own copies of these are no larger than the host's.

template <class Real>
struct EncoderState {
  Header<Real> header;
  u32 counts[kSymbols];
  u64 entries[kSymbols];
  u32 header_size;
  alignas(2) u8 header_bytes[kLargestHeader];
};

template <class Real>
struct DecoderState {
  Header<Real> header;
  int passes;  // Those that are to be run: none if the header is damaged.
  Lookup<token_count<Real>()> lookup;
};

}  // namespace spline
