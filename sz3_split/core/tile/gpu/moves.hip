// The sweeps that move values or bits without looking at them.
#include "tile/gpu/leaders.hpp"
// After leaders.hpp, which brings what it builds on.
#include "tile/payload.hpp"

// Calls body with an unsigned integer of 1, 2, 4 or 8 bytes.
template <class Body>
DEVICE void with_word(u32 width, Body body) {
  width == 1 ? body(u8{}) : width == 2 ? body(u16{}) : width == 4 ? body(u32{}) : body(u64{});
}

// A block does each task.
KERNEL(6) copy_bytes(const CopyBytesTask* tasks, u32) {
  const CopyBytesTask task = tasks[blockIdx.x];
  copy_run(task.from.data, task.from.size, task.to);
}

KERNEL(4) copy(const CopyTask* tasks, u32 blocks_each, u32 width) {
  const CopyTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.to, blocks_each);
  Cursor<u32> from = walk.cursor(task.from), to = walk.cursor(task.to);
  with_word(width, [&](auto word) {
    using Word = decltype(word);
    walk.rounds([&](u32, bool exists) { return load_next<Word>(from, exists); },
                [&](Word value, u32, bool exists, u32) { store_next(to, exists, value); });
  });
}

// Each address makes way for its value.
KERNEL(4) gather(u64* table, u32 count, u32 width) {
  const u32 index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= count) return;
  const void* const address = reinterpret_cast<const void*>(table[index]);
  with_word(width, [&](auto word) { table[index] = load<decltype(word)>(address); });
}

KERNEL(4) count_places(const MoveTask* tasks, u32 blocks_each, u32* counts) {
  const MoveTask& task = tasks[blockIdx.x / blocks_each];
  const u32 own = __popc(Walk(task.tile, blocks_each).load_word(task.places));
  const u32 total = block_sums(own).total;
  if (threadIdx.x == 0) counts[blockIdx.x] = total;
}

// Calls move(a value in the tile, its place in the list) for each of the block's places.
template <class Move>
DEVICE void for_each_place(const MoveTask* tasks, u32 blocks_each, const u32* counts, u32 width,
                           Move move) {
  if (counts[blockIdx.x] == 0) return;
  const MoveTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  u32 earlier = 0;
  for (u32 back = 1 + threadIdx.x; back <= blockIdx.x % blocks_each; back += kThreads)
    earlier += counts[blockIdx.x - back];
  const u32 own_word = walk.load_word(task.places);
  const u32 in_earlier_blocks = block_sums(earlier).total;
  const u32 own_first = in_earlier_blocks + block_sums(u32(__popc(own_word))).before;
  with_word(width, [&](auto word) {
    using Word = decltype(word);
    Word* const list = in_global_memory(reinterpret_cast<Word*>(task.values));
    Cursor<u32> cursor = walk.cursor(task.tile);
    u32 round = 0;
    struct Step {
      Word* to;
      Word value;
    };
    walk.rounds(
        [&](u32, bool) {
          const u32 places = from_lane(own_word, round), first = from_lane(own_first, round);
          Word* const in_tile = reinterpret_cast<Word*>(cursor.address());
          ++round;
          cursor.advance(kLanes);
          if (!(places >> lane() & 1)) return Step{nullptr, 0};
          return move(in_tile, list + first + __popc(places & ((1u << lane()) - 1)), Step{});
        },
        [](Step step, u32, bool, u32) {
          if (step.to) *step.to = step.value;
        });
  });
}

KERNEL(3) take_values(const MoveTask* tasks, u32 blocks_each, const u32* counts, u32 width) {
  for_each_place(tasks, blocks_each, counts, width, [](auto* in_tile, auto* in_list, auto step) {
    return decltype(step){in_list, *in_tile};
  });
}

KERNEL(3) put_values(const MoveTask* tasks, u32 blocks_each, const u32* counts, u32 width) {
  for_each_place(tasks, blocks_each, counts, width, [](auto* in_tile, auto* in_list, auto step) {
    return decltype(step){in_tile, *in_list};
  });
}

