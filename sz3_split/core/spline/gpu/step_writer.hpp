// One team's rANS for spline's tokens, and the tables that it takes them from. It writes backwards.
#pragma once

#include "rans/gpu/lanes.hpp"
#include "spline/gpu/tiles.hpp"

namespace spline {

// Marks in an EncodingEntry's fields, between its bias and its count of other slots.
constexpr u32 kHasRaw = 1 << 17, kIsRare = 1 << 18;

// A token that the table lacks takes the rare one's entry.
DEVICE void fill_entries(const Table& table, EncodingEntry* entries) {
  const TableSlots slots(table);
  constexpr int kRareLane = kRareToken / TableSlots::kTokensALane,
                kRare = kRareToken % TableSlots::kTokensALane;
  const Slots rare{from_lane(slots.starts[kRare], kRareLane),
                   from_lane(slots.frequency(kRare), kRareLane)};
#pragma unroll
  for (int k = 0; k < TableSlots::kTokensALane; ++k) {
    const u32 token = TableSlots::token(k);
    const bool is_rare = slots.frequency(k) == 0 || token == kRareToken;
    entries[token] =
        encoding_entry(is_rare ? rare : Slots{slots.starts[k], slots.frequency(k)}, kPrecision);
    entries[token].fields |= is_rare ? kHasRaw | kIsRare : token > kRareToken ? kHasRaw : 0;
  }
}

// Fills the tables, which are in shared memory, and the entries of all symbols. Returns how many
// tables are needed. Every thread of the block must call it.
DEVICE int fit_tables(const u32* counts, bool are_binary, Table (&tables)[kContexts],
                      EncodingEntry* entries) {
  clear_together(tables);
  // A thread for each table, in different teams as far as they go, since their loops differ.
  if (const int context = lane() * kTeams + team(); context < kContexts) {
    tables[context].fit(counts + context * kMostTokens, token_count<Real>());
    tables[context].is_binary = are_binary;
  }
  __syncthreads();
  int count = kContexts;
  while (count > 1 && tables[count - 1].length == 0) --count;
  for (int context = team(); context < kContexts; context += kTeams)
    fill_entries(tables[lesser(context, count - 1)], entries + context * kMostTokens);
  return count;
}

class StepWriter {
 public:
  struct Item {
    u32 token;
    EncodingEntry entry;
    Real extra;
  };

  DEVICE explicit StepWriter(u16* end) : end_(end) {}

  DEVICE void put_step(const Item& item) {
    if (team_ballot(item.entry.fields & kHasRaw)) put_raw(item);
    put(item.entry);
  }

  // Returns how many words the segment has.
  DEVICE u32 finish() {
    __shared__ struct {
      u32 states[kLanes], words;
      alignas(2) u8 packed[kLargestStates];
    } of_teams[kTeams];
    auto& own = of_teams[team()];
    own.states[lane()] = state_;
    sync_team();
    if (lane() == 0) own.words = u32(transfer_states(BitWriter(own.packed), own.states)) / 2;
    sync_team();
    const u32 words = own.words;
    for (u32 i = lane(); i < words; i += kLanes)
      end_[start_ - i32(words - i)] = load<u16>(own.packed + 2 * i);
    sync_team();
    return words - start_;
  }

 protected:
  DEVICE void put(EncodingEntry entry) {
    const u32 others = entry.fields >> 20;
    flush(state_ >= (1u << 31) - (others << (31 - kPrecision)));
    const u32 quotient = __umulhi(state_, entry.reciprocal) >> entry.fields % 32;
    state_ += quotient * others + (entry.fields >> 5 & 0xFFF);
  }

  // The lowest `count` bits, which are at most 15.
  DEVICE void put_bits(u32 value, u32 count) {
    flush(state_ >> (31 - count) != 0);
    state_ = state_ << count | (value & ((1 << count) - 1));
  }

 private:
  DEVICE void put_raw(const Item& item) {
    using Word = WordOf<Real>;
    const bool is_rare = item.entry.fields & kIsRare, is_large = item.token > kEscapeToken;
    const u32 large_count = large_raw_count(greater(item.token, kFirstLargeToken));
    Word raw = large_raw_bits<Real>(bits_of(item.extra), Word{large_count});
    if (!team_ballot(is_rare | needs_slow_way(item.token)))
      return put_bits(u32(raw), is_large ? large_count : 0);
    const u32 count = raw_count<Real>(item.token);
    if (item.token == kEscapeToken) raw = bits_of(item.extra);
#pragma unroll 1
    for (u32 word = sizeof(Real) / 2; word-- > 0;)
      put_word(word < count / 16, u32(raw >> 16 * word));
    put_bits(u32(raw >> (count & 48) % (8 * sizeof raw)), count % 16);
    put_bits(item.token, is_rare ? 8 : 0);
  }

  DEVICE void put_word(bool wanted, u32 word) {
    const u32 votes = team_ballot(wanted);
    // Found by every lane, so that the store needs no branch.
    const i32 place = start_ - __popc(votes >> lane());
    if (u16* const to = moved(end_, place); wanted) *to = u16(word);
    start_ -= __popc(votes);
  }

  DEVICE void flush(bool full) {
    put_word(full, state_);
    state_ = full ? state_ >> 16 : state_;
  }

  u16* end_;
  i32 start_ = 0;
  u32 state_ = kLowestState;
};

}  // namespace spline
