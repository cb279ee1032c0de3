"""What `verify` measures, in plain NumPy: the reference for the judges in the core."""

import functools
import math
import sys
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from sz3_split.arrays import Array, Flags, bits_of, is_integer, parts_of, whole_distance
from sz3_split.settings import Settings
from sz3_split.tiles.quality import Quality, Span, Sums

# The core leaves twice this of a bound on logarithms unused, so that anyone's check passes.
_LOG_MARGIN = 2.0**-42
# Few enough values for the float64 temporaries to stay in the cache.
_BLOCK_VALUES = 1 << 15
# Each term of a sum is rounded to so many bits below the tile's largest. Whole numbers add up the
# same in any order, and on a GPU too.
_SUM_BITS = 42


class _Part:
    """Real values beside their originals. Errors and sizes are 0 where an original is missing."""

    def __init__(self, wanted: Array, found: Array, settings: Settings) -> None:
        self._wanted, self._found, self._settings = wanted, found, settings
        self.holes = settings.find_missing(wanted)
        self._has_holes = bool(self.holes.any())
        self._originals = wanted.astype(np.float64)
        self.errors = _difference(found, wanted, self._originals)
        if self._has_holes:
            self.errors[self.holes] = self._originals[self.holes] = 0
        # A NaN in a value's place is infinitely far from it.
        self.distances, self.sizes = np.abs(self.errors), np.abs(self._originals)
        self.distances[np.isnan(self.distances)] = np.inf

    def misses(self) -> Flags:
        """Where a promise is broken: the bound, a sign, or an exact value lost or made up."""
        wanted, found, settings = self._wanted, self._found, self._settings
        changed: Flags = bits_of(wanted) != bits_of(found)
        if settings.bound == 0:
            return changed
        wrong = ~self._is_close() | self.holes | settings.find_missing(found)
        for kept in settings.kept:
            wrong |= (wanted == kept) | _separates(kept, wanted, found)
        return changed & wrong

    def _is_close(self) -> Flags:
        wanted, found, bound = self._wanted, self._found, self._settings.bound
        if self._settings.logscale:
            growth = self.distances / np.minimum(self.sizes, np.abs(found, dtype=np.float64))
            most = math.expm1(min(bound - _LOG_MARGIN, 709.78))
            close: Flags = (growth <= most) & ((wanted < 0) == (found < 0))
            return close
        if is_integer(wanted.dtype):
            return whole_distance(wanted, found) <= int(bound)
        return self.distances <= bound

    def signs_and_zeros(self) -> tuple[int, int]:
        """How many signs have changed, and how many zeros are lost."""
        moved = _separates(0, self._wanted, self._found) & ~self.holes
        zeros = np.count_nonzero(moved & (self._wanted == 0))
        return int(np.count_nonzero(moved) - zeros), int(zeros)

    def spans(self) -> list[Span]:
        """Of the originals, and of the decoded values."""
        known = (a[~self.holes] if self._has_holes else a for a in (self._wanted, self._found))
        return [Span.of(a.min().item(), a.max().item()) if a.size else Span() for a in known]


class _Block:
    """Some values of a tile, with one part, or two if they are complex."""

    def __init__(self, wanted: Array, found: Array, settings: list[Settings]) -> None:
        self._settings = settings[0]
        self.parts = list(map(_Part, parts_of(wanted), parts_of(found), settings))
        self.distances = functools.reduce(_modulus, (part.distances for part in self.parts))
        self.sizes = functools.reduce(_modulus, (part.sizes for part in self.parts))
        if len(self.parts) == 2:
            np.minimum(self.sizes, sys.float_info.max, out=self.sizes)

    def findings(self) -> Quality:
        """All but the sums."""
        parts, bound, logscale = self.parts, self._settings.bound, self._settings.logscale
        misses = functools.reduce(np.logical_or, (part.misses() for part in parts))
        # A relative bound on both parts is one on the modulus too, but an absolute one is not.
        if len(parts) == 2 and not logscale:
            misses |= self.distances > bound
        holes = functools.reduce(np.logical_and, (part.holes for part in parts))
        signs, zeros = map(sum, zip(*(part.signs_and_zeros() for part in parts), strict=True))
        relative = (
            np.fmax.reduce(self.distances / self.sizes, initial=0) if logscale and bound else 0
        )
        real, imaginary, *_ = *(part.spans() for part in parts), [Span(), Span()]
        return Quality(
            values=holes.size - int(np.count_nonzero(holes)),
            violations=int(np.count_nonzero(misses)),
            signs_changed=signs,
            zeros_lost=zeros,
            max_error=float(self.distances.max()),
            max_relative_error=float(relative),
            original=(real[0], imaginary[0]),
            decoded=(real[1], imaginary[1]),
        )


