// The spline decoder's kernels, which give the values of core/spline/cpu/decode.cpp.
//
// A pass takes five steps: contexts and rANS for each colour, and then the values. A team decodes a
// segment, and leaves its states in memory between runs. A damaged header leaves a tile no passes.
// Otherwise only contexts, which are held to the tables that exist, and the places of words, which
// are held to their segment, depend on the stream.

#include "rans/gpu/lanes.hpp"
#include "spline/gpu/lattice.hpp"

namespace spline {

struct Segment {
  u32 states[kLanes];
  u64 next, end;  // In words, from the start of the stream.
};

// Finds a slot's token in two steps, from tables small enough for shared memory.
template <class Real>
struct Lookup {
  static constexpr int kGroups = (1 << kPrecision) / 16;

  u32 entry_count;
  // For 16 slots: the last entry that starts before them, and above that a bit for each that starts
  // among them.
  u32 groups[kContexts * kGroups];
  // For each token that has slots: frequency << 20 | first slot << 8 | token. The first is unused.
  u32 entries[1 + kContexts * token_count<Real>()];

  DEVICE u32 find(u32 context, u32 slot) const {
    const u32 group = groups[context * kGroups + slot / 16];
    return entries[(group & 0xFFFF) + __popc(group >> 16 << (31 - slot % 16))];
  }

  // Every thread of the block must call these two. They are also barriers.
  DEVICE void fill(const Starts& starts, int tables) {
    const u32 token = threadIdx.x;
    u32 count = 0;
    for (int context = 0; context < tables; ++context) {
      const u16* own = starts.of[context];
      const u32 start = own[token], frequency = own[token + 1] - start;
      const Sums<u32> earlier = block_sums(u32(frequency > 0));
      if (frequency > 0) entries[1 + count + earlier.before] = frequency << 20 | start << 8 | token;
      __syncthreads();
      if (threadIdx.x < kGroups)
        groups[context * kGroups + threadIdx.x] =
            group_at(count, count + earlier.total, 16 * threadIdx.x);
      count += earlier.total;
    }
    if (threadIdx.x == 0) entry_count = count;
    __syncthreads();
  }

  DEVICE void copy_to(Lookup& other, int tables) const {
#pragma unroll 8
    for (int i = threadIdx.x; i < tables * kGroups; i += kThreads) other.groups[i] = groups[i];
    for (u32 i = 1 + threadIdx.x; i <= entry_count; i += kThreads) other.entries[i] = entries[i];
    __syncthreads();
  }

 private:
  // The context's entries follow `before`, up to `last`.
  DEVICE u32 group_at(u32 before, u32 last, u32 first_slot) const {
    const auto start = [&](u32 index) { return entries[index] >> 8 & 0xFFF; };
    for (u32 stride = kMostTokens / 2; stride; stride /= 2)
      if (before + stride <= last && start(before + stride) < first_slot) before += stride;
    u32 group = before;
    while (++before <= last && start(before) < first_slot + 16)
      group |= 1 << (16 + start(before) - first_slot);
    return group;
  }
};

// The segments follow it.
template <class Real>
struct DecoderState {
  Real step;
  int table_count;
  Schedule schedule;
  Lookup<Real> lookup;
};

template <class Real>
DEVICE DecoderState<Real>& state_of(const TileTask& task) {
  static_assert(sizeof(DecoderState<Real>) <= 56 << 10, "gpu/spline.py must allow for the state");
  return *task.part<DecoderState<Real>>(kState);
}

DEVICE Segment* segments_of(const TileTask& task) {
  return reinterpret_cast<Segment*>(task.part<u8>(kState) + (56 << 10));
}

// Every thread of the block must call it. False if the sizes do not fit the stream.
DEVICE bool open_segments(const TileTask& task, Index count, u64 header_size) {
  const u64 all_words = task.number / 2;
  u64 start = header_size / 2 + 2 * u64(count - 1);
  if (task.number % 2 || start > all_words) return false;
  u64 faults = 0;
  for (Index first = 0; first < count; first += kThreads) {
    const Index index = first + threadIdx.x;
    const u64 words = index + 1 < count ? load_halves(task.second + header_size + 4 * index) : 0;
    const Sums<u64> sums = block_sums(words);
    const u64 begin = start + sums.before, end = index + 1 < count ? begin + words : all_words;
    start += sums.total;
    if (index >= count) continue;
    const bool fits = begin + kStateBytes / 2 <= end && end <= all_words;
    faults += !fits;
    Segment& segment = segments_of(task)[index];
    segment.next = begin + kStateBytes / 2;
    segment.end = end;
    for (u32 l = 0; fits && l < kLanes; ++l)
      segment.states[l] = load_halves(task.second + 2 * begin + 4 * l);
  }
  return block_sums(faults).total == 0;
}

template <class Value>
DEVICE void open_tile(const TileTask& task, bool& sound) {
  using Real = RealOf<Value>;
  __shared__ StreamHeader<Real> header;
  __shared__ Starts starts;
  __shared__ i64 header_size;
  auto& state = state_of<Real>(task);
  clear_together(header);
  if (threadIdx.x == 0) header_size = header.read(task.second, task.number, task.shape);
  __syncthreads();
  const bool opened =
      header_size >= 0 && open_segments(task, header.schedule.segments, header_size);
  if (threadIdx.x == 0) sound = opened;
  if (!opened) {
    if (threadIdx.x == 0) state.schedule.pass_count = state.schedule.segments = 0;
    return;
  }
  if (threadIdx.x == 0) {
    state.step = header.step;
    state.table_count = header.table_count;
    *task.part<Real>(kLattices + (header.schedule.pass_count + 1) % 2) = header.origin;
    *reinterpret_cast<Real*>(task.values) = clamped(header.origin, Real(task.low), Real(task.high));
  }
  copy_together(header.schedule, state.schedule);
  starts.fill(header.tables, header.table_count);
  state.lookup.fill(starts, header.table_count);
}

// One team's rANS. Its lanes hold the next 96 words, so that a state waits only for a shuffle.
class SegmentReader {
 public:
  DEVICE SegmentReader(const TileTask& task, const Segment& segment)
      : words_(in_global_memory(reinterpret_cast<const u16*>(task.second)) +
               lesser(segment.next, segment.end)),
        count_(u32(lesser<u64>(segment.end - lesser(segment.next, segment.end), 1u << 31))),
        state_(segment.states[lane()]),
        window_(fetch(0) | fetch(kLanes) << 16),
        ahead_(fetch(2 * kLanes)) {}

