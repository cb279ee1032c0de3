// The sweeps that move values or bits without looking at them.
#include "tile/cpu/chunks.hpp"
#include "tile/cpu/sweeps.hpp"

namespace ISA {
namespace {

// For the short runs of a mask, on which the compiler's memcpy is slow to start.
template <class Word>
INLINE void copy_run(const Word* __restrict from, int count, Word* __restrict to) {
  constexpr int kEach = 8;
  int i = 0;
  for (; i + kEach <= count; i += kEach) {
    std::memcpy(to + i, from + i, kEach * sizeof(Word));
    asm("");
  }
  for (; i < count; ++i) {
    to[i] = from[i];
    asm("");
  }
}

// Calls body(the chunks, the chunk's places) for each chunk that has any.
template <class Word, class Task, class Body>
INLINE void for_each_marked_chunk(const Task& task, Body body) {
  for (Chunks<Word> chunks(task.tile); chunks.next();) {
    const u64* places = chunks.part_of(task.places);
    if (std::any_of(places, places + bitmap_words(chunks.count), [](u64 word) { return word; }))
      body(chunks, places);
  }
}

}  // namespace

void copy(int width, const CopyTask& task) {
  with_word(width, [&](auto word) {
    Chunks<decltype(word)> from(task.from), to(task.to);
    while (from.next() && to.next()) {
      std::copy_n(from.read(), from.count, to.room());
      to.write();
    }
  });
}

void take_values(int width, const MoveTask& task) {
  with_word(width, [&](auto word) {
    using Word = decltype(word);
    Word* list = reinterpret_cast<Word*>(task.values);
    for_each_marked_chunk<Word>(task, [&](Chunks<Word>& chunks, const u64* places) {
      const Word* values = chunks.read();
      for_each_run(places, chunks.count, [&](int first, int count) INLINED {
        copy_run(values + first, count, list);
        list += count;
      });
    });
  });
}

void put_values(int width, const MoveTask& task) {
  with_word(width, [&](auto word) {
    using Word = decltype(word);
    const Word* list = reinterpret_cast<const Word*>(task.values);
    for_each_marked_chunk<Word>(task, [&](Chunks<Word>& chunks, const u64* places) {
      Word* values = chunks.read();
      for_each_run(places, chunks.count, [&](int first, int count) INLINED {
        copy_run(list, count, values + first);
        list += count;
      });
      chunks.write();
    });
  });
}

void fill_places(int width, const FillTask& task) {
  with_word(width, [&](auto word) {
    using Word = decltype(word);
    for_each_marked_chunk<Word>(task, [&](Chunks<Word>& chunks, const u64* places) {
      Word* const values = chunks.read();
      copy_filling(values, places, Word(task.value), chunks.count, values);
      chunks.write();
    });
  });
}

i64 split_places(int width, const SplitTask& task) {
  const i64 words = bitmap_words(task.tile.size());
  std::fill_n(task.matches, words, 0);
  with_word(width, [&](auto word) {
    using Word = decltype(word);
    const Word value = Word(task.value);
    for_each_marked_chunk<Word>(task, [&](Chunks<Word>& chunks, const u64*) {
      mark_places<false>(chunks.read(), chunks.count, chunks.part_of(task.matches),
                         [=](auto words) INLINED { return words == value; });
    });
  });
  i64 matches = 0;
  for (i64 i = 0; i < words; ++i) {
    matches += set_bits(task.matches[i] &= task.places[i]);
    task.others[i] = task.places[i] ^ task.matches[i];
  }
  return matches;
}

i64 difference(const DifferenceTask& given) {
  const DifferenceTask task = given;
  const i64 words = bitmap_words(task.bits), back = task.distance / 64, skew = task.distance % 64;
  const i64 advance = 64 % task.period;
  i64 set = 0, index = 0, phase = 0;
  if (task.distance == task.period)
    for (; index + 1 < words; ++index) set += set_bits(task.to[index] = task.from[index]);
  while (index < words) {
    set += set_bits(task.to[index] = task.word(index, phase));
    phase += advance - (phase + advance >= task.period ? task.period : 0);
    if (++index <= back || phase < task.distance) continue;
    // Up to the end of the stretch, every bit has its partner.
    for (; index + 1 < words && phase + 64 < task.period; ++index, phase += 64) {
      const u64 before =
          task.earlier[index - back] << skew | task.earlier[index - back - 1] >> 1 >> (63 - skew);
      set += set_bits(task.to[index] = task.from[index] ^ before);
    }
  }
  return set;
}

}  // namespace ISA
