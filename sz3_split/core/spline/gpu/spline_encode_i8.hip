// The spline encoder for int64. Each type compiles on its own, so that first use waits less.
using Element = long long;

#include "spline/gpu/encode.hpp"
