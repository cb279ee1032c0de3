// The difference form, for floats of the type ELEMENT. A block takes a brick, plane by plane.
//
//   sample   finds what each set of axes would cost
//   split    takes a brick apart, into rooms of its own
//   add_up   turns the bricks' sizes into their places
//   gather   copies each brick's parts there
//
//   count    finds a brick's sizes from its widths, for add_up
//   join     restores a brick
//
// In a plane, each thread has two parts to play. It takes one column of all the lines, so that the
// team's values lie side by side and its neighbours across rows and planes are in its registers.
// And it takes one group. The differences pass between the two through shared memory.
#include "tile/gpu/walk.hpp"
// After walk.hpp, which brings what they build on.
#include "spline/differences/sample.hpp"
#include "spline/gpu/brick_sizes.hpp"

using namespace spline;
using namespace spline::differences;
using Real = ELEMENT;

static_assert(kLine == kThreads && kLines == kGroup);
constexpr int kResidentBlocks = sizeof(Real) == 4 ? 4 : 3;

// A batch may have tiles of both types.
DEVICE bool is_ours(const Task& task) { return task.field.width() == sizeof(Real); }

struct alignas(16) Four {
  u32 of[4];
};

// One plane of a brick. The gaps keep a team's groups in different banks.
class Plane {
 public:
  DEVICE u32& at(u32 index) { return words_[index + index / 32 * 4]; }
  DEVICE u32& own_in(u32 line) { return (&at(threadIdx.x))[line * (kLine + kLine / 32 * 4)]; }
  DEVICE Four* own_group() { return reinterpret_cast<Four*>(&at(threadIdx.x * kGroup)); }

 private:
  alignas(16) u32 words_[kLines * (kLine + kLine / 32 * 4)];
};

// This thread's column of a brick, in some view.
struct Columns {
  alignas(16) i32 offsets[kLines];

  // Every thread of the block must call it, and pass a barrier before it uses them.
  DEVICE void lay_out(const View& view, u32 line_bits) {
    const u32 line = threadIdx.x;
    if (line >= kLines) return;
    const i64 row = line >> line_bits, column = (line - (row << line_bits)) * kLine;
    offsets[line] = (row * view.strides[2] + column * view.strides[3]) / i64{sizeof(Real)};
  }

  DEVICE static Real* first(const View& view, const Brick& brick, i32 plane) {
    return in_global_memory(
        address_in<Real>(view, brick.plane + plane, brick.row, brick.column + threadIdx.x));
  }
};

// What this thread has of each plane of a brick.
struct Share {
  u32 lines = 0;  // A bit for each in which its column exists.
  u32 place_in_row;
  i32 values;  // In its group. It is 0 or less if there is none.
  u32 group, groups;

  DEVICE Share(const Brick& brick, u32 line_bits) {
#pragma unroll
    for (u32 line = 0; line < kLines; ++line) {
      const i32 row = line >> line_bits, column = (line - (row << line_bits)) * kLine + threadIdx.x;
      lines |= u32((row < brick.rows) & (column < brick.columns)) << line;
    }
    const i32 row = threadIdx.x / (kLine / kGroup) >> line_bits;
    place_in_row = threadIdx.x - (row * (kLine / kGroup) << line_bits);
    values = row < brick.rows ? brick.columns - i32(place_in_row * kGroup) : 0;
    group = row * brick.groups_a_row() + place_in_row;
    groups = brick.rows * brick.groups_a_row();
  }
};

// The bytes that groups take in each part, packed so that one sum over a plane adds up all three.
struct PackedSizes {
  u32 bits;

  DEVICE static u32 of_group(u32 width) {
    return low_bits_of(width) << 18 | u32(width > 2) << 9 | u32(width - 1 < 2);
  }

  DEVICE u32 of(int part) const {
    return part == kQuads   ? (bits & 511) * bytes_in(kQuads, 2)
           : part == kPairs ? (bits >> 9 & 511) * bytes_in(kPairs, 4)
                            : (bits >> 18) * bytes_in(kLowBits, 5);
  }
};

// Four fields of up to 8 bits, from the low end of each value.
DEVICE u32 packed(const u32* values, u32 bits) {
  u32 word = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) word = (u64{values[i]} << 32 | word) >> (bits & 31);
  return word >> (32 - 4 * bits);
}

DEVICE u64 packed_half(const u32* values, u32 bits) {
  return packed(values, bits) | u64{packed(values + 4, bits)} << 4 * bits;
}

