// Encodes a batch of arrays in four launches.
//
//   count   a block per stretch: counts the bytes of each plane, and drafts the low planes
//   code    a block per bundle and plane: fits the chunk's table; each team codes a run
//   place   a block per item: adds up the sizes
//   pack    a block per segment: copies it to its place in the stream
//
// To draft is to write a plane to where it belongs if it and all before it stay raw. The low planes
// of floats mostly do, and then pack need not read the values a third time.
#include "rans/gpu/lanes.hpp"
#include "rans/gpu/layout.hpp"

// An item's scratch memory: a note per chunk, 256 counts per segment, and room for every run.
struct Scratch {
  const Item& item;
  u32 width;

  DEVICE ChunkNote* notes() const {
    return reinterpret_cast<ChunkNote*>(in_global_memory(item.scratch));
  }

  DEVICE ChunkNote& note(u32 plane, u32 stretch) const {
    return notes()[item.chunk_of(plane, stretch)];
  }

  DEVICE u16* counts(u32 plane, u32 stretch) const {
    return reinterpret_cast<u16*>(&note(width, 0)) +
           256 * (u64(plane) * item.stretches() + stretch);
  }

  DEVICE u8* room(u32 plane, u32 stretch) const {
    return reinterpret_cast<u8*>(counts(width, 0)) + plane * round_up(item.count, sizeof(Quad)) +
           item.start_of(stretch);
  }

  DEVICE u32 capacity(u32 stretch) const { return round_up(item.size_of(stretch), sizeof(Quad)); }
};

DEVICE u64 draft_offset(const Item& item, u32 width, u32 plane, u32 stretch) {
  const u32 sizes_before =
      stretch - stretch % kSegmentsPerChunk + item.segments_in_chunk_of(stretch);
  return 4 * width * item.chunks_per_plane() +
         plane * (2 * item.stretches() + raw_bytes(item.count)) + 2 * sizes_before +
         item.start_of(stretch);
}

// Stores the first `count` of four bytes, padded to an even number.
DEVICE void store_raw(u8* to, u32 bytes, i32 count) {
  if (count > 2) return store_halves(to, bytes);
  store<u16>(to, bytes);
}

// The block's threads share out a stretch: visit(rotated values, position, how many are there).
// The shares are cut to suit a plane that is being written to `raw`.
template <class Word, class Visit>
DEVICE void for_each_four(const Item& item, u32 stretch, const u8* raw, Visit visit) {
  constexpr u32 kStride = 4 * kThreads, kLoads = sizeof(Word) == 1 ? 16 : 32 / sizeof(Word);
  const Word* values = item.values_of<Word>(stretch);
  const u32 size = item.size_of(stretch), rotation = item.rotation;
  const u32 whole = whole_part(values, size, kLoads * kStride);
  u32 position = 4 * (threadIdx.x + bytes_to_line(raw) / 4) % kStride;
  for (; position < whole; position += kLoads * kStride) {
    Four<Word> fours[kLoads];
#pragma unroll
    for (u32 i = 0; i < kLoads; ++i) fours[i] = load<Four<Word>>(values + position + i * kStride);
#pragma unroll
    for (u32 i = 0; i < kLoads; ++i)
      visit(fours[i].rotated_left(rotation), position + i * kStride, 4);
  }
  for (; position < size; position += kStride) {
    const i32 count = size - position;
    visit(Four<Word>::load_some(values + position, count).rotated_left(rotation), position, count);
  }
}

