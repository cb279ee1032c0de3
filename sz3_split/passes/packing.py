"""Makes a file format's own compressed chunks from sources, in parallel, and spools them in order.

Their sizes are not known beforehand, and only one process can put them into the file. The spool
keeps that last step as quick as a copy, and its result the same however the job was run.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sz3_split.arrays import Bytes
from sz3_split.errors import StorageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.source import Source
from sz3_split.formats.table import Packer
from sz3_split.passes.jobs import ArrayJob, Chain
from sz3_split.passes.reading import Reading, TileRange
from sz3_split.plan import Box, Plan, plan_blocks
from sz3_split.storage.destination import Destination
from sz3_split.storage.journal import NOT_HASHED, Entry, entry_columns, hash_of
from sz3_split.storage.runs import Extent


class _PackJob(ArrayJob[int]):
    """Its notes are entries of the journal.

    It reads as it computes, since to read a container is to decode it, which is work for all.
    """

    appends = True

    def __init__(
        self, part: TileRange, packer: Packer, journal_seed: int, stamp: int, uses_gpu: bool
    ) -> None:
        super().__init__(part.plan)
        self._stamp = stamp
        self._source, self._packer, self._journal_seed = part.source, packer, journal_seed
        self.holds_gil, self.uses_gpu = part.source.holds_gil or packer.holds_gil, uses_gpu

    def compute(self, items: Sequence[int], data: Any) -> Result:
        packed = self._packer.pack(self._source.read(self.plan.box(items[0])))
        entry = Entry(items[0], packed.size, self._stamp, hash_of(packed))
        return Result(entry.sealed(self._journal_seed), Extent.at(0, packed))


def in_sequence(
    inputs: Mapping[int, tuple[Source, Plan]], first: int
) -> dict[int, tuple[Source, Plan]]:
    """The same, with one sequence of numbers for all their blocks."""
    numbered = {}
    for number, (source, blocks) in inputs.items():
        numbered[number] = source, dataclasses.replace(blocks, first=first)
        first += blocks.tile_count
    return numbered


class Spool:
    """Lies in the partial output from `start` on. In the journal, its blocks begin at `first`."""

    def __init__(
        self,
        destination: Destination,
        arrays: Sequence[tuple[Source, Packer]],
        start: int,
        first: int,
        *,
        stamp: int = NOT_HASHED,
        uses_gpu: bool = False,
    ) -> None:
        """An input without checksums of its own gives its `stamp`, which earlier work must bear."""
        self._stamp = stamp
        self._destination, self._first, self._uses_gpu = destination, first, uses_gpu
        self._packers = [packer for _, packer in arrays]
        cut = ((source, plan_blocks(packer.shape, packer.chunk_shape)) for source, packer in arrays)
        self._inputs = in_sequence(dict(enumerate(cut)), first)
        self._stop = first + sum(blocks.tile_count for _, blocks in self._inputs.values())
        self._entries: list[Entry] = []
        self._offsets = [start]

    def fill(self, executor: Executor) -> None:
        destination = self._destination
        if destination.resumes:
            self._resume()
        destination.set_size(self._offsets[-1])

        def record(_: object, entries: bytes) -> None:
            destination.journal.log.add(entries)
            for row in entry_columns(entries).T.tolist():
                self._place(Entry(*row))

        reading, seed = (
            Reading(executor, self._inputs, destination.scratch),
            destination.journal.log.seed,
        )
        for parts in reading.passes(range(self._first + len(self._entries), self._stop)):
            jobs = [
                _PackJob(one, self._packers[one.number], seed, self._stamp, self._uses_gpu)
                for one in parts
            ]
            blocks = range(parts[0].tiles.start, parts[-1].tiles.stop)
            ledger = Ledger("packing chunks", blocks, record, append_at=self._offsets[-1])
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

    def _place(self, entry: Entry) -> None:
        self._entries.append(entry)
        self._offsets.append(self._offsets[-1] + entry.size)

    def _resume(self) -> None:
        """Keeps the blocks up to the first that is of another input, or not whole on the disk."""
        rows = self._destination.journal.take_entries(self._stop)[self._first :]
        partial = self._destination.reopen()
        for row in itertools.takewhile(lambda row: row[1], rows):
            entry = Entry(*row.tolist())
            found = self._stamp, hash_of(partial.read(self._offsets[-1], entry.size))
            if found != (entry.input_hash, entry.output_hash):
                break
            self._place(entry)
