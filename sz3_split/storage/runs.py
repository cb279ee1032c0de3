"""Where the bytes of a packed buffer lie in a file."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sz3_split.arrays import Bytes, Shape, join, on_gpu, to_host
from sz3_split.plan import Box


def starts_of(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """Of stretches that lie end to end."""
    return np.cumsum(lengths) - lengths


class Runs(NamedTuple):
    """Stretches of a file, in the order of their bytes in the buffer."""

    offsets: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @classmethod
    def single(cls, offset: int, length: int) -> "Runs":
        return cls(np.array([offset], np.int64), np.array([length], np.int64))

    @classmethod
    def of_box(cls, box: Box, shape: Shape, itemsize: int) -> "Runs":
        """A box of a C-ordered volume that starts at offset 0."""
        if not shape:
            return cls.single(0, itemsize)
        strides = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        cut = max((axis for axis in range(len(shape)) if box.shape[axis] < shape[axis]), default=0)
        corner = sum(at * stride for at, stride in zip(box.start, strides, strict=True))
        offsets = np.array([corner], np.int64)
        for axis in range(cut):
            steps = np.arange(box.shape[axis], dtype=np.int64) * strides[axis]
            offsets = np.add.outer(offsets, steps).reshape(-1)
        return cls(offsets, np.full(offsets.size, box.shape[cut] * strides[cut], np.int64))

    def cut(self, period: int) -> "Runs":
        """The same bytes, in runs that cross no multiple of `period`."""
        starts, ends = self.offsets, self.offsets + self.lengths
        first = starts // period
        pieces = np.where(self.lengths > 0, (ends - 1) // period - first + 1, 0)
        run = np.repeat(np.arange(pieces.size), pieces)
        periods = first[run] + np.arange(run.size) - starts_of(pieces)[run]
        starts = np.maximum(starts[run], periods * period)
        return Runs(starts, np.minimum(ends[run], (periods + 1) * period) - starts)

    def between(self, start: int, end: int) -> "Runs":
        """The parts of these that lie between two offsets."""
        starts, ends = np.maximum(self.offsets, start), np.minimum(self.offsets + self.lengths, end)
        return Runs(starts[starts < ends], (ends - starts)[starts < ends])

    def merged(self) -> tuple["Runs", NDArray[np.int64]]:
        """The fewest runs that cover these, and the order in which these lie in the file."""
        order = np.argsort(self.offsets, kind="stable")
        return Runs(self.offsets[order], self.lengths[order]).coalesced(), order

    def coalesced(self) -> "Runs":
        """The same bytes in the same order, with each run joined to the next where they touch."""
        if not self.offsets.size:
            return self
        gaps = self.offsets[1:] != self.offsets[:-1] + self.lengths[:-1]
        firsts = np.flatnonzero(np.append(True, gaps))
        return Runs(self.offsets[firsts], np.add.reduceat(self.lengths, firsts))

    @classmethod
    def joined(cls, parts: Sequence["Runs"]) -> "Runs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def nbytes(self) -> int:
        return int(self.lengths.sum())


class Extent(NamedTuple):
    """Bytes and their place."""

    runs: Runs
    data: Bytes

    @classmethod
    def at(cls, offset: int, data: Bytes) -> "Extent":
        return cls(Runs.single(offset, data.size), data)

    @classmethod
    def joined(cls, parts: Sequence["Extent"]) -> "Extent":
        """On the GPU only if all parts are."""
        if len(parts) == 1:
            return parts[0]
        runs, buffers = zip(*parts, strict=True)
        same_side = list(buffers if all(map(on_gpu, buffers)) else map(to_host, buffers))
        return cls(Runs.joined(runs), join(same_side))

    def deal(self, stripe: int, owners: int) -> dict[int, "Extent"]:
        """Split among owners, where stripe `n` of the file belongs to owner `n % owners`."""
        if owners == 1:
            return {0: self}
        starts, sizes = self.runs.cut(stripe)
        owner = starts // stripe % owners
        # Neighbouring pieces of one owner are neighbours in the buffer too, and are copied as one.
        edges = np.flatnonzero(np.diff(owner, prepend=-1, append=-1))
        positions = np.concatenate([[0], np.cumsum(sizes)])[edges].tolist()
        shares: dict[int, list[Bytes]] = {}
        for index, who in enumerate(owner[edges[:-1]].tolist()):
            shares.setdefault(who, []).append(self.data[positions[index] : positions[index + 1]])
        return {
            who: Extent(Runs(starts[owner == who], sizes[owner == who]), join(parts))
            for who, parts in shares.items()
        }
