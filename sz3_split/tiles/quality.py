"""How far decoded values are from the originals. The core measures; this adds up its findings."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, on_gpu, to_host
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.device import HOST
from sz3_split.core.binding.library import default_float_mode
from sz3_split.gpu.backends import current_gpu
from sz3_split.gpu.tiles import to_gpu
from sz3_split.settings import Settings


class Span(NamedTuple):
    low: float = math.inf
    high: float = -math.inf

    def merged(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))


class Sums(NamedTuple):
    """As fractions, which add up the same in any order."""

    real_errors: Fraction = Fraction()
    imaginary_errors: Fraction = Fraction()
    squares: Fraction = Fraction()
    sizes: Fraction = Fraction()


class Quality(NamedTuple):
    """All but `violations` leave out what is missing in the original."""

    values: int = 0
    violations: int = 0
    signs_changed: int = 0
    zeros_lost: int = 0
    max_error: float = 0.0
    max_relative_error: float = 0.0
    sums: Sums = Sums()
    original: tuple[Span, ...] = (Span(), Span())
    """The range of the real parts, and that of the imaginary ones."""
    decoded: tuple[Span, ...] = (Span(), Span())

    def merged(self, other: "Quality") -> "Quality":
        return Quality(
            self.values + other.values,
            self.violations + other.violations,
            self.signs_changed + other.signs_changed,
            self.zeros_lost + other.zeros_lost,
            max(self.max_error, other.max_error),
            max(self.max_relative_error, other.max_relative_error),
            Sums(*(one + more for one, more in zip(self.sums, other.sums, strict=True))),
            tuple(map(Span.merged, self.original, other.original)),
            tuple(map(Span.merged, self.decoded, other.decoded)),
        )

    @property
    def leaves_range(self) -> bool:
        return tuple(map(Span.merged, self.original, self.decoded)) != self.original

    @property
    def rms(self) -> float:
        if self.max_error in (0, math.inf):
            return self.max_error
        # In units of the largest error, since the mean square may not be a float.
        mean_square = self.sums.squares / self.values / Fraction(self.max_error) ** 2
        return self.max_error * math.sqrt(min(float(mean_square), 1))

    @property
    def mean_error(self) -> float:
        """Of decoded less original. For complex values it is the modulus of that mean."""
        if self.max_error == math.inf:
            return math.inf
        real, imaginary = map(self._mean, self.sums[:2])
        return math.hypot(real, imaginary) if self.original[1] != Span() else real

    @property
    def mean_magnitude(self) -> float:
        return self._mean(self.sums.sizes)

    @property
    def psnr(self) -> float:
        if self.rms == 0:
            return math.inf
        half_range = max(span.high / 2 - span.low / 2 for span in self.original)
        if half_range <= 0:
            return -math.inf
        return 20 * (math.log10(half_range) + math.log10(2) - math.log10(self.rms))

    def _mean(self, total: Fraction) -> float:
        # Rounding may have carried a mean of the largest floats past them.
        largest = Fraction(np.finfo(np.float64).max)
        return float(max(-largest, min(total / max(self.values, 1), largest)))


def measure(originals: Sequence[Any], decoded: Sequence[Any], settings: Settings) -> list[Quality]:
    """Of each pair of tiles, where the decoded ones lie. Only the findings leave a card."""
    is_on_gpu = any(map(on_gpu, decoded))
    moved = list(map(to_gpu if is_on_gpu else to_host, originals))
    found = core.measure(settings, moved, decoded, current_gpu() if is_on_gpu else HOST)
    part = settings.kept.dtype
    with default_float_mode():
        ends = found["ends"].astype(f"u{part.itemsize}").view(part).reshape(-1, 2, 2, 2).tolist()
    return list(map(_quality_of, found, ends))


def _quality_of(record: Array, ends: list[list[list[float]]]) -> Quality:
    """`ends` has the original's and the decoded range, for each part."""
    sums = (
        Fraction(((coarse << 23) + fine) << max(exponent, 0), 1 << max(-exponent, 0))
        for coarse, fine, exponent in record["sums"].tolist()
    )
    original, decoded = (
        tuple(Span(*ends[part][side]) if record["has_range"][part] else Span() for part in (0, 1))
        for side in (0, 1)
    )
    numbers = *record["counts"].tolist(), *record["max_errors"].tolist()
    return Quality(*numbers)._replace(sums=Sums(*sums), original=original, decoded=decoded)
