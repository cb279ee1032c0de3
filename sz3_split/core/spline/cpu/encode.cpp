// The spline encoder on the CPU. docs/spline-stream.md specifies the stream.
//
// Passes run from coarse to fine, brick by brick and row by row, so that all that a point needs is
// in the cache. Only the symbols are kept for the end, when the tables are known.
#include <optional>

#include "spline/cpu/choices.hpp"
#include "spline/cpu/segments.hpp"
#include "spline/cpu/spline.hpp"
#include "spline/cpu/stand_ins.hpp"

namespace spline::ISA {
namespace {

// Turns the rows of a sheet into tokens. Its vectors hold either even or odd points.
template <class Real, bool kWhole, bool kHeedsNeighbours>
struct RowEncoder {
  using V = Vector<Real>;
  using Sums = Vector<Real, WordOf<Real>>;
  static constexpr int kEach = kLanesOf<Real>;

  Quantiser<Real, kWhole> quantiser;
  ErrorUnits<Real> units;
  const Real *guesses, *targets;
  const Real* originals;                       // The targets, but with NaN for their stand-ins.
  typename Residuals<Real>::Around residuals;  // These hold the even and odd vectors in turns.
  typename Refiner<Real>::Room out;
  u8* tokens;
  Real* extras;
  int points, pitch;
  Sums errors;  // Of the rows that are done, with ErrorUnits::raised.
  u32 vectors;  // How many are in that sum.

  INLINE void move_on() {
    guesses += pitch, out.values += out.pitch, tokens += points, extras += points;
    residuals.move_on(pitch);
  }

  // What a row asks for. Each way is slower than the one before, and takes all that it does.
  enum Way { kSmallCodes, kLargeCodes, kEscapes };

  // Returns the way that the row asks for, or that which was taken if it is the last. The row is
  // done unless that is a later one.
  template <Way kWay, bool kHasHoles = kWay == kEscapes>
  INLINE Way encode() {
    using Result = typename Quantiser<Real, kWhole>::template Result<V>;
    decltype(V{} < V{}) misses{};
    V largest{}, places = 2 * lane_numbers<Real>();
    Sums sums = errors;
    const Real end = points;
    const auto guess_at = [&](V interpolated, int i) INLINED {
      if (!kHeedsNeighbours) return interpolated;
      return quantiser.with_neighbours(interpolated, load_vector(residuals.above + i),
                                       load_vector(residuals.behind + i),
                                       load_vector(residuals.both + i));
    };
    // `i` is the vector's place among the residuals.
    const auto code = [&](V interpolated, V guess, V given, V original, auto exists,
                          int i) INLINED {
      if (kHasHoles) exists &= given == given;
      const V prediction = quantiser.settle(guess), target = exists ? given : prediction + Real(0);
      const bool is_careful = kWay == kEscapes;
      const Result result = is_careful ? quantiser.quantise(target, prediction)
                                       : quantiser.attempt(target, prediction);
      if (!is_careful) misses |= !(absolute(result.value - target) < quantiser.limit);
      const V error = result.value - (kHasHoles ? original : target);
      sums += units.template raised<Sums>(kHasHoles ? (exists & (error == error) ? error : V{})
                                                    : error);
      largest = greater(largest, absolute(result.code));
      const V residual = result.value - interpolated;
      if (kHeedsNeighbours)
        store(residuals.own + i,
              is_careful ? (is_escape<Real>(result.code) ? V{} : residual) : residual);
      return result;
    };
    const auto code_even = [&](int i) INLINED {
      const V interpolated = load_split(guesses + i).even;
      return code(interpolated, guess_at(interpolated, i), load_split(targets + i).even,
                  load_split(originals + i).even, places < end, i);
    };
    Result even = code_even(0);
    for (int i = 0; i < points; i += 2 * kEach) {
      const auto has_odd = places < end - 1;
      places += 2 * kEach;
      const int after = i + 2 * kEach;
      const Result next = after < points ? code_even(after) : Result{};
      const V interpolated = load_split(guesses + i).odd;
      const V right = shuffled<OneLater>(even.code, after % kSideReach ? next.code : V{});
      const V guess = quantiser.with_sides(guess_at(interpolated, i + kEach), even.code, right);
      const Result odd = code(interpolated, guess, load_split(targets + i).odd,
                              load_split(originals + i).odd, has_odd, i + kEach);
      put<kWay>(i, even, odd);
      even = next;
    }
    Way asked = kWay;
    if (kWay != kEscapes) {
      asked = !any_lane(misses | (largest > Real(kZeroToken)))       ? kSmallCodes
              : any_lane(misses | (largest >= largest_code<Real>())) ? kEscapes
                                                                     : kLargeCodes;
    }
    if (asked <= kWay) errors = sums, vectors += 2 * ceil_div(points, 2 * kEach);
    return asked;
  }

