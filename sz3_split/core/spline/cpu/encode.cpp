// The spline encoder on the CPU. docs/spline-stream.md specifies the stream.
//
// Passes run from coarse to fine, brick by brick and row by row, so that all that a point needs is
// in the cache. Only the symbols are kept for the end, when the tables are known.
#include <optional>

#include "spline/cpu/choices.hpp"
#include "spline/cpu/segments.hpp"
#include "spline/cpu/spline.hpp"

namespace spline::ISA {
namespace {

// Turns one row of a brick into tokens. Its vectors hold either even or odd points.
template <class Real>
struct RowEncoder {
  using V = Vector<Real>;
  static constexpr int kEach = kLanesOf<Real>;

  const Real *guesses, *targets;
  int points;
  typename Residuals<Real>::Around residuals;  // These hold the even and odd vectors in turns.
  Real *codes, *values;                        // So do these two.

  struct Outcome {
    bool is_sound, is_small;
  };

  // Without care, it hopes that the row has no hole and needs no escape, and says if that was so.
  template <bool kCareful, bool kWhole>
  INLINE Outcome quantise(const Quantiser<Real, kWhole> quantiser) const {
    decltype(V{} < V{}) misses{};
    V largest{};
    const auto guess_at = [&](V interpolated, int i) INLINED {
      return quantiser.with_neighbours(interpolated, load_vector(residuals.above + i),
                                       load_vector(residuals.behind + i),
                                       load_vector(residuals.both + i));
    };
    // `i` is the place in the buffers, and `point` the place of the vector's first in the row.
    const auto settle = [&](V interpolated, V guess, V given, int i, int point) INLINED {
      const V prediction = quantiser.settle(guess);
      const V target =
          2 * lane_numbers<Real>() < Real(points - point) ? given : prediction + Real(0);
      const auto [code, value] =
          kCareful ? quantiser.quantise(target, prediction) : quantiser.attempt(target, prediction);
      if (!kCareful) misses |= !(absolute(value - target) < quantiser.limit);
      largest = greater(largest, absolute(code));
      store(codes + i, code);
      store(values + i, value);
      store(residuals.own + i,
            kCareful ? (is_escape<Real>(code) ? V{} : value - interpolated) : value - interpolated);
    };
    int i = 0;
    for (; i < points; i += 2 * kEach) {
      const V interpolated = load_split(guesses + i).even;
      settle(interpolated, guess_at(interpolated, i), load_split(targets + i).even, i, i);
    }
    store(codes + i, V{});
    for (i = 0; i < points; i += 2 * kEach) {
      const V interpolated = load_split(guesses + i).odd, left = load_vector(codes + i);
      const V next = (i + 2 * kEach) % kSideReach ? load_vector(codes + i + 2 * kEach) : V{};
      const V guess = quantiser.with_sides(guess_at(interpolated, i + kEach), left,
                                           shuffled<OneLater>(left, next));
      settle(interpolated, guess, load_split(targets + i).odd, i + kEach, i + 1);
    }
    const bool is_small = !kCareful && !any_lane(misses | (largest > Real(kZeroToken)));
    return {kCareful || is_small || !any_lane(misses | (largest >= largest_code<Real>())),
            is_small};
  }

  template <bool kSmall>
  INLINE void put_tokens(u8* tokens, Real* extras) const {
    for (int i = 0; i < points; i += 2 * kEach) {
      const V even = load_vector(codes + i), odd = load_vector(codes + i + kEach);
      const auto token = [](V code) INLINED {
        return kSmall ? small_token_of<Real>(code) : token_of<Real>(code);
      };
      store(tokens + i, __builtin_convertvector(token(even) | token(odd) << 8, Vector<Real, u16>));
      if (kSmall) continue;
      store_in_turns(extras + i, is_escape<Real>(even) ? load_vector(values + i) : even,
                     is_escape<Real>(odd) ? load_vector(values + i + kEach) : odd);
    }
  }

  INLINE void put_values(Real* out) const {
    for (int i = 0; i < points; i += 2 * kEach)
      store_in_turns(out + i, load_vector(values + i), load_vector(values + i + kEach));
  }

