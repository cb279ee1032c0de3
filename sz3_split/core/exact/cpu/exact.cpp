// Each sweep takes a chunk through a few loops. Those that are not vectorised skip the holes.
#include "exact/cpu/exact.hpp"

#include "tile/cpu/flags.hpp"
#include "tile/types.hpp"

namespace exact::ISA {
namespace {

using namespace ::ISA;

// Calls body(i) for each value of a chunk that is no hole.
template <class Body>
INLINE void for_each_value(const u64* holes, int count, Body body) {
  if (!holes) {
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) body(i);
    return;
  }
  for (int first = 0; first < count; first += 64) {
    u64 left = ~holes[first / 64] & ~u64{0} >> greater(first + 64 - count, 0);
    if (left == ~u64{0}) {
#pragma GCC unroll 4
      for (int i = first; i < first + 64; ++i) body(i);
    } else {
      for (; left; left &= left - 1) body(first + __builtin_ctzll(left));
    }
  }
}

// Calls body(way, first, end) for the parts of a chunk that lie in one plane each.
template <class WayIn, class Body>
INLINE void by_planes(const Task& task, WayIn way_in, i64 start, int count, Body body) {
  for (i64 plane = start / task.plane_size, first = 0, end; first < count; ++plane, first = end) {
    end = lesser<i64>((plane + 1) * task.plane_size - start, count);
    body(way_in(plane), int(first), int(end));
  }
}

// Goes between arrays and the words that a way works on: kCount at once in a vector, or just one.
template <class W, int kCount>
struct Words {
  template <class T>
  using Of = std::conditional_t<kCount == 1, T, typename VectorType<T, kCount>::Type>;

  template <class To, class From>
  INLINE static Of<To> converted(From from) {
    if constexpr (kCount == 1) {
      return To(from);
    } else {
      return __builtin_convertvector(from, Of<To>);
    }
  }

  template <class T>
  INLINE static Of<W> get(const T* from) {
    return converted<W>(load<Of<T>>(from));
  }

  template <class T>
  INLINE static void put(T* to, Of<W> words) {
    store(to, converted<T>(words));
  }

  // These two are for the floats of the work, which a damaged stream may have made anything.
  template <class Real>
  INLINE static Of<W> get_number(const Real* from, Real span) {
    return converted<W>(
        converted<SignedOf<Real>>(clamped(load<Of<Real>>(from), Of<Real>{}, span - Of<Real>{})));
  }

  template <class Real>
  INLINE static void put_number(Real* to, Of<W> numbers) {
    store(to, converted<Real>(converted<SignedOf<Real>>(numbers)));
  }
};

// Calls body(words, i) for each of a chunk's values, or for each vector of them. The compiler finds
// the vectors of the other ways itself.
template <class W, Way kWay, class Body>
INLINE void in_words(int first, int end, Body body) {
  if constexpr (kWay == Way::kFloats)
    for (; first + kLanesOf<W> <= end; first += kLanesOf<W>) body(Words<W, kLanesOf<W>>(), first);
  INDEPENDENT
  for (int i = first; i < end; ++i) body(Words<W, 1>(), i);
}

// It may write 8 bytes past its end.
class FieldWriter {
 public:
  explicit FieldWriter(u8* out) : out_(out) {}

  // Of a chunk.
  template <class W>
  __attribute__((noinline)) void put_all(const W* fields, const W* bits, const u64* holes,
                                         int count) {
    FieldWriter own = *this;
    if (sizeof(W) == 4 && count % 2 == 0 && count_set(holes, count) == 0) {
      // Vectors join the fields in twos, which halves the work that must be done in turn.
      alignas(64) u64 pairs[kChunkValues / 2], lengths[kChunkValues / 2];
      for (int i = 0; i < count / 2; i += kLanesOf<u64>) {
        const auto both = load<Vector<u64>>(fields + 2 * i),
                   sizes = load<Vector<u64>>(bits + 2 * i);
        store(pairs + i, (both & ~0u) | both >> 32 << (sizes & 63));
        store(lengths + i, (sizes & ~0u) + (sizes >> 32));
      }
      for_each_value(nullptr, count / 2, [&](int i) INLINED { own.put(pairs[i], lengths[i]); });
    } else {
      for_each_value(holes, count, [&](int i) INLINED { own.put(fields[i], bits[i]); });
    }
    *this = own;
  }

