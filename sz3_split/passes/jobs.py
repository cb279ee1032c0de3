"""Jobs on the tiles of arrays. How each must be run follows from what it reads and codes with."""

import bisect
import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Self

from sz3_split.arrays import Array, as_bytes
from sz3_split.execution.job import Item, Job, Result
from sz3_split.formats.source import Source
from sz3_split.plan import Plan
from sz3_split.storage.files import OutputFile, Sink
from sz3_split.storage.runs import Extent
from sz3_split.tiles.coder import Engine
from sz3_split.tiles.reader import TileReader

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


class ArrayJob(Job[Item]):
    """The work on one array's tiles. It runs as a link of a `Chain`, and each worker has a copy.

    An item is a tile's number, or a named tuple that starts with one.
    """

    card: int | None = None
    """The GPU that holds the caller's array."""
    is_own = False
    """Whether this is a worker's copy, which reads only for that worker."""
    transfer: "FileTransfer | None" = None
    """The worker's own, if it uses a GPU."""

    def __init__(
        self, plan: Plan, engine: Engine | None = None, reader: TileReader | None = None
    ) -> None:
        """The `engine` works on the values, and the `reader` fetches records."""
        self.plan = plan
        if engine:
            self.holds_gil, self.uses_gpu = engine.holds_gil, engine.device == "gpu"
            self.batch = engine.batch_size(plan)
        if reader:
            self.portable_input, self.batch = reader.portable, reader.batch_size

    def tile_of(self, item: Any) -> int:
        tile: int = item if isinstance(item, int) else item[0]
        return tile

    def read(self, items: Sequence[Item]) -> Any:
        """Nothing, for a job that reads as it computes."""
        return []


class SourceJob(ArrayJob[Item]):
    """It reads the values of its tiles from a source."""

    def __init__(
        self,
        source: Source,
        plan: Plan,
        engine: Engine | None = None,
        reader: TileReader | None = None,
    ) -> None:
        super().__init__(plan, engine, reader)
        self.source, self.card = source, source.card
        self.portable_input &= source.portable
        self.holds_gil |= source.holds_gil
        self.reads_at_once = source.has_views and not (reader or self.uses_gpu)
        self.wants_tiles_on_gpu = bool(engine and engine.keeps_tiles_on_gpu)
        # Reading keeps pace with a GPU only if it never waits for a batch to end.
        self.batches_loaded += self.wants_tiles_on_gpu and self.appends

    def read(self, items: Sequence[Item]) -> Any:
        boxes = [self.plan.box(self.tile_of(item)) for item in items]
        if self.wants_tiles_on_gpu and self.transfer:
            data = self.source.read_to_gpu(boxes, self.transfer)
            if data is not None:
                ends = itertools.accumulate(box.size for box in boxes)
                values = data.view(self.source.layout.dtype)
                return [values[end - box.size : end] for box, end in zip(boxes, ends, strict=True)]
        if self.is_own:
            return list(map(self.source.view, boxes))
        # Bytes travel without a copy, which not all types do.
        return [as_bytes(self.source.read(box)) for box in boxes]

    def tiles_in(self, items: Sequence[Item], data: list[Array]) -> list[Array]:
        """What `read` gave, in the tiles' shapes."""
        dtype, boxes = self.source.layout.dtype, map(self.plan.box, map(self.tile_of, items))
        return [part.view(dtype).reshape(box.shape) for part, box in zip(data, boxes, strict=True)]


class Chain(Job[Item]):
    """Runs the jobs of several arrays as one, so that small arrays keep all workers busy too."""

    _transfer: "FileTransfer | None" = None

    def __init__(self, jobs: Sequence[ArrayJob[Item]], sink: Sink | None = None) -> None:
        """The jobs must be in the order of their tiles."""
        self._jobs, self.sink = [job for job in jobs if job.plan.tile_count], sink
        self._firsts = [job.plan.first for job in self._jobs]
        self.appends = any(job.appends for job in jobs)
        self.holds_gil = any(job.holds_gil for job in jobs)
        self.uses_gpu = any(job.uses_gpu for job in jobs)
        self.portable_input = all(job.portable_input for job in jobs)
        self.reads_at_once = all(job.reads_at_once for job in jobs)
        # A skeleton stays on the host, and must not shrink a GPU's batches.
        leading = [job for job in self._jobs if job.uses_gpu == self.uses_gpu]
        self.batch = min((job.batch for job in leading), default=1)
        self.batches_loaded = max((job.batches_loaded for job in leading), default=2)

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        own = copy.copy(self)
        own._jobs = list(map(copy.copy, self._jobs))
        card = next((job.card for job in self._jobs if job.card is not None), local_rank)
        with working_on(card if self.uses_gpu else None) as own._transfer:
            for job in own._jobs:
                job.is_own, job.transfer = True, own._transfer
            if own._transfer and isinstance(self.sink, OutputFile) and not self.appends:
                own.sink = own._transfer.sink_for(self.sink)
            yield own

    def remarks(self) -> set[str]:
        if self._transfer is None:
            return set()
        return {f"GPU, by {path}" for path in self._transfer.paths or ["copies of pageable memory"]}

    def conclusion(self) -> dict[int, Any]:
        """That of each job which has one, by the job's first tile."""
        return {job.plan.first: found for job in self._jobs if (found := job.conclusion())}

    def tile_of(self, item: Item) -> int:
        return self._jobs[0].tile_of(item)

    def read(self, items: Sequence[Item]) -> list[Any]:
        return [job.read(own) for job, own in self._batches(items)]

    def compute(self, items: Sequence[Item], data: list[Any]) -> Result:
        batches = zip(self._batches(items), data, strict=True)
        first, *others = (job.compute(own, part) for (job, own), part in batches)
        if not others:
            return first
        notes: Any = first.notes
        for result in others:
            notes = notes + result.notes
        extents = [result.extent for result in (first, *others) if result.extent]
        joined = Extent.joined(extents) if extents else None
        if self._transfer:
            with self._transfer.card.finishing():  # The writer uses another stream.
                pass
        return Result(notes, joined)

    def _batches(self, items: Sequence[Item]) -> Iterator[tuple[ArrayJob[Item], list[Item]]]:
        def job_of(item: Item) -> ArrayJob[Item]:
            return self._jobs[bisect.bisect(self._firsts, self.tile_of(item)) - 1]

        for job, group in itertools.groupby(items, job_of):
            while own := list(itertools.islice(group, job.batch)):
                yield job, own


@contextmanager
def working_on(card: int | None) -> Iterator["FileTransfer | None"]:
    """Puts this thread on a GPU, if any. Numbers past the last card start again at the first."""
    if card is None:
        yield None
        return
    from sz3_split.gpu.card import Card
    from sz3_split.gpu.streaming import make_transfer

    chosen = Card(card)
    with chosen.on_own_stream(), closing(make_transfer(chosen)) as transfer:
        yield transfer