  DEVICE u32 slot() const { return state_ % (1 << kPrecision); }

  DEVICE void advance(u32 entry, bool active) {
    refill(
        active ? (entry >> 20) * (state_ >> kPrecision) + (slot() - (entry >> 8 & 0xFFF)) : state_,
        active);
  }

  // Up to 15 raw bits a lane.
  DEVICE u32 take_bits(u32 count) {
    const u32 value = state_ & ((1 << count) - 1);
    refill(state_ >> count, true);
    return value;
  }

  DEVICE u32 take_word(bool wanted) {
    const u32 votes = team_ballot(wanted);
    const u32 place = used_ + __popc(votes & ((1u << lane()) - 1));
    const u32 word = from_lane(window_, place % kLanes) >> place / kLanes * 16 & 0xFFFF;
    used_ += __popc(votes);
    if (used_ >= kLanes) {
      used_ -= kLanes;
      passed_ += kLanes;
      window_ = window_ >> 16 | ahead_ << 16;
      ahead_ = fetch(passed_ + 2 * kLanes);
    }
    return word;
  }

  DEVICE void save(Segment& segment) const {
    sync_team();
    segment.states[lane()] = state_;
    if (lane() == 0) segment.next += passed_ + used_;
  }

 private:
  DEVICE u32 fetch(u32 first) const { return first + lane() < count_ ? words_[first + lane()] : 0; }

  DEVICE void refill(u32 state, bool active) {
    const bool low = active && state < kLowestState;
    const u32 word = take_word(low);
    state_ = low ? state << 16 | word : state;
  }

  const u16* words_;
  u32 count_, state_, window_, ahead_;
  u32 passed_ = 0, used_ = 0;  // Words before the window, and within it.
};

// One pass of one tile, as one block sees it.
template <class Value>
class PassDecoder {
  using Real = RealOf<Value>;
  using Word = WordOf<Real>;

 public:
  DEVICE explicit PassDecoder(const PassContext& current)
      : current_(current),
        pass_(current.pass),
        state_(state_of<Real>(current.task)),
        black_(current.task.part<Real>(kCodes) + round_up(pass_.margin(), kStepCodes)),
        white_(black_ + round_up(pass_.cells + pass_.margin(), kStepCodes)),
        contexts_(current.task.part<u8>(kSymbolsPart)) {}

  DEVICE void choose_contexts(ThreadGroup group, int colour) const {
    const Expectation expectation(pass_, state_.table_count);
    float* inherited = current_.activities();
    if (colour == kBlack) clear_margins(pass_, group, black_);
    for_each_strip(pass_, group, [&](const Strip& strip) {
      const auto put = [&](Index cell, u32 context) {
        contexts_[strip.row_cell + cell] = is_padding(pass_, strip.at, cell, colour) ? 0 : context;
      };
      if (colour == kWhite) {
        const Real* black = black_ + strip.row_cell;
        return strip.for_each(
            [&](Index cell) {
              return expectation.white_context(inherited[strip.row_cell + cell], black + cell);
            },
            put);
      }
      const Inheritance inheritance(current_, strip.at);
      strip.for_each([&](Index cell) { return inheritance.of(cell); },
                     [&](Index cell, float found) {
                       inherited[strip.row_cell + cell] = found;
                       put(cell, expectation.black_context(found));
                     });
    });
  }

