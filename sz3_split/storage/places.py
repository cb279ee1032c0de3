"""Where an array's bytes lie in a file that also holds other things."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sz3_split.storage.runs import Runs, starts_of

NO_RUNS = Runs(np.empty(0, np.int64), np.empty(0, np.int64))


class Place(NamedTuple):
    """The bytes fill some runs in order. With a `period`, those repeat until all have a place.

    If one run is empty, only those after it repeat.
    """

    table: bytes
    """The runs' offsets and then their lengths, as int64."""
    period: int = 0

    @classmethod
    def of(cls, runs: Runs, period: int = 0) -> "Place":
        return cls(np.concatenate(runs, dtype=np.int64).tobytes(), period)

    @property
    def runs(self) -> Runs:
        return Runs(*np.frombuffer(self.table, np.int64).reshape(2, -1))

    @property
    def parts(self) -> tuple[Runs, Runs]:
        """The runs that come once, and those that repeat."""
        offsets, lengths = runs = self.runs
        if not self.period:
            return runs, NO_RUNS
        if lengths.all():
            return NO_RUNS, runs
        at = int(np.flatnonzero(lengths == 0)[0])
        return Runs(offsets[:at], lengths[:at]), Runs(offsets[at + 1 :], lengths[at + 1 :])

    @property
    def ascends(self) -> bool:
        """Whether the runs of each part lie in the file in their order."""
        return all(map(_ascend, self.parts))

    def locate(self, wanted: Runs) -> Runs:
        """From ascending runs among the array's own bytes to runs in the file."""
        once, repeated = self.parts
        if not self.period:
            return _located(wanted, once)[0]
        early = wanted.between(0, once.nbytes)
        offsets, lengths = wanted.between(once.nbytes, sys.maxsize)
        offsets, lengths = Runs(offsets - once.nbytes, lengths).cut(repeated.nbytes)
        turns, offsets = np.divmod(offsets, repeated.nbytes)
        if repeated.offsets.size == 1:
            late = Runs(offsets + repeated.offsets[0] + turns * self.period, lengths)
        else:
            (offsets, lengths), asked = _located(Runs(offsets, lengths), repeated)
            late = Runs(offsets + turns[asked] * self.period, lengths)
        return Runs.joined([_located(early, once)[0], late])

    def within(self, start: int, end: int, nbytes: int) -> Iterator[tuple[int, Runs]]:
        """For a place that `ascends`, the stretches of its `nbytes` in this part of the file.

        Each is where it begins among the array's own bytes, and its runs in the file.
        """
        once, repeated = self.parts
        parts = [(0, once)]
        if self.period:
            origin, size = int(repeated.offsets[0]), repeated.nbytes
            first = max((start - origin) // self.period, 0)
            stop = min(-(-(end - origin) // self.period), (nbytes - once.nbytes) // size)
            shifts = np.arange(first, max(first, stop)) * self.period
            offsets = np.add.outer(shifts, repeated.offsets).reshape(-1)
            lengths = np.tile(repeated.lengths, shifts.size)
            parts.append((once.nbytes + first * size, Runs(offsets, lengths)))
        for skipped, runs in parts:
            if (inside := runs.between(start, end)).offsets.size:
                yield skipped + runs.between(0, start).nbytes, inside

    def fits(self, nbytes: int, file_size: int) -> bool:
        """Whether it has room for exactly `nbytes`, all within the file."""
        once, repeated = self.parts
        offsets, lengths = Runs.joined([once, repeated])
        if not lengths.size:
            return nbytes == 0 and not self.period
        if offsets.min() < 0 or lengths.min() < 1 or max(offsets.max(), lengths.max()) > file_size:
            return False
        if (offsets + lengths).max() > file_size:
            return False
        nbytes -= sum(once.lengths.tolist())
        if not (self.period and repeated.lengths.size and _ascend(repeated)):
            return nbytes == 0 and not self.period
        turns, rest = divmod(nbytes, repeated.nbytes)
        start, end = int(repeated.offsets[0]), int(offsets[-1] + lengths[-1])
        repeats_apart = end - start <= self.period <= file_size
        return (
            turns > 0
            and not rest
            and repeats_apart
            and end + (turns - 1) * self.period <= file_size
        )


def _ascend(runs: Runs) -> bool:
    return bool((runs.offsets[1:] >= (runs.offsets + runs.lengths)[:-1]).all())


def _located(wanted: Runs, table: Runs) -> tuple[Runs, NDArray[np.int64]]:
    """The parts of the wanted runs that each lie in one of the table, and whose part each is."""
    offsets, lengths = table
    starts, ends = starts_of(lengths), wanted.offsets + wanted.lengths
    first = np.searchsorted(starts, wanted.offsets, "right") - 1
    counts = np.where(wanted.lengths > 0, np.searchsorted(starts, ends) - first, 0)
    asked = np.repeat(np.arange(counts.size), counts)
    held = first[asked] + np.arange(asked.size) - starts_of(counts)[asked]
    low = np.maximum(wanted.offsets[asked], starts[held])
    high = np.minimum(ends[asked], starts[held] + lengths[held])
    return Runs(offsets[held] + low - starts[held], high - low), asked


class Holes(NamedTuple):
    """The runs that an array takes in its file. They come `turns` times, `period` bytes apart."""

    runs: Runs
    period: int = 0
    turns: int = 1


def place_around(holes: Sequence[Holes], size: int) -> tuple[Place, int] | None:
    """The rest of a file, and its bytes. None if two holes overlap, or one lies outside.

    The holes that repeat must do so in step, as those in a NetCDF-3 file's records do.
    """
    once = [hole.runs for hole in holes if not hole.period]
    repeating = [hole for hole in holes if hole.period]
    gaps: Runs | None = NO_RUNS
    origin = period = turns = 0
    if repeating:
        offsets, lengths = Runs.joined([hole.runs for hole in repeating])
        # The last turn does not count as one, since the file may end before it does.
        origin, period, turns = int(offsets.min()), repeating[0].period, repeating[0].turns - 1
        once += [Runs.single(origin, turns * period), Runs(offsets + turns * period, lengths)]
        gaps = all_but([Runs(offsets - origin, lengths)], period)
    if gaps is None or (rest := all_but(once, size)) is None:
        return None
    if not gaps.nbytes:
        return Place.of(rest), rest.nbytes
    runs = Runs.joined([rest, Runs.single(0, 0), Runs(gaps.offsets + origin, gaps.lengths)])
    return Place.of(runs, period), rest.nbytes + turns * gaps.nbytes


def all_but(holes: Iterable[Runs], size: int) -> Runs | None:
    """The rest of a file of `size` bytes. None if two holes overlap, or one lies outside."""
    taken, waiting = NO_RUNS, list[Runs]()
    for hole in holes:
        waiting.append(hole)
        # The chunks of several arrays merge into few runs, so merging early bounds the memory.
        if len(waiting) >= 1024 or hole.offsets.size >= 1024:
            taken, waiting = _merged([taken, *waiting]), []
    offsets, lengths = _merged([taken, *waiting])
    starts, ends = np.append(0, offsets + lengths), np.append(offsets, size)
    if (ends < starts).any():
        return None
    return Runs(starts[starts < ends], (ends - starts)[starts < ends])


def _merged(parts: list[Runs]) -> Runs:
    return Runs.joined(parts).merged()[0]