  // Tries the two quick ways, from the given one on.
  template <bool kHasHoles>
  INLINE Way encode_from(Way way) {
    if (way == kSmallCodes) way = encode<kSmallCodes, kHasHoles>();
    return way == kLargeCodes ? encode<kLargeCodes, kHasHoles>() : way;
  }

  template <Way kWay, class Result>
  INLINE void put(int i, const Result& even, const Result& odd) const {
    const auto token = [](V code) INLINED {
      return kWay == kSmallCodes   ? small_token_of<Real>(code)
             : kWay == kLargeCodes ? token_of_code<Real>(code)
                                   : token_of<Real>(code);
    };
    const auto extra = [](const Result& result) INLINED {
      return kWay == kLargeCodes            ? result.code
             : is_escape<Real>(result.code) ? result.value
                                            : result.code;
    };
    store(tokens + i,
          __builtin_convertvector(token(even.code) | token(odd.code) << 8, Vector<Real, u16>));
    if (kWay != kSmallCodes) store_in_turns(extras + i, extra(even), extra(odd));
    if (out.values) store_in_turns(out.values + i, even.value, odd.value);
  }

  // The quickest way, for a pass that heeds no neighbours. It writes what codes of 0 give, and says
  // if those are the row's codes.
  INLINE bool try_zeros() {
    decltype(V{} < V{}) misses{};
    Sums sums = errors;
    V places = lane_numbers<Real>();
    for (int i = 0; i < points; i += kEach, places += kEach) {
      const V value = quantiser.restore(quantiser.settle(load_vector(guesses + i)), V{});
      const V error = places < Real(points) ? value - load_vector(targets + i) : V{};
      misses |= !(absolute(error) < quantiser.dead_zone);
      sums += units.template raised<Sums>(error);
      if (out.values) store(out.values + i, value);
    }
    for (int i = 0; i < points; i += kStepCodes) store(tokens + i, u8x32{} + kZeroToken);
    if (any_lane(misses)) return false;
    errors = sums, vectors += ceil_div(points, kEach);
    return true;
  }
};

template <class Real>
class TileEncoder {
 public:
  TileEncoder(const EncodeTask& task, const Source<Real>& tile, const Lattice<Real>& restored)
      : tile_(tile),
        restored_(restored),
        aim_(task),
        units_(task.error_unit),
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
      if (schedule_.passes[p].heeds_neighbours()) {
        aim_.is_whole ? run<true, true>(p) : run<false, true>(p);
      } else {
        aim_.is_whole ? run<true, false>(p) : run<false, false>(p);
      }
    }
    return writer_.finish(aim_.style.high_effort, result);
  }

  i64 errors() const { return errors_; }

 private:
  // After the Refiner's.
  enum {
    kTargets = Refiner<Real>::kBuffers,
    kStandIns,
    kBuffers = kStandIns + StandIns<Real>::kBuffers
  };

  void tune(int p) {
    Pass& pass = schedule_.passes[p];
    const Lattice<Real>& known = lattices_.known(p);
    const Real per_step = 1 / step_of(pass, header_.step, aim_.is_whole);
    choose_edge(pass, tile_, known, per_step);
    extend_rows(pass, known);
    const Pieces pieces(pass, aim_.style);
    if (pieces.count == 0) return;
    (aim_.style.high_effort
         ? fit_weights<kWideWeights, Real>
         : fit_weights<kUsualWeights, Real>)(pass, pieces, tile_, known, per_step, buffers_);
  }

