"""What a volume says about the options that it was compressed with."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sz3_split.arrays import Array
from sz3_split.formats.attributes import StoredDataset, plain
from sz3_split.formats.source import Source
from sz3_split.settings import Settings


def packing_notes(source: Source) -> Iterator[str]:
    if source.meaning.is_packed:
        units = plain(StoredDataset(source.layout).attributes.get("units", "in physical units"))
        scale = source.meaning.scale
        yield (
            f"the values are packed, and one stored unit is scale_factor = {scale:g} {units}; an "
            "absolute bound holds both in stored and in physical units, and is tighter in the "
            f"{'physical' if abs(scale) >= 1 else 'stored'} ones"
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
