"""Predicts what `compress` would give, from a sample of the volume."""

import functools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes, Shape
from sz3_split.container import records
from sz3_split.container.header import Header
from sz3_split.container.index import Index
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.detection import Hints
from sz3_split.formats.fortran import file_size
from sz3_split.formats.source import Source
from sz3_split.jobs import bounds
from sz3_split.jobs.reading import Reading, SourceJob, TileJob, opened_source, temporary_scratch
from sz3_split.jobs.request import Request
from sz3_split.plan import USUAL_TILE_VALUES, Plan, default_depth, plan_layers
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.quality import Quality, measure_errors

# A volume up to this size is its own sample.
_SMALL_VOLUME = 4 * USUAL_TILE_VALUES
_SAMPLED_SHARE = 1 / 80
_FEWEST_BLOCKS, _MOST_BLOCKS = 8, 256
_SMALLEST_BLOCK = 1 << 17
# Blocks compress worse than the tiles that they are cut from. Below this many bits a value the
# difference can pass a tenth, and is measured.
_BITS_THAT_HIDE_CUTS = 1.5
# Stepping by these fractions of each faster axis spreads any number of blocks evenly.
_SPREAD = (0.8191725133961645, 0.6710436067037893, 0.5497004779019703)


@dataclass(frozen=True)
class Row:
    compressor: str
    error_bound: float
    """As given, in the error mode."""
    absolute_bound: float
    ratio: float
    compressed_bytes: int
    psnr: float
    compress_seconds: float
    """This and the next are for one core, without reading and writing."""
    decompress_seconds: float
    sampled_share: float


class _Trial(NamedTuple):
    size: int = 0
    encoding: float = 0.0
    decoding: float = 0.0
    quality: Quality = Quality()

    def merged(self, other: "_Trial") -> "_Trial":
        return _Trial(
            self.size + other.size,
            self.encoding + other.encoding,
            self.decoding + other.decoding,
            self.quality.merged(other.quality),
        )


def _try(coder: TileCoder, block: Array) -> _Trial:
    coder.load()
    start = time.thread_time()
    (payload,) = coder.encode([block])
    middle = time.thread_time()
    (decoded,) = coder.decode([payload], [block.shape])
    end = time.thread_time()
    return _Trial(
        payload.size, middle - start, end - middle, measure_errors(block, decoded, coder.settings)
    )


class _SampleJob(TileJob[list[_Trial]]):
    def __init__(self, source: Source, blocks: Plan, coders: list[TileCoder]) -> None:
        super().__init__(source, blocks)
        self._coders = coders
        self.holds_gil |= any(coder.holds_gil for coder in coders)

    def compute(self, items: Sequence[int], data: Bytes) -> Result[list[_Trial]]:
        blocks, _ = self.split_tiles(items, data)
        return Result([[_try(coder, block) for coder in self._coders] for block in blocks])


class _CutJob(SourceJob[tuple[int, TileCoder], float]):
    """A tile's coded size, over that of its blocks."""

    def __init__(self, source: Source, plan: Plan, block: Shape) -> None:
        super().__init__(source, plan)
        self._block = block

    def tile_of(self, item: tuple[int, TileCoder]) -> int:
        return item[0]

    def read(self, items: Sequence[tuple[int, TileCoder]]) -> Bytes:
        return self.read_tiles([items[0][0]])

    def compute(self, items: Sequence[tuple[int, TileCoder]], data: Bytes) -> Result[float]:
        ((number, coder),) = items
        (tile,), _ = self.split_tiles([number], data)
        cut = Plan(tile.shape, self._block)
        blocks = (tile[cut.box(block).slices].copy() for block in range(cut.tile_count))
        apart = sum(coder.encode([block])[0].size for block in blocks)
        return Result([coder.encode([tile])[0].size / apart])


def _sample(plan: Plan) -> tuple[Plan, list[int]]:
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
    count = min(round(budget / math.prod(block)), _MOST_BLOCKS)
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


def estimate(executor: Executor, src: Any, requests: Sequence[Request], hints: Hints) -> list[Row]:
    """The requests differ only in their compressor and bound."""
    first = requests[0]
    with opened_source(src, hints) as source:
        shape, common = source.layout.shape, first.settings_for(source)
        if 0 in shape:
            raise UsageError(f"{source.name} has the shape {shape}, and so no values to try")
        plan, _ = first.plan_for(source, common)
        bounded = plan
        if first.mode == "direct" and math.prod(shape) > _SMALL_VOLUME:
            bounded = plan_layers(shape, default_depth(shape), common.work_width)
        inputs = {0: (source, bounded)} if first.needs_range else {}
        reading = Reading(executor, inputs, temporary_scratch(executor))
        # A sample would miss the extremes, so the range is that of all values.
        found = bounds.find_extremes(reading, [Volume(source.layout, common, bounded)])
        extremes = found.get(0, np.empty(0, common.dtype))
        settings = [
            bounds.absolute_settings(r, r.settings_for(source), extremes, source.name)
            for r in requests
        ]

        coders = [TileCoder(each) for each in settings]
        trials, share = _try_sample(executor, source, bounded, coders)
    return [
        _scale_up(trial, share, request, Volume(request.layout_for(source), each, plan))
        for trial, request, each in zip(trials, requests, settings, strict=True)
    ]


def _try_sample(
    executor: Executor, source: Source, plan: Plan, coders: list[TileCoder]
) -> tuple[list[_Trial], float]:
    """The sample's total for each coder, and its share of the values."""
    blocks, chosen = _sample(plan)
    found: dict[int, list[_Trial]] = {}
    job = _SampleJob(source, blocks, coders)
    executor.run(job, Ledger("sampling", chosen, len(chosen), found.__setitem__))
    values = sum(blocks.box(block).size for block in chosen)
    columns = dict(zip(coders, zip(*(found[block] for block in chosen), strict=True), strict=True))
    totals = {coder: functools.reduce(_Trial.merged, trials) for coder, trials in columns.items()}

    def correct(item: tuple[int, TileCoder], factor: float) -> None:
        total = totals[item[1]]
        totals[item[1]] = total._replace(size=round(total.size * factor))

    biased = [
        (int(plan.tiles_touching(blocks.box(chosen[_typical(trials)]))[0]), coder)
        for coder, trials in columns.items()
        if blocks != plan and 8 * totals[coder].size < _BITS_THAT_HIDE_CUTS * values
    ]
    if biased:
        cut_job = _CutJob(source, plan, blocks.tile_shape)
        cut_job.holds_gil = job.holds_gil
        executor.run(cut_job, Ledger("calibrating", biased, len(biased), correct))
    return [totals[coder] for coder in coders], values / math.prod(plan.shape)


def _typical(trials: Sequence[_Trial]) -> int:
    """The one that holds the median byte, when they are ordered by size."""
    sizes = np.array([trial.size for trial in trials])
    order = np.argsort(sizes, kind="stable")
    return int(order[np.searchsorted(np.cumsum(sizes[order]), sizes.sum() / 2)])


def _scale_up(trial: _Trial, share: float, request: Request, volume: Volume) -> Row:
    tiles = volume.plan.tile_count
    frame = 2 * len(Header((volume,)).packed) + Index.size(tiles) + tiles * records.OVERHEAD
    size = round(trial.size / share) + frame
    return Row(
        request.compressor,
        request.number,
        volume.settings.bound,
        file_size(volume.layout) / size,
        size,
        trial.quality.psnr,
        trial.encoding / share,
        trial.decoding / share,
        share,
    )