// Shifts such fields into the low end of eight values.
DEVICE void shift_in(u32* values, u64 fields, u32 bits) {
#pragma unroll
  for (int four = 0; four < 8; four += 4, fields >>= 4 * bits) {
    u32 word = u32(fields) << (32 - 4 * bits);
#pragma unroll
    for (int i = four + 3; i >= four; --i, word <<= bits)
      values[i] = (u64{values[i]} << 32 | word) << (bits & 31) >> 32;
  }
}

// Up to eight bytes from any address, and then any bits. It reads only the words that they lie in.
DEVICE u64 load_some(const u8* from, u32 size) {
  const u32 skew = u64(from) % 8;
  const u64 low = load<u64>(from - skew) >> 8 * skew;
  return skew + size > 8 ? low | load<u64>(from - skew + 8) << (64 - 8 * skew) : low;
}

DEVICE void put_group(u32 (&group)[kGroup], u32 width, u8* quads, u8* pairs, u8* low) {
  for (i32 left = low_bits_of(width); left > 0; left -= 8) {
    const u32 bits = lesser(left, 8);
    u64 first = packed_half(group, bits), second = packed_half(group + 8, bits);
#pragma unroll 1
    for (u32 byte = 0; byte < bits; ++byte, first >>= 8, second >>= 8)
      low[byte] = first, low[bits + byte] = second;
    low += 2 * bits;
#pragma unroll
    for (u32& value : group) value >>= bits;
  }
  if (width == 0) return;
  const u32 bits = top_bits_of(width);
  const u32 first = packed_half(group, bits), second = packed_half(group + 8, bits);
  bits == 2 ? store(quads, first | second << 16) : store(pairs, first | u64{second} << 32);
}

DEVICE void take_group(u32 (&group)[kGroup], u32 width, const u8* quads, const u8* pairs,
                       const u8* low) {
  const u32 top_bits = greater(top_bits_of(width), 2u), low_bits = low_bits_of(width);
  const u64 tops = width == 0 ? 0 : top_bits == 2 ? load<u32>(quads) : load<u64>(pairs);
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    u32 word = u32(tops >> 8 * top_bits * half) << (32 - 8 * top_bits);
#pragma unroll
    for (int i = 7; i >= 0; --i, word <<= top_bits)
      group[8 * half + i] = i32(word) >> (32 - top_bits);
  }
  for (u32 left = low_bits; left > 0;) {
    const u32 bits = (left - 1) % 8 + 1;
    const u8* const own = low + 2 * (left -= bits);
    shift_in(group, load_some(own, bits), bits);
    shift_in(group + 8, load_some(own + bits, bits), bits);
  }
}

KERNEL(2) sample(const GpuTask* tasks, u32 blocks_each, Costs* results) {
  const GpuTask& task = own_task(tasks, blocks_each);
  if (!is_ours(task)) return;
  Costs costs{};
  if (threadIdx.x < samples_for(task)) add_sample<Real>(task, threadIdx.x, costs);
#pragma unroll
  for (int axes = 0; axes < kAxisSets; ++axes) {
    const u32 sum = team_sums(u32(costs.of[axes])).total;
    if (lane() == 0) add_to(results[blockIdx.x].of[axes], sum);
  }
}

