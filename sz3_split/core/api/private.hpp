// What the Python driver calls, beside sz3_split.h. binding/declarations.py mirrors this file, and
// a test holds the two against each other.
//
// Unless its comment says otherwise, a function returns a count or 0, or a negative failure code.
// Arrays of structs, sizes and results lie on the host, and values on the call's device.
#pragma once

#include "rans/tasks.hpp"
#include "sz3_split.h"
#include "tile/quality.hpp"

// An array that Python holds.
struct ArrayRef {
  u8* data;
  i32 type, axes;
  i64 shape[SZ3_SPLIT_MAX_AXES], strides[SZ3_SPLIT_MAX_AXES];
};

// The fields of Settings. The lists hold values in the tiles' type, or in that of their parts.
struct SettingsRef {
  i32 type, compressor, version, logscale, entropy, effort, is_detail;
  u32 plane_axes;  // Those of the whole array, or 0 for each tile's own; see plane_axes_of.
  double bound, rms_bound, packed_origin;
  Bytes fills, valid_range, kept_values;
};

// What the core may ask of Python during a call. Each gives 0 if Python raised an exception.
struct Callbacks {
  u8* (*allocate)(void* caller, i64 size);
  i64 (*free)(void* caller, u8* memory);
  // Memory on the device, which Python keeps as a result of the call.
  u8* (*make_result)(void* caller, i64 size);
  // The array comes with its type and shape, and gets its data and strides.
  i64 (*find_output)(void* caller, ArrayRef* array);
  // SZ3, ZFP or Zstandard, on dense values. What they fill in is the core's until their next call.
  i64 (*encode)(void* caller, const ArrayRef* values, double bound, Bytes* stream);
  i64 (*decode)(void* caller, const Bytes* stream, ArrayRef* values);
};

// Who calls, and on which device.
struct Call {
  const Callbacks* callbacks;
  void* caller;
  i64 card;  // Its number, or -1 for the CPU.
  u64 stream;
};

// The tile of a preview, and which of its values are wanted.
struct Preview {
  i64 shape[kAxes], steps[kAxes];
};

// What encoding a tile tells of it.
struct TileOutcome {
  i64 size;
  double least, greatest;  // Of the values outside its mask. Inf and -Inf if unknown.
  i64 covered_planes;      // See count_covered_planes.
};

using PlaneSums = planes::Sums;

// See TileToJudge.
struct PlaneBounds {
  const double* bounds;
  double least[2];
};

// One array of a batch of rANS streams on a GPU. See rans::Source.
struct RansItem {
  u8* values;
  i64 count;
  i32 width, is_float;
  Bytes stream, head;
};

// The methods of rans::Batch.
enum RansStep : i32 { kRansEncode, kRansMeasure, kRansPack, kRansDecode };

// Stretches of a file, in the order of their bytes in a packed buffer.
struct FileRuns {
  i64 file, count;
  const i64 *offsets, *lengths;
};

// Pinned memory, with a stream of its own.
struct StagingSlot {
  u8* memory;
  u64 stream;
};

// The way between a file and a GPU. Each thread has two slots.
struct Staging {
  i64 card, slot_size, threads;
  const StagingSlot* slots;
};

// The process. None of these can fail.

EXPORT i64 szs_best_build();
EXPORT void szs_choose_build(i64 build);
// For code outside the core, since NumPy obeys the same thread's mode.
EXPORT void* szs_enter_default_float_mode();
EXPORT void szs_leave_default_float_mode(void* callers_mode);
EXPORT void szs_keep_freed_memory(i64 bytes);
EXPORT void szs_return_freed_memory();

// Tiles.

// The result has the payloads one after another, with `gap` bytes before each and after the last.
EXPORT i64 szs_encode_tiles(const Call* call, const SettingsRef* settings, i64 count,
                            const ArrayRef* tiles, i64 gap, TileOutcome* outcomes);
EXPORT i64 szs_decode_tiles(const Call* call, const SettingsRef* settings, i64 count,
                            const ArrayRef* tiles, const Bytes* payloads);
