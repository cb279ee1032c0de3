"""What an executor needs to know of a job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from sz3_split.arrays import Bytes
from sz3_split.storage.files import Sink
from sz3_split.storage.runs import Extent

Item = TypeVar("Item")
Note = TypeVar("Note")


class Result(NamedTuple, Generic[Note]):
    """What `Job.compute` makes of a batch."""

    notes: list[Note]
    """For each item, the little that the ledger must learn. The data never passes through it."""
    extent: Extent | None = None
    """What is to be written to the job's sink."""


class Job(ABC, Generic[Item, Note]):
    """The work on each item, usually a tile. Every process of the team gets a copy."""

    sink: Sink | None = None
    appends = False
    """Whether it writes records: an extent has a run for each item, placed by the ledger."""
    holds_gil = False
    uses_gpu = False
    portable_input = True
    """Whether other processes can `read`."""
    batch = 1
    """How many items `read` and `compute` like at once."""
    batches_loaded = 2
    """The one being computed, and those read ahead of it."""

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        """Entered by each thread that computes. It does its own items with what this yields.

        `local_rank` numbers the workers of a node.
        """
        yield self

    def remarks(self) -> set[str]:
        """For the summary, on how this worker's part went."""
        return set()

    def conclusion(self) -> Any:
        """What this worker has learnt of all its items, for the ledger to `conclude`."""
        return None

    @abstractmethod
    def read(self, items: Sequence[Item]) -> Bytes:
        """The data for `compute`. This runs on a helper thread, perhaps of another member."""

    @abstractmethod
    def compute(self, items: Sequence[Item], data: Bytes) -> Result[Note]: ...

    @abstractmethod
    def tile_of(self, item: Item) -> int:
        """For the trace."""


@dataclass
class Ledger(Generic[Item, Note]):
    """The books of a job, kept by the coordinator alone."""

    activity: str
    """For the progress display."""
    items: Iterable[Item]
    count: int
    record: Callable[[Item, Note], int | None]
    """Called once for each item. If the job appends: in order, to return the item's offset."""
    opening: Sequence[Extent] = ()
    """Written before any item."""
    closing: Callable[[], Sequence[Extent]] = tuple
    """Written after the last item is recorded."""
    flush: Callable[[], object] = tuple
    """Called after some items are recorded."""
    conclude: Callable[[Any], object] = lambda _: None
    """Called at the end, with each worker's conclusion if it has one."""
    others_done: int = 0
    others_to_come: int = 0
    """Items of the same activity that other jobs do, for the progress display."""
