"""A container's volumes as things to read from: an array as a source, and a skeleton as a file."""

import functools
import io
from collections.abc import Collection
from typing import Any, BinaryIO

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.container.reader import Container
from sz3_split.container.salvage import Wreck
from sz3_split.container.volume import Volume
from sz3_split.formats.source import Source
from sz3_split.plan import Box
from sz3_split.storage.runs import starts_of
from sz3_split.tiles.reader import TileReader


class DecodedSource(Source):
    """`lost` are tiles that salvage has given up. Damage to any other is an error."""

    def __init__(self, container: Container | Wreck, volume: Volume, lost: Collection[int] = ()):
        super().__init__(container.file.name, volume.layout)
        self._reader = TileReader.of(container.file, container.front, volume)
        self.chunk_shape, self.holds_gil = volume.plan.tile_shape, self._reader.coder.holds_gil
        self._locations = [container.locate(tile) for tile in volume.plan.tiles]
        self._lost, self._salvages = lost, isinstance(container, Wreck)

    def read_into(self, box: Box, out: Array) -> None:
        plan = self._reader.plan
        for tile in plan.tiles_touching(box).tolist():
            part = plan.box(tile).overlap(box)
            part.within(box).of(out)[...] = part.within(plan.box(tile)).of(self.load(tile))

    def load(self, tile: int) -> Array:
        reader, location = self._reader, self._locations[tile - self._reader.plan.first]
        if tile in self._lost:
            return reader.filler(tile)
        values = reader.salvage(location, reader.read([location])) if self._salvages else None
        return reader.load(location) if values is None else values


class Skeleton:
    """The original file, with zeros where its arrays were. It decodes only what is read."""

    def __init__(self, container: Container | Wreck, lost: Collection[int] = ()) -> None:
        volume = container.header.volumes[0]
        assert volume.place
        self.name, self.size = container.file.name, sum(container.header.origin.sizes)
        self._source, self._step = DecodedSource(container, volume, lost), volume.plan.depth
        self._runs = volume.place.runs
        self._starts, self._ends = starts_of(self._runs.lengths), np.add(*self._runs)
        self._load = functools.lru_cache(maxsize=16)(self._source.load)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_load": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_load": functools.lru_cache(maxsize=16)(state["_source"].load)}

    def read(self, offset: int, length: int) -> Bytes:
        """Stops at the end of the file."""
        out = np.zeros(max(min(length, self.size - offset), 0), np.uint8)
        if not out.size:
            return out
        offsets, end = self._runs.offsets, offset + out.size
        for run in range(
            np.searchsorted(self._ends, offset, "right"), np.searchsorted(offsets, end)
        ):
            at, stop = max(offset, int(offsets[run])), min(end, int(self._ends[run]))
            while at < stop:
                tile, within = divmod(int(self._starts[run] + at - offsets[run]), self._step)
                piece = self._load(tile)[within : within + stop - at]
                out[at - offset :][: piece.size] = piece
                at += piece.size
        return out

    def open(self) -> BinaryIO:
        return _Stream(self)  # type: ignore[return-value]


class _Stream(io.RawIOBase):
    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton, self._position = skeleton, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stream, (self._skeleton,)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._skeleton.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self._skeleton.read(self._position, view.nbytes)
        view[: data.size] = data.data
        self._position += data.size
        return data.size