// Each bank of shared memory holds a histogram, of plane bank % width. The lanes of a team take the
// planes in different orders, so that no two ever meet in a bank.
KERNEL(4) count(const Item* items, u32 item_count, u32 drafting) {
  using Word = WordOfWidth<kVariant>;
  constexpr u32 kWidth = sizeof(Word);
  __shared__ u32 histograms[256][kLanes];
  for (u32 symbol = team(); symbol < 256; symbol += kTeams) histograms[symbol][lane()] = 0;
  __syncthreads();

  const Item& item = find_item(items, item_count, &Item::first_stretch, blockIdx.x);
  const u32 stretch = blockIdx.x - item.first_stretch, size = item.size_of(stretch);
  u8* drafts[kWidth] = {};
#pragma unroll
  for (u32 plane = 0; plane + 1 < kWidth; ++plane)
    if (drafting) drafts[plane] = item.bare_stream() + draft_offset(item, kWidth, plane, stretch);

  for_each_four<Word>(item, stretch, drafts[0], [&](Four<Word> four, u32 position, i32 count) {
#pragma unroll
    for (u32 turn = 0; turn < kWidth; ++turn) {
      const u32 bank = lane() ^ turn, bytes = four.plane(bank % kWidth);
      const SharedAddress counters = shared_address(&histograms[0][bank]);
#pragma unroll
      for (i32 i = 0; i < 4; ++i)
        if (i < count)
          atomicAdd(&shared<u32>(row_for_byte(counters, sizeof histograms[0], bytes, i)), 1u);
      if (drafting && turn + 1 < kWidth)
        store_raw(in_global_memory(drafts[turn]) + position, four.plane(turn), count);
    }
  });
  __syncthreads();

  const Scratch scratch{item, kWidth};
  const u32 symbol = threadIdx.x, segment = stretch % kSegmentsPerChunk;
  for (u32 plane = 0; plane < kWidth; ++plane) {
    u32 count = 0;
#pragma unroll
    for (u32 i = 0; i < kLanes / kWidth; ++i)
      count += histograms[symbol][(plane + kWidth * (symbol + i)) % kLanes];
    const bool constant = count == size && size > kConstantBytes;
    ChunkNote& note = scratch.note(plane, stretch);
    scratch.counts(plane, stretch)[symbol] = constant ? 0 : count;
    if (symbol == 0) note.stored_words[segment] = raw_bytes(size) / 2;
    __syncthreads();
    if (constant) {
      note.stored_words[segment] = kConstantBytes / 2;
      note.constants[segment] = symbol;
    }
  }
}

// A copy of the table for each lane of half a team: 8-byte loads then never meet in a bank.
constexpr u32 kCopies = 16;
using EncodingTable = EncodingEntry[256][kCopies];

// Fits the table of the chunk that holds a stretch. Returns its number of symbols, or 0 where there
// is nothing to code or the bytes are too even.
DEVICE u32 fit_table(const Scratch& scratch, u32 plane, u32 stretch, u32 bits,
                     EncodingTable& table) {
  const u32 symbol = threadIdx.x, segment = stretch % kSegmentsPerChunk;
  const u32 segments = scratch.item.segments_in_chunk_of(stretch);
  const u16* counts = scratch.counts(plane, stretch - segment) + symbol;
  u32 count = 0;
#pragma unroll
  for (u32 i = 0; i < kSegmentsPerChunk; ++i)
    if (i < segments) count += counts[256 * i];
  const u32 weight =
      rans::weight_of(block_sums(count).total > 1 << 18 ? ceil_div(count, 4) : count);
  const u64 value = rans::weight_value(weight), sum = block_sums(u32(value)).total;
  if (16 * 256 * block_sums(value * value).total <= 17 * sum * sum) return 0;

  const Slots slots = share_slots(value, bits);
  const EncodingEntry entry = encoding_entry(slots, bits);
#pragma unroll
  for (u32 i = 0; i < kCopies; ++i) table[symbol][(symbol + i) % kCopies] = entry;
  const u32 symbols = block_sums(u32(slots.start < 1u << bits)).total;
  if (segment == 0) {
    ChunkNote& note = scratch.note(plane, stretch);
    note.weights[symbol] = weight;
    if (symbol == 0) note.symbols = symbols;
  }
  return symbols;
}

