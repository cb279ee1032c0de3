"""Takes a job through the tiles of its sources."""

import dataclasses
import itertools
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import NO_BYTES, Array, Bytes, DType
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Item, Ledger, Note, Result
from sz3_split.formats.detection import Hints, open_original, open_source
from sz3_split.formats.memory import memory_source
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source
from sz3_split.formats.target import Placement
from sz3_split.gpu.card import card_holding
from sz3_split.jobs.chain import ArrayJob, Chain
from sz3_split.plan import Box, Plan, plan_blocks
from sz3_split.settings import Layout
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile, OutputFile, explained
from sz3_split.storage.runs import Runs

# If tiles would inflate each chunk more often than this, the chunks are unpacked first.
_MOST_INFLATIONS = 2
_WINDOW_BYTES = 1 << 30
_ALL_TILES = range(sys.maxsize)


@contextmanager
def opened_source(src: Any, hints: Hints, original_of: Layout | None = None) -> Iterator[Source]:
    """`src` is a path as a string, or an array. A container's layout describes a raw original."""
    if isinstance(src, str):
        expected = hints
        if original_of:
            framing = len(original_of.prefix) + len(original_of.suffix)
            expected = Hints(original_of.shape, original_of.dtype, header_size=framing)
        with streams.opened_input(src, expected.longest_stream) as file:
            if original_of:
                yield open_original(file, original_of, hints.dataset)
            else:
                yield open_source(file, hints)
        return
    yield array_source(src, hints)


def array_source(array: Any, hints: Hints) -> Source:
    if (card := card_holding(array)) is None:
        source = memory_source(array)
    else:
        from sz3_split.formats.gpu_memory import GpuSource

        source = GpuSource(array, card)
    hints.check_array(source.layout)
    return source


def temporary_scratch(executor: Executor) -> Callable[[str], str]:
    """For a command with no output to put scratch files beside."""
    # The temporary folder of one node is not that of another.
    folder = os.getcwd() if executor.uses_mpi else tempfile.gettempdir()
    return lambda ending: os.path.join(folder, f"sz3_split.{ending}")


class SourceJob(ArrayJob[Item, Note]):
    """A job whose items are tiles of a source, perhaps with more data for each."""

    def __init__(self, source: Source, plan: Plan) -> None:
        self.source, self.plan, self.card = source, plan, source.card
        self.portable_input, self.holds_gil = source.portable, source.holds_gil

    def read_tiles(self, tiles: Sequence[int], spare_bytes: int = 0) -> Bytes:
        """The tiles one after another, and after them room for `spare_bytes`."""
        values = sum(self.plan.box(tile).size for tile in tiles)
        data = np.empty(values * self.source.layout.dtype.itemsize + spare_bytes, np.uint8)
        for tile, out in zip(tiles, self.split_tiles(tiles, data)[0], strict=True):
            self.source.read_into(self.plan.box(tile), out)
        return data

    def read_tiles_to_gpu(self, tiles: Sequence[int]) -> Bytes:
        """Straight to the worker's card if the source has a way, and otherwise to the host."""
        data = None
        if self.transfer:
            data = self.source.read_to_gpu(list(map(self.plan.box, tiles)), self.transfer)
        return self.read_tiles(tiles) if data is None else data

    def split_tiles(self, tiles: Sequence[int], data: Bytes) -> tuple[list[Array], Bytes]:
        """What `read_tiles` returned, as arrays and the spare bytes."""
        dtype, arrays = self.source.layout.dtype, []
        for tile in tiles:
            box = self.plan.box(tile)
            size = box.size * dtype.itemsize
            arrays.append(data[:size].view(dtype).reshape(box.shape))
            data = data[size:]
        return arrays, data


class TileJob(SourceJob[int, Note]):
    """Its items are the tiles' numbers."""

    def tile_of(self, item: int) -> int:
        return item

    def read(self, items: Sequence[int]) -> Bytes:
        return self.read_tiles(items)


