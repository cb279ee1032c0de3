// Finds the grids on which GRIB, or a few decimal places, have left the values of each plane.
#pragma once

#include "exact/sample.hpp"

namespace exact {

// False if these values of a plane show that it lies on none.
bool may_have_grid(Type type, const List<u64>& values);

// A grid for each plane of the sample, or none. Its origin is 0, or one of the plane's values.
List<PlaneGrid> fit_grids(const Sample& sample);

// Makes the origins as exact as can be and numbers the points, from a survey of each plane. Returns
// the greatest number, unless that is too large.
std::optional<u64> number_grids(Type type, const Survey* planes, List<PlaneGrid>& grids);

inline double spacing_of(const PlaneGrid& grid) { return grid.step / grid.scale; }

}  // namespace exact