  // The quick way, for a pass that heeds no neighbours. It writes the values that codes of 0 give,
  // and says if those are the row's codes.
  template <bool kWhole>
  INLINE bool try_zeros(const Quantiser<Real, kWhole> quantiser, Real* out) const {
    decltype(V{} < V{}) misses{};
    for (int i = 0; i < points; i += kEach) {
      const V value = quantiser.restore(quantiser.settle(load_vector(guesses + i)), V{});
      const auto exists = lane_numbers<Real>() < Real(points - i);
      misses |= exists & !(absolute(load_vector(targets + i) - value) < quantiser.dead_zone);
      store(out + i, value);
    }
    return !any_lane(misses);
  }
};

template <class Real>
class TileEncoder {
 public:
  TileEncoder(const EncodeTask& task, const Source<Real>& tile, const Lattice<Real>& restored)
      : tile_(tile),
        restored_(restored),
        aim_(task),
        has_holes_(task.has_holes),
        header_(plan_tile(tile, aim_, workspace_)),
        schedule_(header_.schedule),
        lattices_(schedule_.passes, schedule_.pass_count, header_.origin, workspace_),
        writer_(header_, workspace_),
        residuals_(workspace_),
        buffers_(workspace_.take<RowBuffer<Real>>(kBuffers)),
        tokens_(workspace_.take<u8>(kBrickValues)) {}

  Bytes encode(Workspace& result) {
    if (restored_.values) *restored_.values = header_.origin;
    for (int p = 0; p < schedule_.pass_count; ++p) {
      tune(p);
      aim_.is_whole ? run<true>(p) : run<false>(p);
    }
    return writer_.finish(aim_.style.works_hard, result);
  }

 private:
  // After the Refiner's.
  enum {
    kTargets = Refiner<Real>::kBuffers,
    kCodes,
    kValues,
    kAims,
    kNear,
    kBuffers = kNear + 2 * kAxes
  };

  void tune(int p) {
    Pass& pass = schedule_.passes[p];
    const Lattice<Real>& known = lattices_.known(p);
    const Real per_step = 1 / step_of(pass, header_.step, aim_.is_whole);
    choose_edge(pass, tile_, known, per_step);
    extend_rows(pass, known);
    const Pieces pieces(pass, aim_.style);
    if (pieces.count == 0) return;
    (aim_.style.works_hard
         ? fit_weights<kWideWeights, Real>
         : fit_weights<kUsualWeights, Real>)(pass, pieces, tile_, known, per_step, buffers_);
  }

  template <bool kWhole>
  void run(int p) {
    const Pass& pass = schedule_.passes[p];
    const bool is_last = p + 1 == schedule_.pass_count, heeds_neighbours = pass.heeds_neighbours();
    const Refiner<Real> refiner(pass, lattices_.known(p),
                                is_last ? restored_ : lattices_.known(p + 1), is_last, buffers_);
    const Quantiser<Real, kWhole> quantiser({pass, header_.step, aim_.low, aim_.high}, aim_.limit);
    const Axes strides = times(pass.known_spacing(), tile_.strides);
    const RowReader<Real> reader(tile_, strides[kRowAxis]);
    bool was_zero = true;

    for (Index number = 0; number < pass.bricks.count; ++number) {
      Brick brick = pass.bricks.at(number);
      brick.first += pass.first_value;
      for (int plane = 0, first = 0; plane < brick.planes; ++plane) {
        Axes at = pass.point_at(brick.plane + plane, brick.row, brick.point);
        const Real* from = tile_.values + offset_of(pass.in_tile(at), tile_.strides);
        for (int row = 0; row < brick.rows;
             ++row, ++at[2], from += strides[2], first += brick.points) {
          reader.prefetch(from + (brick.planes > 1 ? strides[1] : 4 * strides[2]), brick.points);
          RowEncoder<Real> encoder{refiner.interpolate(at, brick.points),
                                   reader.read(from, brick.points, buffers_[kTargets].at),
                                   brick.points,
                                   residuals_.around(brick, plane, row, heeds_neighbours),
                                   buffers_[kCodes].at,
                                   buffers_[kValues].at};
          if (was_zero && !heeds_neighbours && encoder.try_zeros(quantiser, refiner.room(at))) {
            for (int i = 0; i < brick.points; i += kStepCodes)
              store(tokens_ + first + i, u8x32{} + kZeroToken);
            refiner.keep(at, brick.points);
            continue;
          }
          const bool has_holes = has_holes_ && has_nan(encoder.targets, brick.points);
          auto outcome = has_holes ? typename RowEncoder<Real>::Outcome{}
                                   : encoder.template quantise<false>(quantiser);
          if (!outcome.is_sound) {
            if (has_holes && !is_last)
              encoder.targets = aim_at_holes(pass, at, quantiser, reader, encoder);
            outcome = encoder.template quantise<true>(quantiser);
          }
          Real* const extras = writer_.extras() + brick.first + first;
          outcome.is_small ? encoder.template put_tokens<true>(tokens_ + first, extras)
                           : encoder.template put_tokens<false>(tokens_ + first, extras);
          was_zero =
              load<u64>(tokens_ + first) == kZeroToken * 0x0101010101010101 || brick.points < 8;
          if (refiner.wants_values()) encoder.put_values(refiner.room(at));
          refiner.keep(at, brick.points);
        }
      }
      writer_.add(pass.first_brick + number, brick, tokens_);
    }
  }

