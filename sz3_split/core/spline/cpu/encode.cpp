// The spline encoder on the CPU. docs/spline-stream.md specifies the stream.
//
// Passes run coarse to fine, and leave a code and a symbol for each point of the tile. Only then
// are the tables known, and rANS goes through the codes backwards.
#include "spline/cpu/stencil.hpp"
#include "spline/cpu/steps.hpp"
#include "spline/cpu/tallies.hpp"

namespace spline::ISA {
namespace {

template <class Value>
class TileEncoder {
  using Real = RealOf<Value>;

 public:
  TileEncoder(const Tile<Value>& tile, double bound)
      : tile_(tile),
        limit_(error_limit<Value>(bound)),
        header_(choose_header()),
        schedule_(header_.schedule),
        pyramid_(schedule_, header_.origin, workspace_),
        codes_(workspace_.take<Real>(schedule_.codes)),
        symbols_(workspace_.take<u32>(schedule_.cells)),
        white_targets_(workspace_.take<Real>(pyramid_.most_cells())),
        black_restored_(workspace_.take<Real>(pyramid_.most_cells())),
        histogram_(token_count<Real>(), workspace_) {}

  i64 encode(u8* out) {
    for (int p = 0; p < schedule_.pass_count; ++p) {
      choose_edge(p);
      fit_weights(p);
      quantise_black(p);
      fit_neighbour_weights(p);
      quantise_white(p);
      choose_symbols(p);
    }
    return write(out);
  }

 private:
  StreamHeader<Real>& choose_header() {
    StreamHeader<Real>& header = *new (workspace_.take<StreamHeader<Real>>(1)) StreamHeader<Real>{};
    const auto sample = [&](int s) {
      return tile_.at(offset_of(draw_point(s, tile_.shape), tile_.strides));
    };
    header.step = choose_step<Value>(limit_, sample);
    header.origin = choose_origin(tile_, sample);
    header.schedule.start(tile_.shape);
    Roughness roughness[kMostPasses], *next = roughness;
    for (int axis = 0; axis < kAxes; ++axis) {
      for (int halving = 0; halving < halvings(tile_.shape[axis]); ++halving)
        *next++ = measure_roughness(axis, halving, 1 / header.step);
    }
    order_passes(header.schedule, roughness);
    return header;
  }

  Roughness measure_roughness(int axis, int halving, Real per_step) const {
    // Asking for all the values first lets their cache misses overlap.
    Probe probes[kMostProbes];
    const int count = roughness_samples(tile_.shape, halving);
    for (int s = 0; s < count; ++s) {
      const Probe& probe = probes[s] = Probe(tile_.shape, tile_.strides, axis, halving, s);
      __builtin_prefetch(tile_.values + probe.fresh_offset());
      for (int tap : {-1, 0, 1, 2})
        __builtin_prefetch(tile_.values +
                           probe.known_offset(clamped<Index>(probe.i + tap, 0, probe.known - 1)));
    }
    Roughness sum{};
    for (int s = 0; s < count; ++s) {
      const Roughness one = roughness_at(tile_, per_step, probes[s]);
      sum.costs += one.costs;
      sum.count += one.count;
    }
    return sum;
  }

  Quantiser<Value> quantiser_of(const Pass& pass) const { return {pass, header_.step, limit_}; }
  Real* run(const Pass& pass, int colour) const { return codes_ + pass.run_start(colour); }

  bool is_last(int p) const { return p == schedule_.pass_count - 1; }

  // A band's targets by colour.
  void gather(const Pass& pass, const Band& band, Real* black, Real* white) const {
    const Index start = offset_of(pass.in_tile(band.at), tile_.strides);
    const Index stride = pass.spacing[kRowAxis] << (pass.axis == kRowAxis);
    const Index pitch = (pass.spacing[2] << (pass.axis == 2)) * tile_.strides[2];
    const Index points = band.points, cells = band.row_cells();
    const Real* const values = tile_.values + start;
    const Index last_to_overshoot = offset_of(tile_.shape, tile_.strides) -
                                    offset_of({{1, 1, 1, 1}}, tile_.strides) + 1 - start -
                                    (points + kOvershoot) * stride;
    // The processor does not foresee the jumps from row to row.
    const Index ahead = 3 * pitch;

    const auto by_rows = [&](auto body) INLINED {
      band.for_each_row([&](Index row, Index cell, int parity) INLINED {
        body(row, (parity ? white : black) + cell, (parity ? black : white) + cell);
      });
    };
    const auto one_by_one = [&](Index row, Real* even, Real* odd) INLINED {
      const Real* from = values + row * pitch;
      for (Index i = 0; i < points / 2; ++i) {
        even[i] = Real(from[2 * i * stride]);
        odd[i] = Real(from[(2 * i + 1) * stride]);
      }
      if (points % 2) even[cells - 1] = Real(from[(points - 1) * stride]);
    };
    const auto in_strides_of = [&](auto known_stride) INLINED {
      by_rows([&](Index row, Real* even, Real* odd) INLINED {
        if (row * pitch > last_to_overshoot) return one_by_one(row, even, odd);
        split<known_stride(), true>(values + row * pitch, cells, even, odd, ahead);
      });
    };
    if (stride == 1) {
      in_strides_of(std::integral_constant<Index, 1>{});
    } else if (stride == 2) {
      in_strides_of(std::integral_constant<Index, 2>{});
    } else if (stride == 4 && sizeof(Value) == 4) {
      in_strides_of(std::integral_constant<Index, 4>{});
    } else {
      by_rows(one_by_one);
    }
    if (!tile_.holes) return;
    by_rows([&](Index row, Real* even, Real* odd) {
      Axes at = band.at;
      at[2] += row;
      aim_at_holes(pass, at, points, even, odd);
    });
  }

