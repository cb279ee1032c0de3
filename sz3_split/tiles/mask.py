"""Finds the values that must return exactly, and fills the holes that they leave."""

import math
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import NO_BYTES, Array, Flags
from sz3_split.codecs.interface import Field
from sz3_split.core.binding.extremes import extremes as find_extremes
from sz3_split.core.binding.holes import fill_smoothly

# On ocean data a smooth fill wins above this ratio of bound to range, and a constant one below.
_SMOOTH_FILL_FROM = 3e-4
_BOUNDS_TO_A_FILL, _RAREST_FILL = 2.0**40, 2.0**-8


class Survey(NamedTuple):
    """A tile's holes, if it has any, and the range of the rest: 0 to 0 if nothing is left."""

    holes: Flags | None
    low: int | float
    high: int | float

    @property
    def magnitude(self) -> int | float:
        return max(abs(self.low), abs(self.high))


def survey(
    tile: Array, specials: Array, extremes: Array | None = None, valid: Array = NO_BYTES
) -> Survey:
    """Holes are NaN, Inf, the `specials` and values outside `valid`.

    `extremes` are the tile's, if they are known."""
    low, high = (find_extremes(tile) if extremes is None else extremes).tolist()
    holes = None
    finite = -math.inf < low <= high < math.inf
    any_invalid = valid.size and (low < valid[0] or high > valid[1])
    if (
        not finite
        or any_invalid
        or (specials.size and ((low <= specials) & (specials <= high)).any())
    ):
        found = find_holes(tile, specials)
        if valid.size:
            found |= (tile < valid[0]) | (tile > valid[1])
        if found.all():
            return Survey(found, 0, 0)
        if found.any():
            holes, (low, high) = found, find_extremes(tile[~found]).tolist()
    # Adding 0 turns -0.0, which depends on the order of the search, into 0.0.
    return Survey(holes, low + 0, high + 0)


def implied_fills(tile: Array, found: Survey, bound: float) -> list[float]:
    """Extremes, such as 1e20, that are frequent and far too large for a codec to gain anything."""
    if found.low == found.high or bound == 0:
        return []
    huge = [end for end in (found.low, found.high) if abs(end) > _BOUNDS_TO_A_FILL * max(bound, 1)]
    return [end for end in huge if np.count_nonzero(tile == end) > _RAREST_FILL * tile.size]


def find_holes(tile: Array, specials: Array) -> Flags:
    holes: Flags = ~np.isfinite(tile)
    for special in specials:
        holes |= tile == special
    return holes


def fill_holes(field: Field, low: float, high: float) -> Field:
    """For a codec that cannot skip holes. The known values run from `low` to `high`."""
    assert field.holes is not None
    dtype = field.values.dtype
    values = np.where(field.holes, dtype.type(low / 2 + high / 2), field.values)
    if field.bound >= _SMOOTH_FILL_FROM * (high - low):
        floats = values.astype(f"f{dtype.itemsize}", copy=False)
        fill_smoothly(floats, field.holes)
        # Rounding may have carried a fill past the range, or past the largest float.
        values = np.clip(floats, low, high, out=floats).astype(dtype, copy=False)
    return Field(values, field.bound)
