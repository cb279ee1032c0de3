"""How far decoded values are from the originals."""

import functools
import math
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array, parts_of
from sz3_split.core.binding.library import default_float_mode
from sz3_split.settings import Settings
from sz3_split.tiles.misses import blocks, distance, find_misses


class Span(NamedTuple):
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, values: Array) -> "Span":
        return cls(values.min().item(), values.max().item()) if values.size else cls()

    def merged(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high))


class Quality(NamedTuple):
    """All but `violations` leave out what is missing in the original."""

    violations: int = 0
    values: int = 0
    max_error: float = 0.0
    max_relative_error: float = 0.0
    rms: float = 0.0
    original: tuple[Span, ...] = (Span(), Span())
    """The range of the real parts, and that of the imaginary ones."""
    decoded: tuple[Span, ...] = (Span(), Span())

    def merged(self, other: "Quality") -> "Quality":
        values = self.values + other.values
        # Weighted first, because a sum of squares could overflow.
        parts = (
            each.rms * math.sqrt(each.values / values) for each in (self, other) if each.values
        )
        return Quality(
            self.violations + other.violations,
            values,
            max(self.max_error, other.max_error),
            max(self.max_relative_error, other.max_relative_error),
            math.hypot(*parts),
            tuple(map(Span.merged, self.original, other.original)),
            tuple(map(Span.merged, self.decoded, other.decoded)),
        )

    @property
    def leaves_range(self) -> bool:
        return tuple(map(Span.merged, self.original, self.decoded)) != self.original

    @property
    def psnr(self) -> float:
        if self.rms == 0:
            return math.inf
        half_range = max(span.high / 2 - span.low / 2 for span in self.original)
        if half_range <= 0:
            return -math.inf
        return 20 * (math.log10(half_range) + math.log10(2) - math.log10(self.rms))


def measure(original: Array, decoded: Array, settings: Settings) -> Quality:
    original, decoded = original.view(settings.dtype), decoded.view(settings.dtype)
    with default_float_mode(), np.errstate(all="ignore"):
        violations = int(np.count_nonzero(find_misses(original, decoded, settings)))
    return measure_errors(original, decoded, settings)._replace(violations=violations)


def measure_errors(original: Array, decoded: Array, settings: Settings) -> Quality:
    """All but the violations."""
    quality, parts = Quality(), settings.parts
    with default_float_mode(), np.errstate(all="ignore"):
        for wanted, found in blocks(original.view(settings.dtype), decoded.view(settings.dtype)):
            quality = quality.merged(_measure_block(wanted, found, parts))
    return quality


def _measure_block(original: Array, decoded: Array, parts: list[Settings]) -> Quality:
    spans, decoded_spans = [Span(), Span()], [Span(), Span()]
    errors, sizes, counted = [], [], np.zeros(original.size, np.bool_)
    for n, (wanted, found) in enumerate(zip(parts_of(original), parts_of(decoded), strict=True)):
        holes = parts[n].find_missing(wanted)
        counted |= ~holes
        if holes.any():
            spans[n], decoded_spans[n] = Span.of(wanted[~holes]), Span.of(found[~holes])
            wanted, found = (np.where(holes, each.dtype.type(0), each) for each in (wanted, found))
        else:
            spans[n], decoded_spans[n] = Span.of(wanted), Span.of(found)
        errors.append(distance(wanted, found).astype(np.float64, copy=False))
        if parts[n].logscale:
            sizes.append(np.abs(wanted, dtype=np.float64))
    error, count = functools.reduce(np.hypot, errors), int(np.count_nonzero(counted))
    largest, relative = float(np.fmin(error.max(), np.inf)), 0.0
    if sizes:
        relative = np.fmax.reduce(error / functools.reduce(np.hypot, sizes), initial=0)
    # Scaled, so that the squares of very large or small errors stay in range.
    rms = largest
    if 0 < largest < math.inf:
        error /= largest
        rms *= math.sqrt(np.square(error, out=error).sum() / count)
    return Quality(0, count, largest, relative, rms, tuple(spans), tuple(decoded_spans))