  DEVICE void take_run(ThreadGroup group, int colour, const Lookup<Real>& lookup) const {
    for (Index index = group.team(); index < state_.schedule.segments; index += group.teams()) {
      const Schedule::Share share = state_.schedule.share(pass_, index);
      if (share.begin == share.end) break;
      Segment& segment = segments_of(current_.task)[index];
      SegmentReader reader(current_.task, segment);
      take_share(reader, lookup, share, colour == kBlack ? black_ : white_, exact(colour));
      reader.save(segment);
    }
  }

  DEVICE void restore(ThreadGroup group) const {
    if (current_.left == 0)
      return restore_into(group, in_global_memory(reinterpret_cast<Real*>(current_.task.values)),
                          current_.task.strides);
    const Axes shape = pass_.merged();
    restore_into(group, current_.merged<Real>(), strides_of(shape, shape[kRowAxis]));
  }

 private:
  // Touched only at escapes.
  DEVICE Real* exact(int colour) const { return current_.task.part<Real>(kStash + colour); }

  // Contexts are loaded a batch of steps ahead.
  DEVICE void take_share(SegmentReader& reader, const Lookup<Real>& lookup, Schedule::Share share,
                         Real* codes, Real* exact_values) const {
    constexpr int kBatch = 8;
    const Index end = lesser(share.end, pass_.cells);

    u32 next[kBatch];
    const auto load_batch = [&](Index cell) {
#pragma unroll
      for (int k = 0; k < kBatch; ++k)
        next[k] = cell + k * kStepCodes < end ? contexts_[cell + k * kStepCodes] : 0;
    };
    load_batch(share.begin + lane());
    for (Index cell = share.begin + lane(); cell < share.end;) {
      u64 batch = 0;
#pragma unroll
      for (int k = 0; k < kBatch; ++k) batch |= u64{next[k]} << 8 * k;
      load_batch(cell + kBatch * kStepCodes);
#pragma unroll 2
      for (int k = 0; k < kBatch; ++k, cell += kStepCodes, batch >>= 8) {
        const bool active = cell < end;
        const u32 entry = lookup.find(batch & 0xFF, reader.slot());
        const u32 token = active ? entry & 0xFF : kZeroToken;
        const bool any_raw = team_ballot(token >= kRareToken);
        reader.advance(entry, active);
        const Real code =
            any_raw ? take_raw(reader, token, exact_values + cell) : small_code(token);
        if (active) codes[cell] = code;
      }
    }
  }

  DEVICE static Real small_code(u32 token) { return Real(int(token - kZeroToken)); }

  DEVICE static Real take_raw(SegmentReader& reader, u32 token, Real* exact_value) {
    if (!team_ballot(needs_slow_way(token))) {
      const bool is_large = token > kEscapeToken;
      const u32 count = is_large ? large_raw_count(token) : 0;
      const float large =
          bit_cast<float>(large_code_bits<float>(token, reader.take_bits(count), count));
      return is_large ? Real(large) : small_code(token);
    }
    const u32 told = reader.take_bits(token == kRareToken ? 8 : 0);
    if (token == kRareToken) token = lesser<u32>(told, token_count<Real>() - 1);
    const u32 count = raw_count<Real>(token);
    Word raw = Word(u64{reader.take_bits(count % 16)} << (count & 48));
#pragma unroll 1
    for (u32 word = 0; word < sizeof(Real) / 2; ++word) {
      const Word taken = reader.take_word(word < count / 16);
      if (word < count / 16) raw |= taken << 16 * word;
    }
    if (count == 0) return small_code(token);
    if (token != kEscapeToken)
      return bit_cast<Real>(large_code_bits<Real, Word>(token, raw, count));
    *exact_value = bit_cast<Real>(raw);
    return -Real(0);
  }

  template <class Merged>
  DEVICE void restore_into(ThreadGroup group, Merged* merged, const Axes& strides) const {
    pass_.axis == kRowAxis ? sweep<true>(group, merged, strides)
                           : sweep<false>(group, merged, strides);
  }

