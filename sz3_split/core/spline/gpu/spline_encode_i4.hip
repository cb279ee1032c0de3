// The spline encoder for int32. Each type compiles on its own, so that first use waits less.
using Element = int;

#include "spline/gpu/encode.hpp"
