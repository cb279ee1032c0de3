// The kernels of exact coding, for values of the width of ELEMENT, which is an unsigned integer.
//
//   collect   puts the distinct values into a table
//   sort      a block for each table: orders them
//   split     finds the numbers, and how many bits of the rest each block has
//   pack      once the host has made space: writes those bits
//
//   count     finds how many bits of the rest each block has
//   join      restores the values
#include "tile/gpu/walk.hpp"
// After walk.hpp, which brings what they build on.
#include "common/crew.hpp"
#include "exact/gpu/sums.hpp"
#include "exact/numbering.hpp"

using namespace exact;
using Stored = ELEMENT;
using W = Word<Stored>;

// Calls use(value, index, whether it exists and is no hole, round) for each of a lane's values.
template <class Use>
DEVICE void for_each_value(const Task& task, const Walk& walk, Use use) {
  const u32 holes = walk.load_word(task.holes);
  Cursor<u32> cursor = walk.cursor(task.tile);
  walk.rounds<4>([&](u32, bool exists) { return load_next<Stored>(cursor, exists); },
                 [&](Stored value, u32 index, bool exists, u32 round) {
                   use(value, index, exists & !Walk::bit(holes, round), round);
                 });
}

// A damaged stream may have made a float of the work anything.
template <class Real>
DEVICE W number_in(Real work, Real span) {
  return W(SignedOf<Real>(clamped(work, Real(0), span)));
}

// As for_each_value, for a decoder, with numbers in the place of values.
template <class Use>
DEVICE void for_each_number(const Task& task, const Walk& walk, Use use) {
  const u32 holes = walk.load_word(task.holes);
  const u8* const work = in_global_memory(task.work);
  const u64 span = task.numbering.span;
  const bool is_wide = task.numbering.is_wide();
  walk.rounds<4>(
      [&](u32 index, bool exists) {
        if (!exists) return W{0};
        return is_wide ? number_in(load<double>(work + u64{index} * 8), double(span))
                       : number_in(load<float>(work + u64{index} * 4), float(span));
      },
      [&](W number, u32 index, bool exists, u32 round) {
        use(number, index, exists & !Walk::bit(holes, round), round);
      });
}

// The table's slots start as zeros. `lists` gets each table's keys in any order.
KERNEL(4) collect(const Task* tasks, u32 blocks_each, u32* counts, W* lists, u32 list_size) {
  const Task& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  const u32 tile = blockIdx.x / blocks_each, limit = task.table.limit;
  const OfTable<Stored> table(task);
  const auto is_full = [&] { return *static_cast<volatile u32*>(counts + tile) > limit; };
  if (team_ballot(is_full())) return;
  // Returns whether the key is new. Past the limit, the slots could run out.
  const auto insert = [&](W key) {
    for (u32 slot = table.first_slot(key), tries = 1;; slot = table.next_slot(slot), ++tries) {
      W found = table.keys()[slot];
      if (found == 0) found = atomicCAS(table.keys() + slot, W{0}, key);
      if (found == key || found == 0) return found != key;
      if (tries % 16 == 0 && (tries > limit || is_full())) return true;
    }
  };
  // A team counts its new keys together, since a card takes turns at each address.
  bool has_room = true;
  for_each_value(task, walk, [&](Stored value, u32, bool is_value, u32) {
    const W key = table.key_of(value);
    const bool is_new = has_room && is_value && insert(key);
    const u32 votes = team_ballot(is_new);
    if (votes == 0) return;
    const u32 first = from_lane(lane() == 0 ? atomicAdd(counts + tile, u32(__popc(votes))) : 0, 0);
    const u32 place = first + __popc(votes & ((1u << lane()) - 1));
    if (is_new && place < limit) lists[u64{tile} * list_size + place] = key;
    has_room = first + __popc(votes) <= limit;
  });
}

