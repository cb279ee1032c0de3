"""Moves values to and from short records in bulk, where a system call for each would be slow.

A NetCDF-3 file has such records when it holds a few long series: each has one value of each.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.storage.files import InputFile, Sink
from sz3_split.storage.places import Place
from sz3_split.storage.runs import Extent, Runs, starts_of

# To copy a record of this length costs about as much as a system call.
_LONGEST_RECORD = 4096
_STEP_BYTES = 4 << 20


def has_short_records(place: Place) -> bool:
    return 0 < place.period <= _LONGEST_RECORD


def read_placed(read: Callable[[int, int], Bytes], place: Place, start: int, out: Bytes) -> None:
    """Fills `out` with an array's bytes from `start` on. `read` takes an offset and a length."""

    def read_by_runs(low: int, high: int) -> None:
        runs = place.locate(Runs.single(start + low, high - low))
        for at, offset, length in zip(low + starts_of(runs.lengths), *runs, strict=True):
            out[at : at + length] = read(int(offset), int(length))

    if not has_short_records(place):
        read_by_runs(0, out.size)
        return
    once, repeated = place.parts
    # The whole records are those from `first` to `end`, and they fill `out` from `before` on.
    size, skipped = repeated.nbytes, start - once.nbytes
    first = max(-(-skipped // size), 0)
    end, before = max((skipped + out.size) // size, first), min(first * size - skipped, out.size)
    read_by_runs(0, before)
    read_by_runs(before + (end - first) * size, out.size)
    step = _STEP_BYTES // place.period
    for turn in range(first, end, step):
        count, origin = min(step, end - turn), int(repeated.offsets[0]) + turn * place.period
        own = out[before + (turn - first) * size :][: count * size]
        for in_records, packed in _columns(place, read(origin, count * place.period), own):
            packed[...] = in_records


class SetAside(NamedTuple):
    """An array whose bytes that belong in short records are first written together, at `offset`."""

    place: Place
    nbytes: int
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.nbytes - self.place.parts[0].nbytes

    @property
    def first_place(self) -> Place:
        aside = Runs.single(self.offset, self.end - self.offset)
        return Place.of(Runs.joined([self.place.parts[0], aside]))

    def copy_into(self, window: Bytes, start: int, file: InputFile) -> None:
        """Fills its part of the records that begin in a step. `window` is the file at `start`."""
        repeated, period = self.place.parts[1], self.place.period
        origin, size = int(repeated.offsets[0]) - start, repeated.nbytes
        first = max(-(origin // period), 0)
        end = min(-((origin - _STEP_BYTES) // period), (self.end - self.offset) // size)
        if first < end:
            own = file.read(self.offset + first * size, (end - first) * size)
            for in_records, packed in _columns(self.place, window[origin + first * period :], own):
                in_records[...] = packed


def interleave(file: InputFile, sink: Sink, arrays: Sequence[SetAside], size: int) -> None:
    """Copies the arrays into their records, which lie in the first `size` bytes of the file."""
    start = min(int(array.place.parts[1].offsets[0]) for array in arrays)
    for at in range(start, size, _STEP_BYTES):
        # A record that begins within the step may end after it.
        window = file.read(at, min(_STEP_BYTES + _LONGEST_RECORD, size - at))
        for array in arrays:
            array.copy_into(window, at, file)
        sink.write(Extent.at(at, window))


def _columns(place: Place, records: Bytes, own: Bytes) -> Iterator[tuple[Array, Array]]:
    """For each repeated run, views of its bytes in the `records`, and among the array's `own`."""
    offsets, lengths = repeated = place.parts[1]
    count = own.size // repeated.nbytes
    for offset, start, length in zip(
        offsets - offsets[0], starts_of(lengths), lengths, strict=True
    ):
        yield (
            np.ndarray(count, f"V{length}", records.data, int(offset), (place.period,)),
            np.ndarray(count, f"V{length}", own.data, int(start), (repeated.nbytes,)),
        )
