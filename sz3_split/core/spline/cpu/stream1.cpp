// The CPU's decoder of version 1 of the spline stream, which docs/spline-stream-1.md specifies.
//
// Each pass takes its black codes, then its white ones, and then restores both. No code or value
// decides where memory is touched, except a context, which is held to the tables that exist.
#include "spline/cpu/refiner.hpp"
#include "spline/cpu/spline.hpp"
#include "spline/cpu/steps.hpp"
#include "spline/cpu/stream1.hpp"

namespace spline::ISA {
namespace {

using namespace stream1;
using stream1::Header, stream1::Pass;

// Calls body(0), body(1) and so on, and may go on to a multiple of 16. The calls are independent.
template <class Body>
INLINE void in_vectors(Index count, Body body) {
  const Index rounded = round_up(count, 16);
  INDEPENDENT
  for (Index i = 0; i < rounded; ++i) body(i);
}

template <class Real>
class TileDecoder {
 public:
  TileDecoder(const Header<Real>& header, bool is_whole, Workspace& workspace)
      : header_(header),
        is_whole_(is_whole),
        workspace_(workspace),
        lattices_(header.passes, header.pass_count, header.origin, workspace),
        entries_(decoding_tables(header.tables, header.table_count, workspace)),
        buffers_(workspace.take<RowBuffer<Real>>(Refiner<Real>::kBuffers)) {
    Index cells = 0, margin = 0;
    for (int p = 0; p < header.pass_count; ++p) {
      cells = std::max(cells, header.passes[p].cells + kStepCodes);
      margin = std::max(margin, header.passes[p].margin());
    }
    contexts_ = workspace.take<u16>(cells);
    for (int k : {0, 1}) {
      runs_[k] = workspace.take<Real>(cells + 2 * margin) + margin;
      exact_[k] = workspace.take<Real>(cells);
      activities_[k] = workspace.take<float>(cells);
    }
  }

  // `rest` is what follows the header.
  bool decode(Bytes rest, const Lattice<Real>& out) {
    if (!open_segments(rest)) return false;
    *out.values = header_.origin;
    for (int p = 0; p < header_.pass_count; ++p) {
      const Pass& pass = header_.passes[p];
      const bool is_last = p + 1 == header_.pass_count;
      may_have_escapes_ = false;
      inherit(p);
      if (!take_run(p, kBlack) || !take_run(p, kWhite)) return false;
      if (!is_last) update_activities(p);
      extend_rows(pass, lattices_.known(p));
      restore(pass, {pass, lattices_.known(p), is_last ? out : lattices_.known(p + 1), is_last,
                     buffers_});
    }
    return std::all_of(segments_.begin(), segments_.end(),
                       [](const rans::Decoder& segment) { return segment.ended_soundly(); });
  }

 private:
  bool open_segments(Bytes rest) {
    const i64 sizes_bytes = 4 * (header_.segments - 1);
    if (rest.size < sizes_bytes || rest.size % 2) return false;
    size_t left = (rest.size - sizes_bytes) / 2;
    const u16* words = copy_of_words(rest.data + sizes_bytes, left, workspace_);
    for (Index segment = 0; segment < header_.segments; ++segment) {
      const size_t count =
          segment + 1 < header_.segments ? load<u32>(rest.data + 4 * segment) : left;
      if (count > left || 2 * count < rans::kStateBytes) return false;
      segments_.emplace_back(words, words + count);
      words += count;
      left -= count;
    }
    return true;
  }

  // Gives each cell the sum of the activities of its two parents, the nearest cells of the pass
  // before. After a pass along the rows, two cells that follow each other share their parents.
  void inherit(int p) {
    const Pass& pass = header_.passes[p];
    float* own = activities_[p % 2];
    *own = kFirstInherited;
    for (Index plane = 0; p > 0 && plane < pass.fresh[0] * pass.fresh[1]; ++plane) {
      const Parents parents(header_.passes[p - 1], pass, pass.point_at(plane, 0, 0));
      const Index last = pass.row_cells - 1;
      for (Index row = 0; row < pass.fresh[2]; ++row, own += pass.row_cells) {
        const float *one = activities_[1 - p % 2] + parents.row(0, row),
                    *other = activities_[1 - p % 2] + parents.row(1, row);
        if (parents.are_halved()) {
          in_vectors(last / 2 + 1,
                     [=](Index k) INLINED { own[2 * k] = own[2 * k + 1] = one[k] + other[k]; });
        } else {
          in_vectors(last + 1, [=](Index k) INLINED { own[k] = one[k] + other[k]; });
        }
        own[last] = one[parents.cell(last)] + other[parents.cell(last)];
      }
    }
  }

