// The spline decoder on the CPU. docs/spline-stream.md specifies the stream.
//
// Each pass takes its black codes, then its white ones, and then restores both. No code or value
// decides where memory is touched, except a context, which is held to the tables that exist.
#include "spline/cpu/stencil.hpp"
#include "spline/cpu/steps.hpp"

namespace spline::ISA {
namespace {

template <class Value>
class TileDecoder {
  using Real = RealOf<Value>;

 public:
  TileDecoder(const StreamHeader<Real>& header, Workspace& workspace)
      : workspace_(workspace),
        header_(header),
        schedule_(header.schedule),
        pyramid_(schedule_, header.origin, workspace),
        run_pitch_(round_up(pyramid_.most_cells(), kStepCodes) + kStepCodes +
                   pyramid_.widest_margin()),
        codes_(workspace.take<Real>(2 * run_pitch_) + pyramid_.widest_margin()),
        contexts_(workspace.take<u16>(run_pitch_)),
        exact_(workspace.take<Real>(2 * run_pitch_)),
        entries_(workspace.take<u32>((header.table_count + 1) << kPrecision)) {}

  // `in` is what follows the header.
  bool decode(const u8* in, size_t size, const Lattice<Real>& out) {
    if (!open_segments(in, size)) return false;
    fill_tables();
    *out.values = clamped(header_.origin, out.low, out.high);
    for (int p = 0; p < schedule_.pass_count; ++p) {
      any_escapes_ = false;
      choose_black_contexts(p);
      if (!take_run(p, kBlack)) return false;
      choose_white_contexts(p);
      if (!take_run(p, kWhite)) return false;
      if (p + 1 < schedule_.pass_count) {
        update_activities(p);
        restore(p, pyramid_.known(p + 1));
      } else {
        restore(p, out);
      }
    }
    return std::all_of(segments_, segments_ + schedule_.segments,
                       [](const rans::Decoder& segment) { return segment.ended_soundly(); });
  }

 private:
  Real* run(int colour) const { return codes_ + colour * run_pitch_; }

  bool open_segments(const u8* in, size_t size) {
    const size_t sizes_bytes = 4 * (schedule_.segments - 1);
    if (size < sizes_bytes || size % 2) return false;
    // A copy is aligned, and has room for the reads that overshoot.
    const size_t all_words = (size - sizes_bytes) / 2;
    u16* words = workspace_.take<u16>(all_words + rans::Decoder::kSlackWords);
    const u16* const end = words + all_words;
    std::memcpy(words, in + sizes_bytes, 2 * all_words);
    std::fill_n(words + all_words, rans::Decoder::kSlackWords, 0);
    segments_ = workspace_.take<rans::Decoder>(schedule_.segments);
    for (Index segment = 0; segment < schedule_.segments; ++segment) {
      const size_t left = end - words;
      const size_t count = segment + 1 < schedule_.segments ? load<u32>(in + 4 * segment) : left;
      if (count > left || 2 * count < rans::kStateBytes) return false;
      new (segments_ + segment) rans::Decoder(words, words + count);
      words += count;
    }
    return true;
  }

  // After the stream's tables comes one for idle lanes, in which the code 0 is certain.
  void fill_tables() {
    for (int context = 0; context < header_.table_count; ++context) {
      const Table& table = header_.tables[context];
      u32 frequencies[kMostTokens];
      table.frequencies(frequencies);
      rans::fill_decoding_table(frequencies, table.tokens(), entries_ + (context << kPrecision));
    }
    u32 certain[kZeroToken + 1] = {};
    certain[kZeroToken] = 1 << kPrecision;
    rans::fill_decoding_table(certain, kZeroToken + 1,
                              entries_ + (header_.table_count << kPrecision));
  }

  void choose_black_contexts(int p) {
    const Expectation expectation(schedule_.passes[p], header_.table_count);
    for_each_band(schedule_.passes[p], [&](const Band& band) INLINED {
      float* inherited = pyramid_.activities(p) + band.first_cell;
      u16* contexts = contexts_ + band.first_cell;
      pyramid_.inherit(p, band, inherited);
      in_vectors<16>(band.cells(), [&](Index i) INLINED {
        contexts[i] = expectation.black_context(inherited[i]);
      });
      band.pad<u16>(kBlack, contexts, 0);
    });
  }

  void choose_white_contexts(int p) {
    const Pass& pass = schedule_.passes[p];
    const Expectation expectation(pass, header_.table_count);
    const float* inherited = pyramid_.activities(p);
    Real* black = run(kBlack);
    u16* contexts = contexts_;
    clear_margins(pass, black);
    in_vectors<16>(pass.cells, [&](Index i) INLINED {
      contexts[i] = expectation.white_context(inherited[i], black + i);
    });
    if (pass.fresh[kRowAxis] % 2)
      for_each_band(
          pass, [&](const Band& band) { band.pad<u16>(kWhite, contexts + band.first_cell, 0); });
  }

