"""How far decoded values are from the originals, as figures that merge in any order."""

import math
import sys
from fractions import Fraction
from typing import NamedTuple

from sz3_split.tiles.evidence import Evidence


class Span(NamedTuple):
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, low: float, high: float) -> "Span":
        """A NaN lies outside every range. Left as an end, it would make merging depend on order."""
        return cls(-math.inf, math.inf) if math.isnan(low) or math.isnan(high) else cls(low, high)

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
    evidence: Evidence | None = None
    """If it was gathered."""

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
            self.evidence.merged(other.evidence)
            if self.evidence and other.evidence
            else self.evidence or other.evidence,
        )

    @property
    def leaves_range(self) -> bool:
        return tuple(map(Span.merged, self.original, self.decoded)) != self.original

    @property
    def shifts_of_extremes(self) -> tuple[float, float]:
        """Of the least and of the greatest value, in the part where each is larger."""
        pairs = [
            pair for pair in zip(self.original, self.decoded, strict=True) if pair[0] != Span()
        ]
        low, high = (
            max((new[end] - old[end] for old, new in pairs), key=abs, default=0.0) for end in (0, 1)
        )
        return float(low), float(high)

    @property
    def moves_mean(self) -> bool:
        """Whether the mean has moved by more than 0.1% of the mean magnitude."""
        real, imaginary, _, sizes = self.sums
        return real**2 + imaginary**2 > (sizes / 1000) ** 2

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
        largest = Fraction(sys.float_info.max)
        return float(max(-largest, min(total / max(self.values, 1), largest)))
