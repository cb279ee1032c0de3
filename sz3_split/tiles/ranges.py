"""What encoding tells of an array's values, for the warnings of a bound that is too wide."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sz3_split.core.binding.declarations import TileOutcome
from sz3_split.plan import Plan
from sz3_split.settings import Coding
from sz3_split.tiles.quality import Span


@dataclass
class Ranges:
    span: Span = field(default_factory=Span)
    """Of the values that the codec has coded."""
    covered: dict[int, int] = field(default_factory=dict)
    """For each tile that has any: the planes whose whole range the bound covers."""

    @classmethod
    def of(cls, tiles: Sequence[int], outcomes: Sequence[TileOutcome]) -> "Ranges":
        span = Span(min(one.least for one in outcomes), max(one.greatest for one in outcomes))
        counts = zip(tiles, (one.covered_planes for one in outcomes), strict=True)
        return cls(span, {tile: count for tile, count in counts if count})

    def add(self, other: "Ranges") -> "Ranges":
        self.span = self.span.merged(other.span)
        self.covered |= other.covered
        return self

    def covered_planes(self, plan: Plan, coding: Coding) -> int:
        """Where tiles cut the planes, the one with the fewest speaks for all."""
        counts = np.zeros(plan.tile_count, np.int64)
        counts[[tile - plan.first for tile in self.covered]] = list(self.covered.values())
        return (
            int(counts.reshape(plan.grid).min(axis=coding.plane_axes).sum()) if self.covered else 0
        )
