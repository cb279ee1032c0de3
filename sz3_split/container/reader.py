"""Opens a container, and refuses one whose header, index or footer is not sound."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array
from sz3_split.container import records
from sz3_split.container.header import (
    LARGEST_HEADER,
    LEAD,
    MAGIC,
    Header,
    is_sound,
    seed_of,
    unpack_header,
)
from sz3_split.container.index import Index
from sz3_split.container.volume import NewerFormatError
from sz3_split.errors import DamageError, Error, StorageError, UsageError
from sz3_split.options import SALVAGE
from sz3_split.rows import Rows
from sz3_split.storage.files import InputFile

_FRAME_MAGIC = b"\x89SZF"


def salvage_hint() -> str:
    return f"decompress with {SALVAGE} recovers what is sound"


class Location(NamedTuple):
    """Where a tile's record lies."""

    tile: int
    offset: int
    size: int
    mark: int | None = None
    """What the index says of its checksum."""


@dataclass(frozen=True)
class ParsedHeader:
    """What a sound header says, wherever in the file it was found."""

    header: Header
    seed: int
    size: int

    @classmethod
    def parse(cls, packed: bytes, name: str) -> "ParsedHeader":
        try:
            return cls(unpack_header(packed), seed_of(packed), len(packed))
        except DamageError as error:
            raise DamageError(f"{name} is damaged: {error}") from error
        except NewerFormatError as error:
            raise Error(f"cannot read {name}: {error}") from error

    @property
    def footer_size(self) -> int:
        return Index.size(self.header.tile_count) + self.size

    @cached_property
    def largest_record(self) -> int:
        volumes = self.header.volumes
        sizes = (math.prod(one.plan.tile_shape) * one.layout.dtype.itemsize for one in volumes)
        return records.OVERHEAD + records.largest_payload(max(sizes))


def size_without_records(header: Header) -> int:
    """That of a container's header, its index, and the copy of the header in its footer."""
    return 2 * len(header.packed) + Index.size(header.tile_count)


def read_header_at(file: InputFile, offset: int) -> bytes | None:
    lead = file.read(offset, LEAD.size).tobytes()
    if len(lead) < LEAD.size or not lead.startswith(MAGIC):
        return None
    length = LEAD.unpack(lead)[1]
    if length > LARGEST_HEADER:
        return None
    packed = file.read(offset, length).tobytes()
    return packed if len(packed) == length and is_sound(packed) else None


def find_last_header(file: InputFile) -> bytes | None:
    """The copy of the header that ends the file."""
    for reach in (1 << 16, LARGEST_HEADER):
        start = max(file.size - reach, 1)
        tail = file.read(start, reach).tobytes()
        position = len(tail) - LEAD.size + len(MAGIC)
        while (position := tail.rfind(MAGIC, 0, max(position, 0))) >= 0:
            if LEAD.unpack_from(tail, position)[1] == len(tail) - position:
                return read_header_at(file, start + position)
    return None


def looks_like_container(file: InputFile) -> bool:
    start = file.read(0, len(MAGIC)).tobytes()
    return (bool(start) and MAGIC.startswith(start)) or find_last_header(file) is not None


def is_frame(file: InputFile) -> bool:
    return file.read(0, len(_FRAME_MAGIC)).tobytes() == _FRAME_MAGIC


def not_a_container(file: InputFile, advice: str) -> DamageError:
    if file.read(0, 4).tobytes() == b"\x89HDF":
        advice = (
            "it is HDF5 or NetCDF-4, which the usual programs read, with our plugin if repacked"
        )
    return DamageError(f"{file.name} is not an sz3_split container; {advice}")


