"""Gives a command its executor, and writes its trace."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from sz3_split.errors import StorageError, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.local import LocalExecutor
from sz3_split.execution.member import Progress
from sz3_split.execution.team import check_io_ranks
from sz3_split.options import FORCE, MPI, RESUME, THREADS, TRACE
from sz3_split.requests.arguments import is_path, path_of, whole_number
from sz3_split.storage import streams
from sz3_split.storage.destination import Writing, written_whole

Outcome = TypeVar("Outcome")


def run(
    command: Callable[[Executor], Outcome],
    files: Sequence[Any],
    *,
    threads: int,
    comm: Any,
    progress: Progress | None,
    resume: bool = False,
    force: bool = False,
    trace: Any = None,
    share: Callable[[Outcome], Outcome] = lambda outcome: outcome,
) -> Outcome:
    """`files` are the command's, with its input first. Under MPI, only rank 0 runs `command`."""

    def guarded(executor: Executor) -> Outcome:
        whole_number(THREADS, threads, 0)
        if comm is not None:
            check_io_ranks(threads, comm.size)
        paths = [os.path.expanduser(os.fsdecode(file)) for file in files if is_path(file)]
        for option, given in ((MPI, comm is not None), (RESUME, resume)):
            if given and (pipe := next(filter(streams.is_stream, paths), None)):
                raise UsageError(f"{option} needs regular files, and {pipe} is a pipe or device")
        if trace is not None and is_path(files[0]):
            _require_outside(path_of(TRACE, trace), paths[0])
        with _traced(executor, trace, paths, Writing(force, resume)):
            return command(executor)

    tracing = trace is not None
    if comm is None:
        return guarded(LocalExecutor(threads, tracing, progress))
    from sz3_split.execution.mpi import run_collectively

    _warn_of_unused_arguments(comm, files)
    outcome: Outcome = run_collectively(
        comm, guarded, io_ranks=threads, tracing=tracing, progress=progress, share=share
    )
    return outcome


def is_in_situ(comm: Any, offset: Any) -> bool:
    """If any rank gives an offset, all go that way, where those that gave none are refused."""
    if comm is None and offset is not None:
        raise UsageError("offset places this rank's block among the others'; give comm too")
    return comm is not None and bool(comm.allreduce(int(offset is not None)))


def _warn_of_unused_arguments(comm: Any, files: Sequence[Any]) -> None:
    """Ranks that each pass their own block or file expect something else than will happen."""
    own = [os.path.abspath(os.fsdecode(file)) if is_path(file) else None for file in files]
    first = comm.bcast(own)
    is_unused = comm.rank > 0 and any(
        path != counted if path else hasattr(file, "shape") or isinstance(file, Mapping)
        for file, path, counted in zip(files, own, first, strict=True)
    )
    if ranks := comm.allreduce(int(is_unused)):
        warnings.warn(
            f"with comm, only rank 0's arrays and paths are read or filled, and those of {ranks} "
            "other ranks are not; give offset if each rank has a block, or the whole array on "
            "rank 0 and None on the others, or each rank its own file with comm=None",
            stacklevel=4,
        )


def _require_outside(trace: str, src: str) -> None:
    """In an input folder, a trace could replace a file, and its partial file would pass for one."""
    is_inside = Path(os.path.realpath(src)) in Path(os.path.realpath(trace)).parents
    if is_inside and not streams.is_stream(trace):
        raise UsageError(f"{TRACE(trace)} lies within the input {src}; choose another folder")


@contextlib.contextmanager
def _traced(executor: Executor, trace: Any, paths: list[str], writing: Writing) -> Iterator[None]:
    if trace is None:
        yield
        return
    path = path_of(TRACE, trace)
    # No two traces are alike, and the same command must succeed again once its job is finished.
    if writing.resume and writing.is_blocked_by(path):
        executor.timeline.notes.append(f"{path} exists, and only {FORCE} replaces it with a trace")
        yield
        return
    from sz3_split.execution.trace import write_trace

    # Opened first, so that a wrong path fails before the work and not after it.
    done = False
    try:
        with written_whole(path, paths, Writing(writing.force)) as file:
            yield
            done = True
            write_trace(file, executor.timeline, executor.workers_offered)
    except StorageError as error:
        if done:
            error.add_note("only the trace is lost: the job itself is done")
        raise
