// The spline decoder on the CPU. docs/spline-stream.md specifies the stream.
//
// It takes a brick's codes, and then restores its rows while those are in the cache.
#include "spline/cpu/refiner.hpp"
#include "spline/cpu/segments.hpp"
#include "spline/cpu/spline.hpp"
#include "spline/prediction.hpp"

namespace spline::ISA {
namespace {

// Restores the rows of a sheet. All codes are known here, so even and odd points can share a
// vector.
template <class Real, bool kWhole>
struct SheetDecoder {
  using V = Vector<Real>;
  static constexpr int kEach = kLanesOf<Real>;

  Predictor<Real, kWhole> predictor;
  const Real *guesses, *codes, *exact;
  typename Residuals<Real>::Around residuals;
  typename Refiner<Real>::Room out;
  int points, pitch;

  INLINE void move_on() {
    guesses += pitch, codes += points, exact += points, out.values += out.pitch;
    residuals.move_on(pitch);
  }

  template <bool kHeedsNeighbours, bool kHasEscapes>
  INLINE void restore_row() const {
    const auto is_odd = (pattern_of(lane_numbers<Real>() + 3 * largest_code<Real>()) & 1) == 1;
    for (int i = 0; i < points; i += kEach) {
      const V interpolated = load_vector(guesses + i), code = load_vector(codes + i);
      const V guess = !kHeedsNeighbours
                          ? interpolated
                          : predictor.with_neighbours(
                                interpolated, load_vector(residuals.above + i),
                                load_vector(residuals.behind + i), load_vector(residuals.both + i));
      V right = load_vector(codes + i + 1);
      if (const int last = std::min(points - 1, i | (kSideReach - 1)); last < i + kEach)
        right = lane_numbers<Real>() < Real(last - i) ? right : V{};
      const V sided =
          is_odd ? predictor.with_sides(guess, load_vector(codes + i - 1), right) : guess;
      V value = predictor.restore(predictor.settle(sided), code), residual = value - interpolated;
      if (kHasEscapes) {
        value = is_escape<Real>(code) ? load_vector(exact + i) : value;
        residual = is_escape<Real>(code) ? V{} : residual;
      }
      store(out.values + i, value);
      if (kHeedsNeighbours) store(residuals.own + i, residual);
    }
  }

  template <bool kHeedsNeighbours, bool kHasEscapes>
  __attribute__((noinline)) static void restore(SheetDecoder own, int rows) {
    for (SheetDecoder row = own; rows > 0; --rows, row.move_on())
      row.template restore_row<kHeedsNeighbours, kHasEscapes>();
  }

  // The quick way, for codes that are all 0 in a pass that heeds no neighbours.
  static void restore_zeros(SheetDecoder row, int rows) {
    for (; rows > 0; --rows, row.move_on())
      for (int i = 0; i < row.points; i += kEach)
        store(row.out.values + i,
              row.predictor.restore(row.predictor.settle(load_vector(row.guesses + i)), V{}));
  }
};

template <class Real>
class TileDecoder {
 public:
  // Only so many passes are run, and they leave their lattice in `out`.
  TileDecoder(const Field& field, const Header<Real>& header, Bytes rest, int passes,
              const Lattice<Real>& out, Workspace& workspace)
      : field_(field),
        header_(header),
        passes_(passes),
        out_(out),
        lattices_(header.schedule.passes, passes, header.origin, workspace),
        reader_(header, rest, workspace),
        residuals_(workspace),
        buffers_(workspace.take<RowBuffer<Real>>(Refiner<Real>::kBuffers)) {}

  bool decode() {
    *out_.values = header_.origin;
    for (int p = 0; p < passes_; ++p)
      if (!(field_.is_whole ? run<true>(p) : run<false>(p))) return false;
    return passes_ < header_.schedule.pass_count || reader_.ended_soundly();
  }

 private:
  template <bool kWhole>
  bool run(int p) {
    const Pass& pass = header_.schedule.passes[p];
    const bool is_last = p + 1 == passes_, heeds_neighbours = pass.heeds_neighbours();
    extend_rows(pass, lattices_.known(p));
    const Refiner<Real> refiner(pass, lattices_.known(p), is_last ? out_ : lattices_.known(p + 1),
                                is_last, buffers_);
    const Predictor<Real, kWhole> predictor(pass, header_.step, Real(field_.low),
                                            Real(field_.high));
    using Decoder = SheetDecoder<Real, kWhole>;
    for (Index number = 0; number < pass.bricks.count; ++number) {
      const Brick brick = pass.bricks.at(number);
      if (!reader_.take(brick)) return false;
      const bool escapes = reader_.may_have_escapes;
      const auto restore = heeds_neighbours ? (escapes ? Decoder::template restore<true, true>
                                                       : Decoder::template restore<true, false>)
                                            : (escapes ? Decoder::template restore<false, true>
                                                       : Decoder::template restore<false, false>);
      for_each_sheet(pass, brick, [&](const Sheet& sheet, int plane, int row) INLINED {
        const int first = (plane * brick.rows + row) * brick.points;
        const Real* const codes =
            reader_.note.is_empty() ? residuals_.zeros() : reader_.codes + first;
        const Decoder decoder{predictor,
                              refiner.interpolate(sheet),
                              codes,
                              reader_.exact + first,
                              residuals_.start(sheet, plane, row),
                              refiner.room(sheet),
                              sheet.points,
                              sheet.pitch()};
        const bool is_zero = !heeds_neighbours && is_left_out(first, sheet.rows * sheet.points);
        (is_zero ? Decoder::restore_zeros : restore)(decoder, sheet.rows);
        refiner.keep(sheet);
      });
    }
    return true;
  }

  INLINE bool is_left_out(int first, int count) const {
    for (int stretch = first / kStretchCodes; stretch * kStretchCodes < first + count; ++stretch)
      if (reader_.note.is_coded(stretch)) return false;
    return true;
  }

  const Field& field_;
  const Header<Real>& header_;
  const int passes_;
  const Lattice<Real> out_;
  const Lattices<Real> lattices_;
  SegmentReader<Real> reader_;
  const Residuals<Real> residuals_;
  RowBuffer<Real>* const buffers_;
};

template <class Real>
bool decode_as(const DecodeTask& task) {
  Workspace workspace;
  const View tile = task.field.arranged();
  Header<Real>& header = *new (workspace.take<Header<Real>>(1)) Header<Real>{};
  const i64 header_size = header.read(task.stream.data, task.stream.size, axes_of(tile.shape));
  if (header_size < 0) return false;

  // A preview stops early, and fills only the points of the lattice that it has reached.
  const Schedule& schedule = header.schedule;
  const int passes = passes_needed(schedule.passes, schedule.pass_count,
                                   axes_of(task.field.arranged(task.steps).strides));
  View reached = tile;
  for (int a = 0; passes < schedule.pass_count && a < kAxes; ++a) {
    reached.shape[a] = schedule.passes[passes].known[a];
    reached.strides[a] *= schedule.passes[passes].known_spacing()[a];
  }
  const Rows<Real> rows(reached);
  const Bytes rest{task.stream.data + header_size, task.stream.size - header_size};
  if (!TileDecoder<Real>(task.field, header, rest, passes, rows.lattice(), workspace).decode())
    return false;
  rows.store();
  return true;
}

}  // namespace

bool decode(const DecodeTask& task) {
  if (task.version == 1) return decode_stream_1(task);
  return (task.field.is_wide ? decode_as<double> : decode_as<float>)(task);
}

}  // namespace spline::ISA
