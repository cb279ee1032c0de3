"""Runs a job for a command, and reports its outcome from one rank."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sz3_split.cli.console import progress_display, say
from sz3_split.errors import Error, FolderError
from sz3_split.execution.capacity import default_workers
from sz3_split.execution.launcher import launch

Outcome = TypeVar("Outcome")

# Less work than this does not repay the start of another worker.
_BYTES_FOR_A_WORKER = 2 << 20
# Opening a file and syncing its output take about as long as coding this much.
_BYTES_FOR_A_FILE = 256 << 10


def run_job(
    options: argparse.Namespace,
    function: Callable[..., Outcome],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    report: Callable[[argparse.Namespace, Outcome], None],
) -> Outcome:
    comm, started = communicator(options), launch()
    if comm is None and started.size > 1 and started.speaks:
        say(f"sz3_split: warning: without --mpi, each of the {started.size} processes runs alone")
    speaks = comm is None or comm.rank == 0
    threads = _default_threads(options) if options.threads is None else options.threads
    try:
        with progress_display(options.quiet) as progress:
            outcome = function(
                *arguments, threads=threads, comm=comm, progress=progress, **keywords
            )
    except FolderError as error:
        # A summary with no codec would say "nothing to do", which is untrue of the failed files.
        if speaks and error.outcome and (error.outcome.compressor or options.json):
            report(options, error.outcome)
        for failure in error.failures if speaks else ():
            say(f"sz3_split: error: {failure}")
        raise Error(f"{len(error.failures)} of the files failed, and any others are done") from None
    if speaks:
        report(options, outcome)
    return outcome


def _default_threads(options: argparse.Namespace) -> int:
    # Under MPI the ranks are the workers, and a GPU or a single tile has use for only one.
    is_one_tile = getattr(options, "mode", None) == "direct"
    if options.mpi or getattr(options, "device", None) == "gpu" or is_one_tile:
        return 1
    workers = default_workers()
    if workers == 1 or (nbytes := _bytes_of_work(options, workers * _BYTES_FOR_A_WORKER)) is None:
        return workers
    return max(min(workers, nbytes // _BYTES_FOR_A_WORKER), 1)


def _bytes_of_work(options: argparse.Namespace, enough: int) -> int | None:
    """A folder's are counted only up to `enough`. None for a pipe or a URL."""
    from sz3_split.commands.info import describe

    if options.input != "-" and os.path.isdir(options.input):
        total = 0
        for path in filter(os.path.isfile, Path(options.input).rglob("*")):
            if (total := total + _BYTES_FOR_A_FILE + os.path.getsize(path)) >= enough:
                break
        return total
    if options.input == "-" or not os.path.isfile(options.input):
        return None
    if options.command not in ("decompress", "verify"):
        return os.path.getsize(options.input)
    try:
        return int(describe(options.input)["raw_bytes"])
    except Error:
        return None  # The job itself says what is wrong, or salvages it.


def decided_by_first_rank(comm: Any, decide: Callable[[], Outcome]) -> Outcome:
    """Ranks that each looked at the file system might not agree."""
    if comm is None:
        return decide()
    outcome: Any = None
    if comm.rank == 0:
        try:
            outcome = decide()
        except Exception as error:
            outcome = error
    if isinstance(outcome := comm.bcast(outcome), Exception):
        raise outcome
    return outcome  # type: ignore[no-any-return]


def communicator(options: argparse.Namespace) -> Any:
    if not getattr(options, "mpi", False):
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
