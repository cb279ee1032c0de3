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

static_assert(kLine == kThreads && kLines == kGroup && kLines == kBrickPlanes);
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

// Where a brick lies in some view. It is in shared memory.
struct Places {
  Real* planes[kBrickPlanes];
  alignas(16) i32 lines[kLines];  // From the start of a plane, in values.
  i32 pitch;

  // Every thread of the block must call it, and pass a barrier before it uses them.
  DEVICE void lay_out(const View& view, const Brick& brick, u32 line_bits) {
    const u32 own = threadIdx.x;
    if (own >= kLines) return;
    const i64 row = own >> line_bits, column = (own - (row << line_bits)) * kLine;
    planes[own] = address_in<Real>(view, brick.plane + own, brick.row, brick.column);
    lines[own] = (row * view.strides[2] + column * view.strides[3]) / i64{sizeof(Real)};
    if (own == 0) pitch = view.strides[kRowAxis] / i64{sizeof(Real)};
  }

  // The block's threads share out the cache lines of a plane, if its rows are dense.
  DEVICE void prefetch_plane(i32 plane) const {
    constexpr u32 kEach = 128 / sizeof(Real), kALine = kLine / kEach;
    if (threadIdx.x < kLines * kALine && pitch == 1)
      prefetch(planes[plane] + lines[threadIdx.x / kALine] + threadIdx.x % kALine * kEach);
  }

  // Calls use(line, address) for this thread's column of the lines whose bits are set.
  template <class Use>
  DEVICE void for_each(i32 plane, u32 wanted, Use use) const {
    Real* const first = moved(planes[plane], i32(threadIdx.x * u32(pitch)));
    const auto in_lines = [&](u32 chosen) {
#pragma unroll
      for (u32 line = 0; line < kLines; line += 4) {
        const Four offsets = load<Four>(lines + line);
#pragma unroll
        for (u32 i = 0; i < 4; ++i)
          if (chosen >> (line + i) & 1) use(line + i, moved(first, i32(offsets.of[i])));
      }
    };
    // Most bricks are whole, and are spared the tests.
    wanted == (1 << kLines) - 1 ? in_lines(~0u) : in_lines(wanted);
  }
};

// What this thread has of each plane of a brick.
struct Share {
  u32 lines = 0;  // A bit for each in which its column exists.
  u32 place_in_row;
  i32 values;  // In its group. It is 0 or less if there is none.
  u32 group;   // Its place among the brick's, in the present plane.