def read_index(file: InputFile, parsed: ParsedHeader) -> Index | None:
    """None unless it is sound, and its records fill the room before it."""
    count = parsed.header.tile_count
    end = file.size - parsed.footer_size
    if end < parsed.size + count * records.OVERHEAD:
        return None
    index = Index.unpack(file.read(end, Index.size(count)), parsed.seed)
    if index is None or (index.offsets >> 62).any():
        return None
    edges = np.append(index.offsets, end)
    sizes = np.diff(edges)
    fit = (sizes > records.OVERHEAD) & (sizes <= parsed.largest_record)
    return index if edges[0] == parsed.size and fit.all() else None


class TileStore(ABC):
    """What readers need of a container: its header, and where each tile's record lies."""

    file: InputFile
    parsed: ParsedHeader
    header: Header
    index: Index | None

    @abstractmethod
    def locate(self, tile: int) -> Location: ...

    def locate_all(self, tiles: Array) -> Sequence[Location]:
        return list(map(self.locate, tiles.tolist()))

    def record_bytes(self, tiles: Array | range) -> int:
        return sum(self.locate(int(tile)).size for tile in tiles)


class Container(TileStore):
    """A container whose header and index are sound. Its records are checked as they are read."""

    index: Index

    def __init__(self, file: InputFile) -> None:
        self.file = file
        packed = read_header_at(file, 0)
        if packed is None:
            if is_frame(file):
                raise UsageError(
                    f"{file.name} is a frame, not a container; read it with sz3_split.decode in "
                    "Python, or with sz3_split_decode in C"
                )
            if not looks_like_container(file):
                raise not_a_container(
                    file, "only decompress, given the old flags, reads a file of the C++ tool"
                )
            raise DamageError(f"{file.name} has a damaged or cut header; {salvage_hint()}")
        self.parsed = ParsedHeader.parse(packed, file.name)
        self.header = self.parsed.header
        index = read_index(file, self.parsed)
        if index is None or file.read(file.size - len(packed), len(packed)).tobytes() != packed:
            raise DamageError(f"{file.name} {self._diagnose()}; {salvage_hint()}")
        self.index = index

    @property
    def fingerprint(self) -> tuple[int, int]:
        return self.parsed.seed, self.index.fingerprint

    def require(self, fingerprint: tuple[int, int]) -> "Container":
        if self.fingerprint != fingerprint:
            raise StorageError(f"{self.file.name} has been replaced since it was opened")
        return self

    def reopened(self) -> "Container":
        """With a handle of its own. The header and the index are read again only if need be."""
        again = copy.copy(self)
        again.file = self.file.reopened()
        if again.file.version == self.file.version:
            return again
        return Container(again.file).require(self.fingerprint)

    @cached_property
    def _sizes(self) -> Array:
        return np.diff(self.index.offsets, append=self.file.size - self.parsed.footer_size)

    def locate(self, tile: int) -> Location:
        offsets, marks = self.index
        return Location(tile, int(offsets[tile]), int(self._sizes[tile]), int(marks[tile]))

    def locate_all(self, tiles: Array) -> Sequence[Location]:
        offsets, marks = self.index
        return Rows.of(Location, tiles, offsets[tiles], self._sizes[tiles], marks[tiles])

    def record_bytes(self, tiles: Array | range) -> int:
        chosen = slice(tiles.start, tiles.stop) if isinstance(tiles, range) else tiles
        return int(self._sizes[chosen].sum())

    def _diagnose(self) -> str:
        """Follow the records to where they stop."""
        header, position = self.header, self.parsed.size
        for tile in range(header.tile_count):
            data = self.file.read(position, records.HEAD_SIZE).tobytes()
            head = records.read_head(data, self.parsed.seed)
            if len(data) == records.HEAD_SIZE and (head is None or head.tile != tile):
                return f"is damaged at {header.describe(tile)}"
            position += records.OVERHEAD + (head.payload_size if head else 0)
            if position > self.file.size:
                return f"is cut short in {header.describe(tile)}, of {header.tile_count}"
        surplus = self.file.size - position - self.parsed.footer_size
        if surplus < 0:
            return f"is cut short after its last tile, by {-surplus} bytes"
        return f"has {surplus} bytes too many" if surplus else "has a damaged index or footer"
