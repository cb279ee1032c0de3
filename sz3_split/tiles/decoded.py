"""A container's volumes as things to read from: an array as a source, and a skeleton as a file."""

import functools
import io
import math
from collections.abc import Collection
from typing import Any, BinaryIO

import numpy as np

from sz3_split.arrays import Array, Bytes, as_bytes, join
from sz3_split.container.reader import TileStore
from sz3_split.container.salvage import DamagedContainer
from sz3_split.container.volume import Volume
from sz3_split.formats.meaning import Meaning
from sz3_split.formats.source import Source
from sz3_split.plan import Box
from sz3_split.storage.files import InputFile
from sz3_split.storage.remote import ObjectFile
from sz3_split.tiles.reader import TileReader

_CACHED_TILES = 16


class DecodedSource(Source):
    """`lost` are tiles that salvage has given up. Damage to any other is an error."""

    def __init__(self, container: TileStore, volume: Volume, lost: Collection[int] = ()):
        super().__init__(container.file.name, volume.layout)
        self._reader = TileReader.of(container, volume)
        self.chunk_shape, self.holds_gil = volume.plan.tile_shape, self._reader.coder.holds_gil
        fills = volume.settings.fills.tolist()
        self.meaning = Meaning(volume.layout.dtype, volume.settings.dtype, tuple(fills))
        self._locations = [container.locate(tile) for tile in volume.plan.tiles]
        self._lost, self._salvages = lost, isinstance(container, DamagedContainer)

    def read_into(self, box: Box, out: Array) -> None:
        reader, plan = self._reader, self._reader.plan
        for tile in plan.tiles_touching(box).tolist():
            whole = plan.box(tile)
            part = whole.overlap(box)
            if part == whole and not self._salvages:
                payload = reader.read_payload(self._locations[tile - plan.first])
                reader.decode_into([tile], [payload], [part.within(box).of(out)])
            else:
                part.within(box).of(out)[...] = part.within(whole).of(self.load(tile))

    def load(self, tile: int) -> Array:
        reader, location = self._reader, self._locations[tile - self._reader.plan.first]
        if tile in self._lost:
            return reader.filler(tile)
        values = reader.salvage(location, reader.read([location])) if self._salvages else None
        return reader.load(location) if values is None else values


class _Part:
    """A volume of a skeleton. Its tiles are whole layers, and so follow each other in the file."""

    def __init__(self, container: TileStore, volume: Volume, lost: Collection[int]) -> None:
        assert volume.place
        layout = volume.layout
        self.place, self.nbytes = volume.place, layout.nbytes
        self.tile_bytes = math.prod(volume.plan.tile_shape) * layout.dtype.itemsize
        self._source, self._first = DecodedSource(container, volume, lost), volume.plan.first

    def load(self, number: int) -> Bytes:
        values = self._source.load(self._first + number)
        return as_bytes(values.byteswap() if self._source.layout.big_endian else values)


class Skeleton:
    """The original file, with zeros where its arrays were. It decodes only what is read."""

    def __init__(self, container: TileStore, lost: Collection[int] = ()) -> None:
        self.name, self.size = container.file.name, sum(container.header.origin.sizes)
        self._parts = [_Part(container, volume, lost) for volume in container.header.skeleton]
        # The first part may repeat its runs, and the others never do.
        numbers = [part.place.runs for part in self._parts[1:]]
        self._starts = np.array([0, *(runs.offsets[0] for runs in numbers)])
        self._ends = np.array([self.size, *(np.add(*runs)[-1] for runs in numbers)])
        self._load = functools.lru_cache(_CACHED_TILES)(_Part.load)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_load": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_load": functools.lru_cache(_CACHED_TILES)(_Part.load)}

    def read(self, offset: int, length: int) -> Bytes:
        """Stops at the end of the file."""
        out = np.zeros(max(min(length, self.size - offset), 0), np.uint8)
        for number in np.flatnonzero((self._starts < offset + out.size) & (offset < self._ends)):
            part = self._parts[number]
            for start, runs in part.place.within(offset, offset + out.size, part.nbytes):
                # Runs and the gaps before them take turns.
                edges = np.stack([runs.offsets, np.add(*runs)], axis=1).reshape(-1) - offset
                is_own = np.repeat(np.arange(edges.size) % 2 == 1, np.diff(edges, prepend=0))
                out[: is_own.size][is_own] = self._own_bytes(part, start, start + runs.nbytes)
        return out

    def _own_bytes(self, part: _Part, start: int, end: int) -> Bytes:
        step = part.tile_bytes
        tiles = range(start // step, -(-end // step))
        return join([self._load(part, n)[max(start - n * step, 0) : end - n * step] for n in tiles])

    def as_file(self) -> InputFile:
        return _SkeletonFile(self.open())

    def open(self) -> BinaryIO:
        return _Stream(self)  # type: ignore[return-value]


class _SkeletonFile(ObjectFile):
    def __reduce__(self) -> tuple[Any, ...]:
        return _SkeletonFile, (self.source,)


class _Stream(io.RawIOBase):
    def __init__(self, skeleton: Skeleton) -> None:
        self._skeleton, self._position, self.name = skeleton, 0, skeleton.name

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
