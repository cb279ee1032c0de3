// The spline encoder for float64. Each type compiles on its own, so that first use waits less.
using Element = double;

#include "spline/gpu/encode.hpp"
