// The spline encoder's kernels, which write the bytes of core/spline/cpu/encode.cpp.
//
// After the passes, a tile's codes and symbols lie as on the CPU. A team then codes each segment
// backwards into a room of its own, which reuses the memory of the lattices. Last, once the host
// has made space for them, the header and the segments are packed.

#include "spline/gpu/pass_encoder.hpp"

namespace spline {

// Marks in an EncodingEntry's fields, between its bias and its count of other slots.
constexpr u32 kHasRaw = 1 << 17, kIsRare = 1 << 18;

template <class Real>
DEVICE EncoderState<Real>& state_of(const TileTask& task) {
  static_assert(sizeof(EncoderState<Real>) <= 144 << 10, "gpu/spline.py must allow for the state");
  return *task.part<EncoderState<Real>>(kState);
}

// The words of each segment follow the state.
DEVICE u32* segment_words(const TileTask& task) { return task.part<u32>(kState) + (144 << 10) / 4; }

struct OutputBuffer {
  u16* words;
  u32 size;
};

// A segment takes its states, and for each code at most its width in raw bits and 20 bits more.
template <class Real>
DEVICE OutputBuffer output_buffer_of(const TileTask& task, const Schedule& schedule,
                                     Index segment) {
  const u32 size = (schedule.longest_segment() * (sizeof(Real) + 3) + kStateBytes) / 2;
  return {task.part<u16>(kLattices) + u64{size} * segment, size};
}

template <class Value>
DEVICE void encode_coarse(const TileTask& task, int fine_passes) {
  __shared__ PassContext current;
  const Schedule& schedule = state_of<RealOf<Value>>(task).schedule;
  const ThreadGroup block = thread_group_of(1);
  plan_tile<Value>(task);
  for (int left = schedule.pass_count - 1; left >= fine_passes; --left) {
    current.open(task, schedule, left);
    const PassEncoder<Value> encoder(current);
    encoder.fit_weights();
    encoder.quantise_black(block);
    encoder.fit_neighbour_weights();
    encoder.quantise_white(block);
    __syncthreads();
    encoder.choose_symbols(block);
  }
}

template <class Real>
DEVICE void count_symbols(const TileTask& task, ThreadGroup group) {
  __shared__ u32 counts[kSymbols];
  auto& state = state_of<Real>(task);
  clear_together(counts);
  for (int p = 0; p < state.schedule.pass_count; ++p) {
    const Pass& pass = state.schedule.passes[p];
    const u32* symbols = task.part<u32>(kSymbolsPart) + pass.first_cell;
    const u32 stride = counting_stride(pass), cells = pass.cells;
#pragma unroll 4
    for (u32 cell = group.team() * stride * kStepCodes + lane(); cell < cells;
         cell += group.threads * stride) {
      const u32 both = symbols[cell];
      atomicAdd(&counts[both & 0xFFFF], stride);
      atomicAdd(&counts[both >> 16], stride);
    }
  }
  __syncthreads();
  for (u32 symbol = threadIdx.x; symbol < kSymbols; symbol += kThreads)
    if (counts[symbol]) atomicAdd(&state.counts[symbol], counts[symbol]);
}

// Also writes the header.
template <class Real>
DEVICE void make_tables(const TileTask& task) {
  __shared__ StreamHeader<Real> header;
  __shared__ Starts starts;
  auto& state = state_of<Real>(task);
  clear_together(header.tables);
  copy_together(state.schedule, header.schedule);
  const int context = lane() * kTeams + team(), p = threadIdx.x / 2, colour = threadIdx.x % 2;
  if (p < header.schedule.pass_count) {
    Pass& pass = header.schedule.passes[p];
    pass.levels[colour] = level_of(state.log_sizes[p][colour], pass.cells);
  }
  if (context < kContexts)
    header.tables[context].fit(state.counts + context * kMostTokens, token_count<Real>());
  __syncthreads();
  int count = kContexts;
  while (count > 1 && header.tables[count - 1].length == 0) --count;
  starts.fill(header.tables, count);
  if (threadIdx.x == 0) {
    header.step = state.step;
    header.origin = state.origin;
    header.table_count = count;
    state.header_size = u32(header.transfer(BitWriter(state.header)));
  }
  if (team() == 0) return;
  for (u32 symbol = threadIdx.x - kLanes; symbol < kSymbols; symbol += kThreads - kLanes) {
    const u16* own = starts.of[lesser<int>(symbol / kMostTokens, count - 1)];
    const u32 token = symbol % kMostTokens,
              coded = own[token + 1] > own[token] ? token : kRareToken;
    EncodingEntry entry =
        encoding_entry({own[coded], u32(own[coded + 1] - own[coded])}, kPrecision);
    entry.fields |= (coded >= kRareToken ? kHasRaw : 0) | (coded == kRareToken ? kIsRare : 0);
    state.entries[symbol] = entry;
  }
}

// One team's rANS, writing backwards.
class SegmentWriter {
 public:
  DEVICE SegmentWriter(u16* buffer, u32 words) : room_(buffer), start_(words) {}

