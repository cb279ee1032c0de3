// Smooth values for the holes that a mask leaves, for codecs that cannot skip them.
#pragma once

#include "common/host.hpp"

// Overwrites the holes of dense floats, plane by plane, from the values around them. A plane of
// holes alone repeats the one before it; the first such plane stays as it is.
template <class T>
void fill_smoothly(T* values, const u8* holes, i64 planes, i64 rows, i64 columns);
