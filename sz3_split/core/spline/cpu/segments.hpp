// The CPU's entropy coding of a spline stream's bricks.
#pragma once

#include "common/reals.hpp"
#include "spline/cpu/activities.hpp"
#include "spline/header.hpp"

namespace spline::ISA {

// Only the first lane takes part.
INLINE Lanes in_first_lane(u32 value) { return {{u32xN{value}}}; }

INLINE i32xN lane_in_step(int group) { return kGroupLanes * group + kLaneIndex; }

// Takes the bricks in order, and keeps a symbol for each token. The tables are known only after the
// last, and rANS then goes through the symbols backwards.
template <class Real>
class SegmentWriter {
 public:
  SegmentWriter(Header<Real>& header, Workspace& workspace)
      : header_(header),
        schedule_(header.schedule),
        workspace_(workspace),
        activities_(workspace),
        notes_(workspace.take<BrickNote>(schedule_.bricks)),
        symbols_(workspace.take<u16>(volume(schedule_.shape))),
        extras_(workspace.take<Real>(volume(schedule_.shape))),
        counts_(workspace.take<u64>(2 * kCountsPitch)) {
    for (int set : {0, 1})
      for (int context = 0; context < kContexts; ++context)
        std::fill_n(counts_ + set * kCountsPitch + context * kMostTokens, token_count<Real>(), 0);
  }

  // For large codes and the values of escapes. A brick's start at its `first`.
  Real* extras() const { return extras_; }

  // `tokens` has room up to the end of its last stretch.
  void add(Index number, const Brick& brick, u8* tokens) {
    const int size = brick.size();
    std::fill(tokens + size, tokens + round_up(size, kStretchCodes), kZeroToken);
    BrickNote note{};
    u32 total = 0;
    for (int stretch = 0; stretch < stretches_in(size); ++stretch) {
      u8x32 sums{};
      UNROLLED
      for (int step = 0; step < kStretchCodes; step += kStepCodes) {
        const int first = stretch * kStretchCodes + step;
        const u8x32 magnitudes = magnitudes_of(load<u8x32>(tokens + first));
        store(activities_.at(first), activities_of(magnitudes));
        sums += magnitudes;
      }
      const u32 sum = sum_of(sums);
      note.coded[stretch / 32] |= u32{sum > 0} << stretch % 32;
      total += sum;
    }
    note.settle(total, size);
    notes_[number] = note;
    if (!note.is_empty()) choose_symbols(brick, note, tokens);
  }

  Bytes finish(bool high_effort, Workspace& result) {
    const u32* const entries = make_tables();
    const std::vector<Index> starts = cut_segments(high_effort);
    header_.segments = starts.size() - 1;
    const size_t index_size = kIndexEntryBytes * std::max<i64>(i64{header_.segments} - 1, 0);
    u8* const front = workspace_.take(kLargestHeader + index_size);
    u8* const index = front + header_.transfer(BitWriter(front));

    // Only the end of this is touched.
    const size_t room =
        largest_segment(volume(schedule_.shape), schedule_.bricks, sizeof(Real)) / 2;
    u16 *const end = workspace_.take<u16>(room) + room, *words = end;
    for (Index segment = i64{header_.segments} - 1; segment >= 0; --segment) {
      u16* const after = std::exchange(
          words, encode_segment(starts[segment], starts[segment + 1], entries, words));
      if (after == end) continue;
      store<u16>(index + kIndexEntryBytes * segment, starts[segment + 1] - starts[segment]);
      store<u32>(index + kIndexEntryBytes * segment + 2, after - words);
    }
    const i64 front_size = index + index_size - front, size = front_size + 2 * (end - words);
    u8* const stream = result.take(size);
    std::memcpy(stream, front, front_size);
    std::memcpy(stream + front_size, words, size - front_size);
    return {stream, size};
  }

 private:
  // Two sets of counts shorten the wait when one symbol repeats.
  static constexpr int kCountsPitch = kSymbols + 40;

  void choose_symbols(const Brick& brick, const BrickNote& note, const u8* tokens) {
    const Contexts contexts(brick, note, kContexts);
    const ContextFinder finder(contexts);
    activities_.fill_margin(contexts);
    u16* const symbols = symbols_ + brick.first;
    const int size = brick.size(), stride = note.counting_stride();
    for (int first = 0; first < size; first += kStepCodes) {
      if (!note.is_coded(first / kStretchCodes)) continue;
      const u8x32 found = finder.of(activities_.at(first), contexts.lags(first));
      store_in_turns(reinterpret_cast<u8*>(symbols + first), load<u8x32>(tokens + first), found);
    }
    u64* const counts = counts_;
    for (int first = 0; first < size; first += stride * kStepCodes) {
      if (!note.is_coded(first / kStretchCodes)) continue;
      const int count = std::min(kStepCodes, size - first);
#pragma GCC unroll 8
      for (int i = 0; i < count; ++i) counts[i % 2 * kCountsPitch + symbols[first + i]] += stride;
    }
  }