// Each of `outs` gets the values of its tile whose indices are multiples of the steps.
EXPORT i64 szs_preview_tiles(const Call* call, const SettingsRef* settings, i64 count,
                             const ArrayRef* outs, const Bytes* payloads, const Preview* previews);
EXPORT i64 szs_measure_tiles(const Call* call, const SettingsRef* settings, i64 count,
                             const ArrayRef* originals, const ArrayRef* decoded, Quality* out);
// Without `wants_evidence`, only `errors` and `violations` are found.
EXPORT i64 szs_measure_planes(const Call* call, const SettingsRef* settings, i64 count,
                              const ArrayRef* originals, const ArrayRef* decoded,
                              const PlaneBounds* bounds, i32 wants_evidence, PlaneSums* out);
// Of a payload or a frame on the host; see read_bounds.
EXPORT i64 szs_read_bounds(const SettingsRef* settings, const Bytes* coded, i32 is_frame,
                           const ArrayRef* bounds);
EXPORT i64 szs_plane_axes(i64 axes, const i64* shape);
// Each extreme that occurs more than once is given twice, so that the result can be surveyed in the
// tiles' place. `out` has room for four times kExtremesAtEachEnd values. Returns how many it fills.
EXPORT i64 szs_find_extremes(const Call* call, const SettingsRef* settings, i64 count,
                             const ArrayRef* tiles, i32 drops_far_markers, u8* out);
// Fills in the two bounds of the settings, for an array with these extremes.
EXPORT i64 szs_settle(SettingsRef* settings, i32 error_mode, double number, i32 allows_outliers,
                      const ArrayRef* extremes);

// Frames.

// The arrays have one type. Each frame is a result. With `ends`, all lie in one, and end there.
EXPORT i64 szs_encode_frames(const Call* call, i64 count, const ArrayRef* arrays,
                             const sz3_split_options* options, i64* ends);
// For a part of an array whose bound is settled.
EXPORT i64 szs_encode_chunk(const Call* call, const SettingsRef* settings, const ArrayRef* array);
// Without `outs`, it asks for them.
EXPORT i64 szs_decode_frames(const Call* call, i64 count, const Bytes* frames, const ArrayRef* outs,
                             i64 threads);

// The core's parts on their own.

EXPORT i64 szs_exponentials(double* values, i64 count);
EXPORT i64 szs_copy_bytes(const Call* call, i64 count, const CopyBytesTask* tasks);
EXPORT i64 szs_rans_max_size(i64 count, i32 width);
EXPORT i64 szs_rans_encode(u8* values, i64 count, i32 width, i32 is_float, i32 bits, u8* out);
EXPORT i64 szs_rans_decode(const u8* stream, i64 size, u8* values, i64 count, i32 width,
                           i32 is_float);
EXPORT i64 szs_rans_scratch_size(i64 count, const RansItem* items);
// `sizes` and `sound` lie on the card.
EXPORT i64 szs_rans_on_gpu(const Call* call, RansStep step, i64 count, const RansItem* items,
                           u8* scratch, i32 bits, i64* sizes, bool* sound);

// Files. These return 0, an errno, kNothingMoved or a failure code, and add their
// time to `seconds`. With `staging`, the buffer lies on a GPU.

EXPORT i64 szs_read_runs(const FileRuns* runs, u8* buffer, const Staging* staging, double* seconds);
// Whether the file lies in memory, as under /dev/shm. It cannot fail.
EXPORT i64 szs_lies_in_memory(i64 file);
// Copies the bytes into a shared mapping of the whole file. Where the system cannot promise its
// pages, they are written as usual, which also tells why.
EXPORT i64 szs_copy_to_mapping(const FileRuns* runs, u8* buffer, u8* mapping, double* seconds);
// If `eager`, the bytes start for the disk at once.
EXPORT i64 szs_write_runs(const FileRuns* runs, u8* buffer, const Staging* staging, i32 eager,
                          double* seconds);
