"""Takes a job through the tiles of its sources, whose chunks it unpacks first if need be."""

import dataclasses
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Flags, as_bytes
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Item, Ledger, Result
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source
from sz3_split.formats.target import Placement
from sz3_split.passes.jobs import ArrayJob, Chain
from sz3_split.plan import Box, Plan, plan_blocks
from sz3_split.requests.collection import Collection
from sz3_split.rows import Rows
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile, OutputFile, Sink, explained
from sz3_split.storage.runs import Runs

# If tiles would inflate each chunk more often than this, the chunks are unpacked first.
_MOST_INFLATIONS = 2
_WINDOW_BYTES = 1 << 30
_ALL_TILES = range(sys.maxsize)


def temporary_scratch(executor: Executor) -> Callable[[str], str]:
    """For a command with no output to put scratch files beside."""
    # The temporary folder of one node is not that of another.
    folder = os.getcwd() if executor.uses_mpi else tempfile.gettempdir()
    return lambda ending: os.path.join(folder, f"sz3_split.{ending}")


class TileRange(NamedTuple):
    """Tiles of one array, and a source that is cheap to read them from."""

    number: int
    source: Source
    plan: Plan
    tiles: range
    window: Box | None = None
    """The part of the source that must first be unpacked."""

    @property
    def window_bytes(self) -> int:
        return self.window.size * self.source.layout.dtype.itemsize if self.window else 0


@dataclasses.dataclass(frozen=True)
class Reading:
    """Sources, and how to get through them without inflating their chunks many times over."""

    executor: Executor
    inputs: Mapping[int, tuple[Source, Plan]]
    """By the number of their volume, in order."""
    scratch: Callable[[str], str]
    """Gives a path with this ending, that every rank can reach."""

    @classmethod
    def of(
        cls, executor: Executor, collection: Collection, scratch: Callable[[str], str]
    ) -> "Reading":
        inputs = ((volume.source, volume.plan) for volume in collection.volumes)
        return cls(executor, dict(enumerate(inputs)), scratch)

    def only(self, numbers: Iterable[int]) -> "Reading":
        return dataclasses.replace(self, inputs={n: self.inputs[n] for n in numbers})

    @property
    def unpacks(self) -> bool:
        return any(_unpacks(*each) for each in self.inputs.values())

    def passes(self, wanted: range = _ALL_TILES) -> Iterator[list[TileRange]]:
        """The wanted tiles in order, in as few passes as the room for unpacking allows."""
        group: list[TileRange] = []
        held = 0
        for number, (source, plan) in self.inputs.items():
            tiles = range(max(wanted.start, plan.first), min(wanted.stop, plan.tiles.stop))
            for part in _windows(TileRange(number, source, plan, tiles)):
                if held and part.window and held + part.window_bytes > _WINDOW_BYTES:
                    yield from self._unpacked(group)
                    group, held = [], 0
                group.append(part)
                held += part.window_bytes
        if group:
            yield from self._unpacked(group)

    def run(
        self,
        ledger: Ledger[Item],
        make_job: Callable[[TileRange], ArrayJob[Item]],
        items_for: Callable[[Array], Sequence[Item]] | None = None,
        *,
        wanted: range = _ALL_TILES,
        skipped: Flags | None = None,
        sink: Sink | None = None,
    ) -> None:
        """Runs a job with a copy of the ledger for each pass, which gets that pass's items.

        `items_for` makes those from the tiles' numbers. `skipped` has a flag for every tile.
        """
        plans = [plan for _, plan in self.inputs.values()]
        done = min(wanted.start, total := min(sum(plan.tile_count for plan in plans), wanted.stop))
        for ranges in self.passes(wanted):
            tiles = np.concatenate([np.arange(one.tiles.start, one.tiles.stop) for one in ranges])
            to_do, done = tiles if skipped is None else tiles[~skipped[tiles]], done + tiles.size
            items: Any = items_for(to_do) if items_for else Rows.of(int, to_do)
            own = dataclasses.replace(
                ledger, items=items, others_done=done - to_do.size, others_to_come=total - done
            )
            self.executor.run(Chain(list(map(make_job, ranges)), sink), own)

    def _unpacked(self, group: list[TileRange]) -> Iterator[list[TileRange]]:
        """Yields the group once, while a scratch file holds its windows."""
        jobs: dict[int, _UnpackJob] = {}
        first = base = 0
        for index, part in enumerate(group):
            if part.window:
                jobs[index] = _UnpackJob(part.source, part.window, first, base)
                first, base = jobs[index].plan.tiles.stop, base + part.window_bytes
        if not jobs:
            yield group
            return
        # A new name each time, so that no node can hold an earlier window in its cache.
        path = self.scratch(f"chunks-{os.urandom(4).hex()}")
        with explained(f"write {path}"):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        try:
            blocks = [
                n for job in jobs.values() for n in job.plan.tiles_touching(job.window).tolist()
            ]
            chain = Chain(list(jobs.values()), OutputFile(path, path, durable=False))
            self.executor.run(chain, Ledger("unpacking", blocks))
            file = InputFile(path)
            yield [
                part._replace(source=jobs[index].source_in(file)) if index in jobs else part
                for index, part in enumerate(group)
            ]
        finally:
            os.unlink(path)