KERNEL(4) fill_places(const FillTask* tasks, u32 blocks_each, u32 width) {
  const FillTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  const u32 places = walk.load_word(task.places);
  if (!team_ballot(places != 0)) return;
  Cursor<u32> cursor = walk.cursor(task.tile);
  with_word(width, [&](auto word) {
    const auto value = decltype(word)(task.value);
    walk.rounds([](u32, bool) { return 0; },
                [&](int, u32, bool exists, u32 round) {
                  store_next(cursor, exists & Walk::bit(places, round), value);
                });
  });
}

KERNEL(4) split_places(const SplitTask* tasks, u32 blocks_each, u64* counts, u32 width) {
  const SplitTask& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  const u32 places = walk.load_word(task.places);
  Votes equal;
  if (team_ballot(places != 0)) {
    Cursor<u32> cursor = walk.cursor(task.tile);
    with_word(width, [&](auto word) {
      using Word = decltype(word);
      const Word value = Word(task.value);
      walk.rounds([&](u32, bool exists) { return load_next<Word>(cursor, exists); },
                  [&](Word found, u32, bool, u32 round) { equal.cast(found == value, round); });
    });
  }
  walk.store_word(task.matches, places & equal.own_word);
  walk.store_word(task.others, places & ~equal.own_word);
  add_all(counts[blockIdx.x / blocks_each], u32(__popc(places & equal.own_word)));
}

// A block does each end of each tile.
KERNEL(4) merge_leaders(u32 blocks_each, SurveySums* results, const Leaders* of_blocks) {
  const u32 tile = blockIdx.x / 2, end = blockIdx.x % 2;
  pick_leaders<u64>(
      [&](auto take) {
        for (u32 block = threadIdx.x; block < blocks_each; block += kThreads) {
          const Leaders& own = of_blocks[2 * (tile * blocks_each + block) + end];
          for (int i = 0; i < kExtremesAtEachEnd && own.counts[i]; ++i)
            take(own.keys[i], own.counts[i]);
        }
      },
      0, results[tile].ends[end]);
}

// `counts` may be null.
KERNEL(4) difference(const DifferenceTask* tasks, u32 blocks_each, u64* counts) {
  const DifferenceTask task = tasks[blockIdx.x / blocks_each];
  const u32 first = blockIdx.x % blocks_each * kBlockWords;
  const u32 end = lesser<u32>(first + kBlockWords, bitmap_words(task.bits));
  u32 set = 0;
  for (u32 index = first + threadIdx.x; index < end; index += kThreads)
    set += set_bits(task.to[index] = task.word(index, 64 * index % u32(task.period)));
  if (counts) add_all(counts[blockIdx.x / blocks_each], set);
}

// A block does each task of these two.

KERNEL(4) list_bits(const ListTask* tasks, u32) {
  const ListTask task = tasks[blockIdx.x];
  const u32 words = bitmap_words(task.bits), each = ceil_div(words, kThreads);
  const u32 first = lesser(threadIdx.x * each, words), end = lesser(first + each, words);
  u32 set = 0;
  for (u32 index = first; index < end; ++index) set += set_bits(task.bitmap[index]);
  const u32 before = block_sums(set).before;
  if (set > 0) task.list_words(first, end, before);
}

KERNEL(4) unlist_bits(const ListTask* tasks, u32) {
  const ListTask task = tasks[blockIdx.x];
  for (u32 index = threadIdx.x; index < bitmap_words(task.bits); index += kThreads)
    task.bitmap[index] = 0;
  __syncthreads();
  if (threadIdx.x == 0) task.set_listed();
}

KERNEL(1) read_payloads(const ReadTask* tasks, u32, Payload* payloads) {
  if (threadIdx.x == 0) payloads[blockIdx.x] = tasks[blockIdx.x].read();
}
