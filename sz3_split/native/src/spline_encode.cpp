// The spline encoder on the CPU. docs/spline-stream.md specifies the stream.
//
// Passes run coarse to fine, and leave a code and a symbol for each point of the tile. Only then
// are the tables known, and rANS goes through the codes backwards.
#include "spline_rows.hpp"
#include "spline_steps.hpp"
#include "spline_tuning.hpp"

namespace spline {
namespace {

// The equations of a fit, by term.
template <int kTerms>
class Equations {
 public:
  template <class EquationOf>
  INLINE void add_piece(EquationOf equation_of) {
    const Index first = count_;
    in_vectors(kPiece, [&](Index i) INLINED {
      const Equation<kTerms> equation = equation_of(i);
#pragma GCC unroll 8
      for (int k = 0; k <= kTerms; ++k) terms_[k][first + i] = equation.terms[k];
    });
    count_ += kPiece;
  }

  Moments<kTerms> moments() const {
    Moments<kTerms> moments{};
    for (int i = 0; i <= kTerms; ++i) {
      for (int j = 0; j <= i; ++j) {
        i64 sum = 0;
        for (Index k = 0; k < count_; ++k) sum += i64{terms_[i][k]} * terms_[j][k];
        moments.of[i][j] = sum;
      }
    }
    return moments;
  }

 private:
  alignas(64) i32 terms_[kTerms + 1][kMostPieces * kPiece + 16];
  Index count_ = 0;
};

// Counts symbols. Separate counters keep repeats of one from waiting on each other.
class Histogram {
 public:
  explicit Histogram(Workspace& workspace) : counts_(workspace.take<Counters>(kSymbols)) {}

  int contexts() const { return contexts_; }

  void add(const u16* symbols, Index count) {
    u16 highest = 0;
    for (Index i = 0; i < count; ++i) highest = std::max(highest, symbols[i]);
    for (; contexts_ <= highest / kMostTokens; ++contexts_)
      std::fill_n(counts_ + contexts_ * kMostTokens, kMostTokens, Counters{});
    Index i = 0;
    for (; i + kCopies <= count; i += kCopies)
      for (int k = 0; k < kCopies; ++k) ++counts_[symbols[i + k]].copies[k];
    for (; i < count; ++i) ++counts_[symbols[i]].copies[0];
  }

  void fit(int context, int tokens, Table& table) const {
    u64 totals[kMostTokens] = {};
    for (int token = 0; token < tokens; ++token)
      for (u64 count : counts_[context * kMostTokens + token].copies) totals[token] += count;
    table.fit(totals, tokens);
  }

 private:
  static constexpr int kCopies = 4;

  struct Counters {
    u64 copies[kCopies];
  };

  Counters* counts_;
  int contexts_ = 0;
};

template <class Value>
class TileEncoder {
  using Real = RealOf<Value>;

 public:
  TileEncoder(const Tile<Value>& tile, double bound)
      : tile_(tile),
        limit_(error_limit<Value>(bound)),
        header_(choose_header()),
        plan_(header_.plan),
        pyramid_(plan_, header_.origin, workspace_),
        codes_(workspace_.take<Real>(plan_.codes)),
        symbols_(workspace_.take<u16>(plan_.codes)),
        white_targets_(workspace_.take<Real>(pyramid_.most_cells())),
        black_restored_(workspace_.take<Real>(pyramid_.most_cells())),
        histogram_(workspace_) {}

  i64 encode(u8* out) {
    for (int p = 0; p < plan_.pass_count; ++p) {
      choose_edge(p);
      fit_weights(p);
      quantise_black(p);
      fit_echoes(p);
      quantise_white(p);
      choose_symbols(p);
    }
    return write(out);
  }

 private:
  Header<Real>& choose_header() {
    Header<Real>& header = *new (workspace_.take<Header<Real>>(1)) Header<Real>{};
    const auto sample = [&](int s) {
      return tile_.at(offset_of(draw_point(s, tile_.shape), tile_.strides));
    };
    header.step = choose_step<Value>(limit_, sample);
    header.origin = choose_origin(tile_, sample);
    header.plan.start(tile_.shape);
    Roughness roughness[kMostPasses] = {}, *sum = roughness;
    for (int axis = 0; axis < kAxes; ++axis) {
      for (int halving = 0; halving < halvings(tile_.shape[axis]); ++halving, ++sum) {
        for (int s = 0; s < roughness_samples(tile_.shape, halving); ++s) {
          const Roughness one = roughness_at(tile_, 1 / header.step, axis, halving, s);
          sum->costs += one.costs;
          sum->count += one.count;
        }
      }
    }
    order_passes(header.plan, roughness);
    return header;
  }

