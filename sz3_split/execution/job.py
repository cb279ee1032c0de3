"""What an executor needs to know of a job."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Self, TypeVar

from sz3_split.storage.files import Sink
from sz3_split.storage.runs import Extent

Item = TypeVar("Item")


class Result(NamedTuple):
    """What `Job.compute` makes of a batch."""

    notes: list[Any] | bytes
    """For each item, the little that the ledger must learn. Those of a lot are joined."""
    extent: Extent | None = None
    """What is to be written to the job's sink."""


class Job(ABC, Generic[Item]):
    """The work on each item, usually a tile. Every process of the team gets a copy."""

    sink: Sink | None = None
    appends = False
    """Whether its extents go one after another, in the items' order, whatever their runs say."""
    holds_gil = False
    uses_gpu = False
    portable_input = True
    """Whether other processes can `read`."""
    reads_at_once = False
    """Whether a worker's own `read` never waits, and so needs no thread."""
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
    def read(self, items: Sequence[Item]) -> Any:
        """The data for `compute`: an array, or lists of them.

        This runs on a helper thread, perhaps of another member, unless the job `reads_at_once`.
        """

    @abstractmethod
    def compute(self, items: Sequence[Item], data: Any) -> Result: ...

    @abstractmethod
    def tile_of(self, item: Item) -> int:
        """For the trace."""


@dataclass
class Ledger(Generic[Item]):
    """The books of a job, kept by the coordinator alone."""

    activity: str
    """For the progress display."""
    items: Sequence[Item] = ()
    record: Callable[[Sequence[Item], Any], object] = lambda *_: None
    """Called with each lot and its notes. If the job appends, they come in order."""
    append_at: int = 0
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
