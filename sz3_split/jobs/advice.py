"""What a volume says about the options that it was compressed with."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sz3_split.arrays import Array, is_integer
from sz3_split.core.binding.tiles import differ_by_rounding, is_well_known_fill
from sz3_split.formats.attributes import StoredDataset, plain
from sz3_split.formats.source import Source
from sz3_split.results import Verification
from sz3_split.settings import Settings

# A mean that moves by this share of the mean magnitude gets a warning.
_NOTABLE_SHIFT = 0.01


def packing_notes(source: Source) -> Iterator[str]:
    if source.meaning.is_packed:
        units = plain(StoredDataset(source.layout).attributes.get("units", "in physical units"))
        scale = source.meaning.scale
        yield (
            f"the values are packed, and one stored unit is scale_factor = {scale:g} {units}; an "
            "absolute bound holds both in stored and in physical units, and is tighter in the "
            f"{'physical' if abs(scale) >= 1 else 'stored'} ones"
        )


def missed_fill(value: int | float, fills: Array, name: str) -> str | None:
    """A message, if `value` and a fill value differ only in that one has passed through float32."""
    for fill in fills.tolist() if fills.dtype == np.float64 else ():
        if differ_by_rounding(value, fill):
            return (
                f"the fill value {fill!r} matches nothing at the end of the range of {name}, which "
                f"holds {value!r}, the same but for float32's rounding; give --fill-value {value!r}"
            )
    return None


def moved_means(outcome: Verification, name: str) -> Iterator[str]:
    """Errors within a bound can still have one sign, as on sparse counts."""
    for row in outcome.arrays or [outcome]:
        shift, magnitude = row.mean_error or 0, row.mean_magnitude or math.inf
        if abs(shift) > _NOTABLE_SHIFT * magnitude:
            yield (
                f"the mean of {f'{row.name} in ' * bool(outcome.arrays)}{name} moved by "
                f"{shift:+.3g}, which is {abs(shift) / magnitude:.2%} of the mean magnitude; if "
                "sums matter, choose a tighter bound" + ", or --keep-value 0" * bool(row.zeros_lost)
            )


@dataclass(frozen=True)
class SeenRange:
    low: float = math.inf
    high: float = -math.inf

    @classmethod
    def of(cls, ranges: Array) -> "SeenRange":
        """From each tile's least and greatest value."""
        return cls(ranges[:, 0].min().item(), ranges[:, 1].max().item())

    def merged(self, found: "SeenRange") -> "SeenRange":
        return SeenRange(min(self.low, found.low), max(self.high, found.high))

    def warnings(self, settings: Settings, name: str) -> Iterator[str]:
        span = self.high - self.low
        if span <= 0:
            return
        # A bound on the root mean square keeps detail, however loose the other is.
        if not settings.logscale and settings.rms_bound is None and span <= settings.bound:
            yield (
                f"the bound {settings.bound:.6g} covers the whole range of {name}, {span:.6g}, so "
                "no detail is kept; with --error-mode rel, -e is a fraction of the range"
            )
        if is_integer(settings.dtype):
            return  # Integers reach the well-known fill values honestly.
        for end in (self.low, self.high):
            if missed := missed_fill(end, settings.fills, name):
                yield missed
            elif abs(end) < 2**31 and is_well_known_fill(end):
                shown = settings.parts[0].dtype.type(end)
                yield (
                    f"{name} holds {shown!s}; if that marks missing data, --fill-value {shown!s} "
                    "keeps it exact and makes the file smaller"
                )