  Quantiser<Value> quantiser_of(const Pass& pass) const { return {pass, header_.step, limit_}; }
  Real* run(const Pass& pass, int colour) const { return codes_ + pass.run_start(colour); }
  bool is_last(int p) const { return p == plan_.pass_count - 1; }

  template <Index kStride>
  INLINE static void gather_pairs(const Value* from, Index cells, Real* even, Real* odd) {
    in_vectors(cells, [=](Index i) INLINED {
      even[i] = Real(from[2 * i * kStride]);
      odd[i] = Real(from[(2 * i + 1) * kStride]);
    });
  }

  // The targets of a span's even and odd points.
  INLINE void gather(const Pass& pass, const Span& span, Real* even, Real* odd) const {
    const Index first = offset_of(pass.in_tile(span.at), tile_.strides);
    const Index stride = pass.spacing[kRowAxis] << (pass.axis == kRowAxis);
    const Value* from = tile_.values + first;
    const bool may_overshoot = first + (span.points + 32) * stride <= volume(tile_.shape);
    if (may_overshoot && stride == 1) {
      gather_pairs<1>(from, span.cells(), even, odd);
    } else if (may_overshoot && stride == 2) {
      gather_pairs<2>(from, span.cells(), even, odd);
    } else {
      for (Index i = 0; i < span.cells(); ++i) even[i] = Real(from[2 * i * stride]);
      for (Index i = 0; i < span.points / 2; ++i) odd[i] = Real(from[(2 * i + 1) * stride]);
    }
    if (tile_.holes) aim_at_holes(pass, span, tile_.holes + first, stride, even, odd);
  }

  void aim_at_holes(const Pass& pass, const Span& span, const u8* holes, Index stride, Real* even,
                    Real* odd) const {
    const bool finest = volume(pass.spacing) == 1;
    Axes point = span.at;
    for (Index i = 0; i < span.points; ++i, ++point[kRowAxis])
      if (holes[i * stride])
        (i & 1 ? odd : even)[i / 2] = finest ? not_a_number<Real>() : tile_.target(pass, point);
  }

  void choose_edge(int p) {
    Pass& pass = plan_.passes[p];
    const Lattice<Real> known = pyramid_.known(p);
    const Real per_step = quantiser_of(pass).per_step;
    EdgeCosts sums{};
    for (int s = 0; s < edge_samples(pass); ++s) {
      const EdgeCosts costs = edge_costs_at(tile_, pass, known.values, known.strides, per_step, s);
      for (int order = 0; order < 3; ++order) sums.of[order] += costs.of[order];
    }
    pass.edge_order = choose_edge_order(sums);
  }

  void fit_weights(int p) {
    Pass& pass = plan_.passes[p];
    const Pieces pieces(pass.rows, pass.fresh[kRowAxis]);
    if (pieces.count == 0) return;
    const Real per_step = quantiser_of(pass).per_step;
    const Index stride = pass.spacing[kRowAxis] << (pass.axis == kRowAxis);
    Stencils<Real> stencils(pass, pyramid_.known(p));
    Equations<kWeights> equations;
    for (int piece = 0; piece < pieces.count; ++piece) {
      Index row;
      const Axes at = pieces.start(pass, piece, row);
      const int points = std::min<Index>(kPiece, pass.fresh[kRowAxis] - at[kRowAxis]);
      const Index first = offset_of(pass.in_tile(at), tile_.strides);
      Real values[kPiece];
      for (int i = 0; i < kPiece; ++i)
        values[i] = i < points ? tile_.at(first + i * stride) : not_a_number<Real>();
      const Stencil<Real> stencil = stencils.of(at, points);
      equations.add_piece([&](Index i) INLINED {
        return weight_equation(stencil.features(i), values[i], per_step, true);
      });
    }
    equations.moments().solve(volume(pass.fresh), kWeightUnit, pass.weights);
  }