  template <bool kAlongRows, class Merged>
  DEVICE void sweep(ThreadGroup group, Merged* merged, const Axes& strides) const {
    const Weights<Real> weights(pass_);
    const Predictor<Value> predictor(pass_, state_.step);
    const Expectation expectation(pass_);
    const Real* known = current_.known<Real>();
    float* activities = current_.activities();
    for_each_strip(pass_, group, [&](const Strip& strip) {
      const Stencil<Real, kAlongRows> stencil(pass_, known, strip.at);
      const Sides sides(pass_, strip.at);
      const Merger<Merged, kAlongRows> merger(pass_, strip.at, known, merged, strides,
                                              current_.left == 0, current_.task.low,
                                              current_.task.high);
      const int parity = row_parity(strip.at);
      strip.for_each([&](Index cell) {
        const Index place = strip.row_cell + cell;
        const Real black_code = black_[place], white_code = white_[place];
        const float inherited = current_.left > 0 ? activities[place] : 0;
        const Neighbours<Real> around = sides.around(black_ + place, parity);
        const Pair<Real> before = merger.known(cell), points = stencil.interpolate(weights, cell);
        Real black = predictor.restore(points[parity], black_code);
        Real white =
            predictor.restore(predictor.with_neighbours(points[1 - parity], around), white_code);
        if (is_escape(black_code)) black = exact(kBlack)[place];
        if (is_escape(white_code)) white = exact(kWhite)[place];
        merger.put(cell, before, {parity ? white : black, parity ? black : white});
        if (current_.left > 0)
          activities[place] = expectation.activity(inherited, black_code, white_code);
      });
    });
  }

  const PassContext& current_;
  const Pass& pass_;
  const DecoderState<Real>& state_;
  Real *const black_, *const white_;
  u8* const contexts_;
};

template <class Value>
DEVICE void decode_coarse(const TileTask& task, int fine_passes, bool& sound) {
  __shared__ PassContext current;
  const Schedule& schedule = state_of<RealOf<Value>>(task).schedule;
  const ThreadGroup block = thread_group_of(1);
  open_tile<Value>(task, sound);
  __syncthreads();
  for (int left = schedule.pass_count - 1; left >= fine_passes; --left) {
    current.open(task, schedule, left);
    const PassDecoder<Value> decoder(current);
#pragma unroll 1
    for (int colour = kBlack; colour <= kWhite; ++colour) {
      decoder.choose_contexts(block, colour);
      __syncthreads();
      decoder.take_run(block, colour, state_of<RealOf<Value>>(task).lookup);
      __syncthreads();
    }
    decoder.restore(block);
  }
}

template <class Real>
DEVICE void check_segments(const TileTask& task, bool& sound) {
  u32 faults = 0;
  for (Index index = team(); index < state_of<Real>(task).schedule.segments; index += kTeams) {
    const Segment& segment = segments_of(task)[index];
    faults |= segment.states[lane()] != kLowestState || segment.next != segment.end;
  }
  if (block_sums(faults).total && threadIdx.x == 0) sound = false;
}

}  // namespace spline

using namespace spline;
using Element = ELEMENT;
using ElementReal = RealOf<Element>;

template <class Step>
DEVICE void in_fine_pass(const TileTask& task, u32 left, Step step) {
  __shared__ PassContext current;
  if (current.open(task, state_of<ElementReal>(task).schedule, left))
    step(PassDecoder<Element>(current));
}

// Each kernel takes the table of tasks, and the blocks that each task has.

KERNEL(1) coarse(const TileTask* tasks, u32, u32 fine_passes, bool* sound) {
  decode_coarse<Element>(tasks[blockIdx.x], fine_passes, sound[blockIdx.x]);
}

KERNEL(6) choose_contexts(const TileTask* tasks, u32 blocks, u32 left, u32 colour) {
  in_fine_pass(tasks[blockIdx.x / blocks], left, [=](PassDecoder<Element> pass) {
    pass.choose_contexts(thread_group_of(blocks), colour);
  });
}

KERNEL(2) take_run(const TileTask* tasks, u32 blocks, u32 left, u32 colour) {
  __shared__ Lookup<ElementReal> lookup;
  const TileTask& task = tasks[blockIdx.x / blocks];
  in_fine_pass(task, left, [&](PassDecoder<Element> pass) {
    state_of<ElementReal>(task).lookup.copy_to(lookup, state_of<ElementReal>(task).table_count);
    pass.take_run(thread_group_of(blocks), colour, lookup);
  });
}

KERNEL(4) restore(const TileTask* tasks, u32 blocks, u32 left) {
  in_fine_pass(tasks[blockIdx.x / blocks], left,
               [=](PassDecoder<Element> pass) { pass.restore(thread_group_of(blocks)); });
}

KERNEL(1) check(const TileTask* tasks, u32, bool* sound) {
  check_segments<ElementReal>(tasks[blockIdx.x], sound[blockIdx.x]);
}
