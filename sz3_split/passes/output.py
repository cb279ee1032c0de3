"""The output of `decompress`: a file in the format that its name asks for, or an array."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sz3_split.arrays import as_bytes
from sz3_split.errors import UsageError
from sz3_split.formats import foreign
from sz3_split.formats.attributes import meaning_of
from sz3_split.formats.detection import misnamed_raw_file
from sz3_split.formats.memory import writable_view
from sz3_split.formats.source import Source, blocks_of
from sz3_split.formats.table import OTHER, Volumes, format_asked_by
from sz3_split.formats.target import Placement, Target
from sz3_split.gpu.card import Card, card_holding
from sz3_split.report import Report
from sz3_split.settings import Layout
from sz3_split.storage.destination import Destination, Writing, opened_destination
from sz3_split.storage.files import InputFile, OutputBuffer, Sink


@dataclass
class Output:
    target: Target
    sink: Sink
    destination: Destination | None = None
    array: Any = None
    card: int | None = None
    """The GPU that holds the array."""

    def copy(self, sources: Sequence[Source]) -> None:
        """Writes these as the target's last volumes, from this process alone."""
        for source, placement in zip(sources[::-1], self.target.placements[::-1], strict=False):
            for box in blocks_of(source.layout.shape, source.chunk_shape):
                self.sink.write(placement.extent(box, source.read(box)))
        if sources:
            self.sink.finish()


@contextmanager
def opened_output(
    dst: Any,
    source: InputFile,
    volumes: Volumes,
    identity: dict[str, Any],
    writing: Writing,
    report: Report,
    *,
    resumable: bool = False,
    writers: int = 1,
) -> Iterator[Output]:
    """A file gets its name when the block ends without an exception. Only HDF5 takes several
    volumes, each with its fill values."""
    layout = volumes[0][0]
    if not isinstance(dst, str):
        yield _array_output(dst, layout)
        return
    format = format_asked_by(dst)
    target = format.target(volumes, foreign.extension_of(dst))
    report.note(*target.notes)
    if layout.prefix and format is not OTHER:
        report.note(f"{target.format} has no place for the {len(layout.prefix)} header bytes")
    if layout.transposed and format is OTHER:
        report.note("the values are in Fortran order, as in the original")
    if layout.dataset.get("attributes") and not format.has_variables:
        report.note(f"{target.format} has no place for the dataset's attributes; .h5 has")
    if (meaning := meaning_of(layout)).is_packed and not format.has_variables:
        report.note(
            f"the values are packed: multiply by {meaning.scale!r}, and add {meaning.offset!r}"
        )
    if format is OTHER:
        report.warn(*misnamed_raw_file(dst, layout))
    with opened_destination(
        dst, [source.origin], writing, report, resumable=resumable
    ) as destination:
        destination.require_own(lambda file: file.size == target.size)
        destination.begin(identity | {"output's format": target.format})
        destination.set_size(target.size)
        yield Output(target, destination.sink(durable=False, writers=writers), destination)
        destination.commit(target.size, durable=False)


def _array_output(array: Any, layout: Layout) -> Output:
    shape, dtype, card = layout.array_shape, layout.dtype, card_holding(array)
    if array is None:
        array = np.empty(shape, dtype, order="F" if layout.transposed else "C")
    array = writable_view(array)
    if (array.shape, array.dtype) != (shape, dtype):
        raise UsageError(f"dst is {array.shape} of {array.dtype}; it must be {shape} of {dtype}")
    in_c_order = array.flags.c_contiguous
    if not (in_c_order or array.flags.f_contiguous):
        raise UsageError("dst must be contiguous")

    volume = array.T if layout.transposed else array
    sink: Sink
    if card is None:
        sink = OutputBuffer(as_bytes(array if in_c_order else array.T), volume)
    else:
        from sz3_split.gpu.streaming import GpuBuffer

        sink = GpuBuffer(array, Card(card))
    placement = Placement(layout.shape, dtype, 0, transposes=layout.transposed == in_c_order)
    return Output(Target("an array", [placement], [], layout.nbytes), sink, array=array, card=card)