  // Also leaves the white points' targets, and their interpolations in the place of their codes.
  void quantise_black(int p) {
    const Pass& pass = plan_.passes[p];
    const Quantiser<Value> quantiser = quantiser_of(pass);
    Stencils<Real> stencils(pass, pyramid_.known(p));
    SpanBuffer<Real> interpolated, predictions, targets, unused;
    for_each_span(pass, [&](const Span& span) INLINED {
      Real* black = run(pass, kBlack) + span.first_cell;
      Real* white = run(pass, kWhite) + span.first_cell;
      Real* white_targets = white_targets_ + span.first_cell;
      Real* restored = is_last(p) ? unused.at : black_restored_ + span.first_cell;
      const bool odd = span.parity();
      interpolate(stencils.of(span.at, span.points), quantiser.predictor, span.points,
                  interpolated.at);
      gather(pass, span, odd ? white_targets : targets.at, odd ? targets.at : white_targets);
      split(interpolated.at, span.cells(), odd ? white : predictions.at,
            odd ? predictions.at : white);
      in_vectors(span.cells(), [&](Index i) INLINED {
        const auto result = quantiser.quantise(targets.at[i], predictions.at[i]);
        black[i] = result.code;
        restored[i] = result.restored;
      });
      if (span.padded_colour() == kBlack) black[span.cells() - 1] = 0;
    });
    run(pass, kBlack)[-1] = run(pass, kBlack)[pass.cells] = 0;
  }

  void fit_echoes(int p) {
    Pass& pass = plan_.passes[p];
    const Pieces pieces(pass.rows, pass.row_cells);
    if (pieces.count == 0) return;
    const Real per_step = quantiser_of(pass).per_step;
    const Axes fresh = pass.fresh;
    Equations<kEchoes> equations;
    for (int piece = 0; piece < pieces.count; ++piece) {
      Index row;
      const Axes at = pieces.start(pass, piece, row);
      const Index first = row * pass.row_cells + at[kRowAxis];
      const int cells =
          std::min<Index>(kPiece, (fresh[kRowAxis] + row_parity(at)) / 2 - at[kRowAxis]);
      const Real *black = run(pass, kBlack) + first, *white = run(pass, kWhite) + first;
      const Real* targets = white_targets_ + first;
      const NeighbourCells neighbours(pass, at);
      equations.add_piece([&](Index i) INLINED {
        return echo_equation(fresh, neighbours.around(black + i),
                             (targets[i] - white[i]) * per_step, int(i) < cells);
      });
    }
    equations.moments().solve(pass.cells, kEchoUnit, pass.echoes);
  }

  void quantise_white(int p) {
    const Pass& pass = plan_.passes[p];
    const Quantiser<Value> quantiser = quantiser_of(pass);
    const Lattice<Real> known = pyramid_.known(p), merged = pyramid_.known(is_last(p) ? p : p + 1);
    SpanBuffer<Real> codes, restored, fresh;
    for_each_span(pass, [&](const Span& span) INLINED {
      const Real* black = run(pass, kBlack) + span.first_cell;
      Real* white = run(pass, kWhite) + span.first_cell;
      const Real* targets = white_targets_ + span.first_cell;
      const NeighbourCells neighbours(pass, span.at);
      in_vectors(span.cells(), [&](Index i) INLINED {
        const Real prediction =
            quantiser.predictor.with_echoes(white[i], neighbours.around(black + i));
        const auto result = quantiser.quantise(targets[i], prediction);
        codes.at[i] = result.code;
        restored.at[i] = result.restored;
      });
      // Overshooting here would spoil the next span's interpolations.
      std::memcpy(white, codes.at, span.cells() * sizeof(Real));
      if (span.padded_colour() == kWhite) white[span.cells() - 1] = 0;
      if (is_last(p)) return;
      const Real* other = black_restored_ + span.first_cell;
      const bool odd = span.parity();
      interleave(odd ? restored.at : other, odd ? other : restored.at, span.cells(), fresh.at);
      merge(pass, span, fresh.at, known, merged);
    });
  }

  static int measure_level(const Real* codes, Index cells) {
    constexpr Index kBatch = 1 << 16;
    u64 total = 0;
    for (Index first = 0; first < cells; first += kBatch) {
      const Index end = std::min(cells, first + kBatch);
      u32 sum = 0;
      for (Index i = first; i < end; ++i) sum += log_size(float(absolute(codes[i])));
      total += sum;
    }
    return level_of(total, cells);
  }