  DEVICE void put(EncodingEntry entry) {
    const u32 others = entry.fields >> 20;
    flush(state_ >= (1u << 31) - (others << (31 - kPrecision)));
    const u32 quotient = __umulhi(state_, entry.reciprocal) >> entry.fields % 32;
    state_ += quotient * others + (entry.fields >> 5 & 0xFFF);
  }

  // Up to 15 raw bits a lane.
  DEVICE void put_bits(u32 value, u32 count) {
    flush(state_ >> (31 - count) != 0);
    state_ = state_ << count | value;
  }

  DEVICE void put_word(bool wanted, u32 word) {
    const u32 votes = team_ballot(wanted);
    // Found by every lane, so that the store needs no branch.
    const u32 place = opaque(start_ - __popc(votes >> lane()));
    if (wanted) room_[place] = u16(word);
    start_ -= __popc(votes);
  }

  // Returns where the segment starts in its room.
  DEVICE u32 finish() {
    start_ -= kStateBytes / 2;
    store_halves(reinterpret_cast<u8*>(room_ + start_) + 4 * lane(), state_);
    return start_;
  }

 private:
  DEVICE void flush(bool full) {
    put_word(full, state_);
    state_ = full ? state_ >> 16 : state_;
  }

  u16* room_;
  u32 start_, state_ = kLowestState;
};

// The steps of one segment in one run, last to first. A batch's symbols are loaded two batches
// ahead, and its entries and large codes one, so that the states never wait for memory.
template <class Value>
class RunEncoder {
  using Real = RealOf<Value>;
  using Word = WordOf<Real>;
  static constexpr int kBatch = 8;
  static constexpr u32 kIdle = ~0u;

  struct Item {
    u32 token;
    EncodingEntry entry;
    Real code;
  };

 public:
  DEVICE RunEncoder(const TileTask& task, const Pass& pass, int colour, Schedule::Share share)
      : task_(task),
        pass_(pass),
        colour_(colour),
        begin_(share.begin),
        end_(share.end),
        cells_(pass.cells),
        symbols_(task.part<u16>(kSymbolsPart) + 2 * i64{pass.first_cell} + colour),
        codes_(task.part<Real>(kCodes) + pass.run_start(colour)),
        entries_(state_of<Real>(task).entries) {}

  DEVICE void encode(SegmentWriter& writer) const {
    u32 symbols[kBatch];
    Item next[kBatch], items[kBatch];
    Index cell = end_ - kStepCodes + lane();
#pragma unroll
    for (int k = 0; k < kBatch; ++k) symbols[k] = symbol_at(cell - k * kStepCodes);
    advance(cell, symbols, next);
    for (; cell >= begin_; cell -= kBatch * kStepCodes) {
#pragma unroll
      for (int k = 0; k < kBatch; ++k) items[k] = next[k];
      advance(cell - kBatch * kStepCodes, symbols, next);
#pragma unroll
      for (int k = 0; k < kBatch; ++k) {
        if (team_ballot(items[k].entry.fields & kHasRaw))
          put_raw(writer, items[k], cell - k * kStepCodes);
        writer.put(items[k].entry);
      }
    }
  }

