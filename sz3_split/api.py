"""The public functions. docs/python.md is their manual."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO

from numpy.typing import DTypeLike

from sz3_split.choices import ENDING
from sz3_split.commands import compress as compressing
from sz3_split.commands import decompress as decompressing
from sz3_split.commands import folders
from sz3_split.commands import verify as verifying
from sz3_split.commands.counterparts import (
    are_counterparts,
    compress_counterpart,
    decompress_counterpart,
)
from sz3_split.commands.running import is_in_situ, run
from sz3_split.container.header import MAGIC
from sz3_split.errors import UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.member import Progress
from sz3_split.options import COMPRESSOR, DATASET, DEVICE, OF_CODING, OF_INPUTS, TRACE
from sz3_split.passes.summary import nothing_done
from sz3_split.requests.arguments import (
    checked,
    container_of,
    is_path,
    make_hints,
    path_of,
)
from sz3_split.requests.inputs import opened_collection
from sz3_split.requests.mappings import Labels, require_no_labels
from sz3_split.requests.old_flags import OldFlags
from sz3_split.requests.rules import Rules
from sz3_split.results import Summary, Verification
from sz3_split.storage.destination import Writing, refuse_overwriting
from sz3_split.storage.paths import is_tree
from sz3_split.storage.streams import is_stream, opened_input

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Path = str | os.PathLike[str]
Offset = Sequence[int] | str | Mapping[str, Sequence[int] | str]


def compress(
    src: Path | Any,
    dst: Path,
    *,
    error_bound: float | str | None = None,
    ratio: float | None = None,
    size: int | str | None = None,
    error_mode: str = "abs",
    logscale: bool = False,
    fill_value: float | Sequence[float] | None = None,
    keep_value: float | Sequence[float] | None = None,
    allow_outliers: bool = False,
    compressor: str | None = None,
    effort: str = "default",
    entropy: str = "none",
    mode: str = "layer",
    depth: int | None = None,
    tile: Sequence[int] | None = None,
    shape: Any = None,
    dtype: DTypeLike | None = None,
    byte_order: str | None = None,
    header_size: int = 0,
    dataset: str | None = None,
    variables: Mapping[str, Mapping[str, Any]] | None = None,
    dims: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    attrs: Mapping[str, Any] | None = None,
    offset: Offset | None = None,
    verify: bool = False,
    force: bool | None = None,
    resume: bool = False,
    device: str | None = None,
    threads: int = 1,
    comm: Intracomm | None = None,
    trace: Path | None = None,
    progress: Progress | None = None,
) -> Summary:
    """Compress a file, a folder, a Zarr store, an array, a mapping or a Dataset into `dst`.

    The keywords are the command line's options. `shape`, which a raw file needs, is in NumPy's
    order, the reverse of `-d`. `variables` stores a whole file: it maps patterns to keywords.
    `dims` names the axes of a mapping's arrays, and `attrs` gives them attributes.
    With `comm`, every rank calls this, and rank 0's arguments count. With `offset` too, each rank
    gives its own block, which starts there in an array of `shape`. With `offset="auto"`, the blocks
    follow each other along the first axis, in the order of the ranks.
    `progress` is called with the activity, the tiles done and their total.
    By default an earlier container is replaced, and no other file. `force=True` replaces any file,
    and `force=False` none.
    """
    given = dict(locals())
    coding = {option.name: given[option.name] for option in OF_CODING}
    described = {option.name: given[option.name] for option in OF_INPUTS}
    writing = Writing(bool(force), bool(resume), own_magic=MAGIC if force is None else b"")
    labels = Labels(dims, attrs)

    if is_in_situ(comm, offset):
        from sz3_split.commands import insitu_compress as in_situ
        from sz3_split.passes.insitu.mpi import joined

        def make_call() -> in_situ.Call:
            _refuse_with_offset(threads, trace=trace, **described | {"shape": None})
            output, rules = path_of("dst", dst), Rules.of(variables, **coding)
            return in_situ.Call(src, output, rules, shape, offset, labels, verify, writing)

        with joined(comm, progress) as ranks:
            return in_situ.compress(ranks, make_call)

    def command(executor: Executor) -> Summary:
        rules, hints = Rules.of(variables, **coding), make_hints(**described)
        source, output = _path_or_array("src", src), path_of("dst", dst)
        # A folder that goes into one container is a stack of frames.
        if is_tree(source) and (os.path.isdir(output) or not output.endswith(ENDING)):
            hints.require_none()
            require_no_labels(labels, "src is a path")
            return folders.compress_tree(executor, source, output, rules, writing, verify=verify)
        with opened_collection(source, rules, hints, labels) as collection:
            if trace is not None:
                refuse_overwriting(path_of(TRACE, trace), collection.paths)
            if are_counterparts(source, output) and not is_tree(source):
                summary = compress_counterpart(executor, collection, output, writing, verify=verify)
                return summary or nothing_done(executor, collection.raw_bytes, output)
            resumable = resume or (isinstance(source, str) and not is_stream(source))
            return compressing.compress(
                executor, collection, output, writing, verify=verify, resumable=resumable
            )

    return run(
        command,
        [src, dst],
        threads=threads,
        comm=comm,
        progress=progress,
        resume=resume,
        force=bool(force),
        trace=trace,
    )


def repack(
    src: Path,
    dst: Path,
    *,
    variables: Mapping[str, Mapping[str, Any]] | None = None,
    verify: bool = False,
    force: bool = False,
    resume: bool = False,
    device: str | None = None,
    threads: int = 1,
    comm: Intracomm | None = None,
    trace: Path | None = None,
    progress: Progress | None = None,
    **coding: Any,
) -> Summary:
    """Copy an HDF5 or NetCDF file, a Zarr store or a folder, with our codec on some variables.

    The keywords are those of `compress`, and `coding` takes all that a rule in `variables` does,
    such as `error_bound`. `tile` is the chunks' shape.
    A file that exists is replaced only with `force`.
    """
    from sz3_split.commands.repack import Options, Repacking
    from sz3_split.commands.repack_folders import repack_tree

    def command(executor: Executor) -> Summary:
        rules = Rules.of(variables, **coding, device=device)
        rules.require_bound("repack")
        options = Options(rules, Writing(bool(force), bool(resume)), verify)
        source, output = path_of("src", src), path_of("dst", dst)
        if is_tree(source):
            return repack_tree(executor, source, output, options)
        with opened_input(source) as file:
            return Repacking(file, options).run(executor, output, resumable=not is_stream(source))

    files = [src, dst]
    return run(
        command,
        files,
        threads=threads,
        comm=comm,
        progress=progress,
        resume=resume,
        force=force,
        trace=trace,
    )


def decompress(
    src: Path | BinaryIO,
    dst: Path | Any | None = None,
    *,
    dataset: str | None = None,
    offset: Offset | None = None,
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

    `src` is a path, a URL or a file object.
    A whole file returns as it was. Otherwise a file's extension picks raw, .npy, HDF5 or Zarr.
    `dataset`, or a mapping as `dst`, picks among several arrays. `region` holds a slice an axis.
    With `comm`, every rank calls this, rank 0's arguments count, and a new array is returned on
    rank 0 only. With `offset` too, each rank gets the block that starts there in its own `dst`.
    A file that exists is replaced only with `force`.
    The keywords from `shape` on describe a file of the C++ tool; ours describe themselves.
    """

    if is_in_situ(comm, offset):
        from sz3_split.commands import insitu_reading as in_situ
        from sz3_split.passes.insitu.mpi import joined

        def make_call() -> in_situ.Call:
            _refuse_with_offset(threads, trace=trace, region=region, resume=resume)
            _check_device_and_dataset(device, dataset)
            return in_situ.Call(path_of("src", src), dst, dataset, offset, salvage, device)

        with joined(comm, progress) as ranks:
            return in_situ.decompress(ranks, make_call)

    def command(executor: Executor) -> tuple[Summary, Any]:
        _check_device_and_dataset(device, dataset)
        if resume and not is_path(dst):
            raise UsageError("resume needs a path for dst")
        hints = make_hints(shape, dtype, header_size=header_size)
        old_flags = OldFlags(
            hints, checked(COMPRESSOR, compressor), logscale, depth, error_bound, mode
        )
        writing = Writing(bool(force), bool(resume))
        options = decompressing.Options(region, salvage, writing, device, old_flags, dataset)
        source, output = container_of("src", src), _path_or_array("dst", dst)
        if is_tree(source):
            return folders.decompress_tree(executor, source, output, options), None
        if are_counterparts(output, source):
            return decompress_counterpart(executor, source, output, options), None
        return decompressing.decompress(executor, source, output, options)

    summary, array = run(
        command,
        [src, dst],
        threads=threads,
        comm=comm,
        progress=progress,
        resume=resume,
        force=bool(force),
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
    src: Path | BinaryIO,
    original: Path | Any | None = None,
    *,
    dataset: str | None = None,
    offset: Offset | None = None,
    device: str | None = None,
    threads: int = 1,
    comm: Intracomm | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Check every checksum of a container, and hold its values against a file or array if given.

    `src` is a path, a URL or a file object. With an original, it may be a repacked file.
    Damage raises `DamageError`. A broken bound does not raise: the result is then false.
    With `comm` and `offset`, `original` is this rank's block, as in `compress`.
    """

    if is_in_situ(comm, offset):
        from sz3_split.commands import insitu_reading as in_situ
        from sz3_split.passes.insitu.mpi import joined

        def make_call() -> in_situ.Call:
            _refuse_with_offset(threads)
            _check_device_and_dataset(device, dataset)
            return in_situ.Call(path_of("src", src), original, dataset, offset, device=device)

        with joined(comm, progress) as ranks:
            return in_situ.verify(ranks, make_call)

    def command(executor: Executor) -> Verification:
        _check_device_and_dataset(device, dataset)
        container, source = container_of("src", src), _path_or_array("original", original)
        check = folders.verify_tree if is_tree(container) else verifying.verify
        return check(executor, container, source, dataset, device)

    return run(command, [src, original], threads=threads, comm=comm, progress=progress)


def _check_device_and_dataset(device: str | None, dataset: str | None) -> None:
    checked(DEVICE, device)
    checked(DATASET, dataset)


def _refuse_with_offset(threads: int, **keywords: Any) -> None:
    for name, value in (keywords | {"threads": threads != 1}).items():
        # NumPy's float64 type compares equal to None.
        if value is not None and value != 0:
            raise UsageError(f"{name} does not go with offset; leave it out")


def _path_or_array(name: str, value: Any) -> Any:
    return path_of(name, value) if is_path(value) else value
