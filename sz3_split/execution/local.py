"""Runs jobs on this machine: in the calling thread, on threads, or in processes."""

import dataclasses
import os
from typing import Any

from sz3_split.execution import signals
from sz3_split.execution.actors import Context
from sz3_split.execution.capacity import usable_cores
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Job, Ledger
from sz3_split.execution.launcher import launch
from sz3_split.execution.member import Member, Progress
from sz3_split.execution.messages import Stop
from sz3_split.execution.team import Team, local_team
from sz3_split.execution.threads import start_thread
from sz3_split.execution.timeline import Recorder
from sz3_split.execution.transport import Transport


def binding_notes(wants_cores: bool) -> list[str]:
    """Open MPI binds each rank to one core by default, and that core may have two threads."""
    usable, present = usable_cores(), os.cpu_count() or 1
    if not (wants_cores and launch().is_launched and usable <= 2 and usable < present):
        return []
    return [
        f"the launcher's binding leaves this process {usable} of the {present} CPUs; for more, "
        "give mpirun --bind-to none, or srun --cpus-per-task"
    ]


class _ThreadTransport(Transport):
    def __init__(self, member: int, everyone: list["_ThreadTransport"]) -> None:
        super().__init__(member)
        self._everyone = everyone

    def _send(self, to: int, message: object) -> None:
        self._everyone[to].post(message)


class LocalExecutor(Executor):
    def __init__(
        self,
        threads: int,
        tracing: bool = False,
        progress: Progress | None = None,
        local_rank: int = 0,
    ) -> None:
        """`local_rank` is for one that runs within a worker of another, and picks its GPU."""
        super().__init__(tracing, progress)
        self._local_rank = local_rank
        self._threads, self.wants_cores = threads, threads != 1

    @property
    def workers_offered(self) -> int:
        return int(self._threads) or usable_cores()

    def run(self, job: Job[Any], ledger: Ledger[Any]) -> None:
        workers = max(1, min(self.workers_offered, len(ledger.items)))
        in_processes = job.holds_gil and workers > 1
        team = local_team(job, workers, shared_memory=not in_processes)
        team = dataclasses.replace(
            team, local_ranks=[self._local_rank + n for n in team.local_ranks]
        )
        kind = "processes" if in_processes else "threads" if workers > 1 else "thread"
        self.description = f"{workers} {kind}"
        with signals.deferred():
            if in_processes:
                from sz3_split.execution.pool import Pool

                with Pool(job, team, self.timeline.tracing) as pool:
                    self._coordinate(job, ledger, team, pool)
            else:
                self._run_on_threads(job, ledger, team)

    def _run_on_threads(self, job: Job[Any], ledger: Ledger[Any], team: Team) -> None:
        transports: list[_ThreadTransport] = []
        transports += [_ThreadTransport(member, transports) for member in range(team.size)]
        threads = []
        try:
            for transport in transports[1:]:
                member = Member(Context(job, team, transport, Recorder(self.timeline.tracing)))
                threads.append(start_thread(member.run))
            self._coordinate(job, ledger, team, transports[0])
        finally:
            for transport in transports:
                transport.post(Stop())
            for thread in threads:
                thread.join()