def _unpacks(source: Source, plan: Plan) -> bool:
    if source.chunk_shape is None or not plan.tile_count:
        return False
    touching = (
        min((c + t - math.gcd(c, t)) / t, cells)
        for c, t, cells in zip(source.chunk_shape, plan.tile_shape, plan.grid, strict=True)
    )
    return math.prod(touching) > _MOST_INFLATIONS


def _windows(whole: TileRange) -> Iterator[TileRange]:
    """Of whole layers, each as large as a pass may unpack."""
    _, source, plan, wanted, _ = whole
    if not (wanted and _unpacks(source, plan)):
        if wanted:
            yield whole
        return
    assert source.chunk_shape
    shape, per_layer = plan.shape, plan.tiles_per_layer
    planes = max(source.chunk_shape[0], _WINDOW_BYTES * shape[0] // source.layout.nbytes)
    layers, end = -(-planes // plan.depth), -(-(wanted.stop - plan.first) // per_layer)
    for first in range((wanted.start - plan.first) // per_layer, end, layers):
        last = min(first + layers, end)
        top, bottom = first * plan.depth, min(last * plan.depth, shape[0])
        window = Box((top, *(0 for _ in shape[1:])), (bottom - top, *shape[1:]))
        tiles = plan.tiles[first * per_layer : last * per_layer]
        tiles = range(max(tiles.start, wanted.start), min(tiles.stop, wanted.stop))
        yield whole._replace(tiles=tiles, window=window)


class _UnpackJob(ArrayJob[int]):
    """Writes a window of a source to a scratch file, at `base`.

    If they can, workers read as they compute, since inflating is too much work for the few readers.
    """

    def __init__(self, source: Source, window: Box, first: int, base: int) -> None:
        assert source.chunk_shape
        self._source, self.window, self._base = source, window, base
        blocks = plan_blocks(source.layout.shape, source.chunk_shape)
        super().__init__(dataclasses.replace(blocks, first=first))
        self.holds_gil, self.portable_input = source.holds_gil, source.portable

    def read(self, items: Sequence[int]) -> list[Bytes]:
        return [] if self.portable_input else [as_bytes(self._source.read(self._box(items[0])))]

    def _box(self, item: int) -> Box:
        return self.plan.box(item).overlap(self.window)

    def source_in(self, file: InputFile) -> Source:
        return _WindowSource(file, self.window, self._source.layout.dtype, self._base)

    def compute(self, items: Sequence[int], data: Any) -> Result:
        dtype, box = self._source.layout.dtype, self._box(items[0])
        values = data[0].view(dtype).reshape(box.shape) if data else self._source.read(box)
        placement = Placement(self.window.shape, dtype, self._base)
        return Result([], placement.extent(box.within(self.window), values))


class _WindowSource(RawSource):
    def __init__(self, file: InputFile, window: Box, dtype: DType, base: int) -> None:
        super().__init__(file, Layout(window.shape, dtype), base)
        self._window = window

    def _runs(self, box: Box) -> Runs:
        return super()._runs(box.within(self._window))
