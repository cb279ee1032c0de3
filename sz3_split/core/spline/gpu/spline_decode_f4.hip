// The spline decoder for float32. Each type compiles on its own, so that first use waits less.
using Element = float;

#include "spline/gpu/decode.hpp"
