"""Brings float64 tiles into float32 where the bound leaves room, for twice the values a vector."""

import math
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array

# What rounding may take of the bound. It allows a range of 30,000 bounds.
_LARGEST_SHARE = 2.0**-9
_SMALLEST, _LARGEST = 2.0**-100, 2.0**100


class Narrowing(NamedTuple):
    """A codec sees `float32(value - offset)`, and must keep `work_bound`."""

    offset: float
    work_bound: float

    @classmethod
    def of(cls, low: float, high: float, bound: float) -> "Narrowing | None":
        if not _SMALLEST < bound < _LARGEST:
            return None
        # No value, coded or decoded, then comes near the subnormals that a GPU would flush to 0.
        floor = math.ldexp(2, math.frexp(bound)[1])
        reach, magnitude = high - low + floor, max(-low, high) + floor
        rounding = reach * (2.0**-24 + 2.0**-40) + magnitude * 2.0**-50
        return cls(low - floor, bound - rounding) if rounding <= _LARGEST_SHARE * bound else None


def narrow(tile: Array, offset: float) -> Array:
    work: Array = np.subtract(tile, np.float64(offset), out=np.empty_like(tile, np.float32))
    return work


def widen(work: Array, offset: float) -> Array:
    tile: Array = np.add(work, np.float64(offset), dtype=np.float64)
    return tile
