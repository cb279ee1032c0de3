"""How far decoded values are from the originals."""

import math
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array
from sz3_split.core.binding.library import default_float_mode
from sz3_split.settings import Settings
from sz3_split.tiles.misses import blocks, distance, find_misses


class Quality(NamedTuple):
    """All but `violations` leave out what is missing in the original."""

    violations: int = 0
    values: int = 0
    low: float = math.inf
    high: float = -math.inf
    max_error: float = 0.0
    max_relative_error: float = 0.0
    rms: float = 0.0
    decoded_low: float = math.inf
    decoded_high: float = -math.inf

    def merged(self, other: "Quality") -> "Quality":
        values = self.values + other.values
        # Weighted first, because a sum of squares could overflow.
        parts = (
            each.rms * math.sqrt(each.values / values) for each in (self, other) if each.values
        )
        return Quality(
            self.violations + other.violations,
            values,
            min(self.low, other.low),
            max(self.high, other.high),
            max(self.max_error, other.max_error),
            max(self.max_relative_error, other.max_relative_error),
            math.hypot(*parts),
            min(self.decoded_low, other.decoded_low),
            max(self.decoded_high, other.decoded_high),
        )

    @property
    def leaves_range(self) -> bool:
        return self.decoded_low < self.low or self.decoded_high > self.high

    @property
    def psnr(self) -> float:
        if self.rms == 0:
            return math.inf
        half_range = self.high / 2 - self.low / 2
        if half_range <= 0:
            return -math.inf
        return 20 * (math.log10(half_range) + math.log10(2) - math.log10(self.rms))


def measure(original: Array, decoded: Array, settings: Settings) -> Quality:
    original, decoded = original.view(settings.dtype), decoded.view(settings.dtype)
    with default_float_mode(), np.errstate(all="ignore"):
        violations = int(np.count_nonzero(find_misses(original, decoded, settings)))
    return measure_errors(original, decoded, settings)._replace(violations=violations)


def _range(values: Array) -> tuple[float, float]:
    return values.min().item(), values.max().item()


def measure_errors(original: Array, decoded: Array, settings: Settings) -> Quality:
    """All but the violations."""
    with default_float_mode(), np.errstate(all="ignore"):
        quality = Quality()
        original, decoded = original.view(settings.dtype), decoded.view(settings.dtype)
        if (holes := settings.find_missing(original)).any():
            original, decoded = original[~holes], decoded[~holes]
        for wanted, found in blocks(original, decoded):
            errors = distance(wanted, found).astype(np.float64, copy=False)
            largest = float(np.fmin(errors.max(), np.inf))
            relative = 0.0
            if settings.logscale:
                relative = np.fmax.reduce(errors / np.abs(wanted, dtype=np.float64), initial=0)
            # Scaled, so that the squares of very large or small errors stay in range.
            rms = largest
            if 0 < largest < math.inf:
                errors /= largest
                rms *= math.sqrt(np.square(errors, out=errors).mean())
            errors_seen = largest, relative, rms
            quality = quality.merged(
                Quality(0, wanted.size, *_range(wanted), *errors_seen, *_range(found))
            )
        return quality