  void choose_symbols(int p) {
    Pass& pass = plan_.passes[p];
    for (int colour : {kBlack, kWhite})
      pass.levels[colour] = measure_level(run(pass, colour), pass.cells);
    const Expectation expectation(pass);
    u16* const runs[] = {symbols_ + pass.run_start(kBlack), symbols_ + pass.run_start(kWhite)};
    for_each_span(pass, [&](const Span& span) INLINED {
      const Real* black = run(pass, kBlack) + span.first_cell;
      const Real* white = run(pass, kWhite) + span.first_cell;
      u16 *black_symbols = runs[kBlack] + span.first_cell,
          *white_symbols = runs[kWhite] + span.first_cell;
      float* activities = pyramid_.inherit(p, span);
      const NeighbourCells neighbours(pass, span.at);
      in_vectors<16>(span.cells(), [&](Index i) INLINED {
        const float inherited = activities[i], around = neighbours.around(black + i).magnitude();
        black_symbols[i] = expectation.black_context(inherited) << 8 | token_of(black[i]);
        white_symbols[i] = expectation.white_context(inherited, around) << 8 | token_of(white[i]);
        activities[i] = expectation.activity(inherited, black[i], white[i]);
      });
      if (span.padded_colour() >= 0)
        runs[span.padded_colour()][span.first_cell + span.cells() - 1] = kZeroToken;
    });
    for (u16* symbols : runs) {
      histogram_.add(symbols, pass.cells);
      std::fill_n(symbols + pass.cells, kStepCodes, kIdleSymbol);
    }
  }

  // Returns where the segment starts.
  const u16* encode_segment(Index segment, const u32* entries, u16* end) const {
    rans::Encoder encoder(end, kPrecision);
    for (int p = plan_.pass_count - 1; p >= 0; --p) {
      const Pass& pass = plan_.passes[p];
      const auto share = plan_.share(pass, segment);
      for (int colour : {kWhite, kBlack}) {
        const u16* symbols = symbols_ + pass.run_start(colour);
        const Real* codes = run(pass, colour);
        for (Index cell = share.end - kStepCodes; cell >= share.begin; cell -= kStepCodes) {
          put_step(encoder, entries, symbols + cell, codes + cell,
                   [=, &pass](int lane) { return tile_.exact_bits(pass, cell + lane, colour); });
        }
      }
    }
    const bool silent = encoder.is_untouched(end);
    return silent ? end : encoder.finish();
  }

  i64 write(u8* out) {
    u32* entries = workspace_.take<u32>(kIdleSymbol + 1);
    entries[kIdleSymbol] = rans::idle_entry(kPrecision);
    header_.table_count = histogram_.contexts();
    for (int context = 0; context < header_.table_count; ++context) {
      Table& table = header_.tables[context];
      histogram_.fit(context, token_count<Real>(), table);
      u32 frequencies[kMostTokens];
      table.frequencies(frequencies);
      rans::fill_encoding_table(frequencies, table.tokens(), entries + context * kMostTokens);
    }
    u8* sizes = out + header_.transfer(BitWriter(out));
    u8* cursor = sizes + 4 * (plan_.segments - 1);
    const size_t room = plan_.longest_segment() * kCodeWords<Real> + rans::Encoder::kSlackWords;
    u16* end = workspace_.take<u16>(room) + room;
    for (Index segment = 0; segment < plan_.segments; ++segment) {
      const u16* start = encode_segment(segment, entries, end);
      if (segment + 1 < plan_.segments) store<u32>(sizes + 4 * segment, end - start);
      std::memcpy(cursor, start, 2 * (end - start));
      cursor += 2 * (end - start);
    }
    return cursor - out;
  }

  Workspace workspace_;
  const Tile<Value> tile_;
  const Real limit_;
  Header<Real>& header_;
  Plan& plan_;
  Pyramid<Real> pyramid_;
  Real* const codes_;
  u16* const symbols_;
  Real* const white_targets_;
  Real* const black_restored_;
  Histogram histogram_;
};

}  // namespace
}  // namespace spline

// The largest stream for `count` values of `width` bytes. A value takes its raw bits and a token
// of up to 12 bits, and at worst there is a code of padding for each.
EXPORT i64 szs_spline_bound(i64 count, i64 width) {
  using namespace spline;
  return kLargestHeader + ceil_div(count, kSegmentValues) * (4 + rans::kStateBytes) +
         count * (width + 4);
}

// Returns the stream's size. `shape` has four lengths, and `holes` may be null.
EXPORT i64 szs_spline_encode(const void* values, i64 type, const i64* shape, const u8* holes,
                             double bound, u8* out) {
  using namespace spline;
  return with_type(type, [&](auto value) {
    using Value = decltype(value);
    const auto lengths = load<Axes>(shape);
    const Tile<Value> tile{static_cast<const Value*>(values), holes, lengths,
                           strides_of(lengths, lengths[kRowAxis])};
    return TileEncoder<Value>(tile, bound).encode(out);
  });
}
