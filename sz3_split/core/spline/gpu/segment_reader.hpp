// One team's rANS for a segment of a spline stream, and the tables that it reads.
#pragma once

#include "spline/gpu/tiles.hpp"

namespace spline {

using rans::kLowestState;

using WholeLookup = Lookup<token_count<Real>()>;

// Every thread of the block must call it. A team fills each table.
DEVICE void fill_lookup(const Table* tables, int count, WholeLookup& lookup) {
  __shared__ u32 groups[kTeams][WholeLookup::kGroups];
  constexpr int kGroupsALane = WholeLookup::kGroups / kLanes;
  u32* const own = groups[team()];
  for (int context = team(); context < count; context += kTeams) {
    const TableSlots slots(tables[context]);
    u32 present = 0;
#pragma unroll
    for (int k = 0; k < TableSlots::kTokensALane; ++k) present += slots.frequency(k) > 0;
    for (int k = 0; k < kGroupsALane; ++k) own[kGroupsALane * lane() + k] = 0;
    u32 index = team_sums(present).before;
    sync_team();
#pragma unroll
    for (int k = 0; k < TableSlots::kTokensALane; ++k) {
      if (slots.frequency(k) == 0) continue;
      lookup.entries[context][index++] =
          slots.frequency(k) << 20 | slots.starts[k] << 8 | TableSlots::token(k);
      atomicAdd(own + slots.starts[k] / 16, 1u << slots.starts[k] % 16);
    }
    sync_team();
    u32 starting = 0;
    for (int k = 0; k < kGroupsALane; ++k) starting += __popc(own[kGroupsALane * lane() + k]);
    u32 before = team_sums(starting).before;
    for (int group = kGroupsALane * lane(); group < kGroupsALane * int(lane() + 1); ++group) {
      lookup.groups[context][group] = own[group] | before << 16;
      before += __popc(own[group]);
    }
    sync_team();
  }
}

// A block's copy of a lookup. The few entries that only float64 can have stay in global memory.
class NearLookup {
 public:
  // Every thread of the block must call it. It is also a barrier.
  DEVICE void copy(const WholeLookup& whole, int tables) {
#pragma unroll 4
    for (int i = threadIdx.x; i < tables * Near::kGroups; i += kThreads)
      near_.groups[i / Near::kGroups][i % Near::kGroups] =
          whole.groups[i / Near::kGroups][i % Near::kGroups];
#pragma unroll 4
    for (int i = threadIdx.x; i < tables * kNearEntries; i += kThreads)
      near_.entries[i / kNearEntries][i % kNearEntries] =
          whole.entries[i / kNearEntries][i % kNearEntries];
    if (threadIdx.x == 0) whole_ = &whole;
    __syncthreads();
  }

  // Holds what a thread needs of the copy in its registers.
  struct Finder {
    SharedAddress near;
    const WholeLookup* whole;

    DEVICE u32 operator()(u32 context, u32 state) const {
      const u32 group = shared<u32>(near + context * sizeof Near::groups[0] +
                                    (state / 4 & (sizeof Near::groups[0] - 4)));
      const u32 after = (group >> 16) + __popc(group << (~state % 16 + 16));
      if (sizeof(Real) > 4 && after > kNearEntries) return whole->entries[context][after - 1];
      return shared<u32>(near + u32(sizeof Near::groups - 4) +
                         context * u32(sizeof Near::entries[0]) + 4 * after);
    }
  };

  DEVICE Finder finder() { return {shared_address(&near_), whole_}; }

 private:
  static constexpr int kNearEntries = token_count<float>();
  using Near = Lookup<kNearEntries>;

  Near near_;
  const WholeLookup* whole_;
};

// A token, and if that is 32 or more, its code or the value of its escape.
struct Taken {
  u32 token;
  Real extra;
  bool are_all_small;  // Whether every lane has a token below the rare one.

  DEVICE Real code() const {
    return token < kEscapeToken    ? Real(int(token - kZeroToken))
           : token == kEscapeToken ? -Real(0)
                                   : extra;
  }
};

// Its lanes hold the next 96 words, so that a state waits only for a shuffle. Past the segment's
// end it reads zeros.
class SegmentReader {
 public:
  DEVICE SegmentReader(const u16* words, u64 count, u32 own_state)
      : words_(in_global_memory(words)),
        count_(u32(lesser<u64>(count, 1u << 31))),
        state_(own_state),
        window_(fetch(0) | fetch(kLanes) << 16),
        ahead_(fetch(2 * kLanes)) {}