  bool take_run(int p, int colour) {
    const Pass& pass = schedule_.passes[p];
    std::fill_n(contexts_ + pass.cells, kStepCodes, header_.table_count);
    Real *const codes = run(colour), *const exact = exact_ + colour * run_pitch_;
    const u32* const entries = entries_;
    const u16* const contexts = contexts_;
    for (Index segment = 0; segment < schedule_.segments; ++segment) {
      const auto share = schedule_.share(pass, segment);
      if (share.begin == share.end) break;
      rans::Decoder decoder = segments_[segment];
      for (Index cell = share.begin; cell < share.end; cell += kStepCodes) {
        if (take_step(decoder, entries, contexts + cell, codes + cell, exact + cell))
          any_escapes_ = true;
        if (decoder.overran()) return false;
      }
      segments_[segment] = decoder;
    }
    return true;
  }

  void update_activities(int p) {
    const Expectation expectation(schedule_.passes[p]);
    float* activities = pyramid_.activities(p);
    const Real *black = run(kBlack), *white = run(kWhite);
    in_vectors(schedule_.passes[p].cells, [&](Index i) INLINED {
      activities[i] = expectation.activity(activities[i], black[i], white[i]);
    });
  }

  void place_escapes(Index first_cell, Index cells, int parity, Real* points) const {
    for (int colour : {kBlack, kWhite}) {
      const Index first = colour * run_pitch_ + first_cell;
      const Real* codes = codes_ + first;
      WordOf<Real> found = 0;
      in_vectors(cells, [&](Index i) INLINED { found |= is_escape(codes[i]); });
      for (Index i = 0; found && i < cells; ++i)
        if (is_escape(codes[i])) points[2 * i + (colour ^ parity)] = exact_[first + i];
    }
  }

  template <class Merged>
  void restore(int p, const Lattice<Merged> merged) {
    const Pass& pass = schedule_.passes[p];
    const Weights<Real> weights(pass);
    const Predictor<Value> predictor(pass, header_.step);
    const Lattice<Real> known = pyramid_.known(p);
    BandBuffer<Real> interpolated;
    for_each_band(pass, [&](const Band& band) INLINED {
      Stencil<Real>(pass, known, band, pyramid_.spare()).interpolate(weights, interpolated.at);
      const BandSides band_sides(pass, band);
      const Real *black = run(kBlack) + band.first_cell, *white = run(kWhite) + band.first_cell;
      merge(pass, band, known, merged, pyramid_.spare(),
            [&](Index row, Index cell, int parity, Real* out) INLINED {
              const Real* from = interpolated.at + row * known.strides[2];
              const Sides sides = band_sides.of(row);
              const auto add_codes = [&](Index i, auto& own_black, auto& own_white) INLINED {
                using Codes = Reading<std::decay_t<decltype(own_black)>, Real>;
                const auto around = sides.around(Codes{black + cell + i}, parity);
                own_black = predictor.restore(own_black, Codes{black + cell}[i]);
                own_white = predictor.restore(predictor.with_neighbours(own_white, around),
                                              Codes{white + cell}[i]);
              };
              if (parity) {
                change_pairs(from, band.row_cells(), out,
                             [&](Index i, auto& even, auto& odd)
                                 INLINED { add_codes(i, odd, even); });
              } else {
                change_pairs(from, band.row_cells(), out, add_codes);
              }
              if (any_escapes_)
                place_escapes(band.first_cell + cell, band.row_cells(), parity, out);
            });
    });
  }

  Workspace& workspace_;
  const StreamHeader<Real>& header_;
  const Schedule& schedule_;
  Pyramid<Real> pyramid_;
  const Index run_pitch_;
  Real* const codes_;
  u16* const contexts_;
  Real* const exact_;  // Touched only at escapes.
  u32* const entries_;
  rans::Decoder* segments_ = nullptr;
  bool any_escapes_ = false;
};

}  // namespace

bool decode(const DecodeTask& task) {
  return with_value(task.field, [&](auto value) {
    using Real = RealOf<decltype(value)>;
    const Rows rows(task.field);
    Workspace workspace;
    StreamHeader<Real>& header = *new (workspace.take<StreamHeader<Real>>(1)) StreamHeader<Real>{};
    const i64 header_size = header.read(task.stream.data, task.stream.size, rows.shape());
    if (header_size < 0) return false;
    TileDecoder<decltype(value)> decoder(header, workspace);
    if (!decoder.decode(task.stream.data + header_size, task.stream.size - header_size,
                        Lattice<Real>(rows, task.low, task.high)))
      return false;
    rows.store();
    return true;
  });
}

}  // namespace spline::ISA
