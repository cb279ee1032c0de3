// The order-0 rANS coder for bytes and byte planes. docs/rans-stream.md specifies the stream.
//
// Values are taken in blocks, and each byte plane of a block is a chunk with one table. A chunk
// is up to 16 independent segments. In a segment, lane l owns bytes 4l to 4l + 3 of each
// row of 128, so that a GPU thread moves whole words.
#include "rans/cpu/rans.hpp"

#include <iterator>

#include "common/memory.hpp"
#include "rans/cpu/lanes.hpp"
#include "tile/types.hpp"

namespace rans::ISA {
namespace {

constexpr size_t kRow = 4 * kLanes;
constexpr size_t kLongestSegment = 1 << kUsualSegmentBits;
constexpr size_t kConstantBytes = 2;

constexpr size_t raw_bytes(size_t symbols) { return round_up(symbols, 2); }

struct Table {
  int bits;
  int symbols;
  u8 weights[256];
  u32 frequencies[256];

  size_t bytes() const { return round_up(2 + symbols, 2); }

  bool normalise() {
    u32 values[256];
    for (int s = 0; s < symbols; ++s) values[s] = weight_value(weights[s]);
    return share_slots(values, symbols, bits, frequencies);
  }

  // False where there is nothing to code, or the bytes are so even that coding would not pay.
  bool fit(const u32* counts) {
    u32 total = 0;
    symbols = 0;
    for (int s = 0; s < 256; ++s) {
      total += counts[s];
      if (counts[s]) symbols = s + 1;
    }
    for (int s = 0; s < symbols; ++s)
      weights[s] = weight_of(total > 1 << 18 ? ceil_div(counts[s], 4) : counts[s]);
    u64 sum = 0, squares = 0;
    for (int s = 0; s < symbols; ++s) {
      const u64 weight = weight_value(weights[s]);
      sum += weight;
      squares += weight * weight;
    }
    return 16 * 256 * squares > 17 * sum * sum && normalise();
  }

  void write(u8* out) const {
    out[bytes() - 1] = 0;
    out[0] = bits;
    out[1] = symbols - 1;
    std::memcpy(out + 2, weights, symbols);
  }

