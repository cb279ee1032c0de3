// How a kernel walks through a tile.
//
// A team takes 1024 consecutive values in 32 rounds, with lane l at value 32 * round + l. So each
// round is one 32-bit word of a bitmap, and lane r reads or writes the word of round r.
#pragma once

#include "common/kernel.hpp"
// After kernel.hpp, which it builds on.
#include "tile/gpu/blocks.hpp"

static_assert(kBlockValues == kThreads * kLanes);

// The block's own copy of its task. Every thread of the block must call it.
template <class Task>
DEVICE const Task& own_task(const Task* tasks, u32 blocks_each) {
  __shared__ Task task;
  copy_together(tasks[blockIdx.x / blocks_each], task);
  return task;
}

class Walk {
 public:
  DEVICE Walk(const View& view, u32 blocks_each) : Walk(view, blocks_each, blockIdx.x) {}

  // Through the values of another block than this one.
  DEVICE Walk(const View& view, u32 blocks_each, u32 block)
      : size_(view.size()),
        block_first_(block % blocks_each * kBlockValues),
        team_first_(block_first_ + whole_team() * kLanes * kLanes),
        first_(team_first_ + lane()) {}

  // Whether the whole block lies past the tile's end.
  DEVICE bool is_idle() const { return block_first_ >= size_; }

  // Of a block that is not idle.
  DEVICE u32 block_size() const { return lesser(size_ - block_first_, kBlockValues); }

  DEVICE bool exists(u32 round) const { return first_ + round * kLanes < size_; }
  DEVICE u32 team_first() const { return team_first_; }
  DEVICE bool is_whole_team() const { return team_first_ + kLanes * kLanes <= size_; }

  DEVICE Cursor<u32> cursor(const View& view) const { return {view, first_}; }

  // This lane's word. Null stands for a bitmap of zeros.
  DEVICE u32 load_word(const u64* bitmap) const {
    return bitmap && has_word() ? reinterpret_cast<const u32*>(bitmap)[word()] : 0;
  }

  DEVICE void store_word(u64* bitmap, u32 bits) const {
    if (bitmap && has_word()) reinterpret_cast<u32*>(bitmap)[word()] = bits;
  }

  // This lane's bit in a round, given each lane's word.
  DEVICE static bool bit(u32 own_word, u32 round) {
    return from_lane(own_word, round) >> lane() & 1;
  }

  // Calls use(read(index, exists), index, exists, round) for each round. Several reads go first, so
  // that their waits overlap. All lanes make all calls, also past the end, where no value `exists`.
  template <u32 kAhead = 8, class Read, class Use>
  DEVICE void rounds(Read read, Use use) const {
#pragma unroll 1
    for (u32 round = 0; round < kLanes && team_first_ + round * kLanes < size_; round += kAhead) {
      decltype(read(0u, true)) values[kAhead];
      const u32 first = first_ + round * kLanes;
#pragma unroll
      for (u32 k = 0; k < kAhead; ++k)
        values[k] = read(first + k * kLanes, first + k * kLanes < size_);
#pragma unroll
      for (u32 k = 0; k < kAhead; ++k)
        use(values[k], first + k * kLanes, first + k * kLanes < size_, round + k);
    }
  }

 private:
  DEVICE u32 word() const { return first_ / kLanes + lane(); }
  DEVICE bool has_word() const { return word() < 2 * bitmap_words(size_); }

  u32 size_, block_first_, team_first_, first_;
};

// These two take a cursor on to the next round.

template <class T>
DEVICE T load_next(Cursor<u32>& cursor, bool exists) {
  const T value = exists ? load<T>(in_global_memory(cursor.address())) : T{};
  cursor.advance(kLanes);
  return value;
}

template <class T>
DEVICE void store_next(Cursor<u32>& cursor, bool wanted, T value) {
  if (wanted) store(in_global_memory(cursor.address()), value);
  cursor.advance(kLanes);
}

// Missing::includes, from registers unless there are several markers.
template <class T>
class NearMissing {
 public:
  DEVICE explicit NearMissing(const Missing& all)
      : all_(all),
        count_(all.marker_count),
        least_(number_of(from_bits<T>(all.least))),
        greatest_(number_of(from_bits<T>(all.greatest))),
        first_(all.marker<T>(0)) {}

  DEVICE bool includes(NumberOf<T> number) const {
    bool found =
        !((number >= least_) & (number <= greatest_)) | ((count_ > 0) & (number == first_));
#pragma unroll 1
    for (int index = 1; RARELY(index < count_); ++index) found |= number == all_.marker<T>(index);
    return found;
  }

 private:
  const Missing& all_;
  const int count_;
  const NumberOf<T> least_, greatest_, first_;
};

// Gathers a bit from each lane in each round.
struct Votes {
  u32 own_word = 0;

  DEVICE void cast(bool vote, u32 round) {
    const u32 votes = team_ballot(vote);
    if (lane() == round) own_word = votes;
  }
};
