"""Runs a job for a command, and reports its outcome from one rank."""

import argparse
from collections.abc import Callable
from typing import Any, TypeVar

from sz3_split.cli.console import progress_display, say
from sz3_split.errors import Error, FolderError
from sz3_split.execution.launcher import launch

Outcome = TypeVar("Outcome")


def run_job(
    options: argparse.Namespace,
    function: Callable[..., Outcome],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    report: Callable[[argparse.Namespace, Outcome], None],
) -> Outcome:
    comm, started = _communicator(options), launch()
    if comm is None and started.size > 1 and started.speaks:
        say(f"sz3_split: warning: without --mpi, each of the {started.size} processes runs alone")
    speaks = comm is None or comm.rank == 0
    try:
        with progress_display(options.quiet) as progress:
            outcome = function(*arguments, comm=comm, progress=progress, **keywords)
    except FolderError as error:
        if speaks and error.outcome:
            report(options, error.outcome)
        for failure in error.failures if speaks else ():
            say(f"sz3_split: error: {failure}")
        raise Error(f"{len(error.failures)} of the files failed, and any others are done") from None
    if speaks:
        report(options, outcome)
    return outcome


def _communicator(options: argparse.Namespace) -> Any:
    if not options.mpi:
        return None
    try:
        import mpi4py

        mpi4py.rc(thread_level="funneled")
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise Error(
            "--mpi needs an MPI library, and none could be loaded; load your cluster's MPI "
            "module, or install the extra mpich"
        ) from error
    return MPI.COMM_WORLD