// A bitonic sort whose steps all put the lesser first, so that any length will do.
KERNEL(1) sort(const Task* tasks, u32 blocks_each, u32* counts, W* lists, u32 list_size) {
  const Task& task = own_task(tasks, blocks_each);
  const u32 count = counts[blockIdx.x];
  if (count > task.table.limit) return;
  W* const keys = in_global_memory(lists) + u64{blockIdx.x} * list_size;
  for (u32 run = 1; run < count; run *= 2) {
    for (u32 distance = run; distance > 0; distance /= 2) {
      crew::share(count / 2 + distance / 2, [&](u32 pair) {
        const u32 first = pair + (pair & -distance);
        const u32 second = first ^ (distance == run ? 2 * run - 1 : distance);
        if (second >= count) return;
        const W one = keys[first], other = keys[second];
        if (other < one) keys[first] = other, keys[second] = one;
      });
    }
  }
  const OfTable<Stored> table(task);
  crew::share(count, [&](u32 place) { table.enter(keys[place], place); });
}

// Adds up the bits of the rest, for each team and for the tile.
DEVICE void note_bits(u32 own, u32* team_bits, u64& total) {
  const u32 of_team = team_sums(own).total;
  if (lane() == 0) team_bits[blockIdx.x * kTeams + team()] = of_team;
  add_all(total, own);
}

// The bit of the rest at which this team's start. Every thread of the block must call it.
DEVICE u64 first_bit(const u32* team_bits, u32 blocks_each) {
  const u32 earlier_teams = blockIdx.x % blocks_each * kTeams;
  const u32* const own = team_bits + blockIdx.x * kTeams;
  u64 first = crew::sum(earlier_teams, [&](u32 back) { return own[-1 - i32(back)]; });
  for (u32 other = 0; other < team(); ++other) first += own[other];
  return first;
}

KERNEL(3) split(const Task* tasks, u32 blocks_each, SplitSums* results, u32* team_bits) {
  const Task& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle()) return;
  u8* const work = in_global_memory(task.work);
  const u32 size = task.tile.size(), plane_size = task.plane_size;
  const bool is_wide = task.numbering.is_wide();
  u32 bits = 0, corrections = 0;
  Votes misses;
  with_way<Stored>(task, [&](auto way_in) {
    for_each_value(task, walk, [&](Stored value, u32 index, bool is_value, u32 round) {
      Parts<W> parts{};
      if (is_value) parts = way_in(index / plane_size).split(W{value});
      bits += parts.rest_bits;
      misses.cast(parts.misses, round);
      if (index >= size) return;
      if (is_wide) {
        store(work + u64{index} * 8, is_value ? double(parts.number) : not_a_number<double>());
      } else {
        store(work + u64{index} * 4, is_value ? float(u32(parts.number)) : not_a_number<float>());
      }
      if (decltype(way_in(0))::kWay == Way::kGrids)
        corrections += (task.corrections[index] = parts.misses ? 0 : parts.rest) != 0;
    });
  });
  SplitSums& sums = results[blockIdx.x / blocks_each];
  walk.store_word(task.misses, misses.own_word);
  note_bits(bits, team_bits, sums.rest_bits);
  add_all(sums.misses, u32(__popc(misses.own_word)));
  add_all(sums.corrections, corrections);
}

// Calls body(way) if the task's way has a rest of bits.
template <class Body>
DEVICE void with_bit_way(const Task& task, Body body) {
  with_way<Stored>(task, [&](auto way_in) {
    constexpr Way kWay = decltype(way_in(0))::kWay;
    if constexpr (kWay == Way::kIntegers || kWay == Way::kFloats) body(way_in(0));
  });
}

// The rest is aligned for whole words. A team gathers its bits in shared memory, and writes them as
// whole words, but for the two at its ends. Those must start as zeros.
KERNEL(3) pack(const Task* tasks, u32 blocks_each, const u32* team_bits) {
  constexpr u32 kWords = kLanes * kLanes * sizeof(Stored) / 4 + 4;
  constexpr u32 kTeamsAtOnce = sizeof(Stored) > 4 ? kTeams / 2 : kTeams;
  __shared__ u32 rooms[kTeamsAtOnce][kWords];
  const Task& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle() || task.numbering.rest.size == 0) return;
  const u64 first = first_bit(team_bits, blocks_each);
  u32* const out =
      in_global_memory(reinterpret_cast<u32*>(const_cast<u8*>(task.numbering.rest.data))) +
      first / 32;
  u32* const words = rooms[team() % kTeamsAtOnce];
