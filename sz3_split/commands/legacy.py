"""Decompresses a file of the C++ tool, which needs the flags that it was written with."""

import copy
import dataclasses
import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from sz3_split.arrays import Array, Bytes, DType
from sz3_split.codec_table import NEWEST
from sz3_split.container.reader import not_a_container
from sz3_split.container.volume import Volume
from sz3_split.core.binding.parts import exp
from sz3_split.errors import DamageError, Error, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Job, Ledger, Result
from sz3_split.formats.raw import LARGEST_PREFIX
from sz3_split.formats.source import layout_of
from sz3_split.legacy import chunks
from sz3_split.legacy.chunks import Chunk
from sz3_split.legacy.isolation import Decoder
from sz3_split.options import DEPTH, DTYPE, RESUME, SHAPE
from sz3_split.passes.output import Output, opened_output
from sz3_split.passes.summary import summarize
from sz3_split.plan import Plan
from sz3_split.report import Report
from sz3_split.requests.old_flags import OldFlags
from sz3_split.results import Summary
from sz3_split.settings import Settings
from sz3_split.storage.destination import Writing
from sz3_split.storage.files import InputFile

_UNCHECKED = (
    "an old file records no type, log scale or checksum, and under MPI its layers could be written "
    "out of order: check the result"
)
_ZFP_LOSS = "the C++ tool dropped the last 8 bytes of each ZFP chunk, so its last blocks are wrong"


class _LegacyJob(Job[Chunk]):
    _decoder: Decoder

    def __init__(self, file: InputFile, settings: Settings, output: Output) -> None:
        self._file, self._settings = file, settings
        self.sink, self._placement = output.sink, output.target.placements[0]

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        own = copy.copy(self)
        with Decoder() as own._decoder:
            yield own

    def tile_of(self, item: Chunk) -> int:
        return item.number

    def read(self, items: Sequence[Chunk]) -> Bytes:
        return self._file.read(items[0].offset, items[0].size)

    def compute(self, items: Sequence[Chunk], data: Bytes) -> Result:
        (chunk,), settings = items, self._settings
        integer_logs = settings.logscale and settings.dtype.kind != "f"
        stored_type = np.dtype(np.float32) if integer_logs else settings.dtype
        try:
            values = self._decoder.decode(
                settings.compressor, data.tobytes(), chunk.box.shape, stored_type
            )
        except DamageError as error:
            raise DamageError(
                f"cannot decode chunk {chunk.number} of {self._file.name}: {error}; either the "
                f"file is damaged, or it was compressed with other flags, such as {DTYPE}"
            ) from None
        if settings.logscale:
            values = _undo_logarithms(values, settings.dtype)
        return Result([], self._placement.extent(chunk.box, values))


def _undo_logarithms(logarithms: Array, dtype: DType) -> Array:
    limits = np.finfo(logarithms.dtype)
    values = exp(logarithms).clip(limits.smallest_subnormal, limits.max).astype(logarithms.dtype)
    values[logarithms == -np.inf] = 0
    if dtype.kind == "f":
        # What the tool made of Inf and of negative values.
        return np.where(logarithms < np.inf, values, logarithms)
    largest = np.nextafter(np.iinfo(dtype).max + 1.0, 0)
    whole: Array = np.minimum(values, largest, dtype=np.float64).astype(dtype)
    return whole


def decompress_legacy(
    executor: Executor, file: InputFile, dst: Any, flags: OldFlags, writing: Writing
) -> tuple[Summary, Any]:
    hints, compressor = flags.hints, flags.compressor or "sz3"
    if hints.shape is None:
        raise not_a_container(
            file,
            f"if the C++ tool wrote it, give the flags that it was compressed with, "
            f"{SHAPE} among them",
        )
    if compressor not in ("sz3", "zfp") or hints.header_size > LARGEST_PREFIX:
        raise UsageError(f"{file.name} is not ours, and the C++ tool cannot have written it so")
    dtype = np.dtype(np.float32) if hints.dtype is None else hints.dtype
    layout = layout_of(file.name, hints.shape, dtype)
    layout = dataclasses.replace(layout, prefix=file.read(0, hints.header_size).tobytes())

    streams, report = chunks.find_streams(file, hints.header_size), Report()
    report.warn(_UNCHECKED)
    if compressor == "zfp":
        planes = chunks.planes_by_depth(len(streams), flags.depth, layout.shape, file.name)
        report.warn(_ZFP_LOSS)
    else:
        configs = chunks.read_sz3_configs(file, streams)
        planes = chunks.planes_by_count([each.count for each in configs], layout.shape, file.name)
    if not importlib.util.find_spec("hdf5plugin"):
        raise Error(
            f"{file.name} is a file of the C++ tool, which needs the extra legacy: "
            'pip install "sz3_split[legacy]"'
        )

    if writing.resume:
        report.warn(f"{RESUME} keeps no work on a file of the C++ tool, and always starts again")
    if flags.depth and len(planes) > 1 and flags.depth != planes[0]:
        report.warn(f"{DEPTH} is {flags.depth}, but {file.name} has layers of {planes[0]}")

    settings = Settings(dtype, NEWEST[compressor], flags.logscale, bound=0.0)
    items = chunks.place(streams, planes, layout.shape)
    identity = {"input": "a file of the C++ tool"}
    with opened_output(dst, file, [(layout, ())], identity, writing, report) as output:
        job = _LegacyJob(file, settings, output)
        executor.run(job, Ledger("decompressing", items, opening=output.target.framing))
        file.check_unchanged()
    summary = summarize(
        executor,
        report,
        Volume(layout, settings, Plan(layout.shape, items[0].box.shape)),
        (),
        error_bound=None,
        tiles=len(items),
        raw_bytes=output.target.size,
        compressed_bytes=file.size,
    )
    return summary, output.array