  INLINE static bool has_nan(const Real* values, int count) {
    decltype(Vector<Real>{} < Vector<Real>{}) found{};
    for (int i = 0; i < count; i += kLanesOf<Real>)
      found |= load_vector(values + i) != load_vector(values + i);
    return any_lane(found);
  }

  // Returns the row's targets, with stand-ins for its holes.
  template <bool kWhole>
  const Real* aim_at_holes(const Pass& pass, const Axes& at,
                           const Quantiser<Real, kWhole>& quantiser, const RowReader<Real>& reader,
                           const RowEncoder<Real>& row) const {
    using V = Vector<Real>;
    const Axes position = pass.in_tile(at);
    const Index stride = pass.known_spacing()[kRowAxis];
    // For each axis and side, the row of near values, which may lack its first or its last.
    struct Near {
      const Real* values;
      Real begin, end;
    } nears[kAxes][2];
    for (int a = 0; a < kAxes; ++a) {
      for (int side = 0; pass.spacing[a] > 1 && side < 2; ++side) {
        Axes there = position;
        there[a] += (2 * side - 1) * (pass.spacing[a] / 2);
        const bool lacks_first = there[a] < 0 || there[a] >= tile_.shape[a];
        const bool lacks_last =
            there[kRowAxis] + (row.points - 1) * stride >= tile_.shape[kRowAxis];
        const int begin = !lacks_first    ? 0
                          : a == kRowAxis ? 1
                                          : row.points,
                  end = row.points - lacks_last;
        Real* const spare = buffers_[kNear + 2 * a + side].at + begin;
        there[kRowAxis] += begin * stride;
        const Real* values =
            begin < end
                ? reader.read(tile_.values + offset_of(there, tile_.strides), end - begin, spare)
                : spare;
        nears[a][side] = {values - begin, Real(begin), Real(end)};
      }
    }
    Real* const aims = buffers_[kAims].at;
    for (int i = 0; i < row.points; i += kLanesOf<Real>) {
      const V places = lane_numbers<Real>() + Real(i), target = load_vector(row.targets + i);
      const V mean = stand_in<Real, V>(pass, [&](int a, Index move) INLINED {
        const Near& near = nears[a][move > 0];
        return (places >= near.begin) & (places < near.end) ? load_vector(near.values + i)
                                                            : not_a_number<Real>();
      });
      store(aims + i, (target == target) | (mean != mean) ? target : quantiser.settle(mean));
    }
    return aims;
  }

  Workspace workspace_;
  const Source<Real> tile_;
  const Lattice<Real> restored_;
  const Aim<Real> aim_;
  const bool has_holes_;
  Header<Real>& header_;
  Schedule& schedule_;
  const Lattices<Real> lattices_;
  SegmentWriter<Real> writer_;
  const Residuals<Real> residuals_;
  RowBuffer<Real>* const buffers_;
  u8* const tokens_;
};

template <class Real>
Stream encode_as(const EncodeTask& task, Workspace& workspace) {
  const Rows<Real> rows(task.field.arranged());
  std::optional<Rows<Real>> restored;
  if (task.restored) restored.emplace(task.restored_field().arranged());
  rows.load();
  const Source<Real> tile{rows.lattice().values, rows.shape(), rows.lattice().strides};
  const Bytes stream =
      TileEncoder<Real>(task, tile, restored ? restored->lattice() : Lattice<Real>{})
          .encode(workspace);
  if (restored) restored->store();
  int level = 0;
  for (int s = 0; s < kStepSamples; ++s) level += is_level_at(tile, Aim<Real>(task), s);
  return {stream, level >= kFewestLevelSamples};
}

}  // namespace

Stream encode(const EncodeTask& task, Workspace& workspace) {
  return (task.field.is_wide ? encode_as<double> : encode_as<float>)(task, workspace);
}

}  // namespace spline::ISA
