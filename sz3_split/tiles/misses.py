"""Holds decoded values against the originals in NumPy, as a judge independent of the core."""

import math
from collections.abc import Iterator

import numpy as np

from sz3_split.arrays import Array, Flags, bits_of
from sz3_split.settings import Settings

# The core leaves twice this of a bound on logarithms unused, so that anyone's check passes.
_LOG_MARGIN = 2.0**-42
# Few enough values for the float64 temporaries to stay in the cache.
_BLOCK = 1 << 15


def blocks(*tiles: Array) -> Iterator[tuple[Array, ...]]:
    flat = [tile.reshape(-1) for tile in tiles]
    for start in range(0, flat[0].size, _BLOCK):
        yield tuple(values[start : start + _BLOCK] for values in flat)


def distance(original: Array, decoded: Array) -> Array:
    """In float64, or exactly for integers."""
    if original.dtype.kind == "f":
        difference: Array = np.subtract(original, decoded, dtype=np.float64)
        return np.abs(difference, out=difference)
    exact: Array = bits_of(np.maximum(original, decoded)) - bits_of(np.minimum(original, decoded))
    return exact


def find_misses(original: Array, decoded: Array, settings: Settings) -> Flags:
    """Where `decoded` breaks a promise: the bound, a sign, or an exact value lost or made up."""
    misses = np.empty(original.shape, np.bool_)
    growth = _allowed_growth(settings.bound)
    for wanted, found, missed in blocks(original, decoded, misses):
        np.not_equal(bits_of(wanted), bits_of(found), out=missed)
        if settings.bound == 0:
            continue
        if settings.logscale:
            smaller = np.minimum(np.abs(wanted, dtype=np.float64), np.abs(found, dtype=np.float64))
            close = (distance(wanted, found) / smaller <= growth) & ((wanted < 0) == (found < 0))
        elif wanted.dtype.kind == "f":
            close = distance(wanted, found) <= settings.bound
        else:
            close = distance(wanted, found) <= int(settings.bound)
        if settings.fill_bytes or settings.valid_bytes:
            close &= ~(settings.find_missing(wanted) | settings.find_missing(found))
        missed &= ~close
    return misses


def _allowed_growth(bound: float) -> float:
    """A little under exp(bound) - 1."""
    return math.expm1(min(bound - _LOG_MARGIN, 709.78))
