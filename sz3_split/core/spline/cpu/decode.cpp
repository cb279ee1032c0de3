// The spline decoder on the CPU. docs/spline-stream.md specifies the stream.
//
// It takes a brick's codes, and then restores its rows while those are in the cache.
#include "spline/cpu/refiner.hpp"
#include "spline/cpu/segments.hpp"
#include "spline/cpu/spline.hpp"
#include "spline/prediction.hpp"

namespace spline::ISA {
namespace {

// All codes are known here, so even and odd points can share a vector.
template <class Real, bool kWhole>
class RowDecoder {
  using V = Vector<Real>;
  static constexpr int kEach = kLanesOf<Real>;

 public:
  explicit RowDecoder(const Predictor<Real, kWhole>& predictor) : predictor_(predictor) {
    for (int lane = 0; lane < kEach; ++lane) is_odd_[lane] = -(lane % 2);
  }

  template <bool kHasEscapes>
  INLINE void restore(const Real* guesses, const Real* codes, const Real* exact, int points,
                      const typename Residuals<Real>::Around residuals, Real* out) const {
    const Predictor<Real, kWhole> predictor = predictor_;
    for (int i = 0; i < points; i += kEach) {
      const V interpolated = load_vector(guesses + i), code = load_vector(codes + i);
      const V guess = predictor.with_neighbours(interpolated, load_vector(residuals.above + i),
                                                load_vector(residuals.behind + i),
                                                load_vector(residuals.both + i));
      const int last = std::min(points - 1, i | (kSideReach - 1));
      const V right = lane_numbers<Real>() < Real(last - i) ? load_vector(codes + i + 1) : V{};
      const V sided =
          is_odd_ ? predictor.with_sides(guess, load_vector(codes + i - 1), right) : guess;
      V value = predictor.restore(predictor.settle(sided), code), residual = value - interpolated;
      if (kHasEscapes) {
        value = is_escape<Real>(code) ? load_vector(exact + i) : value;
        residual = is_escape<Real>(code) ? V{} : residual;
      }
      store(out + i, value);
      store(residuals.own + i, residual);
    }
  }

  // The quick way, for codes that are all 0 in a pass that heeds no neighbours.
  INLINE void restore_zeros(const Real* guesses, int points, Real* out) const {
    const Predictor<Real, kWhole> predictor = predictor_;
    for (int i = 0; i < points; i += kEach)
      store(out + i, predictor.restore(predictor.settle(load_vector(guesses + i)), V{}));
  }

 private:
  Predictor<Real, kWhole> predictor_;
  decltype(V{} < V{}) is_odd_{};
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
    const RowDecoder<Real, kWhole> decoder(
        {pass, header_.step, Real(field_.low), Real(field_.high)});
    for (Index number = 0; number < pass.bricks.count; ++number) {
      const Brick brick = pass.bricks.at(number);
      if (!reader_.take(brick)) return false;
      const bool is_empty = reader_.note.is_empty();
      for (int plane = 0, first = 0; plane < brick.planes; ++plane) {
        Axes at = pass.point_at(brick.plane + plane, brick.row, brick.point);
        for (int row = 0; row < brick.rows; ++row, ++at[2], first += brick.points) {
          const Real* const guesses = refiner.interpolate(at, brick.points);
          const Real* const codes = is_empty ? residuals_.zeros() : reader_.codes + first;
          const auto around = residuals_.around(brick, plane, row, heeds_neighbours);
          if (!heeds_neighbours && is_left_out(first, brick.points)) {
            decoder.restore_zeros(guesses, brick.points, refiner.room(at));
          } else if (reader_.may_have_escapes) {
            decoder.template restore<true>(guesses, codes, reader_.exact + first, brick.points,
                                           around, refiner.room(at));
          } else {
            decoder.template restore<false>(guesses, codes, nullptr, brick.points, around,
                                            refiner.room(at));
          }
          refiner.keep(at, brick.points);
        }
      }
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