class Stretch(NamedTuple):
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

    def only(self, numbers: Iterable[int]) -> "Reading":
        return dataclasses.replace(self, inputs={n: self.inputs[n] for n in numbers})

    @property
    def unpacks(self) -> bool:
        return any(_unpacks(*each) for each in self.inputs.values())

    def passes(self, wanted: range = _ALL_TILES) -> Iterator[list[Stretch]]:
        """The wanted tiles in order, in as few passes as the room for unpacking allows."""
        group: list[Stretch] = []
        held = 0
        for number, (source, plan) in self.inputs.items():
            tiles = range(max(wanted.start, plan.first), min(wanted.stop, plan.tiles.stop))
            for stretch in _windows(Stretch(number, source, plan, tiles)):
                if held and stretch.window and held + stretch.window_bytes > _WINDOW_BYTES:
                    yield from self._unpacked(group)
                    group, held = [], 0
                group.append(stretch)
                held += stretch.window_bytes
        if group:
            yield from self._unpacked(group)

    def run(
        self,
        activity: str,
        make_job: Callable[[Stretch], ArrayJob[Item, Note]],
        record: Callable[[Item, Note], None],
        item_for: Callable[[int], Any] = int,
        wanted: range = _ALL_TILES,
    ) -> None:
        """Run a job that writes nothing."""
        done, total = 0, min(sum(plan.tile_count for _, plan in self.inputs.values()), len(wanted))
        for stretches in self.passes(wanted):
            tiles = itertools.chain.from_iterable(stretch.tiles for stretch in stretches)
            count = sum(len(stretch.tiles) for stretch in stretches)
            ledger = Ledger(activity, map(item_for, tiles), count, record)
            ledger.others_done, ledger.others_to_come = done, total - done - count
            self.executor.run(Chain(list(map(make_job, stretches))), ledger)
            done += count

    def _unpacked(self, group: list[Stretch]) -> Iterator[list[Stretch]]:
        """Yields the group once, while a scratch file holds its windows."""
        jobs: dict[int, _UnpackJob] = {}
        first = base = 0
        for index, stretch in enumerate(group):
            if stretch.window:
                jobs[index] = _UnpackJob(stretch.source, stretch.window, first, base)
                first, base = jobs[index].plan.tiles.stop, base + stretch.window_bytes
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
            self.executor.run(chain, Ledger("unpacking", blocks, len(blocks), lambda *_: None))
            file = InputFile(path)
            yield [
                stretch._replace(source=jobs[index].source_in(file)) if index in jobs else stretch
                for index, stretch in enumerate(group)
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


def _windows(whole: Stretch) -> Iterator[Stretch]:
    """Of whole layers, each as large as a pass may unpack."""
    _, source, plan, wanted, _ = whole
    if not (wanted and _unpacks(source, plan)):
        yield from [whole] * bool(wanted)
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


class _UnpackJob(ArrayJob[int, None]):
    """Writes a window of a source to a scratch file, at `base`."""

    holds_gil = True

    def __init__(self, source: Source, window: Box, first: int, base: int) -> None:
        assert source.chunk_shape
        self._source, self.window, self._base = source, window, base
        blocks = plan_blocks(source.layout.shape, source.chunk_shape)
        self.plan = dataclasses.replace(blocks, first=first)

    def source_in(self, file: InputFile) -> Source:
        return _WindowSource(file, self.window, self._source.layout.dtype, self._base)

    def tile_of(self, item: int) -> int:
        return item

    def read(self, items: Sequence[int]) -> Bytes:
        # Inflating is work for all that compute, not for the few that read.
        return NO_BYTES

    def compute(self, items: Sequence[int], data: Bytes) -> Result[None]:
        placement = Placement(self.window.shape, self._source.layout.dtype, self._base)
        box = self.plan.box(items[0]).overlap(self.window)
        return Result([None], placement.extent(box.within(self.window), self._source.read(box)))


class _WindowSource(RawSource):
    def __init__(self, file: InputFile, window: Box, dtype: DType, base: int) -> None:
        super().__init__(file, Layout(window.shape, dtype), base)
        self._window = window

    def _runs(self, box: Box) -> Runs:
        return super()._runs(box.within(self._window))