KERNEL(kResidentBlocks) split(const GpuTask* tasks, u32 blocks_each, SplitSums* results) {
  __shared__ Plane plane;
  __shared__ Columns columns, restored_columns;
  __shared__ Brick brick;
  const GpuTask& task = own_task(tasks, blocks_each);
  const u32 number = blockIdx.x % blocks_each;
  if (!is_ours(task) || number >= task.bricks.count()) return;
  if (threadIdx.x == 0) brick = task.bricks.at(number);
  columns.lay_out(task.field.values, task.bricks.line_bits);
  restored_columns.lay_out(task.restored, task.bricks.line_bits);
  __syncthreads();
  const Share share(brick, task.bricks.line_bits);
  const Grid<Real> grid = task.grid<Real>();
  u32 behind[kLines], sizes[kParts] = {}, errors = 0;

#pragma unroll 1
  for (i32 z = 0; z < brick.planes; ++z) {
    const Real* const first = Columns::first(task.field.values, brick, z);
    Real values[kLines];
#pragma unroll
    for (u32 line = 0; line < kLines; ++line)
      values[line] =
          share.lines >> line & 1 ? *moved(first, columns.offsets[line]) : not_a_number<Real>();
    const bool has_behind = z > 0 && task.axes & kAcrossPlanes;
    const u32 across_rows = -u32((task.axes & kAcrossRows) != 0);
    const u32 repeats_above = has_behind ? 0 : ~0u;
    u32 above = 0;
#pragma unroll
    for (u32 line = 0; line < kLines; ++line) {
      // A hole repeats the point behind it, or else the one above.
      const u32 from_behind = has_behind ? behind[line] : 0;
      behind[line] = values[line] == values[line] ? grid.index_of(values[line])
                                                  : from_behind | (above & repeats_above);
      plane.own_in(line) = behind[line] - from_behind - above;
      above = (behind[line] - from_behind) & across_rows;
    }
    if (task.error_unit != 0) {
      const ErrorUnits<Real> units(task.error_unit);
#pragma unroll
      for (u32 line = 0; line < kLines; ++line)
        if (values[line] == values[line])
          errors += units.of<u32>(grid.value(behind[line]) - values[line]);
    }
    if (task.restored.data) {
      Real* const restored = Columns::first(task.restored, brick, z);
#pragma unroll
      for (u32 line = 0; line < kLines; ++line)
        if (share.lines >> line & 1)
          *moved(restored, restored_columns.offsets[line]) = grid.value(behind[line]);
    }
    __syncthreads();

    u32 group[kGroup], marks = 0;
#pragma unroll
    for (int i = 0; i < kGroup; i += 4) {
      const Four four = plane.own_group()[i / 4];
#pragma unroll
      for (int j = 0; j < 4; ++j) group[i + j] = four.of[j];
    }
    if (task.axes & kAlongRow) {
#pragma unroll
      for (int i = kGroup - 1; i > 0; --i) group[i] -= group[i - 1];
      if (share.place_in_row > 0) group[0] -= plane.at(threadIdx.x * kGroup - 1);
    }
    if (RARELY(share.values < kGroup)) {
#pragma unroll
      for (int i = 0; i < kGroup; ++i) group[i] = i < share.values ? group[i] : 0;
    }
#pragma unroll
    for (const u32 value : group) marks |= width_marks(value);
    const u32 width = width_for(bit_length(marks));
    const Sums<u32> sums = block_sums(PackedSizes::of_group(width));
    const auto room = [&](int part) {
      return in_global_memory(task.rooms[part]) + brick.first_group * task.room_each(part) +
             (sizes[part] + PackedSizes{sums.before}.of(part));
    };
    if (share.values > 0) {
      in_global_memory(task.widths)[brick.first_group + (z * share.groups + share.group)] = width;
      put_group(group, width, room(kQuads), room(kPairs), room(kLowBits));
    }
#pragma unroll
    for (int part = 0; part < kParts; ++part) sizes[part] += PackedSizes{sums.total}.of(part);
  }
  if (threadIdx.x == 0) task.places[number] = {sizes[kQuads], sizes[kPairs], sizes[kLowBits]};
  if (task.error_unit != 0)
    add_all(results[blockIdx.x / blocks_each].errors, u64(i64(i32(errors))));
}

// A width that cannot be makes the sizes too large for any part.
KERNEL(4) count(const GpuTask* tasks, u32 blocks_each) {
  const GpuTask& task = tasks[blockIdx.x / blocks_each];
  const u32 number = blockIdx.x % blocks_each;
  if (!is_ours(task) || number >= task.bricks.count()) return;
  const Brick brick = task.bricks.at(number);
  const u8* const widths = in_global_memory(task.widths) + brick.first_group;
  u32 own = 0, widest = 0;
#pragma unroll
  for (i32 turn = 0; turn < kBrickPlanes; ++turn) {
    const i32 group = turn * kThreads + threadIdx.x;
    const u32 width = group < brick.groups() ? widths[group] : 0;
    widest = greater(widest, width);
    own += PackedSizes::of_group(width);
  }
  const PackedSizes sizes{widest <= task.widest ? own : 0};
  const u64 all = block_sums(u64(widest > task.widest) << 54 | u64{sizes.of(kLowBits)} << 34 |
                             u64{sizes.of(kPairs)} << 17 | sizes.of(kQuads))
                      .total;
  if (threadIdx.x == 0)
    task.places[number] = {all & 0x1FFFF, all >> 17 & 0x1FFFF,
                           all >> 54 ? u64{1} << 36 : all >> 34};
}

// An encoder gives `results`, and a decoder `sound`.
KERNEL(1) add_up(const GpuTask* tasks, u32 blocks_each, SplitSums* results, bool* sound) {
  const GpuTask& task = own_task(tasks, blocks_each);
  if (!is_ours(task)) return;
  const u32 count = task.bricks.count();
  bool suits = true;
  for (int part = 0; part < kParts; ++part) {
    u64 end = 0;
    for (u32 number = threadIdx.x; number < round_up(count + 1, kThreads); number += kThreads) {
      const Sums<u64> sums = block_sums(number < count ? task.places[number].of[part] : 0);
      if (number <= count) task.places[number].of[part] = end + sums.before;
      end += sums.total;
    }
    suits &= end == u64(task.parts[part].size);
    if (results && threadIdx.x == 0) results[blockIdx.x].sizes.of[part] = end;
  }
  if (sound && threadIdx.x == 0) sound[blockIdx.x] = suits;
}

