"""The tile that the user asks for. `--tile`, `--depth` and `--mode direct` are three ways to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sz3_split.arrays import Shape
from sz3_split.errors import UsageError
from sz3_split.options import DEPTH, TILE, Option
from sz3_split.plan import (
    LARGEST_TILE_VALUES,
    Plan,
    plan_layers,
    plan_planes,
    usual_layers,
)
from sz3_split.report import Report
from sz3_split.settings import Coding, Layout

# Below this many values, a tile's overhead and lack of context cost much of the ratio.
_TINY_TILE = 4096


def default_plan(shape: Shape, coding: Coding) -> Plan:
    if coding.detail and coding.plane_axes and 0 not in shape:
        return plan_planes(shape, coding.plane_axes, coding.work_width)
    return usual_layers(shape, coding.work_width)


@dataclass(frozen=True)
class Tiling:
    """This class itself leaves all to the planner."""

    def plan(self, layout: Layout, coding: Coding, report: Report) -> Plan:
        return default_plan(layout.shape, coding)


@dataclass(frozen=True)
class OneTile(Tiling):
    def plan(self, layout: Layout, coding: Coding, report: Report) -> Plan:
        return Plan.in_one_piece(layout.shape)


@dataclass(frozen=True)
class Layers(Tiling):
    depth: int

    def plan(self, layout: Layout, coding: Coding, report: Report) -> Plan:
        plan = plan_layers(layout.shape, self.depth, coding.work_width)
        if plan.depth < min([self.depth, *layout.shape[:1]]):
            report.warn(f"layers are {plan.depth} deep, not {self.depth}, to bound the memory")
        return _warning_if_tiny(plan, "layers", DEPTH, report)


@dataclass(frozen=True)
class Tiles(Tiling):
    lengths: Shape
    """Of the fastest axes. Any slower ones get 1."""

    def fits(self, layout: Layout) -> bool:
        return len(self.lengths) <= len(layout.shape)

    def plan(self, layout: Layout, coding: Coding, report: Report) -> Plan:
        if not self.fits(layout):
            report.warn(f"{TILE} does not hold for arrays of under {len(self.lengths)} axes")
            return super().plan(layout, coding, report)
        tile = self.lengths[::-1] if layout.transposed else self.lengths
        lengths = zip((1,) * (len(layout.shape) - len(tile)) + tile, layout.shape, strict=True)
        plan = Plan(layout.shape, tuple(max(min(pair), 1) for pair in lengths))
        size, most = math.prod(plan.tile_shape), LARGEST_TILE_VALUES[coding.work_width]
        if size > most:
            raise UsageError(f"{TILE} makes tiles of {size} values, and the limit here is {most}")
        return _warning_if_tiny(plan, "tiles", TILE, report)


def _warning_if_tiny(plan: Plan, what: str, option: Option, report: Report) -> Plan:
    if math.prod(plan.tile_shape) < _TINY_TILE and plan.tile_count > 1:
        report.warn(f"{what} of under {_TINY_TILE} values compress badly; try without {option}")
    return plan


def tiling_of(keywords: Mapping[str, Any]) -> Tiling:
    """From options that go together."""
    if keywords.get("mode") == "direct":
        return OneTile()
    if tile := keywords.get("tile"):
        return Tiles(tile)
    return Layers(keywords["depth"]) if keywords.get("depth") else Tiling()