template <class Word>
DEVICE void code_segment(Encoder& encoder, const Item& item, u32 plane, u32 stretch,
                         EncodingTable& table) {
  constexpr u32 kRows = 4;
  const SharedAddress entries = shared_address(&table[0][lane() % kCopies]);
  const Word* values = item.values_of<Word>(stretch);
  const u32 size = item.size_of(stretch), rotation = item.rotation;
  const u32 whole = whole_part(values, size, kRows * kRow);
  values += 4 * lane();
  const auto code_row = [&](u32 bytes, i32 count) {
    EncodingEntry found[4];
#pragma unroll
    for (i32 i = 0; i < 4; ++i)
      found[i] = i < count ? shared<EncodingEntry>(row_for_byte(entries, sizeof table[0], bytes, i))
                           : EncodingEntry{};
    encoder.put(found);
  };

  for (u32 position = round_up(size, kRow); position > whole;) {
    position -= kRow;
    const i32 count = size - position - 4 * lane();
    code_row(Four<Word>::load_some(values + position, count).rotated_plane(rotation, plane), count);
    encoder.make_room();
  }

  // Each batch of rows is on its way from memory while the one after it is coded.
  Four<Word> ahead[kRows];
  const auto fetch_before = [&](u32 end) {
    if (end == 0) return;
#pragma unroll
    for (u32 row = 0; row < kRows; ++row)
      ahead[row] = load<Four<Word>>(values + end - kRow * (row + 1));
  };
  fetch_before(whole);
  for (u32 end = whole; end > 0;) {
    u32 rows[kRows];
#pragma unroll
    for (u32 row = 0; row < kRows; ++row) rows[row] = ahead[row].rotated_plane(rotation, plane);
    fetch_before(end -= kRows * kRow);
#pragma unroll
    for (u32 row = 0; row < kRows; ++row) {
      code_row(rows[row], 4);
      if (4 * (row + 1) % kStepsPerPiece == 0) encoder.make_room();
    }
  }
}

KERNEL(kVariant < 8 ? 4 : 3) code(const Item* items, u32 item_count, u32 bundle_size, u32 bits) {
  using Word = WordOfWidth<kVariant>;
  constexpr u32 kWidth = sizeof(Word);
  __shared__ EncodingTable table;
  __shared__ Window windows[kTeams];
  // The top plane starts first, since the others mostly turn out to need no coding.
  const u32 bundles = gridDim.x / kWidth, bundle = blockIdx.x % bundles;
  const u32 plane = kWidth - 1 - blockIdx.x / bundles;
  const Item& item = find_item(items, item_count, &Item::first_bundle, bundle);
  const Scratch scratch{item, kWidth};
  const u32 first = (bundle - item.first_bundle) * bundle_size, stretch = first + whole_team();
  const u32 symbols = fit_table(scratch, plane, first, bits, table);
  if (symbols == 0 || stretch >= lesser(first + bundle_size, item.stretches())) return;

  u16& stored_words = scratch.note(plane, stretch).stored_words[stretch % kSegmentsPerChunk];
  if (2 * stored_words == kConstantBytes) return;
  Encoder encoder(windows[team()], scratch.room(plane, stretch), scratch.capacity(stretch), bits);
  code_segment<Word>(encoder, item, plane, stretch, table);
  const u32 coded = scratch.capacity(stretch) - encoder.finish();
  if (lane() == 0 && coded + table_bytes(symbols) < raw_bytes(item.size_of(stretch)))
    stored_words = coded / 2;
}

// Drops the table of a chunk of `bytes` if no segment uses it, and returns the chunk's size.
DEVICE u32 settle_chunk(ChunkNote& note, i32 bytes, i32 each) {
  const ChunkNote copy = note;
  u32 size = 0;
  bool any_coded = false;
#pragma unroll
  for (u32 segment = 0; segment < kSegmentsPerChunk; ++segment, bytes -= each) {
    const u32 stored = 2 * copy.stored_words[segment];
    size += bytes > 0 ? 2 + stored : 0;
    any_coded |= (stored != kConstantBytes) & (i32(stored) < lesser(bytes, each));
  }
  if (!any_coded) note.symbols = 0;
  return note.size = any_coded ? size + table_bytes(copy.symbols) : size;
}

