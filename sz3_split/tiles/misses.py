"""Holds decoded values against the originals in NumPy, as a judge independent of the core."""

import math
from collections.abc import Iterator

import numpy as np

from sz3_split.arrays import Array, Flags, bits_of, is_integer, parts_of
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
    """Of real values: in float64, or exactly for integers."""
    if not is_integer(original.dtype):
        difference: Array = np.subtract(original, decoded, dtype=np.float64)
        return np.abs(difference, out=difference)
    exact: Array = bits_of(np.maximum(original, decoded)) - bits_of(np.minimum(original, decoded))
    return exact


def find_misses(original: Array, decoded: Array, settings: Settings) -> Flags:
    """Where `decoded` breaks a promise: the bound, a sign, or an exact value lost or made up."""
    misses, parts = np.zeros(original.shape, np.bool_), settings.parts
    for wanted, found, missed in blocks(original, decoded, misses):
        pairs = list(zip(parts_of(wanted), parts_of(found), parts, strict=True))
        for pair in pairs:
            missed |= _real_misses(*pair)
        # A relative bound on both parts is one on the modulus too, but an absolute one is not.
        if len(pairs) == 2 and not settings.logscale:
            errors = (np.fmax(distance(one, other), 0) for one, other, _ in pairs)
            missed |= np.hypot(*errors) > settings.bound
    return misses


def _real_misses(wanted: Array, found: Array, settings: Settings) -> Flags:
    changed: Flags = bits_of(wanted) != bits_of(found)
    if settings.bound == 0:
        return changed
    if settings.logscale:
        smaller = np.minimum(np.abs(wanted, dtype=np.float64), np.abs(found, dtype=np.float64))
        close = distance(wanted, found) / smaller <= _allowed_growth(settings.bound)
        close &= (wanted < 0) == (found < 0)
    elif is_integer(wanted.dtype):
        close = distance(wanted, found) <= int(settings.bound)
    else:
        close = distance(wanted, found) <= settings.bound
    if settings.fill_bytes or settings.valid_bytes:
        close &= ~(settings.find_missing(wanted) | settings.find_missing(found))
    changed &= ~close
    return changed


def _allowed_growth(bound: float) -> float:
    """A little under exp(bound) - 1."""
    return math.expm1(min(bound - _LOG_MARGIN, 709.78))
