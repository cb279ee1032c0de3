"""Finds the records of a damaged container. Their checksums decide later which are sound."""

from collections.abc import Iterator

import numpy as np

from sz3_split.container import records
from sz3_split.container.reader import (
    Front,
    Location,
    find_last_header,
    read_header_at,
    read_index,
)
from sz3_split.errors import DamageError
from sz3_split.storage.files import InputFile

_WINDOW = 4 << 20


class Wreck:
    """A container in any state, as long as one of its two headers is left."""

    def __init__(self, file: InputFile) -> None:
        self.file = file
        packed = read_header_at(file, 0) or find_last_header(file)
        if packed is None:
            raise DamageError(
                f"nothing can be salvaged from {file.name}: neither end holds a sound header"
            )
        self.front = Front.parse(packed, file.name)
        self.header = self.front.header
        count = self.header.plan.tile_count
        # Zeroed pages cost nothing until used, however many tiles a forged header claims.
        self._offsets = np.zeros(count, np.int64)
        self._sizes = np.zeros(count, np.int64)

        records_end = file.size - self.front.footer_size
        if index := read_index(file, self.front):
            self._offsets[:] = index.offsets
            self._sizes[:] = np.diff(index.offsets, append=records_end)
        else:
            self._scan(records_end)

    def locate(self, tile: int) -> Location:
        """The size is 0 for a record that was not found."""
        return Location(tile, int(self._offsets[tile]), int(self._sizes[tile]))

    def _scan(self, records_end: int) -> None:
        expected, position = 0, self.front.size
        for found in self._heads():
            # One record between two heads has only lost its own head.
            if found.tile == expected + 1:
                self._note(Location(expected, position, found.offset - position))
            self._note(found)
            expected, position = found.tile + 1, found.offset + found.size
        if expected + 1 == self._sizes.size:
            self._note(Location(expected, position, records_end - position))

    def _note(self, location: Location) -> None:
        if not self._is_sound(self.locate(location.tile)) and self._is_plausible(location):
            self._offsets[location.tile], self._sizes[location.tile] = location[1:]

    def _is_plausible(self, location: Location) -> bool:
        fits = location.offset + location.size <= self.file.size
        return fits and records.OVERHEAD < location.size <= self.front.largest_record

    def _is_sound(self, location: Location) -> bool:
        try:
            records.sound_payload(self.file.read(*location[1:]), location.tile, self.front.seed)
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
        head = records.read_head(data, self.front.seed)
        if head is None or head.tile >= self._sizes.size:
            return None
        return Location(head.tile, offset, records.OVERHEAD + head.payload_size)
