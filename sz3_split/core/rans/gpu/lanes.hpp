// The rANS arithmetic of one team, and the tables of one block. docs/rans-stream.md specifies both.
//
// A lane holds one state. A run's words pass through a window of two pieces in shared memory, so
// that global memory sees only aligned 16-byte accesses. Eight steps move at most one piece.
#pragma once

#include "common/kernel.hpp"
#include "rans/slots.hpp"

using rans::kLowestState;
constexpr u32 kStateBytes = 4 * kLanes;

struct alignas(16) Quad {
  u32 words[4];
};

constexpr u32 kPieceBytes = kLanes * sizeof(Quad);
constexpr u32 kStepsPerPiece = kPieceBytes / (2 * kLanes);

struct Window {
  Quad low[kLanes], high[kLanes];
};

// A lane's share of each piece, given where the two meet.
DEVICE Quad& high_quad(SharedAddress middle) { return shared<Quad>(middle + lane() * 16); }
DEVICE Quad& low_quad(SharedAddress middle) { return high_quad(middle - kPieceBytes); }

struct Slots {
  u32 start, frequency;
};

// Thread s of the block gives the weight of symbol s, and gets its slots. Not all weights may be 0.
DEVICE Slots share_slots(u32 weight, u32 bits) {
  const Sums<u64> tally = block_sums(u64(weight != 0) << 32 | weight);
  const u64 total = u32(tally.total), spare = (1 << bits) - (tally.total >> 32);
  const u64 deserved = u64(weight) << bits, claim = deserved - lesser(deserved, total);
  const Sums<u64> claims = block_sums(claim);
  const u32 given = claims.before * spare / claims.total;
  const u32 due = (claims.before + claim) * spare / claims.total;
  return {u32(tally.before >> 32) + given, (weight != 0) + due - given};
}

// What the encoder knows of a symbol. All zeros leave a state as it is, so idle lanes code that.
struct alignas(8) EncodingEntry {
  u32 reciprocal;
  u32 fields;  // (2^bits - frequency) << 20 | bias << 5 | shift
};

// For a state below 2^31, high word of (state * reciprocal) >> shift is state / frequency. With a
// frequency of 1 it is one less, which the bias makes good.
DEVICE EncodingEntry encoding_entry(Slots slots, u32 bits) {
  const u32 others = (1 << bits) - slots.frequency;
  if (slots.frequency <= 1) return {~0u, others << 20 | (slots.start + others) << 5};
  const u32 shift = 31 - __clz(slots.frequency - 1);
  return {u32(ceil_div(u64(1) << (32 + shift), slots.frequency)),
          others << 20 | slots.start << 5 | shift};
}

// Writes a run backwards. Give it the steps last to first, and make room every kStepsPerPiece.
class Encoder {
 public:
  // The run will end at room + capacity, both multiples of 16. What does not fit is dropped.
  DEVICE Encoder(Window& window, u8* room, u32 capacity, u32 bits)
      : middle_(shared_address(window.high)),
        cursor_(middle_ + kPieceBytes),
        room_(room),
        free_(capacity),
        less_per_slot_(opaque(~0u << (31 - bits))) {}

  // A row's four steps. The words are stored after them all, so that no step waits for a store.
  DEVICE void put(const EncodingEntry (&entries)[4]) {
    u32 words[4];
    bool full[4];
#pragma unroll
    for (i32 i = 3; i >= 0; --i) {
      const u32 fields = entries[i].fields, others = fields >> 20;
      words[i] = state_;
      full[i] = state_ >= opaque(1u << 31) + others * less_per_slot_;
      const u32 kept = full[i] ? state_ >> 16 : state_;
      const u32 quotient = __umulhi(kept, entries[i].reciprocal) >> fields % 32;
      state_ = quotient * others + opaque(kept + (opaque(fields << 12) >> 17));
    }
#pragma unroll
    for (i32 i = 3; i >= 0; --i) {
      cursor_ -= 2 * turns_.backward(full[i]);
      store_shared_if(full[i], cursor_, words[i]);
    }
  }

  DEVICE void make_room() {
    if (first_word() <= middle_) spill();
  }

  // Returns where the run starts in the room, which is negative if it did not fit.
  DEVICE i32 finish() {
    make_room();
    const SharedAddress states = first_word() - kStateBytes;
    shared<u16>(states + 4 * lane()) = state_;
    shared<u16>(states + 4 * lane() + 2) = state_ >> 16;
    const i32 start = free_ - i32(middle_ + kPieceBytes - states);
    while (free_ > start) spill();
    return start;
  }

