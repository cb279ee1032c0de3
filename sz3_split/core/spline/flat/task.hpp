// The flat form of a spline stream, as a device offers it. docs/spline-flat.md specifies it.
//
// Interpolation rings around spikes and sharp steps. So a tile that is flat but for those is
// rounded to a grid instead, and only the places where it changes are coded. The work comes in
// stages, each of which has items that can be done in any order.
#pragma once

#include "spline/grid.hpp"

namespace spline::flat {

enum class Stage : u32 {
  kSample,  // Adds up the costs of some pieces.
  kTally,   // Adds up the costs of all, and marks their events.
  kWrite,   // Codes each segment in its room.
  kPack,    // Joins them to the stream.
  kClear,
  kRead,  // Puts each segment's differences in their places.
  kSumPlanes,
  kSumRows,
  kRestore  // Sums along the rows, and turns the grid's points into values.
};

// Whether a stage's items are segments, which take long and go their own ways.
SHARED bool is_serial(Stage stage) { return stage == Stage::kWrite || stage == Stage::kRead; }

// A piece is part of a row.
constexpr int kPiece = 32;
constexpr int kMostSegments = 256;
constexpr i64 kLargestSegment = 0xFFFF;

// All start at 0.
struct Outcome {
  u64 costs[kAxisSets];  // In about bits.
  u64 busy_pieces;       // Those with an event even after all three differences.
  u64 faults;            // Values that miss their bound, or segments that are damaged or too large.
  u64 size;              // Of all segments.
  u64 errors;            // As in a Stream.
};

struct Task {
  EncodeTask task;  // With its axes arranged. A decoder has only the field.
  Bytes stream;
  Outcome* outcome;

  // Only for an encoder.
  u32* marks;  // For each choice and piece, a bit for each event.
  i32 choice, segments;
  i64 room_each;
  u8* room;  // For each segment: its size as an i64, and its bytes.

  SHARED const View& view() const { return task.field.values; }
  SHARED i64 pieces_a_row() const { return ceil_div(view().shape[kRowAxis], kPiece); }
  SHARED i64 rows() const { return view().shape[0] * view().shape[1] * view().shape[2]; }
  SHARED i64 pieces() const { return rows() * pieces_a_row(); }
  SHARED i64 samples() const {
    return clamped<i64>(pieces() / 256, 16, lesser<i64>(pieces(), 128));
  }

  // Up to the segments' sizes.
  SHARED i64 head_size() const { return 2 * task.field.width() + 2; }

  SHARED i64 items(Stage stage) const {
    switch (stage) {
      case Stage::kSample:
        return samples();
      case Stage::kWrite:
      case Stage::kPack:
        return segments;
      case Stage::kRead:
        return kMostSegments;
      case Stage::kSumPlanes:
        return pieces() / view().shape[1];
      case Stage::kSumRows:
        return pieces() / view().shape[2];
      case Stage::kRestore:
        return rows();
      default:
        return pieces();
    }
  }
};

// The other form of a spline stream has an even size.
SHARED bool is_flat(Bytes stream) { return stream.size % 2; }

}  // namespace spline::flat