  void aim_at_holes(const Pass& pass, Axes point, Index points, Real* even, Real* odd) const {
    const bool finest = volume(pass.spacing) == 1;
    for (Index i = 0; i < points; ++i, ++point[kRowAxis]) {
      Real* targets = i & 1 ? odd : even;
      if (targets[i / 2] == targets[i / 2]) continue;
      targets[i / 2] = finest ? not_a_number<Real>() : tile_.target(pass, point);
    }
  }

  void choose_edge(int p) {
    Pass& pass = schedule_.passes[p];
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
    Pass& pass = schedule_.passes[p];
    const Pieces pieces(pass.rows, pass.fresh[kRowAxis]);
    if (pieces.count == 0) return;
    const Real per_step = quantiser_of(pass).per_step;
    const Index stride = pass.spacing[kRowAxis] << (pass.axis == kRowAxis);
    const Lattice<Real> known = pyramid_.known(p);
    // Fetching all the values first lets their cache misses overlap. Holes and lacking points are
    // NaN.
    Band bands[kMostPieces];
    Real values[kMostPieces][kPiece];
    for (int piece = 0; piece < pieces.count; ++piece) {
      Index row;
      const Axes at = pieces.start(pass, piece, row);
      const int points = std::min<Index>(kPiece, pass.fresh[kRowAxis] - at[kRowAxis]);
      const Index first = offset_of(pass.in_tile(at), tile_.strides);
      bands[piece] = {at, 1, points, 0};
      std::fill_n(values[piece], kPiece, not_a_number<Real>());
      for (int i = 0; i < points; ++i) values[piece][i] = Real(tile_.values[first + i * stride]);
    }
    Equations<kWeights> equations;
    for (int piece = 0; piece < pieces.count; ++piece) {
      const auto stencil = Stencil<Real>(pass, known, bands[piece], pyramid_.spare()).of(0);
      equations.add_piece([&](Index i) INLINED {
        const Real bend = stencil.bend(i);
        return weight_equation(stencil.features(i), int(i) < stencil.enclosed ? bend : 0,
                               values[piece][i], per_step);
      });
    }
    equations.moments().solve(volume(pass.fresh), kWeightUnit, kCoreWeights, pass.weights);
  }

  // Returns the sum of the codes' log_size.
  u32 quantise(const Quantiser<Value> quantiser, const Band& band, int colour, Real* targets,
               Real* predictions, Real* codes, Real* restored) const {
    const Index cells = band.cells();
    for (Real* inputs : {targets, predictions}) band.pad<Real>(colour, inputs, 0);
    if (tile_.holes) {
      for (Index i = 0; i < cells; ++i) targets[i] = quantiser.aim(targets[i], predictions[i]);
    }
    // Escapes are rare, so hope for none. Sizes order as their bits do, with NaN the largest.
    using Bits = std::make_signed_t<WordOf<Real>>;
    Bits worst_error = 0, worst_code = 0;
    u32 log_sizes = 0;
    in_vectors<1>(cells, [&](Index i) INLINED {
      const auto result = quantiser.attempt(targets[i], predictions[i]);
      worst_error = greater<Bits>(worst_error, bits_of(absolute(result.restored - targets[i])));
      worst_code = greater<Bits>(worst_code, bits_of(absolute(result.code)));
      log_sizes += log_size(float(absolute(result.code)));
      codes[i] = result.code;
      restored[i] = result.restored;
    });
    if (bit_cast<Real>(worst_error) < limit_ && bit_cast<Real>(worst_code) < largest_code<Real>())
      return log_sizes;
    log_sizes = 0;
    in_vectors<1>(cells, [&](Index i) INLINED {
      const auto result = quantiser.quantise(targets[i], predictions[i]);
      log_sizes += log_size(float(absolute(result.code)));
      codes[i] = result.code;
      restored[i] = result.restored;
    });
    return log_sizes;
  }

