"""Holds a rank's records until their offsets are known, and then writes whole stripes of the file.

No two ranks write into one stripe, which NFS needs and Lustre likes.
"""

import functools
import os
import tempfile
from contextlib import ExitStack
from typing import BinaryIO

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.passes.insitu.exchange import TURN_BYTES, Schedule
from sz3_split.passes.insitu.mpi import Offer, Ranks
from sz3_split.storage.files import OutputFile, explained
from sz3_split.storage.runs import Extent

_HELD_BYTES = 32 << 20


class Parts:
    """Parts of a file, by their numbers. What memory has no room for goes to a scratch file."""

    def __init__(self, output: OutputFile, stack: ExitStack) -> None:
        self._output, self._stack = output, stack
        self._held: dict[int, Bytes] = {}
        self._room = _HELD_BYTES
        self._spilled: dict[int, int] = {}

    @functools.cached_property
    def _scratch(self) -> BinaryIO:
        # Beside the output, since a node's temporary folder is often in its memory.
        return self._stack.enter_context(
            tempfile.TemporaryFile(dir=os.path.dirname(self._output.path))
        )

    def add(self, number: int, data: Bytes) -> None:
        if data.size <= self._room:
            # A view would keep its whole batch alive, and a GPU's pinned memory with it.
            self._held[number], self._room = data.copy(), self._room - data.size
            return
        with explained(f"write a scratch file beside {self._output.name}"):
            self._spilled[number] = self._scratch.seek(0, os.SEEK_END)
            self._scratch.write(data.data)

    def read(self, number: int, start: int, size: int) -> Bytes:
        if number in self._held:
            return self._held[number][start : start + size]
        with explained(f"read a scratch file beside {self._output.name}"):
            self._scratch.seek(self._spilled[number] + start)
            return np.frombuffer(self._scratch.read(size), np.uint8).reshape(size)


def write_stripes(
    ranks: Ranks, parts: Parts, holders: Array, sizes: Array, sink: OutputFile
) -> None:
    """The file is all parts in order. A stripe's owner is the rank that holds its middle."""
    edges = np.append(0, np.cumsum(sizes))
    bounds = np.append(np.arange(0, edges[-1], sink.stripe), edges[-1])
    middles = np.searchsorted(edges, (bounds[:-1] + bounds[1:]) // 2, "right") - 1
    schedule = Schedule(holders[middles], np.diff(bounds), TURN_BYTES)

    def pieces(stripe: int) -> list[tuple[int, int, int]]:
        """Each part that lies in it, with the start and the end in the file of what does."""
        low, high = bounds[stripe : stripe + 2].tolist()
        numbers = range(np.searchsorted(edges, low, "right") - 1, np.searchsorted(edges, high))
        return [(n, max(low, int(edges[n])), min(high, int(edges[n + 1]))) for n in numbers]

    own = np.flatnonzero(holders == ranks.rank)
    spans = zip(edges[own] // sink.stripe, (edges[own + 1] - 1) // sink.stripe + 1, strict=True)
    touched = sorted({stripe for span in spans for stripe in range(*span)})
    offered, owned = schedule.by_turn(np.array(touched, np.int64)), schedule.owned_by(ranks.rank)
    for turn in ranks.turns("writing", schedule.done_after):
        buffers = {s: np.empty(bounds[s + 1] - bounds[s], np.uint8) for s in owned[turn]}
        wanted = [
            (int(holders[n]), data[start - bounds[stripe] : end - bounds[stripe]])
            for stripe, data in buffers.items()
            for n, start, end in pieces(stripe)
        ]
        offers = (
            Offer(
                int(schedule.owners[stripe]),
                end - start,
                functools.partial(parts.read, n, start - int(edges[n]), end - start),
            )
            for stripe in offered[turn]
            for n, start, end in pieces(stripe)
            if holders[n] == ranks.rank
        )
        ranks.gather(wanted, offers)
        for stripe, data in buffers.items():
            ranks.work("write", sink.write, Extent.at(int(bounds[stripe]), data))
    if any(owned):
        ranks.work("write", sink.finish)
    ranks.agree()
