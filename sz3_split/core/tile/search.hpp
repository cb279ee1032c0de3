// Chooses among attempts at coding one tile. Most tiles need only one.
#pragma once

#include <optional>

#include "tile/attempt.hpp"

// A pilot is a first attempt on a small part of a tile, whose error tells the search where to
// begin. This gives the part, if the tile is worth a pilot.
std::optional<View> pilot_of(const Settings& settings, const View& tile);

// With a bound on the root-mean-square error, it looks for spline's largest step that keeps it.
class Search {
 public:
  Search(const Settings& settings, const Transform& transform, const Work& work,
         std::optional<double> pilot_share);

  bool is_over() const { return is_over_; }
  const Work& next() const { return next_; }
  void record(const Attempt& attempt);

  // The one that came close to the target, or else the smallest that passes, if any does.
  const Attempt& best() const { return best_; }

 private:
  // A step that was tried, and its share of the squared error, as their logarithms.
  struct Point {
    double step, share;
  };

  void choose_step(const Attempt& attempt);

  Work next_;
  Attempt best_{};
  bool is_over_ = false;
  int attempts_ = 0;
  double largest_step_;
  Point latest_{};
  // The closest steps on either side.
  double passing_ = -__builtin_inf(), failing_ = __builtin_inf();
};