 private:
  DEVICE u32 symbol_at(Index cell) const {
    return begin_ <= cell && cell < cells_ ? symbols_[2 * cell] : kIdle;
  }

  // Turns the symbols of the batch at `cell` into items, and loads those of the batch after.
  DEVICE void advance(Index cell, u32 (&symbols)[kBatch], Item (&items)[kBatch]) const {
#pragma unroll
    for (int k = 0; k < kBatch; ++k) {
      const bool idle = symbols[k] == kIdle;
      items[k].token = idle ? kZeroToken : symbols[k] & 0xFF;
      items[k].entry = idle ? EncodingEntry{} : entries_[symbols[k]];
      items[k].code = items[k].token > kEscapeToken ? codes_[cell - k * kStepCodes] : 0;
    }
#pragma unroll
    for (int k = 0; k < kBatch; ++k) symbols[k] = symbol_at(cell - (kBatch + k) * kStepCodes);
  }

  __device__ __attribute__((noinline)) static Word exact_bits(const TileTask& task,
                                                              const Pass& pass, Index cell,
                                                              int colour) {
    return tile_of<Value>(task).exact_bits(pass, cell, colour);
  }

  DEVICE void put_raw(SegmentWriter& writer, const Item& item, Index cell) const {
    const bool is_rare = item.entry.fields & kIsRare, is_large = item.token > kEscapeToken;
    const u32 large_count = large_raw_count(greater(item.token, kFirstLargeToken));
    Word raw = large_raw_bits<Real>(bits_of(item.code), Word{large_count});
    if (!team_ballot(is_rare | needs_slow_way(item.token)))
      return writer.put_bits(u32(raw), is_large ? large_count : 0);
    const u32 count = raw_count<Real>(item.token);
    if (item.token == kEscapeToken) raw = exact_bits(task_, pass_, cell, colour_);
#pragma unroll 1
    for (u32 word = sizeof(Real) / 2; word-- > 0;)
      writer.put_word(word < count / 16, u32(raw >> 16 * word));
    writer.put_bits(count % 16 ? u32(raw >> (count & 48)) : 0, count % 16);
    writer.put_bits(is_rare ? item.token : 0, is_rare ? 8 : 0);
  }

  const TileTask& task_;
  const Pass& pass_;
  int colour_;
  Index begin_, end_, cells_;
  const u16* symbols_;
  const Real* codes_;
  const EncodingEntry* entries_;
};

// Adds the stream's size to `size`.
template <class Value>
DEVICE void encode_segment(const TileTask& task, Index segment, u64& size) {
  using Real = RealOf<Value>;
  __shared__ Schedule schedule;
  copy_together(state_of<Real>(task).schedule, schedule);
  if (segment >= schedule.segments) return;
  const OutputBuffer buffer = output_buffer_of<Real>(task, schedule, segment);
  SegmentWriter writer(buffer.words, buffer.size);
  for (int run = 2 * schedule.pass_count - 1; run >= 0; --run) {
    const Pass& pass = schedule.passes[run / 2];
    const Schedule::Share share = schedule.share(pass, segment);
    if (share.begin < share.end) RunEncoder<Value>(task, pass, run % 2, share).encode(writer);
  }
  const u32 words = buffer.size - writer.finish();
  if (lane() > 0) return;
  segment_words(task)[segment] = words;
  atomicAdd(&size, 2 * u64{words} + (segment > 0 ? 4 : state_of<Real>(task).header_size));
}

template <class Real>
DEVICE void pack_segment(const TileTask& task, Index segment, u16* stream) {
  const auto& state = state_of<Real>(task);
  const Schedule& schedule = state.schedule;
  if (segment >= schedule.segments) return;
  u64 earlier = 0;
  for (Index other = threadIdx.x; other < segment; other += kThreads)
    earlier += segment_words(task)[other];
  const u32 words = segment_words(task)[segment], header_words = state.header_size / 2;
  const auto copy = [](const u16* __restrict__ from, u32 count, u16* __restrict__ to) {
#pragma unroll 8
    for (u32 i = threadIdx.x; i < count; i += kThreads) to[i] = from[i];
  };
  u16* sizes = stream + header_words;
  const OutputBuffer buffer = output_buffer_of<Real>(task, schedule, segment);
  copy(buffer.words + (buffer.size - words), words,
       sizes + 2 * (schedule.segments - 1) + block_sums(earlier).total);
  if (segment == 0) copy(reinterpret_cast<const u16*>(state.header), header_words, stream);
  if (threadIdx.x == 0 && segment + 1 < schedule.segments)
    store_halves(reinterpret_cast<u8*>(sizes + 2 * segment), words);
}

}  // namespace spline