  template <bool kWhole, bool kHeedsNeighbours>
  __attribute__((noinline)) void run(int p) {
    using Row = RowEncoder<Real, kWhole, kHeedsNeighbours>;
    const Pass& pass = schedule_.passes[p];
    const bool is_last = p + 1 == schedule_.pass_count, has_holes = has_holes_;
    const Refiner<Real> refiner(pass, lattices_.known(p),
                                is_last ? restored_ : lattices_.known(p + 1), is_last, buffers_);
    const Quantiser<Real, kWhole> quantiser({pass, header_.step, aim_.low, aim_.high}, aim_.limit);
    const Axes strides = times(pass.known_spacing(), tile_.strides);
    const RowReader<Real> reader(tile_, strides[kRowAxis]);
    const StandIns<Real> stand_ins(pass, tile_, buffers_ + kStandIns);
    Real* const spare = buffers_[kTargets].at;
    // A row tends to be like those before it.
    bool was_zero = true;
    int since_large = 0;

    for (Index number = 0; number < pass.bricks.count; ++number) {
      Brick brick = pass.bricks.at(number);
      brick.first += pass.first_value;
      const Index ahead = brick.planes > 1 ? strides[1] : 4 * strides[2];
      typename Row::Sums errors{};
      u32 vectors = 0;
      for_each_sheet(pass, brick, [&](const Sheet& sheet, int plane, int first_row) INLINED {
        const int first = (plane * brick.rows + first_row) * brick.points, points = sheet.points;
        const Axes corner = pass.in_tile(sheet.at);
        const Real* from = tile_.values + offset_of(corner, tile_.strides);
        Row row{quantiser,
                units_,
                refiner.interpolate(sheet),
                nullptr,
                nullptr,
                residuals_.start(sheet, plane, first_row),
                refiner.wants_values() ? refiner.room(sheet) : typename Refiner<Real>::Room{},
                tokens_ + first,
                writer_.extras() + brick.first + first,
                points,
                sheet.pitch(),
                errors,
                vectors};
        for (int y = 0; y < sheet.rows; ++y, from += strides[2], row.move_on()) {
          reader.prefetch(from + ahead, points);
          row.targets = row.originals = reader.read(from, points, spare);
          if (!kHeedsNeighbours && was_zero && row.try_zeros()) continue;
          const bool row_has_holes = has_holes && stand_ins.has_holes(row.targets, points);
          if (row_has_holes && !is_last)
            row.targets = stand_ins.aims(quantiser, corner, y, from, row.targets, points);
          auto way = since_large < 8 ? Row::kLargeCodes : Row::kSmallCodes;
          way = row_has_holes ? row.template encode_from<true>(way)
                              : row.template encode_from<false>(way);
          if (way == Row::kEscapes) row.template encode<Row::kEscapes>();
          since_large = way == Row::kLargeCodes ? 0 : std::min(since_large + 1, 8);
          was_zero = load<u64>(row.tokens) == kZeroToken * 0x0101010101010101 || points < 8;
        }
        errors = row.errors, vectors = row.vectors;
        refiner.keep(sheet);
      });
      errors -= vectors * units_.template raised<typename Row::Sums>(typename Row::V{});
      for (int lane = 0; lane < Row::kEach; ++lane) errors_ += i32(errors[lane]);
      writer_.add(pass.first_brick + number, brick, tokens_);
    }
  }

  Workspace workspace_;
  const Source<Real> tile_;
  const Lattice<Real> restored_;
  const Aim<Real> aim_;
  const ErrorUnits<Real> units_;
  const bool has_holes_;
  Header<Real>& header_;
  Schedule& schedule_;
  const Lattices<Real> lattices_;
  SegmentWriter<Real> writer_;
  const Residuals<Real> residuals_;
  RowBuffer<Real>* const buffers_;
  u8* const tokens_;
  i64 errors_ = 0;
};

template <class Real>
Stream encode_as(const EncodeTask& task, Workspace& workspace) {
  const Rows<Real> rows(task.field.arranged());
  std::optional<Rows<Real>> restored;
  if (task.restored) restored.emplace(task.restored_field().arranged());
  rows.load();
  const Source<Real> tile{rows.lattice().values, rows.shape(), rows.lattice().strides};
  TileEncoder<Real> encoder(task, tile, restored ? restored->lattice() : Lattice<Real>{});
  const Bytes stream = encoder.encode(workspace);
  if (restored) restored->store();
  int level = 0;
  for (int s = 0; s < kStepSamples; ++s) level += level_vote_at(tile, Aim<Real>(task), s);
  return {stream, level >= 0, encoder.errors()};
}

}  // namespace

Stream encode(const EncodeTask& task, Workspace& workspace) {
  return (task.field.is_wide ? encode_as<double> : encode_as<float>)(task, workspace);
}

}  // namespace spline::ISA
