"""The public functions. docs/python.md is their manual."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from sz3_split import choices
from sz3_split.errors import UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.member import Progress
from sz3_split.jobs import compress as compressing
from sz3_split.jobs import decompress as decompressing
from sz3_split.jobs import verify as verifying
from sz3_split.jobs.arguments import (
    check_choice,
    check_dataset,
    fill_values,
    is_path,
    make_hints,
    path_of,
)
from sz3_split.jobs.old_flags import OldFlags
from sz3_split.jobs.request import Request
from sz3_split.jobs.running import run
from sz3_split.results import Summary, Verification

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Path = str | os.PathLike[str]


def compress(
    src: Path | Any,
    dst: Path,
    *,
    error_bound: float | None = None,
    error_mode: str = "abs",
    logscale: bool = False,
    fill_value: float | Sequence[float] | None = None,
    allow_outliers: bool = False,
    compressor: str = "sz3",
    entropy: str = "none",
    mode: str = "layer",
    depth: int | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    byte_order: str | None = None,
    header_size: int = 0,
    dataset: str | None = None,
    verify: bool = False,
    resume: bool = False,
    device: str | None = None,
    threads: int = 1,
    comm: Intracomm | None = None,
    trace: Path | None = None,
    progress: Progress | None = None,
) -> Summary:
    """Compress a raw, .npy or HDF5 file, or an array, into the container `dst`.

    The keywords are the command line's options. `shape`, which only a raw file needs, is in NumPy's
    order, the reverse of `-d`. With `comm`, every rank calls this, and rank 0's arguments count.
    `progress` is called with the activity, the tiles done and their total.
    """

    def command(executor: Executor) -> Summary:
        fills = fill_values(fill_value)
        request = Request(
            error_bound,
            error_mode,
            compressor,
            mode,
            depth,
            logscale,
            entropy,
            fills,
            device,
            allow_outliers,
        )
        hints = make_hints(shape, dtype, byte_order, header_size, dataset)
        source, output = _path_or_array("src", src), path_of("dst", dst)
        trace_path = None if trace is None else path_of("--trace", trace)
        return compressing.compress(
            executor, source, output, request, hints, resume=resume, verify=verify, trace=trace_path
        )

    return run(
        command,
        [src, dst],
        threads=threads,
        comm=comm,
        progress=progress,
        resume=resume,
        trace=trace,
    )


def decompress(
    src: Path,
    dst: Path | Any | None = None,
    *,
    region: Sequence[slice] | None = None,
    salvage: bool = False,
    force: bool = False,
    resume: bool = False,
    device: str | None = None,
    threads: int = 1,
    comm: Intracomm | None = None,
    trace: Path | None = None,
    progress: Progress | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    header_size: int = 0,
    compressor: str | None = None,
    logscale: bool = False,
    mode: str | None = None,
    depth: int | None = None,
    error_bound: float | None = None,
) -> Any:
    """Decompress into the file or array `dst` and return a `Summary`, or return a new array.

    A file's extension picks raw, .npy or HDF5. `region` holds a slice for each axis. With `comm`,
    every rank calls this, rank 0's arguments count, and a new array is returned on rank 0 only.
    `force` replaces an HDF5 or NetCDF file even if it holds several arrays.
    The keywords from `shape` on describe a file of the C++ tool; ours describe themselves.
    """

    def command(executor: Executor) -> tuple[Summary, Any]:
        check_choice("--device", device or "cpu", choices.DEVICES)
        if compressor is not None:
            check_choice("--compressor", compressor, choices.COMPRESSORS)
        if resume and not is_path(dst):
            raise UsageError("resume needs a path for dst")
        hints = make_hints(shape, dtype, header_size=header_size)
        old_flags = OldFlags(hints, compressor, logscale, depth, error_bound, mode)
        options = decompressing.Options(region, salvage, resume, device, old_flags, force)
        return decompressing.decompress(
            executor, path_of("src", src), _path_or_array("dst", dst), options
        )

    summary, array = run(
        command,
        [src, dst],
        threads=threads,
        comm=comm,
        progress=progress,
        resume=resume,
        trace=trace,
        share=lambda outcome: (outcome[0], None),
    )
    if dst is not None:
        return summary
    # With no summary to hold them, these would otherwise go unseen.
    for warning in (*summary.warnings, *(f"lost the region {part}" for part in summary.lost)):
        warnings.warn(warning, stacklevel=2)
    return array


def verify(
    src: Path,
    original: Path | Any | None = None,
    *,
    dataset: str | None = None,
    threads: int = 1,
    comm: Intracomm | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Check every checksum of a container, and hold its values against a file or array if given.

    Damage raises `DamageError`. A broken bound does not raise: the result is then false.
    """

    def command(executor: Executor) -> Verification:
        check_dataset(dataset)
        source = _path_or_array("original", original)
        return verifying.verify(executor, path_of("src", src), source, dataset)

    return run(command, [src, original], threads=threads, comm=comm, progress=progress)


def _path_or_array(name: str, value: Any) -> Any:
    return path_of(name, value) if is_path(value) else value