using namespace spline;
using Element = ELEMENT;
using ElementReal = RealOf<Element>;

template <class Step>
DEVICE void in_fine_pass(const TileTask& task, u32 left, Step step) {
  __shared__ PassContext current;
  if (current.open(task, state_of<ElementReal>(task).schedule, left))
    step(PassEncoder<Element>(current));
}

// Each kernel takes the table of tasks, and the blocks that each task has.

KERNEL(1) coarse(const TileTask* tasks, u32, u32 fine_passes, u64* sizes) {
  if (threadIdx.x == 0) sizes[blockIdx.x] = 0;
  encode_coarse<Element>(tasks[blockIdx.x], fine_passes);
}

KERNEL(1) fit_weights(const TileTask* tasks, u32, u32 left) {
  in_fine_pass(tasks[blockIdx.x], left, [](PassEncoder<Element> pass) { pass.fit_weights(); });
}

KERNEL(4) quantise_black(const TileTask* tasks, u32 blocks, u32 left) {
  in_fine_pass(tasks[blockIdx.x / blocks], left,
               [=](PassEncoder<Element> pass) { pass.quantise_black(thread_group_of(blocks)); });
}

KERNEL(1) fit_neighbour_weights(const TileTask* tasks, u32, u32 left) {
  in_fine_pass(tasks[blockIdx.x], left,
               [](PassEncoder<Element> pass) { pass.fit_neighbour_weights(); });
}

KERNEL(4) quantise_white(const TileTask* tasks, u32 blocks, u32 left) {
  in_fine_pass(tasks[blockIdx.x / blocks], left,
               [=](PassEncoder<Element> pass) { pass.quantise_white(thread_group_of(blocks)); });
}

KERNEL(5) choose_symbols(const TileTask* tasks, u32 blocks, u32 left) {
  in_fine_pass(tasks[blockIdx.x / blocks], left,
               [=](PassEncoder<Element> pass) { pass.choose_symbols(thread_group_of(blocks)); });
}

KERNEL(4) count(const TileTask* tasks, u32 blocks) {
  count_symbols<ElementReal>(tasks[blockIdx.x / blocks], thread_group_of(blocks));
}

KERNEL(1) tables(const TileTask* tasks, u32) { make_tables<ElementReal>(tasks[blockIdx.x]); }

KERNEL(1) code(const TileTask* tasks, u32 blocks, u64* sizes) {
  const u32 task = blockIdx.x / blocks;
  encode_segment<Element>(tasks[task], thread_group_of(blocks).team(), sizes[task]);
}

KERNEL(4) pack(const TileTask* tasks, u32 blocks, u16* const* streams) {
  const u32 task = blockIdx.x / blocks;
  pack_segment<ElementReal>(tasks[task], blockIdx.x % blocks, streams[task]);
}
