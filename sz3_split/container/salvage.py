"""Finds the records of a damaged container. Their checksums decide later which are sound."""

from collections.abc import Iterator

import numpy as np

from sz3_split.arrays import Bytes
from sz3_split.container import records
from sz3_split.container.reader import (
    Container,
    Location,
    ParsedHeader,
    TileStore,
    find_last_header,
    read_header_at,
    read_index,
)
from sz3_split.errors import DamageError
from sz3_split.storage.files import InputFile

_WINDOW = 4 << 20


def _possible_record_sizes(data: Bytes) -> Iterator[int]:
    """Of a record that starts with `data`."""
    places = data.size - records.OVERHEAD + 1
    for first in range(1, places, _WINDOW):
        count = min(_WINDOW, places - first)
        words = np.ndarray(count, "<u4", data, records.HEAD_SIZE + first, (1,))
        expected = np.arange(count, dtype=np.uint32) + np.uint32(first % 2**32)
        yield from (np.flatnonzero(words == expected) + first + records.OVERHEAD).tolist()


def has_sound_framing(file: InputFile) -> bool:
    """Whether all but the payloads is sound."""
    try:
        container = Container(file)
    except DamageError:
        return False
    for tile, offset, size, _ in map(container.locate, range(container.header.tile_count)):
        head = records.read_head(
            file.read(offset, records.HEAD_SIZE).tobytes(), container.parsed.seed
        )
        tail = records.read_tail(file.read(offset + size - records.TAIL_SIZE, records.TAIL_SIZE))
        if (
            head != (tile, size - records.OVERHEAD)
            or tail.payload_size != head.payload_size % 2**32
        ):
            return False
    return True


class DamagedContainer(TileStore):
    """A container in any state, as long as one of its two headers is left."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        packed = read_header_at(file, 0) or find_last_header(file)
        if packed is None:
            raise DamageError(
                f"nothing can be salvaged from {file.name}: neither end holds a sound header"
            )
        self.parsed = ParsedHeader.parse(packed, file.name)
        self.header = self.parsed.header
        self._count = self.header.tile_count
        self.index = read_index(file, self.parsed)
        self._found: dict[int, Location] = {}
        self._scan()
        if self._count and not self._found:
            raise DamageError(f"nothing can be salvaged from {file.name}: no record is left")

    def locate(self, tile: int) -> Location:
        """The size is 0 for a record that was not found."""
        return self._found.get(tile, Location(tile, 0, 0))._replace(mark=self._mark(tile))

    def _mark(self, tile: int) -> int | None:
        return int(self.index.marks[tile]) if self.index else None

    def _scan(self) -> None:
        expected, position = 0, self.parsed.size
        for found in self._heads():
            missing = range(expected, found.tile)
            self._follow_forwards(missing, position, found.offset)
            self._follow_backwards(missing, found.offset)
            self._note(found)
            expected, position = found.tile + 1, found.offset + found.size
        missing, records_end = (
            range(expected, self._count),
            self.file.size - self.parsed.footer_size,
        )
        self._follow_forwards(missing, position, self.file.size)
        self._follow_backwards(missing, records_end)

        if index := self.index:
            sizes = np.diff(index.offsets, append=records_end)
            for tile in range(self._count):
                self._note(Location(tile, int(index.offsets[tile]), int(sizes[tile])))

    def _follow_forwards(self, missing: range, start: int, limit: int) -> None:
        """A record without a head ends with a tail that holds its distance from the start."""
        for tile in missing:
            data = self.file.read(start, min(limit - start, self.parsed.largest_record))
            candidates = (Location(tile, start, size) for size in _possible_record_sizes(data))
            if (location := next(filter(self._is_sound, candidates), None)) is None:
                return
            self._note(location)
            start += location.size

    def _follow_backwards(self, missing: range, end: int) -> None:
        for tile in reversed(missing):
            if end < records.OVERHEAD:
                return
            tail = records.read_tail(self.file.read(end - records.TAIL_SIZE, records.TAIL_SIZE))
            size = records.OVERHEAD + tail.payload_size
            location = Location(tile, end - size, size)
            if not (self._is_plausible(location) and self._is_sound(location)):
                return
            self._note(location)
            end -= size

    def _note(self, location: Location) -> None:
        known = self._found.get(location.tile)
        if (
            known != location
            and self._is_plausible(location)
            and not (known and self._is_sound(known))
        ):
            self._found[location.tile] = location

    def _is_plausible(self, location: Location) -> bool:
        fits = 0 <= location.offset <= self.file.size - location.size
        return fits and records.OVERHEAD < location.size <= self.parsed.largest_record

    def _is_sound(self, location: Location) -> bool:
        try:
            record = self.file.read(location.offset, location.size)
            records.sound_payload(
                record, location.tile, self.parsed.seed, self._mark(location.tile)
            )
        except DamageError:
            return False
        return True

    def _heads(self) -> Iterator[Location]:
        """Every sound head, in the file's order."""
        position = 0
        while (found := self._next_head(position)) is not None:
            yield found
            # Where bytes are missing from a record, the next one starts before its end.
            end = found.offset + found.size
            position = end if self._head_at(end) else found.offset + records.HEAD_SIZE

    def _next_head(self, position: int) -> Location | None:
        if found := self._head_at(position):
            return found
        for start in range(position, self.file.size, _WINDOW):
            window = self.file.read(start, _WINDOW + len(records.MARKER) - 1).tobytes()
            at = -1
            while (at := window.find(records.MARKER, at + 1)) >= 0:
                if found := self._head_at(start + at):
                    return found
        return None

    def _head_at(self, offset: int) -> Location | None:
        data = self.file.read(offset, records.HEAD_SIZE).tobytes()
        head = records.read_head(data, self.parsed.seed)
        if head is None or head.tile >= self._count:
            return None
        return Location(head.tile, offset, records.OVERHEAD + head.payload_size)
