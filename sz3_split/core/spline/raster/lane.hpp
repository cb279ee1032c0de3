// What a lane of the raster form does in one step, for the CPU and the GPU alike. V is a float, or
// a vector of them. The order of every floating-point operation is part of the format.
#pragma once

#include "spline/raster/task.hpp"

namespace spline::raster {

// The indices around a value. West is before it in its line, north in the line above, and those
// behind are in the plane before.
template <class V>
struct Neighbours {
  V west, far_west, north, north_west, north_east;
  V behind, behind_west, behind_north, behind_north_west;

  // Calls use(number, term) for the terms that lead from the west to a prediction.
  template <class Use>
  SHARED void terms(float middle, bool has_planes, Use use) const {
    use(0, middle - west);
    use(1, far_west - west);
    use(2, north - west);
    use(3, north - north_west);
    use(4, north_east - north);
    if (!has_planes) return;
    use(5, behind - west);
    use(6, behind - behind_west);
    use(7, behind - behind_north);
    use(8, behind_north_west - behind_north);
  }

  SHARED V slope() const {
    return (absolute(north - north_west) + absolute(north_west - west)) +
           absolute(north_east - north);
  }
};

// A Model in the form that the steps use.
struct Predictor {
  float span, middle, weights[kTerms], shares[kShares];
  bool has_planes;

  SHARED Predictor(const Model& model, bool with_planes)
      : span(model.span), middle(model.middle), has_planes(with_planes) {
    for (int k = 0; k < kTerms; ++k) weights[k] = float(model.weights[k]) / kWeightUnit;
    for (int k = 0; k < kShares; ++k) shares[k] = float(model.shares[k]) * (8.0f / kShareUnit);
  }

  template <class V>
  SHARED V settle(V index) const {
    return clamped_number(index, V{}, span - V{});
  }

  template <class V>
  SHARED V predict(const Neighbours<V>& around) const {
    // Two sums halve the wait.
    V sums[2] = {};
    around.terms(middle, has_planes,
                 [&](int k, V term) INLINED { sums[k % 2] += weights[k] * term; });
    return nearest<float>(settle(around.west + (sums[0] + sums[1])));
  }

  // Near an end of the range, large errors can have only one sign. Those take both signs in turn.
  template <class V>
  SHARED V code_of(V index, V prediction) const {
    const V error = index - prediction, room = lesser(prediction, span - prediction);
    const V excess = absolute(error) - room, half = nearest<float>(excess * 0.5f + 0.25f);
    return excess > 0 ? (half + half > excess ? room + half : -(room + half)) : error;
  }

  template <class V>
  SHARED V index_of(V code, V prediction) const {
    const V room = lesser(prediction, span - prediction), half = absolute(code) - room;
    const V size = (room + (half + half)) - (code > 0 ? V{} + 1 : V{});
    return settle(prediction + (half > 0 ? (room < prediction ? -size : size) : code));
  }
};

// What a lane must know of its line.
template <class V>
struct Outline {
  V width, links;

  static constexpr float kAbove = 1, kBehind = 2;
};

SHARED Outline<float> outline_of(const Line& line) {
  using Own = Outline<float>;
  return {float(line.width), line.has_above * Own::kAbove + line.has_behind * Own::kBehind};
}

// What a step reads of other lanes' cells. It is of no meaning where there is no such neighbour.
template <class V>
struct Fetched {
  V north_east, behind, behind_north;
  V north_east_error, behind_error;
};

// What a cell keeps for later steps: its index, and the size of its error.
template <class V>
struct Cell {
  V index, error;
};

template <class V, bool kIsBitmap>
class Lane {
 public:
  Lane() = default;
  SHARED Lane(V number, const Layout& layout)
      : x_(float(layout.pitch - 1) - number * float(layout.skew)), pitch_(layout.pitch) {}

  // Moves on to the next cell. If that starts a line, it is the `next` one.
  SHARED void enter(const Outline<V>& next, const Fetched<V>& fetched, const Predictor& predictor) {
    x_ += 1;
    const auto starts = x_ == pitch_;
    x_ = starts ? V{} : x_;
    line_ = {starts ? next.width : line_.width, starts ? next.links : line_.links};
    const auto has_behind = line_.links >= line_.kBehind;
    const auto has_above = (has_behind ? line_.links - line_.kBehind : line_.links) > 0;

    const V north = earlier_.north_east;
    Neighbours<V>& own = around_;
    const V opening = has_above ? north : has_behind ? fetched.behind : predictor.middle - V{};
    own.far_west = starts ? opening : own.west;
    own.west = starts ? opening : latest_;
    own.north_west = has_above ? (starts ? north : own.north) : own.west;
    own.north = has_above ? north : own.west;
    own.north_east = has_above ? fetched.north_east : own.west;
    if (predictor.has_planes) {
      own.behind_west = has_behind ? (starts ? fetched.behind : own.behind) : own.west;
      own.behind = has_behind ? fetched.behind : own.west;
      const auto has_both = has_above & has_behind;
      own.behind_north_west =
          has_both ? (starts ? fetched.behind_north : own.behind_north) : own.behind;
      own.behind_north = has_both ? fetched.behind_north : own.behind;
    }

    if constexpr (kIsBitmap) {
      const V fifth = has_behind ? own.behind : own.far_west;
      activity_ =
          (own.west + 2 * own.north) + (4 * own.north_east + 8 * own.north_west) + 16 * fifth;
    } else {
      const V north_error = earlier_.north_east_error;
      recent_ = starts & has_above ? north_error : recent_;
      const V sides =
          starts ? fetched.north_east_error : 0.5f * (north_west_error_ + fetched.north_east_error);
      const float* const shares = predictor.shares;
      const V others = (shares[1] * (has_above ? north_error : recent_) +
                        shares[2] * (has_above ? sides : recent_)) +
                       (shares[3] * (has_behind ? fetched.behind_error : recent_) + 1);
      activity_ = others + (shares[0] * recent_ + shares[4] * own.slope());
      north_west_error_ = north_error;
      prediction_ = predictor.predict(own);
    }
    earlier_ = fetched;
  }

  SHARED auto is_in_line() const { return x_ < line_.width; }

  // Two for each power of two of the activity. It may lie past the last table.
  SHARED auto context() const {
    if constexpr (kIsBitmap) return pattern_of(activity_ + 0x1p23f) & (kContexts - 1);
    return (pattern_of(activity_) >> 22) - (pattern_of(1.0f) >> 22);
  }

  SHARED V code_of(V index, const Predictor& predictor) const {
    return kIsBitmap ? index : predictor.code_of(index, prediction_);
  }

  SHARED V index_of(V code, const Predictor& predictor) const {
    return kIsBitmap ? (code == 0 ? V{} : V{} + 1) : predictor.index_of(code, prediction_);
  }

  // A cell without a value repeats the one before it.
  template <class Mask>
  SHARED Cell<V> leave(V index, Mask has_value) {
    latest_ = has_value ? index : around_.west;
    if constexpr (kIsBitmap) return {latest_, V{}};
    const V error = has_value ? absolute(latest_ - prediction_) : 0.5f * recent_;
    // The sum keeps it from decaying into the subnormals, which are slow.
    recent_ = (0.625f * recent_ + 0.375f * error) + 0x1p-20f;
    return {latest_, error};
  }

 private:
  V x_;
  float pitch_;
  Outline<V> line_{};
  Neighbours<V> around_{};
  Fetched<V> earlier_{};
  V latest_{}, recent_{}, north_west_error_{};
  V prediction_{}, activity_{};
};

}  // namespace spline::raster