  // Also leaves the white points' targets, and their interpolations in the place of their codes.
  void quantise_black(int p) {
    Pass& pass = schedule_.passes[p];
    const Weights<Real> weights(pass);
    const Quantiser<Value> quantiser = quantiser_of(pass);
    const Lattice<Real> known = pyramid_.known(p);
    BandBuffer<Real> interpolated, predictions, targets;
    u64 log_sizes = 0;
    for_each_band(pass, [&](const Band& band) INLINED {
      Real* white = run(pass, kWhite) + band.first_cell;
      gather(pass, band, targets.at, white_targets_ + band.first_cell);
      Stencil<Real>(pass, known, band, pyramid_.spare()).interpolate(weights, interpolated.at);
      band.for_each_row([&](Index row, Index cell, int parity) INLINED {
        split(interpolated.at + row * known.strides[2], band.row_cells(),
              (parity ? white : predictions.at) + cell, (parity ? predictions.at : white) + cell);
      });
      Real* restored = is_last(p) ? interpolated.at : black_restored_ + band.first_cell;
      log_sizes += quantise(quantiser, band, kBlack, targets.at, predictions.at,
                            run(pass, kBlack) + band.first_cell, restored);
    });
    clear_margins(pass, run(pass, kBlack));
    pass.levels[kBlack] = level_of(log_sizes, pass.cells);
  }

  void fit_neighbour_weights(int p) {
    Pass& pass = schedule_.passes[p];
    const Pieces pieces(pass.rows, pass.row_cells);
    if (pieces.count == 0) return;
    const Real per_step = quantiser_of(pass).per_step;
    const Axes fresh = pass.fresh;
    Equations<kNeighbourWeights> equations;
    for (int piece = 0; piece < pieces.count; ++piece) {
      Index row;
      const Axes at = pieces.start(pass, piece, row);
      const Index first = row * pass.row_cells + at[kRowAxis];
      const int cells =
          std::min<Index>(kPiece, (fresh[kRowAxis] + row_parity(at)) / 2 - at[kRowAxis]);
      const Real *black = run(pass, kBlack) + first, *white = run(pass, kWhite) + first;
      const Real* targets = white_targets_ + first;
      const Sides sides(pass, at);
      equations.add_piece([&](Index i) INLINED {
        const Real error = (targets[i] - white[i]) * per_step;
        return neighbour_equation(fresh, sides.around(black + i, row_parity(at)),
                                  int(i) < cells ? error : not_a_number<Real>());
      });
    }
    equations.moments().solve(pass.cells, kNeighbourUnit, kNeighbourWeights,
                              pass.neighbour_weights);
  }

  void quantise_white(int p) {
    Pass& pass = schedule_.passes[p];
    const Quantiser<Value> quantiser = quantiser_of(pass);
    const Lattice<Real> known = pyramid_.known(p), merged = pyramid_.known(is_last(p) ? p : p + 1);
    BandBuffer<Real> predictions, restored;
    u64 log_sizes = 0;
    for_each_band(pass, [&](const Band& band) INLINED {
      const Real* black = run(pass, kBlack) + band.first_cell;
      const Real* interpolated = run(pass, kWhite) + band.first_cell;
      const BandSides band_sides(pass, band);
      band.for_each_row([&](Index row, Index cell, int parity) INLINED {
        const Sides sides = band_sides.of(row);
        in_vectors(band.row_cells(), [&](Index i) INLINED {
          predictions.at[cell + i] = quantiser.predictor.with_neighbours(
              interpolated[cell + i], sides.around(black + cell + i, parity));
        });
      });
      log_sizes += quantise(quantiser, band, kWhite, white_targets_ + band.first_cell,
                            predictions.at, run(pass, kWhite) + band.first_cell, restored.at);
      if (is_last(p)) return;
      const Real* other = black_restored_ + band.first_cell;
      merge(pass, band, known, merged, pyramid_.spare(),
            [&](Index, Index cell, int parity, Real* out) INLINED {
              interleave((parity ? restored.at : other) + cell,
                         (parity ? other : restored.at) + cell, band.row_cells(), out);
            });
    });
    pass.levels[kWhite] = level_of(log_sizes, pass.cells);
  }