def _blocks(original: Array, decoded: Array, settings: Settings) -> Iterator[_Block]:
    tiles, parts = [tile.view(settings.dtype) for tile in (original, decoded)], settings.parts
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for wanted, found in np.nditer(tiles, flags, buffersize=_BLOCK_VALUES):
        yield _Block(wanted, found, parts)


@np.errstate(all="ignore")
def measure_in_numpy(original: Array, decoded: Array, settings: Settings) -> Quality:
    """The first pass finds the largest error and size, and the second adds up in their units."""
    quality, max_size = Quality(), 0.0
    for block in _blocks(original, decoded, settings):
        quality, max_size = quality.merged(block.findings()), max(max_size, block.sizes.max())
    error_unit, size_unit = (
        math.frexp(x)[1] - 1 - _SUM_BITS for x in (quality.max_error, max_size)
    )
    # The square of an error in this unit is in the square's own.
    root_unit = error_unit + _SUM_BITS // 2

    errors, squares, sizes = [0, 0], 0, 0
    for block in _blocks(original, decoded, settings):
        sizes += _rounded_sum(_in_units(block.sizes, size_unit))
        if 0 < quality.max_error < math.inf:
            squares += _rounded_sum(np.square(_in_units(block.distances, root_unit)))
            for number, part in enumerate(block.parts):
                errors[number] += _rounded_sum(_in_units(part.errors, error_unit))
    totals = [*errors, squares, sizes]
    units = [error_unit, error_unit, 2 * root_unit, size_unit]
    return quality._replace(sums=Sums(*map(_times_power_of_two, totals, units)))


def _difference(found: Array, wanted: Array, wanted_as_floats: Array) -> Array:
    """In float64, and rounded only once, also for integers that float64 cannot hold."""
    if is_integer(wanted.dtype) and wanted.itemsize == 8:
        return np.where(found < wanted, -1.0, 1.0) * whole_distance(found, wanted)
    difference = found.astype(np.float64)
    difference -= wanted_as_floats
    return difference


def _separates(line: Any, one: Array, other: Array) -> Flags:
    """Where two values compare differently with a third."""
    apart: Flags = ((one < line) != (other < line)) | ((one > line) != (other > line))
    return apart


def _modulus(one: Array, other: Array) -> Array:
    """From basic operations, because `hypot` rounds differently from one machine to the next."""
    larger = np.maximum(one, other)
    share = np.fmax(np.minimum(one, other) / larger, 0)
    modulus: Array = larger * np.sqrt(1 + share * share)
    return modulus


def _in_units(values: Array, exponent: int) -> Array:
    """A float cannot hold the inverse of a tiny unit, which therefore takes two steps."""
    if -exponent >= sys.float_info.max_exp:
        return _in_units(values * 2.0**512, exponent + 512)
    return values * math.ldexp(1, -exponent)


def _rounded_sum(terms: Array) -> int:
    return int(np.rint(terms, out=terms).astype(np.int64).sum())


def _times_power_of_two(whole: int, exponent: int) -> Fraction:
    return Fraction(whole << max(exponent, 0), 1 << max(-exponent, 0))