KERNEL(4) gather(const GpuTask* tasks, u32 blocks_each) {
  const GpuTask& task = tasks[blockIdx.x / blocks_each];
  const u32 number = blockIdx.x % blocks_each;
  if (!is_ours(task) || number >= task.bricks.count()) return;
  const i64 first_group = task.bricks.at(number).first_group;
  const Sizes start = task.places[number], end = task.places[number + 1];
#pragma unroll
  for (int part = 0; part < kParts; ++part)
    copy_run(task.rooms[part] + first_group * task.room_each(part), end.of[part] - start.of[part],
             const_cast<u8*>(task.parts[part].data) + start.of[part]);
}

// The sum over the threads before this one that have groups of the same row.
DEVICE u32 sum_before_in_row(u32 own, u32 place_in_row, u32 line_bits) {
  if (kLine / kGroup << line_bits <= kLanes) {
    const u32 before = team_sums(own).before;
    return before - from_lane(before, lane() - place_in_row);
  }
  __shared__ u32 before[kThreads];
  before[threadIdx.x] = block_sums(own).before;
  __syncthreads();
  return before[threadIdx.x] - before[threadIdx.x - place_in_row];
}

KERNEL(kResidentBlocks) join(const GpuTask* tasks, u32 blocks_each, const bool* sound) {
  __shared__ Plane plane;
  __shared__ Columns columns;
  __shared__ Brick brick;
  __shared__ const u8* parts[kParts];
  const GpuTask& task = own_task(tasks, blocks_each);
  const u32 number = blockIdx.x % blocks_each;
  if (!is_ours(task) || number >= task.bricks.count() || !sound[blockIdx.x / blocks_each]) return;
  if (threadIdx.x == 0) brick = task.bricks.at(number);
  if (threadIdx.x < kParts)
    parts[threadIdx.x] = task.parts[threadIdx.x].data + task.places[number].of[threadIdx.x];
  columns.lay_out(task.field.values, task.bricks.line_bits);
  __syncthreads();
  const Share share(brick, task.bricks.line_bits);
  const Grid<Real> grid = task.grid<Real>();
  const auto width_in = [&](i32 z) -> u32 {
    if (share.values <= 0 || z == brick.planes) return 0;
    return in_global_memory(task.widths)[brick.first_group + (z * share.groups + share.group)];
  };
  u32 behind[kLines] = {}, sizes[kParts] = {}, next_width = width_in(0);

#pragma unroll 1
  for (i32 z = 0; z < brick.planes; ++z) {
    const u32 width = next_width;
    next_width = width_in(z + 1);
    const Sums<u32> sums = block_sums(PackedSizes::of_group(width));
    const auto own = [&](int part) {
      return in_global_memory(parts[part]) + (sizes[part] + PackedSizes{sums.before}.of(part));
    };
    u32 group[kGroup];
    take_group(group, width, own(kQuads), own(kPairs), own(kLowBits));
#pragma unroll
    for (int part = 0; part < kParts; ++part) sizes[part] += PackedSizes{sums.total}.of(part);
    u32 before = 0;
    if (task.axes & kAlongRow) {
#pragma unroll
      for (int i = 1; i < kGroup; ++i) group[i] += group[i - 1];
      before = sum_before_in_row(group[kGroup - 1], share.place_in_row, task.bricks.line_bits);
    }
#pragma unroll
    for (int i = 0; i < kGroup; i += 4)
      plane.own_group()[i / 4] = {group[i] + before, group[i + 1] + before, group[i + 2] + before,
                                  group[i + 3] + before};
    __syncthreads();

    Real* const first = Columns::first(task.field.values, brick, z);
    const u32 across_rows = (task.axes & kAcrossRows) != 0;
    const u32 across_planes = (task.axes & kAcrossPlanes) != 0;
    const u32 unused_bits = task.is_short() ? 16 : 0;
    u32 above = 0;
#pragma unroll
    for (u32 line = 0; line < kLines; ++line) {
      above = above * opaque(across_rows) + (plane.own_in(line) << unused_bits);
      behind[line] = behind[line] * opaque(across_planes) + above;
      const Real value = grid.value(i32(behind[line]) >> unused_bits);
      if (share.lines >> line & 1) *moved(first, columns.offsets[line]) = value;
    }
  }
}