  void choose_contexts(int p, int colour) {
    const Pass& pass = header_.passes[p];
    const Expectation expectation(pass, header_.table_count);
    const float* const inherited = activities_[p % 2];
    Real* const black = runs_[kBlack];
    u16* const contexts = contexts_;
    if (colour == kBlack) {
      in_vectors(pass.cells,
                 [=](Index i) INLINED { contexts[i] = expectation.black_context(inherited[i]); });
    } else {
      // White points look for black codes before and after the run too.
      std::fill_n(black - pass.margin(), pass.margin(), 0);
      std::fill_n(black + pass.cells, pass.margin(), 0);
      in_vectors(pass.cells, [=](Index i) INLINED {
        contexts[i] = expectation.white_context(inherited[i], black + i);
      });
    }
    for (Index row = 0; pass.fresh[kRowAxis] % 2 && row < pass.rows; ++row)
      if (is_padding(pass, pass.row_at(row), pass.row_cells - 1, colour))
        contexts[(row + 1) * pass.row_cells - 1] = 0;
    std::fill_n(contexts + pass.cells, kStepCodes, header_.table_count);
  }

  bool take_run(int p, int colour) {
    choose_contexts(p, colour);
    Real *const codes = runs_[colour], *const exact = exact_[colour];
    const u32* const entries = entries_;
    const u16* const contexts = contexts_;
    for (Index segment = 0; segment < header_.segments; ++segment) {
      const CellRange share(header_.passes[p], segment, header_.segments);
      rans::Decoder decoder = segments_[segment];
      for (Index cell = share.begin; cell < share.end; cell += kStepCodes) {
        const Lanes found =
            stage([&](int g) INLINED { return load_widened(contexts + cell + kGroupLanes * g); });
        take_step(decoder, entries, found, codes + cell, exact + cell, may_have_escapes_);
        if (decoder.overran()) return false;
      }
      segments_[segment] = decoder;
    }
    return true;
  }

  void update_activities(int p) {
    const Expectation expectation(header_.passes[p]);
    float* const activities = activities_[p % 2];
    const Real *black = runs_[kBlack], *white = runs_[kWhite];
    in_vectors(header_.passes[p].cells, [=](Index i) INLINED {
      activities[i] = expectation.activity(activities[i], black[i], white[i]);
    });
  }

  void restore(const Pass& pass, const Refiner<Real>& refiner) const {
    for (Index row = 0; row < pass.rows; ++row) {
      Axes at = pass.row_at(row);
      const CellRestorer<Real> restorer(pass, at, header_.step, is_whole_);
      for (; at[kRowAxis] < pass.fresh[kRowAxis]; at[kRowAxis] += kLongestBrickRow) {
        const int points = std::min<Index>(kLongestBrickRow, pass.fresh[kRowAxis] - at[kRowAxis]);
        const Index first = row * pass.row_cells + at[kRowAxis] / 2, cells = (points + 1) / 2;
        const Sheet sheet{at, 1, points};
        const Real *const guesses = refiner.interpolate(sheet),
                          *const black = runs_[kBlack] + first,
                          *const white = runs_[kWhite] + first;
        Real* const out = refiner.room(sheet).values;
        const auto restore_cells = [=](int parity) INLINED {
          in_vectors(cells, [=](Index i) INLINED {
            out[2 * i + parity] = restorer.black(guesses[2 * i + parity], black[i]);
            out[2 * i + 1 - parity] =
                restorer.white(guesses[2 * i + 1 - parity], white[i], black + i);
          });
        };
        row_parity(at) ? restore_cells(1) : restore_cells(0);
        for (int colour = kBlack; may_have_escapes_ && colour <= kWhite; ++colour)
          for (Index i = 0; i < cells; ++i)
            if (is_escape<Real>(runs_[colour][first + i]))
              out[2 * i + (colour ^ row_parity(at))] = exact_[colour][first + i];
        refiner.keep(sheet);
      }
    }
  }

  const Header<Real>& header_;
  const bool is_whole_;
  Workspace& workspace_;
  const Lattices<Real> lattices_;
  const u32* const entries_;
  RowBuffer<Real>* const buffers_;
  u16* contexts_;
  Real *runs_[2], *exact_[2];
  float* activities_[2];
  std::vector<rans::Decoder> segments_;
  bool may_have_escapes_;
};

template <class Real>
bool decode_as(const DecodeTask& task) {
  Workspace workspace;
  const Rows<Real> rows(task.field.arranged());
  Header<Real>& header = *new (workspace.take<Header<Real>>(1)) Header<Real>{};
  const i64 size = header.read(task.stream.data, task.stream.size, rows.shape());
  if (size < 0) return false;
  TileDecoder<Real> decoder(header, task.field.is_whole, workspace);
  if (!decoder.decode({task.stream.data + size, task.stream.size - size}, rows.lattice()))
    return false;
  rows.store();
  return true;
}

}  // namespace

bool decode_stream_1(const DecodeTask& task) {
  return (task.field.is_wide ? decode_as<double> : decode_as<float>)(task);
}

}  // namespace spline::ISA