  void choose_symbols(int p) {
    const Pass& pass = schedule_.passes[p];
    const Expectation expectation(pass);
    BandBuffer<float> inherited;
    for_each_band(pass, [&](const Band& band) INLINED {
      const Real *black = run(pass, kBlack) + band.first_cell,
                 *white = run(pass, kWhite) + band.first_cell;
      u32* symbols = symbols_ + pass.first_cell + band.first_cell;
      pyramid_.inherit(p, band, inherited.at);
      in_vectors(band.cells(), [&](Index i) INLINED {
        symbols[i] = expectation.symbols(inherited.at[i], black + i, white[i]);
      });
      if (band.points % 2) {
        band.for_each_row([&](Index, Index cell, int parity) INLINED {
          u32& last = symbols[cell + band.row_cells() - 1];
          last = with_padding(last, 1 ^ parity);
        });
      }

      if (is_last(p)) return;
      float* activities = pyramid_.activities(p) + band.first_cell;
      in_vectors(band.cells(), [&](Index i) INLINED {
        activities[i] = expectation.activity(inherited.at[i], black[i], white[i]);
      });
    });
    std::fill_n(symbols_ + pass.first_cell + pass.cells, kStepCodes, kIdleSymbol * 0x10001);
    histogram_.add(pass, symbols_ + pass.first_cell);
  }

  // Returns where the segment starts.
  const u16* encode_segment(Index segment, const u32* entries, u16* end) const {
    rans::Encoder encoder(end);
    for (int p = schedule_.pass_count - 1; p >= 0; --p) {
      const Pass& pass = schedule_.passes[p];
      const auto share = schedule_.share(pass, segment);
      if (share.begin == share.end) continue;
      for (int colour : {kWhite, kBlack}) {
        const u32* symbols = symbols_ + pass.first_cell;
        const Real* codes = run(pass, colour);
        // Found a step ahead, so that a mispredicted branch on them does not wait for the tables.
        StepEntries next(entries, symbols + share.end - kStepCodes, colour);
        for (Index cell = share.end - kStepCodes; cell >= share.begin; cell -= kStepCodes) {
          const StepEntries own = next;
          next = StepEntries(entries, symbols + std::max(cell - kStepCodes, share.begin), colour);
          put_step(encoder, own, entries, symbols + cell, colour, codes + cell,
                   [=, &pass](int lane) { return tile_.exact_bits(pass, cell + lane, colour); });
        }
      }
    }
    return encoder.finish();
  }

  i64 write(u8* out) {
    u32* entries = workspace_.take<u32>(kSymbols + kMostTokens);
    entries[kSymbols + kRareToken] = 0;
    entries[kIdleSymbol] = rans::idle_entry(kPrecision);
    header_.table_count = histogram_.contexts();
    for (int context = 0; context < kContexts; ++context) {
      u32* own = entries + context * kMostTokens;
      if (context < header_.table_count) {
        histogram_.fit(context, header_.tables[context]);
        fill_entries(header_.tables[context], token_count<Real>(), own);
      } else {
        std::copy_n(own - kMostTokens, token_count<Real>(), own);
      }
    }
    u8* sizes = out + header_.transfer(BitWriter(out));
    u8* cursor = sizes + 4 * (schedule_.segments - 1);
    const size_t room = schedule_.longest_segment() * kCodeWords<Real> + rans::Encoder::kSlackWords;
    u16* end = workspace_.take<u16>(room) + room;
    for (Index segment = 0; segment < schedule_.segments; ++segment) {
      const u16* start = encode_segment(segment, entries, end);
      if (segment + 1 < schedule_.segments) store<u32>(sizes + 4 * segment, end - start);
      std::memcpy(cursor, start, 2 * (end - start));
      cursor += 2 * (end - start);
    }
    return cursor - out;
  }

  Workspace workspace_;
  const Tile<Value> tile_;
  const Real limit_;
  StreamHeader<Real>& header_;
  Schedule& schedule_;
  Pyramid<Real> pyramid_;
  Real* const codes_;
  u32* const symbols_;
  Real* const white_targets_;
  Real* const black_restored_;
  Histogram histogram_;
};

}  // namespace

Bytes encode(const EncodeTask& task, Workspace& workspace) {
  const Rows rows(task.field);
  rows.load();
  const i64 count = task.field.values.size();
  const Buffer room(host_memory(), kLargestHeader +
                                       ceil_div(count, kSegmentValues) * (4 + rans::kStateBytes) +
                                       count * (task.field.width() + 5));
  const i64 size = with_value(task.field, [&](auto value) {
    using Value = decltype(value);
    const Tile<Value> tile{rows.values<RealOf<Value>>(), task.has_holes, rows.shape(),
                           rows.strides()};
    return TileEncoder<Value>(tile, task.bound).encode(room.data());
  });
  u8* stream = workspace.take(size);
  std::memcpy(stream, room.data(), size);
  return {stream, size};
}

}  // namespace spline::ISA