  INLINE static void store_in_turns(u8* to, u8x32 even, u8x32 odd) {
    store(to, shuffled<InTurns<0>>(even, odd));
    store(to + sizeof even, shuffled<InTurns<1>>(even, odd));
  }

  const u32* make_tables() {
    for (int context = 0; context < kContexts; ++context) {
      u64* const own = counts_ + context * kMostTokens;
      for (int token = 0; token < token_count<Real>(); ++token)
        own[token] += own[kCountsPitch + token];
    }
    header_.table_count = fit_tables<Real>(counts_, header_.tables);
    return encoding_tables<Real>(header_.tables, header_.table_count, workspace_);
  }

  // The first brick of each segment, and last the number of bricks.
  std::vector<Index> cut_segments(bool high_effort) const {
    u64 total = 0, so_far = 0, next = 0;
    for (Index number = 0; number < schedule_.bricks; ++number) total += notes_[number].cost();
    const u64 each = segment_cost(total, high_effort);
    std::vector<Index> starts;
    for (Index number = 0; number < schedule_.bricks; so_far += notes_[number++].cost()) {
      if (so_far < next) continue;
      starts.push_back(number);
      next = (so_far / each + 1) * each;
    }
    starts.push_back(schedule_.bricks);
    return starts;
  }

  // Writes backwards from `end`, and returns where the segment starts.
  u16* encode_segment(Index first_brick, Index end_brick, const u32* entries, u16* end) const {
    rans::Encoder encoder(end);
    for (Index number = end_brick - 1; number >= first_brick; --number) {
      const BrickNote note = notes_[number];
      if (!note.is_empty()) {
        const Brick brick = schedule_.brick(number);
        put_tokens(encoder, brick, note, entries);
        if (note.density) put_flags(encoder, note, stretches_in(brick.size()));
        encoder.put_bits(in_first_lane(note.fields()),
                         in_first_lane(BrickNote::kLevelBits + BrickNote::kDensityBits));
      }
      encoder.put_bits(in_first_lane(!note.is_empty()), in_first_lane(1));
    }
    return close_run(encoder);
  }

  INLINE void put_tokens(rans::Encoder& encoder, const Brick& brick, const BrickNote& note,
                         const u32* entries) const {
    const u16* const symbols = symbols_ + brick.first;
    const Real* const extras = extras_ + brick.first;
    const int size = brick.size(), whole = size / kStepCodes * kStepCodes;
    // What lies past the brick's end belongs to the next.
    u16 padded[kStepCodes];
    std::fill(std::copy(symbols + whole, symbols + size, padded), std::end(padded), kIdleSymbol);
    const auto symbols_at = [&](int first)
                                INLINED { return first == whole ? padded : symbols + first; };
    const auto step_before = [&](int first) INLINED {
      first -= kStepCodes;
      while (first >= 0 && !note.is_coded(first / kStretchCodes))
        first = first / kStretchCodes * kStretchCodes - kStepCodes;
      return first;
    };
    // Found a step ahead, so that a mispredicted branch on them does not wait for the tables.
    int first = step_before(round_up(size, kStepCodes));
    for (StepEntries next(entries, symbols_at(first)); first >= 0;) {
      const StepEntries own = next;
      const int earlier = step_before(first);
      next = StepEntries(entries, symbols_at(earlier < 0 ? first : earlier));
      put_step(encoder, own, entries, symbols_at(first), extras + first);
      first = earlier;
    }
  }

  INLINE static void put_flags(rans::Encoder& encoder, const BrickNote& note, int count) {
    const u32 slots = note.coded_slots();
    const u32xN coded = u32xN{} + (slots << 16),
                other = u32xN{} + (((1 << kPrecision) - slots) << 16 | slots);
    for (int word = (count - 1) / 32; word >= 0; --word) {
      encoder.put(stage([&](int g) INLINED {
                    const u32xN flags = (u32xN{} + note.coded[word]) >> u32xN(lane_in_step(g));
                    const u32xN entry = (flags & 1) != 0 ? coded : other;
                    return lane_in_step(g) < count - 32 * word ? entry
                                                               : rans::idle_entry(kPrecision);
                  }),
                  kPrecision);
    }
  }