#pragma unroll 1
  for (u32 turn = 0; turn < kTeams / kTeamsAtOnce; ++turn) {
    clear_together(rooms);
    if (whole_team() / kTeamsAtOnce == turn) {
      u32 end = first % 32;
      with_bit_way(task, [&](const auto way) {
        for_each_value(task, walk, [&](Stored value, u32, bool is_value, u32) {
          const Parts<W> parts = is_value ? way.split(W{value}) : Parts<W>{};
          const Sums<u32> bits = team_sums(u32(parts.rest_bits));
          const u32 start = end + bits.before, skew = start % 32;
          const u64 low = u64{parts.rest} << skew;
          const u32 pieces[] = {u32(low), u32(low >> 32),
                                u32(u64{parts.rest} >> 32 >> (32 - skew))};
#pragma unroll
          for (u32 i = 0; i <= sizeof(W) / 4; ++i)
            if (pieces[i]) atomicOr(words + start / 32 + i, pieces[i]);
          end += bits.total;
        });
      });
      sync_team();
      for (u32 i = lane(); i < ceil_div(end, 32); i += kLanes) {
        if (i > 0 && i < end / 32) {
          out[i] = words[i];
        } else if (words[i]) {
          atomicOr(out + i, words[i]);
        }
      }
    }
    __syncthreads();
  }
}

KERNEL(4) count(const Task* tasks, u32 blocks_each, u64* totals, u32* team_bits) {
  const Task& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  if (walk.is_idle() || !has_rest_bits(task.numbering)) return;
  u32 bits = 0;
  with_bit_way(task, [&](const auto way) {
    for_each_number(task, walk, [&](W number, u32, bool is_value, u32) {
      bits += is_value ? way.rest_bits(number) : 0;
    });
  });
  note_bits(bits, team_bits, totals[blockIdx.x / blocks_each]);
}

// So many bits from any place, and above them any others. It reads only the words that they lie in.
DEVICE u64 load_bits(const u8* bytes, u64 first, u32 count) {
  const u64 start = u64(bytes) % 8 * 8 + first, skew = start % 64;
  const u64* const words = reinterpret_cast<const u64*>(bytes - u64(bytes) % 8) + start / 64;
  if (count == 0) return 0;
  return skew + count > 64 ? words[0] >> skew | words[1] << (64 - skew) : words[0] >> skew;
}

KERNEL(3)
join(const Task* tasks, u32 blocks_each, const u64* totals, const u32* team_bits, bool* sound) {
  const Task& task = own_task(tasks, blocks_each);
  const Walk walk(task.tile, blocks_each);
  const u32 tile = blockIdx.x / blocks_each, size = task.tile.size(), plane_size = task.plane_size;
  const Bytes rest = task.numbering.rest;
  const bool is_sound =
      task.numbering.way == Way::kGrids || ceil_div(totals[tile], 8) == u64(rest.size);
  if (blockIdx.x % blocks_each == 0 && threadIdx.x == 0) sound[tile] = is_sound;
  if (walk.is_idle() || !is_sound) return;
  const bool has_bits = has_rest_bits(task.numbering);
  u64 position = has_bits ? first_bit(team_bits, blocks_each) : 0;
  // Each round's place follows from the one before, so its bits must be near when it comes.
  const u8* const bytes = in_global_memory(rest.data);
  if (has_bits) prefetch(bytes + position / 8 + lane() * kLanes * sizeof(Stored));
  Cursor<u32> cursor = walk.cursor(task.tile);
  with_way<Stored>(task, [&](auto way_in) {
    constexpr bool kHasGrids = decltype(way_in(0))::kWay == Way::kGrids;
    const auto only_way = way_in(0);
    for_each_number(task, walk, [&](W number, u32 index, bool is_value, u32) {
      const auto way = kHasGrids ? way_in(lesser(index, size - 1) / plane_size) : only_way;
      W own_rest = kHasGrids && task.corrections && is_value ? task.corrections[index] : 0;
      if (has_bits) {
        const u32 count = is_value ? way.rest_bits(number) : 0;
        const Sums<u32> bits = team_sums(count);
        own_rest = load_bits(bytes, position + bits.before, count);
        position += bits.total;
      }
      store_next(cursor, index < size, Stored(way.join(number, own_rest)));
    });
  });
}
