"""The spline codec on the CPU. docs/spline-stream.md specifies the stream."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sz3_split.arrays import Shape
from sz3_split.core.binding.library import call, checked

# Each with its number in the core.
TYPES = {np.dtype(name): number for number, name in enumerate(("f4", "f8", "i4", "i8"))}

_IN_ORDER = (0, 1, 2, 3)
_SHORTEST_ROW = 16


@functools.lru_cache(maxsize=256)
def arrangement(shape: Shape) -> tuple[Shape, Shape]:
    """A tile's shape with four axes, and the order of those in a stream, whose rows are long."""
    lengths = tuple(length for length in shape if length != 1)
    assert len(lengths) <= len(_IN_ORDER)
    assert all(lengths)
    dense = (1,) * (len(_IN_ORDER) - len(lengths)) + lengths
    order = list(_IN_ORDER)
    if dense[-1] < _SHORTEST_ROW <= max(dense):
        longest = dense.index(max(dense))
        order[longest], order[-1] = order[-1], order[longest]
    return dense, tuple(order)


def encode(
    values: NDArray[Any], bound: float, holes: NDArray[np.bool_] | None = None
) -> NDArray[np.uint8]:
    """Code a tile of one to four axes, so that every value outside the holes keeps the bound.

    Floats must be finite there. Integers must be at most 2^21 in size as int32, or 2^49 as int64,
    and their bound a whole number. At a bound of 0 the same bits come back.
    """
    assert 0 <= bound < math.inf
    assert holes is None or (holes.shape == values.shape and holes.dtype == np.bool_)
    tile = _dense(_arranged(values))
    mask = 0 if holes is None else _dense(_arranged(holes))
    out = np.empty(_largest_stream(tile.size, tile.itemsize), np.uint8)
    size = call("spline_encode", tile, TYPES[tile.dtype], *tile.shape, mask, float(bound), out)
    return out[: checked(size, "spline")].copy()


def decode(stream: NDArray[np.uint8], out: NDArray[Any]) -> None:
    """Fill `out`, which has the shape and type of the tile that was coded."""
    assert out.flags.writeable
    view = _arranged(out)
    tile = view if view.flags.carray else np.empty(view.shape, view.dtype)
    status = call("spline_decode", stream, stream.size, tile, TYPES[tile.dtype], *tile.shape)
    checked(status, "spline")
    if tile is not view:
        view[...] = tile


def _arranged(tile: NDArray[Any]) -> NDArray[Any]:
    dense, order = arrangement(tile.shape)
    return tile.reshape(dense) if order == _IN_ORDER else tile.reshape(dense).transpose(order)


def _dense(tile: NDArray[Any]) -> NDArray[Any]:
    return tile if tile.flags.c_contiguous and tile.flags.aligned else tile.copy()


@functools.lru_cache(maxsize=256)
def _largest_stream(count: int, width: int) -> int:
    return call("spline_bound", count, width)
