"""A sample of a volume, which depends on its shape and plan alone, and ways to go through it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sz3_split.arrays import Array, Shape
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.source import Source
from sz3_split.passes.jobs import SourceJob
from sz3_split.plan import USUAL_TILE_VALUES, Plan, usual_layers
from sz3_split.tiles.coder import TileCoder

# A volume up to this size is its own sample.
_SMALL_VOLUME = 4 * USUAL_TILE_VALUES
_SAMPLED_SHARE = 1 / 80
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 256
_SMALLEST_BLOCK = 1 << 17
# Stepping by these fractions of each faster axis spreads any number of blocks evenly.
_SPREAD = (0.8191725133961645, 0.6710436067037893, 0.5497004779019703)


class TileTasks(NamedTuple):
    """Tiles of a plan, each with a function of its values that can be sent to a worker."""

    plan: Plan
    items: Sequence[tuple[int, Callable[[Array], Any]]]
    holds_gil: bool


TileMap: TypeAlias = Callable[[TileTasks], list[Any]]
"""Gives the functions' results, in order."""


class _Task(NamedTuple):
    tile: int
    function: Callable[[Array], Any]
    position: int


class _TaskJob(SourceJob[_Task]):
    def compute(self, items: Sequence[_Task], data: Any) -> Result:
        return Result([items[0].function(*self.tiles_in(items, data))])


def map_tiles(executor: Executor, source: Source, tasks: TileTasks) -> list[Any]:
    job, results = _TaskJob(source, tasks.plan), [None] * len(tasks.items)
    job.holds_gil |= tasks.holds_gil

    def record(items: Sequence[_Task], found: list[Any]) -> None:
        for item, result in zip(items, found, strict=True):
            results[item.position] = result

    items = [_Task(*task, position) for position, task in enumerate(tasks.items)]
    executor.run(job, Ledger("sampling", items, record))
    return results


def bounded_plan(plan: Plan, work_width: int) -> Plan:
    """The same tiles numbered from 0, unless the volume is one large tile."""
    if plan.tile_count == 1 and math.prod(plan.shape) > _SMALL_VOLUME:
        return usual_layers(plan.shape, work_width)
    return Plan(plan.shape, plan.tile_shape)


class Sample:
    """Of a volume that is not empty, and whose tiles are numbered from 0."""

    def __init__(self, plan: Plan, tile_map: TileMap, density: int = 1) -> None:
        self._plan, self._map = plan, tile_map
        self._blocks, self._chosen = _spread_blocks(plan, density)
        self.values = sum(self._blocks.box(block).size for block in self._chosen)
        self.share = self.values / math.prod(plan.shape)
        self.cuts_tiles = self._blocks != plan

    def denser(self, times: int) -> "Sample":
        return Sample(self._plan, self._map, times)

    def each(self, function: Callable[[Array], Any], holds_gil: bool = False) -> list[Any]:
        """Its result for each block."""
        items = [(block, function) for block in self._chosen]
        return self._map(TileTasks(self._blocks, items, holds_gil))

    def cut_factors(self, trials: Sequence[tuple[TileCoder, Sequence[int]]]) -> list[float]:
        """Blocks compress worse than the tiles that they are cut from.

        For each coder and its blocks' sizes, this gives a typical tile's size over its blocks'.
        """
        items = [
            (self._typical_tile(sizes), functools.partial(_cut_factor, c, self._blocks.tile_shape))
            for c, sizes in trials
        ]
        holds_gil = any(coder.holds_gil for coder, _ in trials)
        return self._map(TileTasks(self._plan, items, holds_gil)) if items else []

    def _typical_tile(self, sizes: Sequence[int]) -> int:
        """That of the block which holds the median byte, when they are ordered by size."""
        order = np.argsort(sizes, kind="stable")
        typical = order[np.searchsorted(np.cumsum(np.take(sizes, order)), sum(sizes) / 2)]
        return int(self._plan.tiles_touching(self._blocks.box(self._chosen[typical]))[0])


def coded_size(coder: TileCoder, values: Array) -> int:
    return coder.encode([values])[0].size


def _cut_factor(coder: TileCoder, block: Shape, tile: Array) -> float:
    cut = Plan(tile.shape, block)
    apart = sum(coded_size(coder, cut.box(number).of(tile)) for number in cut.tiles)
    return coded_size(coder, tile) / apart


def _spread_blocks(plan: Plan, density: int) -> tuple[Plan, list[int]]:
    """A grid of blocks as deep as the tiles, and those of it to try."""
    values = math.prod(plan.shape)
    if values <= _SMALL_VOLUME:
        return plan, list(range(plan.tile_count))
    budget = max(values * _SAMPLED_SHARE, _FEWEST_BLOCKS * _SMALLEST_BLOCK)
    block = list(plan.tile_shape)
    while math.prod(block) >= 2 * max(budget / (2 * _FEWEST_BLOCKS), _SMALLEST_BLOCK):
        widest = max(range(1, len(block)), key=block.__getitem__, default=0)
        axis = widest if block[widest] > 32 else block.index(max(block))
        block[axis] = -(-block[axis] // 8) * 4
    blocks = Plan(plan.shape, tuple(block))
    count = density * min(round(budget / math.prod(block)), _MOST_BLOCKS)
    # Past the third, the steps are multiples of those three.
    steps = [_SPREAD[axis % 3] * (1 + axis // 3) for axis in range(len(block) - 1)]
    chosen = set()
    for number in np.arange(count) + 0.5:
        shares = (number / count, *(number * step % 1 for step in steps))
        places = zip(shares, plan.shape, block, strict=True)
        chosen.add(
            blocks.tile_at(tuple(int(share * whole) // part for share, whole, part in places))
        )
    return blocks, sorted(chosen)