  DEVICE Share(const Brick& brick, u32 line_bits) {
    const u32 lines_in_row = greater<i32>(brick.columns - threadIdx.x + kLine - 1, 0) / kLine;
#pragma unroll 1
    for (i32 row = 0; row < brick.rows; ++row)
      lines |= ((1 << lines_in_row) - 1) << (row << line_bits);
    const i32 row = threadIdx.x / (kLine / kGroup) >> line_bits;
    place_in_row = threadIdx.x - (row * (kLine / kGroup) << line_bits);
    values = row < brick.rows ? brick.columns - i32(place_in_row * kGroup) : 0;
    group = row * brick.groups_a_row() + place_in_row;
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

// Rounds this thread's column of a plane, and leaves its differences across rows and planes.
// `behind` has the indices of the plane before, and then those of this one.
template <bool kHasHoles>
DEVICE void take_across(const Real (&values)[kLines], const Grid<Real>& grid, u32 has_above,
                        u32 has_behind, u32 (&behind)[kLines], Plane& plane) {
  // A product with -1 or 0 takes off a neighbour or leaves it out, in one instruction.
  const u32 less_above = opaque(-has_above), less_behind = opaque(-has_behind);
  u32 above = 0;
#pragma unroll
  for (u32 line = 0; line < kLines; ++line) {
    u32 index = grid.index_of(values[line]);
    // A hole repeats the point behind it, or else the one above.
    if (kHasHoles && values[line] != values[line])
      index = has_behind ? behind[line] : above & less_above;
    const u32 own = behind[line] * less_behind + index;
    plane.own_in(line) = above * less_above + own;
    above = own, behind[line] = index;
  }
}

KERNEL(kResidentBlocks) split(const GpuTask* tasks, u32 blocks_each, SplitSums* results) {
  __shared__ Plane plane;
  __shared__ Places source, restored;
  __shared__ Brick brick;
  __shared__ u8 *rooms[kParts], *widths;
  const GpuTask& task = own_task(tasks, blocks_each);
  const u32 number = blockIdx.x % blocks_each;
  if (!is_ours(task) || number >= task.bricks.count()) return;
  if (team() == 0) {
    const Brick own = task.bricks.at(number);
    source.lay_out(task.field.values, own, task.bricks.line_bits);
    if (task.restored.data) restored.lay_out(task.restored, own, task.bricks.line_bits);
    if (lane() == 0) brick = own, widths = task.widths + own.first_group;
    if (lane() < kParts)
      rooms[lane()] = task.rooms[lane()] + own.first_group * task.room_each(lane());
  }
  __syncthreads();
  Share share(brick, task.bricks.line_bits);
  const Grid<Real> grid = task.grid<Real>();
  const ErrorUnits<Real> units(task.error_unit);
  u32 behind[kLines] = {}, sizes[kParts] = {}, errors = 0;

#pragma unroll 1
  for (i32 z = 0; z < brick.planes; ++z, share.group += brick.rows * brick.groups_a_row()) {
    // What lies outside the brick has no error this way.
    Real values[kLines];
#pragma unroll
    for (Real& value : values) value = grid.value(0);
    source.for_each(z, share.lines, [&](u32 line, const Real* from) { values[line] = *from; });
    if (z + 1 < brick.planes && brick.rows == kLines) source.prefetch_plane(z + 1);
    const u32 has_above = (task.axes & kAcrossRows) != 0;
    const u32 has_behind = z > 0 && task.axes & kAcrossPlanes;
    if (RARELY(task.has_holes)) {
      take_across<true>(values, grid, has_above, has_behind, behind, plane);
#pragma unroll
      for (u32 line = 0; line < kLines; ++line)
        if (values[line] != values[line]) values[line] = grid.value(behind[line]);
    } else {
      take_across<false>(values, grid, has_above, has_behind, behind, plane);
    }
    if (task.error_unit != 0) {
#pragma unroll
      for (u32 line = 0; line < kLines; ++line)
        errors += units.of<u32>(grid.value(behind[line]) - values[line]);
    }
    if (RARELY(task.restored.data != nullptr))
      restored.for_each(z, share.lines,
                        [&](u32 line, Real* to) { *to = grid.value(behind[line]); });
    if (task.only_rounds) continue;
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
      return moved(rooms[part], sizes[part] + PackedSizes{sums.before}.of(part));
    };
    if (share.values > 0) {
      *moved(widths, share.group) = width;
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
KERNEL(8) count(const GpuTask* tasks, u32 blocks_each) {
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

KERNEL(6) gather(const GpuTask* tasks, u32 blocks_each) {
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
  __shared__ Places target;
  __shared__ Brick brick;
  __shared__ const u8 *parts[kParts], *widths;
  const GpuTask& task = own_task(tasks, blocks_each);
  const u32 number = blockIdx.x % blocks_each;
  if (!is_ours(task) || number >= task.bricks.count() || !sound[blockIdx.x / blocks_each]) return;
  if (team() == 0) {
    const Brick own = task.bricks.at(number);
    target.lay_out(task.field.values, own, task.bricks.line_bits);
    if (lane() == 0) brick = own, widths = task.widths + own.first_group;
    if (lane() < kParts) parts[lane()] = task.parts[lane()].data + task.places[number].of[lane()];
  }
  __syncthreads();
  Share share(brick, task.bricks.line_bits);
  const Grid<Real> grid = task.grid<Real>();
  u32 behind[kLines] = {}, sizes[kParts] = {};
  u32 next_width = share.values > 0 ? *moved(widths, share.group) : 0;

#pragma unroll 1
  for (i32 z = 0; z < brick.planes; ++z) {
    const u32 width = next_width;
    share.group += brick.rows * brick.groups_a_row();
    if (share.values > 0 && z + 1 < brick.planes) next_width = *moved(widths, share.group);
    const Sums<u32> sums = block_sums(PackedSizes::of_group(width));
    const auto own = [&](int part) {
      return moved(parts[part], sizes[part] + PackedSizes{sums.before}.of(part));
    };
    // The next plane's parts follow, and are about as long.
    if (threadIdx.x % 8 == 0) {
#pragma unroll
      for (int part = 0; part < kParts; ++part)
        prefetch(own(part) + PackedSizes{sums.total}.of(part));
    }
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
    // Short indices wrap as they must in the top half of a word.
    const u32 unused_bits = task.is_short() ? 16 : 0, scale = opaque(1 << unused_bits);
    before = opaque(before * scale);
    const auto scaled = [&](int i) { return group[i] * scale + before; };
#pragma unroll
    for (int i = 0; i < kGroup; i += 4)
      plane.own_group()[i / 4] = {scaled(i), scaled(i + 1), scaled(i + 2), scaled(i + 3)};
    __syncthreads();

    const u32 has_above = opaque((task.axes & kAcrossRows) != 0);
    const u32 has_behind = opaque((task.axes & kAcrossPlanes) != 0);
    u32 above = 0;
#pragma unroll
    for (u32 line = 0; line < kLines; ++line) {
      above = above * has_above + plane.own_in(line);
      behind[line] = behind[line] * has_behind + above;
    }
    target.for_each(z, share.lines, [&](u32 line, Real* to) {
      *to = grid.value(i32(behind[line]) >> unused_bits);
    });
  }
}