  DEVICE u32 state() const { return state_; }
  DEVICE u32 words_taken() const { return passed_ + used_; }
  DEVICE u32 slot() const { return state_ % (1 << kPrecision); }

  // Moves past a symbol whose slots start there.
  DEVICE void advance(u32 start, u32 frequency, bool active) {
    refill(active ? frequency * (state_ >> kPrecision) + (slot() - start) : state_);
  }

  // Up to 15 raw bits a lane.
  DEVICE u32 take_bits(u32 count) {
    const u32 value = state_ & ((1 << count) - 1);
    refill(state_ >> count);
    return value;
  }

  DEVICE Taken take_step(NearLookup::Finder find, u32 context, bool active) {
    // A token that has all the slots leaves a state as it is.
    constexpr u32 kIdle = 1u << (20 + kPrecision) | kZeroToken;
    const u32 found = find(context, state_), entry = active ? found : kIdle, token = entry & 0xFF;
    const bool any_raw = team_ballot(token >= kRareToken);
    advance(entry >> 8 & 0xFFF, entry >> 20, true);
    return any_raw ? take_raw(token) : Taken{token, 0, true};
  }

 private:
  DEVICE Taken take_raw(u32 token) {
    using Word = WordOf<Real>;
    if (!team_ballot(needs_slow_way(token))) {
      const u32 count = token > kEscapeToken ? large_raw_count(token) : 0;
      return {token, Real(bit_cast<float>(large_code_bits<float>(token, take_bits(count), count))),
              false};
    }
    const u32 told = take_bits(token == kRareToken ? 8 : 0);
    if (token == kRareToken) token = lesser<u32>(told, token_count<Real>() - 1);
    const u32 count = raw_count<Real>(token);
    Word raw = Word(u64{take_bits(count % 16)} << (count & 48));
#pragma unroll 1
    for (u32 word = 0; word < sizeof(Real) / 2; ++word) {
      const Word taken = take_word(word < count / 16);
      if (word < count / 16) raw |= taken << 16 * word;
    }
    return {
        token,
        bit_cast<Real>(token > kEscapeToken ? large_code_bits<Real, Word>(token, raw, count) : raw),
        false};
  }

  DEVICE u32 take_word(bool wanted) {
    const u32 votes = team_ballot(wanted);
    const u32 place = used_ + __popc(votes & ((1u << lane()) - 1));
    const u32 both = from_lane(window_, place % kLanes),
              word = u16(place < kLanes ? both : both >> 16);
    used_ += __popc(votes);
    if (used_ >= kLanes) {
      used_ -= kLanes;
      passed_ += kLanes;
      window_ = window_ >> 16 | ahead_ << 16;
      ahead_ = fetch(passed_ + 2 * kLanes);
    }
    return word;
  }

  DEVICE u32 fetch(u32 first) const { return first + lane() < count_ ? words_[first + lane()] : 0; }

  DEVICE void refill(u32 state) {
    const bool low = state < kLowestState;
    const u32 word = take_word(low);
    state_ = low ? state << 16 | word : state;
  }

  const u16* words_;
  u32 count_, state_, window_, ahead_;
  u32 passed_ = 0, used_ = 0;  // Words before the window, and within it.
};

// Calls take_steps(reader) for a segment, which is sound if every lane returns true. `spare` is 33
// words of the team's own in shared memory, which take_steps may use again.
template <class TakeSteps>
DEVICE bool read_segment(const u8* segment, u64 words, u32* spare, TakeSteps take_steps) {
  sync_team();
  if (lane() == 0) spare[kLanes] = u32(transfer_states(BitReader(segment, 2 * words), spare));
  sync_team();
  const i32 size = spare[kLanes];
  if (size < 0) return false;
  SegmentReader reader(reinterpret_cast<const u16*>(segment + size), words - size / 2,
                       spare[lane()]);
  sync_team();
  take_steps(reader);
  return reader.state() == kLowestState && reader.words_taken() == words - size / 2;
}

// Reads a tile's header, and makes its lookup. Returns the header's size, or -1 if it is damaged.
// Every thread of the block must call it.
DEVICE i64 open_header(const TileTask& tile, DecoderState<Real>& state) {
  __shared__ Header<Real> header;
  __shared__ i64 size;
  clear_together(header);
  if (threadIdx.x == 0) size = header.read(tile.stream.data, tile.stream.size, shape_of(tile));
  __syncthreads();
  if (size < 0 || tile.stream.size % 2) return -1;
  if (threadIdx.x == 0) origin_of(tile) = header.origin;
  fill_lookup(header.tables, header.table_count, state.lookup);
  copy_together(header, state.header);
  return size;
}

}  // namespace spline
