"""What the range of a volume says about the options that it was compressed with."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sz3_split.jobs.bounds import is_well_known_fill
from sz3_split.settings import Settings
from sz3_split.tiles.mask import Survey


@dataclass
class SeenRange:
    low: float = math.inf
    high: float = -math.inf

    def add(self, found: "Survey | SeenRange") -> None:
        self.low, self.high = min(self.low, found.low), max(self.high, found.high)

    def watch(self, found: Survey) -> None:
        # A tile of nothing but holes has the range 0 to 0, which is not that of any value.
        if found.holes is None or found.magnitude:
            self.add(found)

    def warnings(self, settings: Settings, name: str) -> Iterator[str]:
        span = self.high - self.low
        if span <= 0:
            return
        if not settings.logscale and span <= settings.bound:
            yield (
                f"the bound {settings.bound:.6g} covers the whole range of {name}, {span:.6g}, so "
                "no detail is kept; with --error-mode rel, -e is a fraction of the range"
            )
        if settings.dtype.kind != "f":
            return  # Integers reach the well-known fill values honestly.
        for end in (self.low, self.high):
            if abs(end) < 2**31 and is_well_known_fill(end):
                shown = settings.dtype.type(end)
                yield (
                    f"{name} holds {shown!s}; if that marks missing data, --fill-value {shown!s} "
                    "keeps it exact and makes the file smaller"
                )
