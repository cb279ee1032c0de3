// Decodes a batch of streams in two launches.
//
//   locate   a block per item: checks the head and the sizes, and finds the chunks
//   decode   a block per bundle: each team decodes the planes of one stretch, the lowest first
//
// Low planes are decoded into scratch memory, or left in the stream if they are raw. They are
// merged with the top plane as that is decoded, so each value is written once. No size is used
// before it is checked: a damaged stream clears sound[item.index] and leaves its values undefined.
#include "rans/gpu/lanes.hpp"
#include "rans/gpu/layout.hpp"

constexpr u64 kNowhere = ~u64(0);

// An item's scratch memory: where each chunk starts and the last one ends, and the low planes.
struct Scratch {
  const Item& item;
  u32 width;

  DEVICE u64* starts() const { return reinterpret_cast<u64*>(in_global_memory(item.scratch)); }

  DEVICE u8* room(u32 plane, u32 stretch) const {
    return reinterpret_cast<u8*>(starts() + width * item.chunks_per_plane() + 1) +
           plane * round_up(item.count, 4) + item.start_of(stretch);
  }
};

// If `sizes` is given, it holds the streams' lengths, and item.stream_size is only their limit.
KERNEL(1) locate(const Item* items, u32 width, const i64* sizes, bool* sound) {
  const Item& item = items[blockIdx.x];
  const u32 chunks = width * item.chunks_per_plane();
  const u64 size = sizes ? sizes[item.index] : item.stream_size;
  u64* starts = Scratch{item, width}.starts();
  u64 end = 4 * chunks;
  bool fits = size <= item.stream_size && item.head_size + end <= size;
  if (fits) {
    u32 wrong_bytes = 0;
    for (u32 i = threadIdx.x; i < item.head_size; i += kThreads)
      wrong_bytes += item.stream[i] != item.head()[i];
    for (u32 chunk = threadIdx.x; chunk < round_up(chunks, kThreads); chunk += kThreads) {
      const u64 stored = chunk < chunks ? load_halves(item.bare_stream() + 4 * chunk) : 0;
      const Sums<u64> sums = block_sums(stored);
      if (chunk < chunks) starts[chunk] = end + sums.before;
      end += sums.total;
      wrong_bytes += stored % 2;
    }
    fits = block_sums(wrong_bytes).total == 0 && item.head_size + end == size;
  }
  if (threadIdx.x == 0) {
    starts[chunks] = end;
    if (!fits) starts[0] = kNowhere;
    sound[item.index] = fits;
  }
}

struct Segment {
  const u8* bytes;
  u32 stored;
  u32 bits;  // 0 if the chunk has no table
};

// The block reads a chunk's sizes and table, and each team finds its segment. If the chunk is
// damaged, every thread returns false.
DEVICE bool open_chunk(const Scratch& scratch, u32 plane, u32 first, u32* table, Segment& segment) {
  const Item& item = scratch.item;
  const u64* start = scratch.starts() + item.chunk_of(plane, first);
  const u8* chunk = item.bare_stream() + start[0];
  const u32 size = start[1] - start[0], segments = item.segments_in_chunk_of(first);
  if (size < 2 * segments) return false;
  const u32 stored = lane() < segments ? 2 * load<u16>(chunk + 2 * lane()) : 0;
  const Sums<u32> sums = team_sums(stored);
  const u32 table_offset = 2 * segments + sums.total, own = first % kSegmentsPerChunk + team();
  if (size < table_offset) return false;
  segment = {chunk + 2 * segments + from_lane(sums.before, own), from_lane(stored, own), 0};
  if (size == table_offset) return true;

  const u32 bits = chunk[table_offset], symbols = chunk[table_offset + 1] + 1;
  if (bits < 9 || bits > 12 || size - table_offset != table_bytes(symbols)) return false;
  const u32 weight =
      threadIdx.x < symbols ? rans::weight_value(chunk[table_offset + 2 + threadIdx.x]) : 0;
  if (block_sums(weight).total == 0) return false;
  fill_decoding_table(share_slots(weight, bits), bits, table);
  segment.bits = bits;
  return true;
}

// A lane's bytes of a row in a raw plane, of which `count` exist.
DEVICE u32 load_raw(const u8* from, i32 count) {
  return count > 2 ? load_halves(from) : count > 0 ? load<u16>(from) : 0;
}

// The rows of each kind of segment, one after another.
struct RawRows {
  const u8* cursor;

  DEVICE u32 next(i32 count) { return load_raw((cursor += kRow) - kRow, count); }
  DEVICE void refill() {}
};

struct ConstantRows {
  u32 byte;

  DEVICE u32 next(i32) { return byte * 0x01010101; }
  DEVICE void refill() {}
};

struct CodedRows {
  Decoder decoder;
  const u32* table;

  DEVICE u32 next(i32 count) {
    u32 bytes = 0;
#pragma unroll
    for (i32 i = 0; i < 4; ++i) {
      const u32 entry = table[decoder.slot()];
      bytes = __byte_perm(bytes, entry, 0x4321);
      decoder.advance(entry, i < count);
    }
    return bytes;
  }

  DEVICE void refill() { decoder.refill(); }
};

