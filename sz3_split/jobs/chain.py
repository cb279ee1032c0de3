"""Runs the jobs of several arrays as one, so that small arrays keep all workers busy too."""

import bisect
import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from sz3_split.arrays import Bytes
from sz3_split.execution.job import Item, Job, Note, Result
from sz3_split.jobs.devices import describe, working_on
from sz3_split.plan import Plan
from sz3_split.storage.files import OutputFile, Sink
from sz3_split.storage.runs import Extent

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


class ArrayJob(Job[Item, Note]):
    """The work on one array's tiles. It runs as a link of a `Chain`, and each worker has a copy."""

    plan: Plan
    card: int | None = None
    """The GPU that holds the caller's array."""
    transfer: "FileTransfer | None" = None
    """The worker's own, if it uses a GPU."""


class Loaded(NamedTuple):
    """Several things that were read for a batch. It passes for the batch's data."""

    parts: list[Bytes]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


class Chain(Job[Item, Note]):
    """The jobs must be in the order of their tiles."""

    _transfer: "FileTransfer | None" = None

    def __init__(self, jobs: Sequence[ArrayJob[Item, Note]], sink: Sink | None = None) -> None:
        self._jobs, self.sink = [job for job in jobs if job.plan.tile_count], sink
        self.appends = any(job.appends for job in jobs)
        self.holds_gil = any(job.holds_gil for job in jobs)
        self.uses_gpu = any(job.uses_gpu for job in jobs)
        self.portable_input = all(job.portable_input for job in jobs)
        # A skeleton stays on the host, and must not shrink a GPU's batches.
        leading = [job for job in self._jobs if job.uses_gpu == self.uses_gpu]
        self.batch = min((job.batch for job in leading), default=1)
        self.batches_loaded = max((job.batches_loaded for job in leading), default=2)

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        own = copy.copy(self)
        own._jobs = list(map(copy.copy, self._jobs))
        card = next((job.card for job in self._jobs if job.card is not None), local_rank)
        with working_on("gpu" if self.uses_gpu else "cpu", card) as own._transfer:
            for job in own._jobs:
                job.transfer = own._transfer
            if own._transfer and isinstance(self.sink, OutputFile) and not self.appends:
                own.sink = own._transfer.sink_for(self.sink)
            yield own

    def remarks(self) -> set[str]:
        return describe(self._transfer)

    def conclusion(self) -> dict[int, Any]:
        """That of each job which has one, by the job's first tile."""
        return {job.plan.first: found for job in self._jobs if (found := job.conclusion())}

    def tile_of(self, item: Item) -> int:
        return self._jobs[0].tile_of(item)

    def read(self, items: Sequence[Item]) -> Bytes:
        return cast(Bytes, Loaded([job.read(own) for job, own in self._batches(items)]))

    def compute(self, items: Sequence[Item], data: Bytes) -> Result[Note]:
        batches = zip(self._batches(items), cast(Loaded, data).parts, strict=True)
        results = [job.compute(own, part) for (job, own), part in batches]
        notes = [note for result in results for note in result.notes]
        extents = [result.extent for result in results if result.extent]
        if len(extents) < 2:
            return Result(notes, *extents)
        joined = Extent.joined(extents)
        if self._transfer:
            with self._transfer.card.finishing():  # The writer uses another stream.
                pass
        return Result(notes, joined)

    def _batches(self, items: Sequence[Item]) -> Iterator[tuple[ArrayJob[Item, Note], list[Item]]]:
        def job_of(item: Item) -> ArrayJob[Item, Note]:
            after = bisect.bisect(self._jobs, self.tile_of(item), key=lambda job: job.plan.first)
            return self._jobs[after - 1]

        for job, group in itertools.groupby(items, job_of):
            while own := list(itertools.islice(group, job.batch)):
                yield job, own
