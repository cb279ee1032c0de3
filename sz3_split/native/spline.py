"""The spline codec on the CPU. docs/spline-stream.md specifies the stream."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sz3_split.native.library import call, checked

STREAM_VERSION = 1

# In the order that the core numbers them.
TYPES = tuple(map(np.dtype, (np.float32, np.float64, np.int32, np.int64)))

_AXES = 4
_SHORTEST_ROW = 16


def arrange(tile: Any) -> Any:
    """The view of a NumPy or CuPy array that a stream holds: four axes, with rows not too short."""
    lengths = [length for length in tile.shape if length > 1]
    view = tile.reshape([1] * (_AXES - len(lengths)) + lengths)
    if view.shape[-1] < min(_SHORTEST_ROW, max(view.shape)):
        return view.swapaxes(view.shape.index(max(view.shape)), -1)
    return view


def encode(
    values: NDArray[Any], bound: float, holes: NDArray[np.bool_] | None = None
) -> NDArray[np.uint8]:
    """Code a tile of one to four axes, so that every value outside the holes keeps the bound.

    Floats must be finite there. Integers must be at most 2^21 in size as int32, or 2^49 as int64,
    and their bound a whole number. At a bound of 0 the same bits come back.
    """
    assert values.size > 0
    assert 0 <= bound < math.inf
    assert holes is None or (holes.shape, holes.dtype) == (values.shape, np.bool_)
    tile = np.require(arrange(values), requirements="CA")
    mask = 0 if holes is None else np.ascontiguousarray(arrange(holes))
    out = np.empty(call("spline_bound", tile.size, tile.itemsize), np.uint8)
    size = call("spline_encode", tile, *_layout(tile), mask, float(bound), out)
    return out[: checked(size, "spline")].copy()


def decode(stream: NDArray[np.uint8], out: NDArray[Any]) -> None:
    """Fill `out`, which has the shape and type of the tile that was coded."""
    assert out.size > 0
    assert out.flags.writeable
    view = arrange(out)
    in_place = view.flags.c_contiguous and view.flags.aligned
    tile = view if in_place else np.empty(view.shape, view.dtype)
    checked(call("spline_decode", stream, stream.size, tile, *_layout(tile)), "spline")
    if not in_place:
        view[...] = tile


def _layout(tile: NDArray[Any]) -> tuple[int, NDArray[np.int64]]:
    return TYPES.index(tile.dtype), np.array(tile.shape, np.int64)