// Where a stretch's values go, and where all their planes but the top one are.
template <class Word>
struct Destination {
  Word* values;
  u32 size, rotation;
  const u8* const* low_planes;
};

template <class Word, class Rows>
DEVICE void merge_rows(Rows& top, const Destination<Word>& to) {
  constexpr u32 kWidth = sizeof(Word), kRows = kWidth <= 4 ? 4 : 2;
  const u8* low_planes[kWidth];
#pragma unroll
  for (u32 plane = 0; plane + 1 < kWidth; ++plane)
    low_planes[plane] = in_global_memory(to.low_planes[plane]) + 4 * lane();
  Word* values = to.values + 4 * lane();

  const u32 whole = whole_part(to.values, to.size, kRows * kRow);
  for (u32 position = 0; position < whole; position += kRows * kRow) {
    // The halves are joined late, so that nothing waits for them while the top plane is decoded.
    u32 halves[kRows][kWidth][2], planes[kRows][kWidth];
#pragma unroll
    for (u32 row = 0; row < kRows; ++row)
#pragma unroll
      for (u32 plane = 0; plane + 1 < kWidth; ++plane)
#pragma unroll
        for (u32 half = 0; half < 2; ++half)
          halves[row][plane][half] =
              load<u16>(low_planes[plane] + position + row * kRow + 2 * half);
#pragma unroll
    for (u32 row = 0; row < kRows; ++row) {
      planes[row][kWidth - 1] = top.next(4);
      if (4 * (row + 1) % kStepsPerPiece == 0) top.refill();
    }
#pragma unroll
    for (u32 row = 0; row < kRows; ++row) {
#pragma unroll
      for (u32 plane = 0; plane + 1 < kWidth; ++plane)
        planes[row][plane] = __byte_perm(halves[row][plane][0], halves[row][plane][1], 0x5410);
      store(values + position + row * kRow,
            Four<Word>::from_planes(planes[row]).rotated_right(to.rotation));
    }
  }

  for (u32 position = whole; position < to.size; position += kRow) {
    const i32 count = to.size - position - 4 * lane();
    u32 planes[kWidth];
#pragma unroll
    for (u32 plane = 0; plane + 1 < kWidth; ++plane)
      planes[plane] = load_raw(low_planes[plane] + position, count);
    planes[kWidth - 1] = top.next(count);
    top.refill();
    Four<Word>::from_planes(planes).rotated_right(to.rotation).store_some(values + position, count);
  }
}

// The segment is sound if every lane returns true.
template <class Word>
DEVICE bool decode_segment(const Segment& segment, const u32* table, Window& window,
                           const Destination<Word>& to) {
  if (segment.stored == raw_bytes(to.size)) {
    RawRows rows{in_global_memory(segment.bytes) + 4 * lane()};
    merge_rows(rows, to);
    return true;
  }
  if (segment.stored == kConstantBytes) {
    ConstantRows rows{segment.bytes[0]};
    merge_rows(rows, to);
    return true;
  }
  if (segment.bits == 0 || segment.stored < kStateBytes || segment.stored > to.size) return false;
  CodedRows rows{Decoder(window, segment.bytes, segment.stored, segment.bits), table};
  merge_rows(rows, to);
  return rows.decoder.ended_soundly();
}

template <class Word>
DEVICE bool decode_bundle(const Item& item, u32 first, u32 bundle_size) {
  constexpr u32 kWidth = sizeof(Word);
  __shared__ u32 table[1 << 12];
  __shared__ Window windows[kTeams];
  __shared__ const u8* low_planes[kTeams][kWidth];
  const Scratch scratch{item, kWidth};
  if (scratch.starts()[0] == kNowhere) return false;
  const u32 stretch = first + whole_team();
  const bool busy = stretch < lesser(first + bundle_size, item.stretches());
  const u32 size = busy ? item.size_of(stretch) : 0;
  bool sound = true;
  Segment segment;

#pragma unroll 1
  for (u32 plane = 0; plane + 1 < kWidth; ++plane) {
    if (!open_chunk(scratch, plane, first, table, segment)) return false;
    if (busy && segment.stored != raw_bytes(size)) {
      u8* room = scratch.room(plane, stretch);
      sound &= decode_segment<u8>(segment, table, windows[team()], {room, size, 0, nullptr});
      segment.bytes = room;
    }
    if (lane() == 0) low_planes[team()][plane] = segment.bytes;
    sync_team();
  }
  if (!open_chunk(scratch, kWidth - 1, first, table, segment)) return false;
  if (!busy) return true;
  const Destination<Word> to{item.values_of<Word>(stretch), size, item.rotation,
                             low_planes[team()]};
  return decode_segment(segment, table, windows[team()], to) && sound;
}

KERNEL(kVariant == 1 ? 5 : kVariant == 2 ? 4 : 2)
decode(const Item* items, u32 item_count, u32 bundle_size, bool* sound) {
  const Item& item = find_item(items, item_count, &Item::first_bundle, blockIdx.x);
  const u32 first = (blockIdx.x - item.first_bundle) * bundle_size;
  if (!decode_bundle<WordOfWidth<kVariant>>(item, first, bundle_size)) sound[item.index] = false;
}