  u8* end() const { return out_ + (held_ > 0); }

 private:
  INLINE void put(u64 field, u64 bits) {
    if (__builtin_expect(bits > 56, false)) put_short(u32(field), 32), field >>= 32, bits -= 32;
    put_short(field, bits);
  }

  INLINE void put_short(u64 field, u64 bits) {
    store(out_, pending_ |= field << held_);
    held_ += bits;
    out_ += held_ / 8;
    pending_ >>= held_ & 56;
    held_ %= 8;
  }

  u8* out_;
  u64 pending_ = 0, held_ = 0;
};

template <class Stored, class Real, class WayIn>
Split split_as(const Task& task, WayIn way_in, Workspace& workspace) {
  using W = Word<Stored>;
  constexpr Way kWay = decltype(way_in(0))::kWay;
  const bool has_bits = has_rest_bits(task.numbering);
  // Only the start of this is touched.
  u8* const room = workspace.take(has_bits ? task.tile.size() * sizeof(Stored) : 0);
  FieldWriter writer(room);
  Split split{};
  alignas(64) W rests[kChunkValues], counts[kChunkValues], misses[kChunkValues];
  for (Chunks<Stored> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const Stored* __restrict const values = chunks.read();
    Real* __restrict const work = reinterpret_cast<Real*>(task.work) + chunks.first;
    const u64* const holes = chunks.part_of(task.holes);
    by_planes(task, way_in, chunks.first, count, [&](const auto way, int first, int end) INLINED {
      const auto take = [&](auto words, int i) INLINED {
        const auto parts = way.split(words.get(values + i));
        words.put_number(work + i, parts.number);
        if (kWay == Way::kTable) return;
        store(rests + i, parts.rest), store(counts + i, parts.rest_bits),
            store(misses + i, parts.misses);
      };
      kWay == Way::kTable
          ? for_each_value(holes, count, [&](int i) INLINED { take(Words<W, 1>(), i); })
          : in_words<W, kWay>(first, end, take);
    });
    if (count_set(holes, count)) copy_filling(work, holes, not_a_number<Real>(), count, work);

    u64* const missed = chunks.part_of(task.misses);
    std::fill_n(missed, bitmap_words(count), 0);
    if (kWay != Way::kTable && any_of<W>(count, [&](int i) INLINED { return misses[i]; })) {
      mark_places<false>(misses, count, missed, [](auto flags) INLINED { return flags != 0; });
      for (int word = 0; holes && word < bitmap_words(count); ++word) missed[word] &= ~holes[word];
      split.misses += count_set(missed, count);
    }
    if (kWay == Way::kGrids) {
      if (holes) copy_filling(rests, holes, W{0}, count, rests);
      i8* __restrict const corrections = task.corrections + chunks.first;
      int corrected = 0;
      for (int i = 0; i < count; ++i) corrected += (corrections[i] = misses[i] ? 0 : rests[i]) != 0;
      split.corrections += corrected;
    } else if (kWay != Way::kTable && has_bits) {
      writer.put_all(rests, counts, holes, count);
    }
  }
  split.rest = {room, writer.end() - room};
  return split;
}

template <class Stored, class Real, class WayIn>
bool join_as(const Task& task, WayIn way_in) {
  using W = Word<Stored>;
  constexpr Way kWay = decltype(way_in(0))::kWay;
  const bool has_bits = has_rest_bits(task.numbering);
  const Bytes rest = task.numbering.rest;
  const Real span = Real(task.numbering.span);
  alignas(64) W rests[kChunkValues] = {};
  // Near its end the rest is read from a copy, so that no read needs a check.
  constexpr i64 kMostRead = kChunkValues * sizeof(Stored) + 16;
  u8 tail[kMostRead];
  i64 position = 0;
  for (Chunks<Stored> chunks(task.tile); chunks.next();) {
    const int count = chunks.count;
    const Real* __restrict const work = reinterpret_cast<const Real*>(task.work) + chunks.first;
    if (kWay == Way::kGrids && task.corrections) {
      for (int i = 0; i < count; ++i) rests[i] = task.corrections[chunks.first + i];
    } else if (kWay != Way::kGrids && kWay != Way::kTable && has_bits) {
      const auto way = way_in(0);
      in_words<W, kWay>(0, count, [&](auto words, int i) INLINED {
        store(rests + i, way.rest_bits(words.get_number(work + i, span)));
      });
      const u8* bytes = rest.data + position / 8;
      if (const i64 left = rest.size - position / 8; left < kMostRead)
        std::fill(std::copy_n(std::exchange(bytes, tail), left, tail), std::end(tail), 0);
      u64 bit = position % 8;
      for_each_value(chunks.part_of(task.holes), count, [&](int i) INLINED {
        const u8* const first = bytes + bit / 8;
        W field = load<u64>(first) >> bit % 8;
        if (sizeof(W) == 8) field |= load<u64>(first + 1) << (8 - bit % 8);
        bit += std::exchange(rests[i], field);
      });
      position += bit - position % 8;
      if (position > 8 * rest.size) return false;
    }
    Stored* __restrict const values = chunks.room();
    by_planes(task, way_in, chunks.first, count, [&](const auto way, int first, int end) INLINED {
      in_words<W, kWay>(first, end, [&](auto words, int i) INLINED {
        words.put(values + i, way.join(words.get_number(work + i, span), words.get(rests + i)));
      });
    });
    chunks.write();
  }
  return kWay == Way::kGrids || i64(ceil_div(position, 8)) == rest.size;
}

// Calls body with a value of the stored type, one of the work's, and what with_way gives.
template <class Body>
void dispatch(int width, const Task& task, Body body) {
  with_word(width, [&](auto stored) {
    with_way<decltype(stored)>(task, [&](auto way_in) {
      if constexpr (sizeof stored > 2 && decltype(way_in(0))::kWay != Way::kTable)
        if (task.numbering.is_wide()) return body(stored, double{}, way_in);
      body(stored, float{}, way_in);
    });
  });
}

template <class Stored>
i64 fill_table_as(const Task& task) {
  using W = Word<Stored>;
  const OfTable<Stored> table(task);
  std::fill_n(table.keys(), i64{1} << task.table.slot_bits, 0);
  const Buffer room(host_memory(), (task.table.limit + 1) * sizeof(W));
  W *const found = room.data<W>(), *end = found;
  for (Chunks<Stored> chunks(task.tile); chunks.next();) {
    const Stored* const values = chunks.read();
    for_each_value(chunks.part_of(task.holes), chunks.count, [&](int i) INLINED {
      const W key = table.key_of(values[i]);
      W& slot = table.keys()[table.slot_of(key)];
      if (slot == 0 && end - found <= task.table.limit) slot = *end++ = key;
    });
    if (end - found > task.table.limit) return 0;
  }
  std::sort(found, end);
  for (const W* key = found; key < end; ++key) table.enter(*key, key - found);
  return end - found;
}

}  // namespace

i64 fill_table(int width, const Task& task) {
  return with_word(width, [&](auto stored) { return fill_table_as<decltype(stored)>(task); });
}

Split split(int width, const Task& task, Workspace& workspace) {
  Split found;
  dispatch(width, task, [&](auto stored, auto real, auto way_in) {
    found = split_as<decltype(stored), decltype(real)>(task, way_in, workspace);
  });
  return found;
}

bool join(int width, const Task& task) {
  bool is_sound;
  dispatch(width, task, [&](auto stored, auto real, auto way_in) {
    is_sound = join_as<decltype(stored), decltype(real)>(task, way_in);
  });
  return is_sound;
}

}  // namespace exact::ISA
