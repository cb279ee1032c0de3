"""Who reads, computes and writes. Member 0 always coordinates as well."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sz3_split.errors import UsageError
from sz3_split.execution.job import Job
from sz3_split.execution.messages import COORDINATOR
from sz3_split.options import MPI, THREADS

# With more ranks than this, answering the others is a job of its own.
_MOST_RANKS_WITH_BUSY_COORDINATOR = 16
_RANKS_PER_WRITER = 9


@dataclass(frozen=True)
class Team:
    local_ranks: Sequence[int]
    """Each member's number among those of its node."""
    workers: Sequence[int]
    readers: Sequence[int] = ()
    """If there are none, each worker reads for itself."""
    writers: Sequence[int] = ()
    """If there are none, each member writes for itself. That is safe within one node only."""

    @property
    def size(self) -> int:
        return len(self.local_ranks)

    def role(self, member: int) -> str:
        groups = {
            "coordinator": (COORDINATOR,),
            "reader": self.readers,
            "worker": self.workers,
            "writer": self.writers,
        }
        return ", ".join(name for name, members in groups.items() if member in members)


def local_team(job: Job[Any], workers: int, *, shared_memory: bool) -> Team:
    if workers == 1:
        return Team([0], [COORDINATOR])
    local_ranks = [0, *range(workers)]
    if shared_memory:
        return Team(local_ranks, range(1, workers + 1))
    return Team(local_ranks, range(1, workers + 1), *_serve_memory(job, (), ()))


def check_io_ranks(io_ranks: int, size: int) -> None:
    if io_ranks >= max(size, 2):
        raise UsageError(
            f"with {MPI}, {THREADS(io_ranks)} makes {io_ranks} ranks read and write, which leaves "
            f"none of the {size} to compute; start more ranks or leave {THREADS} out"
        )


def mpi_team(job: Job[Any], local_ranks: Sequence[int], io_ranks: int) -> Team:
    """With `io_ranks` of 2 or more, that many read and write. Otherwise a fixed rule decides."""
    size = len(local_ranks)
    # Taking each node's first rank, then each node's second, spreads I/O over the network.
    spread = sorted(range(size), key=local_ranks.__getitem__)
    readers: Sequence[int] = ()
    writers: Sequence[int] = ()
    if io_ranks >= 2:
        # The container is the smaller file, and needs fewer ranks.
        few = min(io_ranks // 2, max(2, io_ranks // 4)) if job.sink else io_ranks
        readers, writers = spread[:few], spread[few:io_ranks]
        if job.appends:
            readers, writers = writers, readers
    elif job.sink and local_ranks.count(0) > 1:
        first = int(size > _MOST_RANKS_WITH_BUSY_COORDINATOR)
        writers = spread[first : first + max(1, size // _RANKS_PER_WRITER)]
    readers, writers = _serve_memory(job, readers, writers)

    serving = {*readers, *writers}
    if size > _MOST_RANKS_WITH_BUSY_COORDINATOR:
        serving.add(COORDINATOR)
    # With one rank for each card, a rank that only serves would leave its card idle.
    if size <= 2 or (job.uses_gpu and io_ranks < 2):
        serving.clear()
    return Team(local_ranks, [m for m in range(size) if m not in serving], readers, writers)


def _serve_memory(
    job: Job[Any], readers: Sequence[int], writers: Sequence[int]
) -> tuple[Sequence[int], Sequence[int]]:
    """An array in the coordinator's memory is read or written by the coordinator alone."""
    return (
        readers if job.portable_input else (COORDINATOR,),
        writers if job.sink is None or job.sink.portable else (COORDINATOR,),
    )
