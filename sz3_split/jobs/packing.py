"""Makes a file format's own compressed chunks from sources, in parallel, and spools them in order.

Their sizes are not known beforehand, and only one process can put them into the file. The spool
keeps that last step as quick as a copy, and its result the same however the job was run.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Protocol

from sz3_split.arrays import NO_BYTES, Array, Bytes, Shape
from sz3_split.errors import StorageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.source import Source
from sz3_split.jobs.chain import Chain
from sz3_split.jobs.reading import Reading, TileJob
from sz3_split.plan import Box, Plan, plan_blocks
from sz3_split.storage.destination import Destination
from sz3_split.storage.journal import NOT_HASHED, Entry, hash_of
from sz3_split.storage.runs import Extent


class Packer(Protocol):
    """For one array of a file. It travels to the workers."""

    @property
    def shape(self) -> Shape: ...

    @property
    def chunk_shape(self) -> Shape: ...

    def pack(self, values: Array) -> Bytes:
        """A block of whole chunks, in a form that only `insert` need know."""

    def insert(self, paths: list[str], blocks: Iterable[tuple[Box, Bytes]]) -> None:
        """`paths` are the file, or the files of a folder of frames."""


class _PackJob(TileJob[Entry]):
    appends = True

    def __init__(self, source: Source, blocks: Plan, packer: Packer, uses_gpu: bool) -> None:
        super().__init__(source, blocks)
        self._packer, self.holds_gil, self.uses_gpu = packer, True, uses_gpu

    def read(self, items: Sequence[int]) -> Bytes:
        # To read a container is to decode it, which is work for all that compute.
        return NO_BYTES

    def compute(self, items: Sequence[int], data: Bytes) -> Result[Entry]:
        packed = self._packer.pack(self.source.read(self.plan.box(items[0])))
        entry = Entry(items[0], packed.size, NOT_HASHED, hash_of(packed))
        return Result([entry], Extent.at(0, packed))


def in_blocks(
    arrays: Mapping[int, tuple[Source, Packer]], first: int
) -> dict[int, tuple[Source, Plan]]:
    """Each source with its blocks of whole chunks, which share one sequence of numbers."""
    inputs = {}
    for number, (source, packer) in arrays.items():
        blocks = dataclasses.replace(plan_blocks(packer.shape, packer.chunk_shape), first=first)
        inputs[number], first = (source, blocks), blocks.tiles.stop
    return inputs


class Spool:
    """Lies in the partial output from `start` on. In the journal, its blocks begin at `first`."""

    def __init__(
        self,
        destination: Destination,
        arrays: Sequence[tuple[Source, Packer]],
        start: int,
        first: int,
        *,
        uses_gpu: bool = False,
    ) -> None:
        self._destination, self._first, self._uses_gpu = destination, first, uses_gpu
        self._packers = [packer for _, packer in arrays]
        self._inputs = in_blocks(dict(enumerate(arrays)), first)
        self._stop = first + sum(blocks.tile_count for _, blocks in self._inputs.values())
        self._entries: list[Entry] = []
        self._offsets = [start]

    def fill(self, executor: Executor) -> None:
        destination = self._destination
        if destination.resumes:
            self._resume()
        destination.set_size(self._offsets[-1])

        def record(block: int, entry: Entry) -> int:
            destination.journal.add(entry)
            return self._place(entry)

        reading = Reading(executor, self._inputs, destination.scratch)
        for stretches in reading.passes(range(self._first + len(self._entries), self._stop)):
            jobs = [
                _PackJob(s.source, s.plan, self._packers[s.number], self._uses_gpu)
                for s in stretches
            ]
            blocks = range(stretches[0].tiles.start, stretches[-1].tiles.stop)
            ledger = Ledger("packing chunks", blocks, len(blocks), record)
            ledger.flush = destination.flush_journal
            ledger.others_done = blocks.start - self._first
            ledger.others_to_come = self._stop - blocks.stop
            executor.run(Chain(jobs, destination.sink(durable=False)), ledger)

    def insert_into(self, paths: list[str]) -> None:
        for packer, (_, plan) in zip(self._packers, self._inputs.values(), strict=True):
            packer.insert(paths, self._blocks(plan))

    def _blocks(self, plan: Plan) -> Iterator[tuple[Box, Bytes]]:
        partial = self._destination.reopen()
        for block in plan.tiles:
            entry, offset = self._entries[block - self._first], self._offsets[block - self._first]
            data = partial.read(offset, entry.size)
            if hash_of(data) != entry.output_hash:
                raise StorageError(f"{partial.path} does not hold what was written to it")
            yield plan.box(block), data

    def _place(self, entry: Entry) -> int:
        self._entries.append(entry)
        self._offsets.append(self._offsets[-1] + entry.size)
        return self._offsets[-2]

    def _resume(self) -> None:
        """Keeps the blocks up to the first that did not reach the disk whole."""
        rows = self._destination.journal.take_entries(self._stop)[self._first :]
        partial = self._destination.reopen()
        for row in itertools.takewhile(lambda row: row[1], rows):
            entry = Entry(*row.tolist())
            if hash_of(partial.read(self._offsets[-1], entry.size)) != entry.output_hash:
                break
            self._place(entry)