 private:
  DEVICE SharedAddress first_word() const { return cursor_ - 2 * turns_.before(); }

  DEVICE void spill() {
    sync_team();
    free_ -= kPieceBytes;
    const i32 position = free_ + i32(lane() * sizeof(Quad));
    if (position >= 0) store(room_ + position, high_quad(middle_));
    high_quad(middle_) = low_quad(middle_);
    cursor_ += kPieceBytes;
    sync_team();
  }

  SharedAddress middle_, cursor_;
  Turns turns_;
  u8* room_;
  i32 free_;
  u32 less_per_slot_;  // how the limit of a state falls with each slot of another symbol
  u32 state_ = kLowestState;
};

// Fills an entry per slot: (frequency - 1) << 20 | slot within the symbol << 8 | symbol. Thread s
// of the block gives the slots of symbol s.
DEVICE void fill_decoding_table(Slots slots, u32 bits, u32* entries) {
  __shared__ u16 starts[kThreads + 1];
  starts[threadIdx.x] = slots.start;
  if (threadIdx.x == 0) starts[kThreads] = 1 << bits;
  __syncthreads();
  for (u32 slot = threadIdx.x; slot < 1u << bits; slot += kThreads) {
    u32 symbol = 0;
#pragma unroll
    for (u32 stride = kThreads / 2; stride; stride /= 2)
      if (starts[symbol + stride] <= slot) symbol += stride;
    const u32 start = starts[symbol];
    entries[slot] = (starts[symbol + 1] - start - 1) << 20 | (slot - start) << 8 | symbol;
  }
  __syncthreads();
}

// Reads a run, and never beyond it, however damaged. Refill it every kStepsPerPiece.
class Decoder {
 public:
  // The run is at an even address and holds at least its states.
  DEVICE Decoder(Window& window, const u8* run, u32 size, u32 bits)
      : middle_(shared_address(window.high)), state_(load_halves(run + 4 * lane())), bits_(bits) {
    const u32 skew = u64(run + kStateBytes) % sizeof(Quad);
    source_ = in_global_memory(run) + kStateBytes - skew + lane() * sizeof(Quad);
    unread_ = size - kStateBytes + skew - lane() * sizeof(Quad);
    cursor_ = middle_ - kPieceBytes + skew;
    sync_team();
    low_quad(middle_) = fetch();
    high_quad(middle_) = fetch();
    ahead_ = fetch();
    sync_team();
  }

  DEVICE u32 slot() const { return state_ & ((1 << bits_) - 1); }

  // Moves past the symbol whose entry was found at slot(), in the active lanes.
  DEVICE void advance(u32 entry, bool active = true) {
    const u32 quotient = state_ >> bits_;
    if (active) state_ = (entry >> 20) * quotient + opaque(quotient + (opaque(entry << 12) >> 20));
    const bool low = state_ < kLowestState;
    cursor_ += 2 * turns_.forward(low);
    const u32 topped_up = opaque(state_ * 0x10000 + opaque(shared<u16>(cursor_)));
    state_ = low ? topped_up : state_;
  }

  DEVICE void refill() {
    if (next_word() < middle_) return;
    sync_team();
    low_quad(middle_) = high_quad(middle_);
    high_quad(middle_) = ahead_;
    ahead_ = fetch();
    cursor_ -= kPieceBytes;
    sync_team();
  }

  // The run is sound if this holds in every lane.
  DEVICE bool ended_soundly() const {
    const i32 end_after_middle = unread_ + i32(2 * kPieceBytes + lane() * sizeof(Quad));
    return state_ == kLowestState && i32(next_word() - middle_) == end_after_middle;
  }

 private:
  DEVICE SharedAddress next_word() const { return cursor_ + 2 * turns_.onward(); }

  // This lane's share of the next piece, with zeros past the end of the run.
  DEVICE Quad fetch() {
    Quad quad{};
    if (unread_ >= i32(sizeof(Quad))) {
      quad = load<Quad>(source_);
    } else if (unread_ > 0) {
#pragma unroll
      for (i32 i = 0; i < 7; ++i)
        if (2 * i < unread_) quad.words[i / 2] |= u32(load<u16>(source_ + 2 * i)) << i % 2 * 16;
    }
    source_ += kPieceBytes;
    unread_ -= kPieceBytes;
    return quad;
  }

  SharedAddress middle_, cursor_;
  Turns turns_;
  const u8* source_;
  i32 unread_;
  Quad ahead_;
  u32 state_;
  u32 bits_;
};
