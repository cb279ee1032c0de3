#include "exact/grids.hpp"

#include <algorithm>
#include <cmath>

#include "common/lists.hpp"

namespace exact {
namespace {

// With fewer distinct values, a plane's sample would fit too many grids.
constexpr size_t kFewestValues = 12;
// A step must be so many times the spacing of the floats.
constexpr double kFewestSpacings = 7;
constexpr int kMostDecimals = 7;

double nearest_point(const PlaneGrid& grid, double value) {
  return std::nearbyint((value - grid.origin) * (grid.scale / grid.step));
}

class PlaneFitter {
 public:
  PlaneFitter(Type type, const List<u64>& sample)
      : is_narrow_(type == SZ3_SPLIT_FLOAT32),
        epsilon_(is_narrow_ ? Traits<float>::kEpsilon : Traits<double>::kEpsilon),
        values_(each(sample, [=](u64 bits) { return to_double(type, bits); })) {
    std::sort(values_.begin(), values_.end());
    values_.erase(std::unique(values_.begin(), values_.end()), values_.end());
    for (size_t i = 0; i < values_.size(); ++i) {
      if (i == 0 || absolute(values_[i]) < absolute(least_)) least_ = values_[i];
      if (i > 0) gap_ = lesser(gap_, values_[i] - values_[i - 1]);
    }
  }

  bool can_tell() const { return values_.size() >= kFewestValues; }

  // The coarsest grid whose step is that of `like` times a power of two.
  std::optional<PlaneGrid> fit(PlaneGrid like, bool is_through_zero) const {
    const double finest = kFewestSpacings * epsilon_ * greater(-values_.front(), values_.back());
    if (!(0x1p-900 < finest && finest < gap_ && gap_ < 0x1p900)) return {};
    like.origin = is_through_zero ? 0 : least_;
    like.step = std::ldexp(like.step, std::ilogb(1.3 * gap_ / spacing_of(like)));
    // A sample's least gap is seldom so many steps long, unless the grid is too fine to gain much.
    for (int halvings = 0; halvings < 24 && spacing_of(like) >= finest; ++halvings, like.step /= 2)
      if (corrections_for(like)) return like;
    return {};
  }

  // How many values need one, or nothing if one lies off the grid.
  std::optional<int> corrections_for(const PlaneGrid& grid) const {
    int corrections = 0;
    for (const double value : values_) {
      const double point = grid.origin + nearest_point(grid, value) * grid.step / grid.scale;
      if (absolute(point - value) > 1.5 * epsilon_ * absolute(value)) return {};
      corrections += (is_narrow_ ? float(point) : point) != value;
    }
    return corrections;
  }

  // A program may have divided by a power of ten, or multiplied by its inverse.
  std::optional<PlaneGrid> fit_any() const {
    std::optional<PlaneGrid> best;
    const auto consider = [&](const std::optional<PlaneGrid>& grid) {
      if (!grid) return;
      const double gain = best ? spacing_of(*grid) / spacing_of(*best) : 2;
      if (gain > 1.01 || (gain > 0.99 && *corrections_for(*grid) < *corrections_for(*best)))
        best = grid;
    };
    for (const bool is_through_zero : {true, false}) {
      double power = 1;
      for (int decimals = 0; decimals <= kMostDecimals; ++decimals, power *= 10) {
        const std::optional<PlaneGrid> divided = fit({0, 0, 1, power}, is_through_zero);
        consider(divided);
        if (!divided || decimals == 0) continue;
        consider(fit({0, 0, 1 / power, 1}, is_through_zero));
        if (is_narrow_) consider(fit({0, 0, float(1 / power), 1}, is_through_zero));
      }
    }
    return best;
  }

  double least() const { return least_; }

 private:
  const bool is_narrow_;
  const double epsilon_;
  List<double> values_;
  double least_ = 1, gap_ = __builtin_inf();
};

}  // namespace

bool may_have_grid(Type type, const List<u64>& values) {
  const PlaneFitter plane(type, values);
  return !plane.can_tell() || plane.fit_any();
}

List<PlaneGrid> fit_grids(const Sample& sample) {
  List<PlaneGrid> grids;
  List<size_t> untold;
  std::optional<PlaneGrid> finest;
  for (const List<u64>& values : sample.planes) {
    const PlaneFitter plane(sample.type, values);
    if (!plane.can_tell()) {
      untold.push_back(grids.size());
      grids.push_back({plane.least(), 0, 0, 0});
      continue;
    }
    std::optional<PlaneGrid> grid = finest ? plane.fit(*finest, finest->origin == 0) : std::nullopt;
    if (!grid) grid = plane.fit_any();
    if (!grid) return {};
    if (!finest || spacing_of(*grid) < spacing_of(*finest)) finest = grid;
    grids.push_back(*grid);
  }
  if (!finest) return {};
  for (const size_t plane : untold)
    grids[plane] = {finest->origin == 0 ? 0 : grids[plane].origin, 0, finest->step, finest->scale};
  return grids;
}

std::optional<u64> number_grids(Type type, const Survey* planes, List<PlaneGrid>& grids) {
  const auto is_empty = [&](size_t i) {
    return !(planes[i].least_size <= Traits<double>::kLargest);
  };
  double least = __builtin_inf();
  bool has_one_step = true;
  for (size_t i = 0; i < grids.size(); ++i) {
    PlaneGrid& grid = grids[i];
    has_one_step &= spacing_of(grid) == spacing_of(grids[0]);
    if (is_empty(i)) continue;
    const double low = to_double(type, planes[i].low), high = to_double(type, planes[i].high);
    least = lesser(least, low);
    if (grid.origin == 0) continue;
    // The value nearest to 0 has been rounded the least.
    const auto distance = [&](double value) {
      return absolute(value - grid.origin - nearest_point(grid, value) * spacing_of(grid));
    };
    const double size = planes[i].least_size;
    grid.origin = low >= 0 || (high > 0 && distance(size) <= distance(-size)) ? size : -size;
  }
  // Planes predict each other best if equal values have equal numbers.
  for (const bool are_aligned : {has_one_step, false}) {
    double span = 0;
    for (size_t i = 0; i < grids.size(); ++i) {
      if (is_empty(i)) continue;
      grids[i].first =
          nearest_point(grids[i], are_aligned ? least : to_double(type, planes[i].low));
      span =
          greater(span, nearest_point(grids[i], to_double(type, planes[i].high)) - grids[i].first);
    }
    const u64 widest = width_of(type) == 8 ? kLargestSpan : ~u32{0};
    if (span <= (are_aligned ? kLargestSpanInFloat : widest)) return u64(span);
  }
  return {};
}

}  // namespace exact
