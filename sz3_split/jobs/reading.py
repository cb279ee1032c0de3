"""Takes a job through the tiles of a source."""

import dataclasses
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from sz3_split.arrays import NO_BYTES, Array, Bytes, DType, Shape
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Item, Job, Ledger, Note, Result
from sz3_split.formats.detection import Hints, open_original, open_source
from sz3_split.formats.memory import memory_source
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source
from sz3_split.formats.target import Placement
from sz3_split.gpu.card import card_holding
from sz3_split.plan import USUAL_TILE_VALUES, Box, Plan
from sz3_split.settings import Layout
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile, OutputFile, explained
from sz3_split.storage.runs import Runs

# If tiles would inflate each chunk more often than this, the chunks are unpacked first.
_MOST_INFLATIONS = 2
_WINDOW_BYTES = 1 << 30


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
    if (card := card_holding(src)) is None:
        source = memory_source(src)
    else:
        from sz3_split.formats.gpu_memory import GpuSource

        source = GpuSource(src, card)
    hints.check_array(source.layout)
    yield source


def temporary_scratch(executor: Executor) -> Callable[[str], str]:
    """For a command with no output to put scratch files beside."""
    # The temporary folder of one node is not that of another.
    folder = os.getcwd() if executor.uses_mpi else tempfile.gettempdir()
    return lambda ending: os.path.join(folder, f"sz3_split.{ending}")


class SourceJob(Job[Item, Note]):
    """A job whose items are tiles of a source, perhaps with more data for each."""

    def __init__(self, source: Source, plan: Plan) -> None:
        self.source, self.plan = source, plan
        self.portable_input, self.holds_gil = source.portable, source.holds_gil

    def read_tiles(self, tiles: Sequence[int], spare_bytes: int = 0) -> Bytes:
        """The tiles one after another, and after them room for `spare_bytes`."""
        values = sum(self.plan.box(tile).size for tile in tiles)
        data = np.empty(values * self.source.layout.dtype.itemsize + spare_bytes, np.uint8)
        for tile, out in zip(tiles, self.split_tiles(tiles, data)[0], strict=True):
            self.source.read_into(self.plan.box(tile), out)
        return data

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


@dataclasses.dataclass(frozen=True)
class Reading:
    """A source, and how to get through it without inflating its chunks many times over."""

    executor: Executor
    source: Source
    plan: Plan
    scratch: Callable[[str], str]
    """Gives a path with this ending, that every rank can reach."""

    @property
    def unpacks(self) -> bool:
        chunk, tile = self.source.chunk_shape, self.plan.tile_shape
        if chunk is None:
            return False
        touching = (
            min((c + t - math.gcd(c, t)) / t, cells)
            for c, t, cells in zip(chunk, tile, self.plan.grid, strict=True)
        )
        return math.prod(touching) > _MOST_INFLATIONS

    def passes(self, wanted: range) -> Iterator[tuple[range, Source]]:
        """The wanted tiles in order, in stretches, each with a source that is cheap to read."""
        if not (self.unpacks and wanted):
            yield wanted, self.source
            return
        assert self.source.chunk_shape
        shape, depth, per_layer = (
            self.plan.shape,
            self.plan.tile_shape[0],
            self.plan.tiles_per_layer,
        )
        planes = max(
            self.source.chunk_shape[0], _WINDOW_BYTES * shape[0] // self.source.layout.nbytes
        )
        layers = -(-planes // depth)
        end = -(-wanted.stop // per_layer)
        for first in range(wanted.start // per_layer, end, layers):
            last = min(first + layers, end)
            top, bottom = first * depth, min(last * depth, shape[0])
            window = Box((top, *(0 for _ in shape[1:])), (bottom - top, *shape[1:]))
            tiles = range(max(first * per_layer, wanted.start), min(last * per_layer, wanted.stop))
            with self._unpacked(window) as source:
                yield tiles, source

    def run(
        self,
        activity: str,
        tiles: range,
        make_job: Callable[[Source], Job[Item, Note]],
        record: Callable[[Item, Note], None],
        item_for: Callable[[int], Any] = int,
    ) -> None:
        """Run a job that writes nothing."""
        for stretch, source in self.passes(tiles):
            ledger = Ledger(activity, map(item_for, stretch), len(stretch), record)
            ledger.others_done, ledger.others_to_come = stretch.start, tiles.stop - stretch.stop
            self.executor.run(make_job(source), ledger)

    @contextmanager
    def _unpacked(self, window: Box) -> Iterator[Source]:
        # A new name each time, so that no node can hold an earlier window in its cache.
        path = self.scratch(f"chunks-{os.urandom(4).hex()}")
        with explained(f"write {path}"):
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        try:
            job = _UnpackJob(self.source, window, OutputFile(path, path, durable=False))
            blocks = job.blocks.tiles_touching(window).tolist()
            self.executor.run(job, Ledger("unpacking", blocks, len(blocks), lambda *_: None))
            yield _WindowSource(InputFile(path), window, self.source.layout.dtype)
        finally:
            os.unlink(path)


class _UnpackJob(Job[int, None]):
    holds_gil = True

    def __init__(self, source: Source, window: Box, sink: OutputFile) -> None:
        assert source.chunk_shape
        self._source, self._window, self.sink = source, window, sink
        self.blocks = Plan(source.layout.shape, _grown(source.chunk_shape, source.layout.shape))

    def tile_of(self, item: int) -> int:
        return item

    def read(self, items: Sequence[int]) -> Bytes:
        # Inflating is work for all that compute, not for the few that read.
        return NO_BYTES

    def compute(self, items: Sequence[int], data: Bytes) -> Result[None]:
        placement = Placement(self._window.shape, self._source.layout.dtype, 0)
        box = self.blocks.box(items[0]).overlap(self._window)
        return Result([None], placement.extent(box.within(self._window), self._source.read(box)))


def _grown(chunk: Shape, shape: Shape) -> Shape:
    """Whole chunks, as many as make a usual tile."""
    block = list(map(min, chunk, shape))
    for axis in reversed(range(len(shape))):
        times = max(USUAL_TILE_VALUES // math.prod(block), 1)
        block[axis] = min(block[axis] * times, shape[axis])
    return tuple(block)


class _WindowSource(RawSource):
    def __init__(self, file: InputFile, window: Box, dtype: DType) -> None:
        super().__init__(file, Layout(window.shape, dtype), 0)
        self._window = window

    def _runs(self, box: Box) -> Runs:
        return super()._runs(box.within(self._window))