  // It must fill the given bytes exactly.
  bool read(const u8* in, size_t size) {
    if (size < 2) return false;
    bits = in[0];
    symbols = in[1] + 1;
    if (bits < 9 || bits > 12 || size != bytes()) return false;
    std::memcpy(weights, in + 2, symbols);
    return normalise();
  }
};

struct Scratch {
  u8 plane[kSegmentsPerChunk * kLongestSegment];
  u16 words[kLongestSegment + Encoder::kSlackWords + Decoder::kSlackWords];
  u32 entries[1 << 12];
};

// Up to two bytes count as raw, which takes the same room.
bool is_constant(const u8* bytes, size_t size) {
  return size > kConstantBytes && !std::memcmp(bytes, bytes + 1, size - 1);
}

void count_bytes(const u8* bytes, size_t size, u32* counts) {
  // Separate counters keep repeats of one byte from waiting on each other.
  u32 partial[8][256 + 8] = {};
  size_t i = 0;
  for (; i + 8 <= size; i += 8)
    for (int k = 0; k < 8; ++k) ++partial[k][bytes[i + k]];
  for (; i < size; ++i) ++counts[bytes[i]];
  for (const auto& part : partial)
    for (int s = 0; s < 256; ++s) counts[s] += part[s];
}

INLINE i32xN holds_byte(int group, int step, size_t row_size) {
  return 4 * (kGroupLanes * group + kLaneIndex) + step < i32(row_size);
}

template <bool kWhole>
INLINE void encode_row(Encoder& encoder, const u8* row, size_t size, const u32* entries, int bits) {
#pragma GCC unroll 4
  for (int step = 3; step >= 0; --step) {
    const Lanes found = stage([&](int g) INLINED {
      const u32xN entry =
          collect([&](int lane) { return entries[row[sizeof(u32xN) * g + 4 * lane + step]]; });
      return kWhole ? entry : holds_byte(g, step, size) ? entry : idle_entry(bits);
    });
    encoder.put(found, bits);
  }
}

const u16* encode_segment(const u8* bytes, size_t size, const u32* entries, int bits, u16* end) {
  Encoder encoder(end);
  size_t position = size / kRow * kRow;
  if (position < size) {
    u8 row[kRow] = {};
    std::memcpy(row, bytes + position, size - position);
    encode_row<false>(encoder, row, size - position, entries, bits);
  }
  while (position) encode_row<true>(encoder, bytes + (position -= kRow), kRow, entries, bits);
  return encoder.finish();
}

template <bool kWhole>
INLINE void decode_row(Decoder& decoder, u8* row, size_t size, const u32* entries, int bits) {
  Lanes owned = {};
#pragma GCC unroll 4
  for (int step = 0; step < 4; ++step) {
    const Lanes found = look_up(entries, stage([&](int g) { return decoder.slots(g, bits); }));
    decoder.advance(found, bits,
                    [&](int g) { return kWhole ? i32xN{} - 1 : holds_byte(g, step, size); });
    owned = stage([&](int g) INLINED { return owned[g] >> 8 | found[g] << 24; });
  }
  for (int group = 0; group < kGroups; ++group) store(row + sizeof(u32xN) * group, owned[group]);
}

bool decode_segment(const u8* in, size_t in_size, u8* bytes, size_t size, int bits,
                    Scratch& scratch) {
  if (in_size < kStateBytes) return false;
  u16* end = scratch.words + in_size / 2;
  std::memcpy(scratch.words, in, in_size);
  std::fill_n(end, Decoder::kSlackWords, 0);
  Decoder decoder(scratch.words, end);
  size_t position = 0;
  for (; position + kRow <= size; position += kRow) {
    decode_row<true>(decoder, bytes + position, kRow, scratch.entries, bits);
    if (decoder.overran()) return false;
  }
  if (position < size) {
    u8 row[kRow];
    decode_row<false>(decoder, row, size - position, scratch.entries, bits);
    std::memcpy(bytes + position, row, size - position);
  }
  return decoder.ended_soundly();
}

// `each` is the length of a whole segment.
size_t encode_chunk(const u8* bytes, size_t size, size_t each, int bits, u8* out,
                    Scratch& scratch) {
  const size_t segments = ceil_div(size, each);
  const auto symbols_in = [&](size_t s) { return std::min(each, size - s * each); };
  bool constant[kSegmentsPerChunk];
  u32 counts[256] = {};
  for (size_t s = 0; s < segments; ++s) {
    constant[s] = is_constant(bytes + s * each, symbols_in(s));
    if (!constant[s]) count_bytes(bytes + s * each, symbols_in(s), counts);
  }
  Table table{bits, 0, {}, {}};
  const bool worth_coding = table.fit(counts);
  std::fill_n(scratch.entries, 256, 0);
  if (worth_coding) fill_encoding_table(table.frequencies, table.symbols, scratch.entries);

  u8* cursor = out + 2 * segments;
  bool any_coded = false;
  for (size_t s = 0; s < segments; ++s) {
    const u8* segment = bytes + s * each;
    const void* source = segment;
    size_t copied = constant[s] ? 1 : symbols_in(s);
    if (worth_coding && !constant[s]) {
      u16* end = std::end(scratch.words);
      const u16* run = encode_segment(segment, copied, scratch.entries, bits, end);
      const size_t coded = 2 * (end - run);
      if (coded + table.bytes() < raw_bytes(copied)) {
        source = run;
        copied = coded;
        any_coded = true;
      }
    }
    const size_t padded = raw_bytes(copied);
    cursor[padded - 1] = 0;
    std::memcpy(cursor, source, copied);
    store<u16>(out + 2 * s, padded / 2);
    cursor += padded;
  }
  if (!any_coded) return cursor - out;
  table.write(cursor);
  return cursor + table.bytes() - out;
}

bool decode_chunk(const u8* in, size_t in_size, u8* bytes, size_t size, size_t each,
                  Scratch& scratch) {
  const size_t segments = ceil_div(size, each);
  size_t table_offset = 2 * segments;
  if (in_size < table_offset) return false;
  for (size_t s = 0; s < segments; ++s) table_offset += 2 * load<u16>(in + 2 * s);
  if (in_size < table_offset) return false;
  Table table;
  const bool has_table = in_size > table_offset;
  if (has_table) {
    if (!table.read(in + table_offset, in_size - table_offset)) return false;
    fill_decoding_table(table.frequencies, table.symbols, scratch.entries);
  }

  const u8* cursor = in + 2 * segments;
  for (size_t s = 0; s < segments; ++s) {
    const size_t stored = 2 * load<u16>(in + 2 * s);
    const size_t symbols = std::min(each, size - s * each);
    u8* segment = bytes + s * each;
    if (stored == raw_bytes(symbols)) {
      std::memcpy(segment, cursor, symbols);
    } else if (stored == kConstantBytes) {
      std::memset(segment, cursor[0], symbols);
    } else if (!has_table || stored > raw_bytes(symbols) ||
               !decode_segment(cursor, stored, segment, symbols, table.bits, scratch)) {
      return false;
    }
    cursor += stored;
  }
  return true;
}

// Floats are rotated left by one bit, which brings the exponent into the top plane.
template <class Word>
INLINE Word rotate_left(Word word, int by) {
  constexpr int kBits = 8 * sizeof(Word);
  return Word(word << by | word >> (kBits - by) % kBits);
}

template <class Word>
void extract_plane(const u8* values, size_t count, int plane, int rotation, u8* __restrict bytes) {
  constexpr int kBits = 8 * sizeof(Word);
  const int by = (kBits + rotation - 8 * plane) % kBits;
  for (size_t i = 0; i < count; ++i)
    bytes[i] = rotate_left(load<Word>(values + i * sizeof(Word)), by);
}

template <class Word>
void insert_plane(const u8* __restrict bytes, size_t count, int plane, int rotation, u8* values) {
  constexpr int kBits = 8 * sizeof(Word);
  const int by = (kBits - rotation + 8 * plane) % kBits;
  const Word kept = plane == 0 ? 0 : ~Word{0};
  for (size_t i = 0; i < count; ++i) {
    u8* value = values + i * sizeof(Word);
    store<Word>(value, (load<Word>(value) & kept) | rotate_left<Word>(bytes[i], by));
  }
}

// A block is read while it is in the cache, so each plane grows in room of its own at first.
template <class Word>
i64 encode(const Task& task, int bits, u8* out, Scratch& scratch) {
  const size_t count = task.count, chunk = task.chunk();
  const size_t blocks = ceil_div(count, chunk);
  const auto room = [&](size_t plane) {
    return out + 4 * sizeof(Word) * blocks + plane * task.raw_plane_bytes();
  };
  size_t filled[sizeof(Word)] = {};
  for (size_t block = 0; block < blocks; ++block) {
    const size_t size = std::min(chunk, count - block * chunk);
    for (size_t plane = 0; plane < sizeof(Word); ++plane) {
      const u8* bytes = task.values + block * chunk * sizeof(Word);
      if (sizeof(Word) > 1) {
        extract_plane<Word>(bytes, size, plane, task.floats, scratch.plane);
        bytes = scratch.plane;
      }
      const size_t written =
          encode_chunk(bytes, size, task.segment(), bits, room(plane) + filled[plane], scratch);
      store<u32>(out + 4 * (plane * blocks + block), written);
      filled[plane] += written;
    }
  }
  u8* end = room(0);
  for (size_t plane = 0; plane < sizeof(Word); end += filled[plane++])
    if (end != room(plane)) std::memmove(end, room(plane), filled[plane]);
  return end - out;
}

template <class Word>
bool decode(const Task& task, Scratch& scratch) {
  const u8* const in = task.stream.data;
  const size_t in_size = task.stream.size, count = task.count, chunk = task.chunk();
  const size_t blocks = ceil_div(count, chunk);
  const auto stored_size = [&](size_t plane, size_t block) {
    return load<u32>(in + 4 * (plane * blocks + block));
  };
  size_t positions[sizeof(Word)], end = 4 * sizeof(Word) * blocks;
  if (end > in_size) return false;
  for (size_t plane = 0; plane < sizeof(Word); ++plane) {
    positions[plane] = end;
    for (size_t block = 0; block < blocks; ++block) end += stored_size(plane, block);
  }
  if (end != in_size) return false;

  for (size_t block = 0; block < blocks; ++block) {
    const size_t size = std::min(chunk, count - block * chunk);
    u8* first = task.values + block * chunk * sizeof(Word);
    for (size_t plane = 0; plane < sizeof(Word); ++plane) {
      const size_t stored = stored_size(plane, block);
      u8* bytes = sizeof(Word) > 1 ? scratch.plane : first;
      if (!decode_chunk(in + positions[plane], stored, bytes, size, task.segment(), scratch))
        return false;
      if (sizeof(Word) > 1) insert_plane<Word>(bytes, size, plane, task.floats, first);
      positions[plane] += stored;
    }
  }
  return true;
}

}  // namespace

i64 encode(const Task& task, int bits, u8* out) {
  const Buffer scratch(host_memory(), sizeof(Scratch));
  return with_word(task.width, [&](auto word) {
    return encode<decltype(word)>(task, bits, out, *scratch.data<Scratch>());
  });
}

bool decode(const Task& task) {
  const Buffer scratch(host_memory(), sizeof(Scratch));
  return with_word(task.width, [&](auto word) {
    return decode<decltype(word)>(task, *scratch.data<Scratch>());
  });
}

}  // namespace rans::ISA
