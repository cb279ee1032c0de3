"""Where an array's bytes lie in a file that also holds other things."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sz3_split.storage.runs import Runs, starts_of

NO_RUNS = Runs(np.empty(0, np.int64), np.empty(0, np.int64))


class Place(NamedTuple):
    """The bytes fill some runs in order. With a `period`, those repeat until all have a place."""

    table: bytes
    """The runs' offsets and then their lengths, as int64."""
    period: int = 0

    @classmethod
    def of(cls, runs: Runs, period: int = 0) -> "Place":
        return cls(np.concatenate(runs, dtype=np.int64).tobytes(), period)

    @property
    def runs(self) -> Runs:
        return Runs(*np.frombuffer(self.table, np.int64).reshape(2, -1))

    def locate(self, wanted: Runs) -> Runs:
        """From runs among the array's own bytes to runs in the file."""
        offsets, lengths = own = self.runs
        turns = np.zeros_like(wanted.offsets)
        if self.period:
            wanted = wanted.cut(own.nbytes)
            turns, within = np.divmod(wanted.offsets, own.nbytes)
            wanted = Runs(within, wanted.lengths)
        starts, ends = starts_of(lengths), wanted.offsets + wanted.lengths
        first = np.searchsorted(starts, wanted.offsets, "right") - 1
        counts = np.searchsorted(starts, ends) - first
        # Each piece is the part of one wanted run that lies in one run of the table.
        asked = np.repeat(np.arange(counts.size), counts)
        held = first[asked] + np.arange(asked.size) - starts_of(counts)[asked]
        low = np.maximum(wanted.offsets[asked], starts[held])
        high = np.minimum(ends[asked], starts[held] + lengths[held])
        return Runs(offsets[held] + low - starts[held] + turns[asked] * self.period, high - low)

    def fits(self, nbytes: int, file_size: int) -> bool:
        """Whether it has room for exactly `nbytes`, all within the file."""
        offsets, lengths = self.runs
        if not lengths.size:
            return nbytes == 0
        if offsets.min() < 0 or lengths.min() < 1 or max(offsets.max(), lengths.max()) > file_size:
            return False
        turns, rest = divmod(nbytes, total := sum(lengths.tolist()))
        end = int((offsets + lengths).max()) + (turns - 1) * self.period
        repeats_apart = total <= self.period <= file_size if self.period else turns == 1
        return turns > 0 and not rest and repeats_apart and end <= file_size


def all_but(holes: Iterable[Runs], size: int) -> Runs | None:
    """The rest of a file of `size` bytes. None if two holes overlap, or one lies outside."""
    taken, waiting = NO_RUNS, list[Runs]()
    for hole in holes:
        waiting.append(hole)
        # Interleaved variables merge into few runs, so merging early bounds the memory.
        if len(waiting) >= 1024 or hole.offsets.size >= 1024:
            taken, waiting = _merged([taken, *waiting]), []
    offsets, lengths = _merged([taken, *waiting])
    starts, ends = np.append(0, offsets + lengths), np.append(offsets, size)
    if (ends < starts).any():
        return None
    return Runs(starts[starts < ends], (ends - starts)[starts < ends])


def _merged(parts: list[Runs]) -> Runs:
    offsets, lengths = Runs.joined(parts)
    order = np.argsort(offsets, kind="stable")
    return Runs(offsets[order], lengths[order]).coalesced()
