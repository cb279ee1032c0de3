"""Runs a command on MPI ranks. Rank 0 decides everything; the others serve its jobs."""

import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from mpi4py import MPI

from sz3_split.errors import UsageError, counted
from sz3_split.execution import messages, signals
from sz3_split.execution.actors import Context
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Job, Ledger
from sz3_split.execution.launcher import launch
from sz3_split.execution.member import Member, Progress
from sz3_split.execution.mpi_transport import MpiTransport, sleep_until
from sz3_split.execution.team import Team, mpi_team
from sz3_split.execution.timeline import Recorder, now

Outcome = TypeVar("Outcome")

_CLOCK_TAG = 3


class _Work(NamedTuple):
    pickled_job: bytes
    team: Team
    tracing: bool


class _End(NamedTuple):
    outcome: Any
    error: BaseException | None


def _broadcast(comm: MPI.Intracomm, value: object = None) -> Any:
    sleep_until(comm.Ibarrier())
    return comm.bcast(value)


class MpiExecutor(Executor):
    uses_mpi = True

    def __init__(
        self,
        comm: MPI.Intracomm,
        local_ranks: list[int],
        io_ranks: int,
        tracing: bool,
        progress: Progress | None,
    ) -> None:
        super().__init__(tracing, progress)
        self._comm, self._local_ranks, self._io_ranks = comm, local_ranks, io_ranks

    @property
    def workers_offered(self) -> int:
        return self._comm.size

    def run(self, job: Job[Any], ledger: Ledger[Any]) -> None:
        team = mpi_team(job, self._local_ranks, self._io_ranks)
        groups = {"read": team.readers, "compute": team.workers, "write": team.writers}
        duties = ", ".join(f"{len(members)} {duty}" for duty, members in groups.items() if members)
        self.description = f"{counted(team.size, 'MPI rank')} ({duties})"
        with signals.deferred():
            _broadcast(self._comm, _Work(pickle.dumps(job), team, self.timeline.tracing))
            transport = MpiTransport(self._comm)
            try:
                self._coordinate(job, ledger, team, transport)
            finally:
                transport.close()


def _serve(comm: MPI.Intracomm) -> _End:
    while isinstance(order := _broadcast(comm), _Work):
        transport = MpiTransport(comm)
        try:
            job = pickle.loads(order.pickled_job)
        except Exception as error:
            transport.send(messages.COORDINATOR, messages.Failed(messages.travelling(error)))
        else:
            Member(Context(job, order.team, transport, Recorder(order.tracing))).run()
            del job
        transport.close()
    assert isinstance(order, _End)
    return order


def check_launcher() -> None:
    started = launch().size
    if MPI.COMM_WORLD.size == 1 and started > 1:
        library = " ".join(MPI.Get_library_version().split("\n")[0].split(",")[0].split())
        raise UsageError(
            f"the launcher started {started} processes or more, but the MPI library ({library}) "
            "sees each alone, so the two do not match; use that library's own mpiexec or "
            "srun --mpi=pmi2 or pmix, or point MPI4PY_LIBMPI at the launcher's library"
        )


def _survey_nodes(comm: MPI.Intracomm) -> list[int]:
    """For each rank, the lowest rank on its node."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED, key=comm.rank)
    leader = node.bcast(comm.rank)
    node.Free()
    return comm.allgather(leader)


def _measure_clocks(comm: MPI.Intracomm, leaders: list[int]) -> dict[int, float]:
    """How far each rank's clock is ahead of rank 0's, from the quickest of a few round trips."""
    ahead = {0: 0.0}
    for leader in sorted(set(leaders) - {0}):
        trips = []
        for _ in range(8):
            if comm.rank == 0:
                sent = now()
                comm.send(None, leader, _CLOCK_TAG)
                theirs = comm.recv(source=leader, tag=_CLOCK_TAG)
                back = now()
                trips.append((back - sent, theirs - (sent + back) / 2))
            elif comm.rank == leader:
                comm.recv(source=0, tag=_CLOCK_TAG)
                comm.send(now(), 0, _CLOCK_TAG)
        ahead[leader] = min(trips, default=(0.0, 0.0))[1]
    return {rank: ahead[leader] for rank, leader in enumerate(leaders)}


def run_collectively(
    callers_comm: MPI.Intracomm,
    command: Callable[[Executor], Outcome],
    *,
    io_ranks: int,
    tracing: bool,
    progress: Progress | None,
    share: Callable[[Outcome], object],
) -> Any:
    """Run `command` on rank 0. The others return `share` of its outcome, or raise its error."""
    check_launcher()
    with signals.deferred() as promptly:
        comm = callers_comm.Dup()
        try:
            leaders = _survey_nodes(comm)
            offsets = _measure_clocks(comm, leaders) if comm.bcast(tracing) else {}
            if comm.rank:
                end = _serve(comm)
            else:
                executor = MpiExecutor(comm, _local_ranks(leaders), io_ranks, tracing, progress)
                executor.timeline.clock_offsets = offsets
                try:
                    # Between jobs rank 0 works alone, perhaps for long, and may stop anywhere.
                    with promptly():
                        end = _End(command(executor), None)
                    shared = _End(share(end.outcome), None)
                except BaseException as error:
                    end, shared = _End(None, error), _End(None, messages.travelling(error))
                _broadcast(comm, shared)
            comm.Free()
        except BaseException as error:
            # The ranks can no longer agree, and all but this one would wait for ever.
            print(f"sz3_split: error: rank {callers_comm.rank}: {error!r}", file=sys.stderr)
            callers_comm.Abort(1)
        if end.error:
            raise end.error
        return end.outcome


def _local_ranks(leaders: list[int]) -> list[int]:
    seen = dict.fromkeys(leaders, -1)
    local_ranks = []
    for leader in leaders:
        seen[leader] += 1
        local_ranks.append(seen[leader])
    return local_ranks