// Writes the size of each item's stream, with its head, to sizes[item.index].
KERNEL(1) place(const Item* items, u32 width, i64* sizes) {
  const Item item = items[blockIdx.x];
  ChunkNote* notes = Scratch{item, width}.notes();
  const u32 chunks = width * item.chunks_per_plane();
  u64 end = 4 * chunks;
  for (u32 chunk = threadIdx.x; chunk < round_up(chunks, kThreads); chunk += kThreads) {
    const u64 start = item.start_of(chunk % item.chunks_per_plane() * kSegmentsPerChunk);
    const u64 bytes = lesser<u64>(kSegmentsPerChunk * item.segment(), item.count - start);
    const Sums<u32> sums =
        block_sums(chunk < chunks ? settle_chunk(notes[chunk], bytes, item.segment()) : 0);
    if (chunk < chunks) notes[chunk].offset = end + sums.before;
    end += sums.total;
  }
  if (threadIdx.x == 0) sizes[item.index] = item.head_size + end;
}

DEVICE void write_table(const ChunkNote& note, u32 bits, u8* table) {
  if (threadIdx.x == 0) store<u16>(table, bits | (note.symbols - 1) << 8);
  if (threadIdx.x < raw_bytes(note.symbols)) table[2 + threadIdx.x] = note.weights[threadIdx.x];
}

// The blocks after the last segment's write the heads.
KERNEL(4) pack(const Item* items, u32 item_count, u32 bits, u32 drafted) {
  using Word = WordOfWidth<kVariant>;
  constexpr u32 kWidth = sizeof(Word);
  if (const u32 segments = gridDim.x - item_count; blockIdx.x >= segments) {
    const Item& item = items[blockIdx.x - segments];
    for (u32 i = threadIdx.x; i < item.head_size; i += kThreads) item.stream[i] = item.head()[i];
    return;
  }
  const Item& item = find_item(items, item_count, &Item::first_stretch, blockIdx.x / kWidth);
  const Scratch scratch{item, kWidth};
  const u32 stretch = blockIdx.x / kWidth - item.first_stretch, plane = blockIdx.x % kWidth;
  const u32 segment = stretch % kSegmentsPerChunk;
  const ChunkNote& note = scratch.note(plane, stretch);
  const u32 stored = 2 * note.stored_words[segment];
  const u64 offset = note.offset + 2 * item.segments_in_chunk_of(stretch) +
                     2 * team_sums<u32>(lane() < segment ? note.stored_words[lane()] : 0).total;
  u8 *stream = item.bare_stream(), *chunk = stream + note.offset, *to = stream + offset;

  if (threadIdx.x == 0) store<u16>(chunk + 2 * segment, stored / 2);
  if (segment == 0) {
    if (threadIdx.x == 0) store_halves(stream + 4 * item.chunk_of(plane, stretch), note.size);
    if (note.symbols) write_table(note, bits, chunk + note.size - table_bytes(note.symbols));
  }
  if (stored == raw_bytes(item.size_of(stretch))) {
    if (drafted && plane + 1 < kWidth && offset == draft_offset(item, kWidth, plane, stretch))
      return;
    for_each_four<Word>(item, stretch, to, [&](Four<Word> four, u32 position, i32 count) {
      store_raw(to + position, four.plane(plane), count);
    });
  } else if (stored == kConstantBytes) {
    if (threadIdx.x == 0) store<u16>(to, note.constants[segment]);
  } else {
    copy_run(scratch.room(plane, stretch) + scratch.capacity(stretch) - stored, stored, to);
  }
}
