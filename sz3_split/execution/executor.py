"""What the jobs see of the ways to run them."""

from abc import ABC, abstractmethod
from typing import Any

from sz3_split.execution.actors import Context
from sz3_split.execution.job import Job, Ledger
from sz3_split.execution.member import Coordinator, Progress
from sz3_split.execution.team import Team
from sz3_split.execution.timeline import Recorder, Timeline
from sz3_split.execution.transport import Transport


class Executor(ABC):
    """Lives in the coordinating process, and runs one job after another."""

    uses_mpi = False
    wants_cores = False
    """Whether the user asked for several workers in this process's share of the cores."""

    def __init__(self, tracing: bool, progress: Progress | None) -> None:
        self.timeline = Timeline(tracing, "rank" if self.uses_mpi else "worker")
        self._progress = progress or (lambda *_: None)
        self.description = ""
        """Who ran the last job, in words."""

    @property
    @abstractmethod
    def workers_offered(self) -> int:
        """How many threads or ranks the user gave."""

    @abstractmethod
    def run(self, job: Job[Any], ledger: Ledger[Any]) -> None:
        """Returns once everything is written, and raises the first failure of any member."""

    def _coordinate(
        self, job: Job[Any], ledger: Ledger[Any], team: Team, transport: Transport
    ) -> None:
        context = Context(job, team, transport, Recorder(self.timeline.tracing))
        Coordinator(context, ledger, self.timeline, self._progress).run()