  Header<Real>& header_;
  const Schedule& schedule_;
  Workspace& workspace_;
  const Activities activities_;
  BrickNote* const notes_;
  u16* const symbols_;
  Real* const extras_;
  u64* const counts_;
};

// Gives the codes of one brick after another. No code decides where memory is touched, except
// through a context, which is held to the tables that exist.
template <class Real>
class SegmentReader {
 public:
  // `rest` is what follows the header.
  SegmentReader(const Header<Real>& header, Bytes rest, Workspace& workspace)
      : codes(workspace.take<Real>(kBrickValues)),
        exact(workspace.take<Real>(kBrickValues)),
        tables_(header.table_count),
        entries_(decoding_tables(header.tables, tables_, workspace)),
        activities_(workspace),
        index_(rest.data),
        segments_left_(header.segments),
        bricks_left_(header.schedule.bricks),
        decoder_(stage([](int) { return u32xN{} + ::rans::kLowestState; }), nullptr, nullptr) {
    const i64 index_size = kIndexEntryBytes * std::max<i64>(segments_left_ - 1, 0);
    is_sound_ = rest.size >= index_size && rest.size % 2 == 0;
    const i64 count = is_sound_ ? (rest.size - index_size) / 2 : 0;
    next_ = copy_of_words(rest.data + (is_sound_ ? index_size : 0), count, workspace);
    end_ = next_ + count;
    codes[-1] = 0;
  }

  // Fills the four members below. False if the stream is damaged.
  bool take(const Brick& brick) {
    if (!is_sound_ || (bricks_in_segment_ == 0 && !open_segment())) return false;
    --bricks_in_segment_;
    rans::Decoder decoder = decoder_;
    note = {};
    may_have_escapes = false;
    if (decoder.take_bits(in_first_lane(1))[0][0]) {
      const int bits = BrickNote::kLevelBits + BrickNote::kDensityBits;
      note.take_fields(decoder.take_bits(in_first_lane(bits))[0][0], brick.size());
      if (note.density) take_flags(decoder, stretches_in(brick.size()));
      if (decoder.overran() || !take_tokens(decoder, brick)) return false;
    }
    decoder_ = decoder;
    return !decoder.overran();
  }

  // After the last brick.
  bool ended_soundly() const { return is_sound_ && decoder_.ended_soundly() && next_ == end_; }

  BrickNote note;
  Real* const codes;  // Not written if the note is empty.
  Real* const exact;  // The values of escapes.
  bool may_have_escapes;

 private:
  bool open_segment() {
    const bool is_last = --segments_left_ == 0;
    bricks_in_segment_ = is_last ? bricks_left_ : load<u16>(index_);
    const i64 count = is_last ? end_ - next_ : load<u32>(index_ + 2);
    index_ += kIndexEntryBytes;
    bricks_left_ -= bricks_in_segment_;
    if (!decoder_.ended_soundly() || bricks_in_segment_ == 0 || bricks_left_ < segments_left_ ||
        count > end_ - next_)
      return false;
    const std::optional<rans::Decoder> opened =
        open_run(std::exchange(next_, next_ + count), count);
    if (opened) decoder_ = *opened;
    return opened.has_value();
  }

  INLINE void take_flags(rans::Decoder& decoder, int count) {
    const u32 slots = note.coded_slots();
    for (int word = 0; 32 * word < count; ++word) {
      u32 flags = 0;
      const Lanes entries = stage([&](int g) INLINED {
        const u32xN slot = decoder.slots(g, kPrecision);
        for (int lane = 0; lane < kGroupLanes; ++lane)
          flags |= u32{slot[lane] < slots} << (kGroupLanes * g + lane);
        return slot < slots ? (slots - 1) << 20 | slot << 8
                            : ((1 << kPrecision) - slots - 1) << 20 | (slot - slots) << 8;
      });
      decoder.advance(entries, kPrecision,
                      [&](int g) INLINED { return lane_in_step(g) < count - 32 * word; });
      note.coded[word] &= flags;
    }
  }

  INLINE bool take_tokens(rans::Decoder& decoder, const Brick& brick) {
    const Contexts contexts(brick, note, tables_);
    const ContextFinder finder(contexts);
    activities_.fill_margin(contexts);
    const int size = brick.size();
    const u32* const entries = entries_;
    const Activities activities = activities_;
    Real *const own_codes = codes, *const own_exact = exact;
    bool escapes = false;
    for (int first = 0; first < size; first += kStepCodes) {
      if (first % kStretchCodes == 0 && !note.is_coded(first / kStretchCodes)) {
        std::fill_n(activities.at(first), kStretchCodes, 0);
        std::fill_n(own_codes + first, kStretchCodes, 0);
        first += kStretchCodes - kStepCodes;
        continue;
      }
      Lanes found = to_lanes(finder.of(activities.at(first), contexts.lags(first)));
      if (size - first < kStepCodes)
        found = stage([&](int g) INLINED {
          return lane_in_step(g) < size - first ? found[g] : u32(tables_);
        });
      const Lanes tokens =
          take_step(decoder, entries, found, own_codes + first, own_exact + first, escapes);
      store(activities.at(first), activities_of(magnitudes_of(to_bytes(tokens))));
      if (decoder.overran()) return false;
    }
    may_have_escapes = escapes;
    return true;
  }

  const int tables_;
  const u32* const entries_;
  const Activities activities_;
  const u8* index_;
  const u16 *next_, *end_;
  i64 segments_left_, bricks_left_, bricks_in_segment_ = 0;
  rans::Decoder decoder_;
  bool is_sound_;
};

}  // namespace spline::ISA
