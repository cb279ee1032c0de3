"""Values that lie in a file as they lie in memory, after a header or between record markers."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sz3_split.arrays import Array, Bytes, as_bytes, dtype_named
from sz3_split.choices import TYPE_NAMES
from sz3_split.errors import UsageError
from sz3_split.formats import foreign, fortran
from sz3_split.formats.source import Source
from sz3_split.formats.target import Placement, Target
from sz3_split.options import DTYPE, HEADER_SIZE, SHAPE
from sz3_split.plan import Box
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import JoinedFile
from sz3_split.storage.places import Place
from sz3_split.storage.records import has_short_records, read_placed
from sz3_split.storage.runs import Extent, Runs

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer

LARGEST_PREFIX = 30 << 20


class RawSource(Source):
    file: InputFile
    place: Place

    def __init__(self, file: InputFile, layout: Layout, at: int | Place) -> None:
        super().__init__(file.name, layout)
        self.file = file
        base, scattered = (0, at) if isinstance(at, Place) else (at, None)
        self._placement = Placement(
            layout.shape, layout.file_dtype, base, layout.subrecord, place=scattered
        )
        self.place = scattered or Place.of(Runs.single(base, layout.nbytes))

    def read_into(self, box: Box, out: Array) -> None:
        if self._is_in_whole_records(box):
            (start,), _ = Runs.of_box(box, self.layout.shape, out.itemsize)
            read_placed(self.file.read, self.place, int(start), as_bytes(out))
        else:
            self.file.read_into(self._runs(box), as_bytes(out))
        if self.layout.big_endian:
            out.byteswap(inplace=True)

    def read_to_gpu(self, boxes: Sequence[Box], transfer: "FileTransfer") -> Bytes | None:
        is_scattered = isinstance(self.file, JoinedFile) or has_short_records(self.place)
        if self.layout.big_endian or is_scattered:
            return None
        data: Bytes = transfer.read(self.file, Runs.joined(list(map(self._runs, boxes))))
        return data

    def _is_in_whole_records(self, box: Box) -> bool:
        return has_short_records(self.place) and box.shape[1:] == self.layout.shape[1:]

    def _runs(self, box: Box) -> Runs:
        return self._placement.runs(box)


def open_raw(file: InputFile, layout: Layout, header_size: int, order_known: bool) -> RawSource:
    if header_size > LARGEST_PREFIX:
        raise UsageError(f"{HEADER_SIZE} is {header_size}, and the limit is {LARGEST_PREFIX}")
    layout = dataclasses.replace(layout, prefix=file.read(0, header_size).tobytes())
    format = foreign.format_of_file(file)
    if header_size + layout.nbytes == file.size:
        source = RawSource(file, layout, header_size)
        if format and header_size:
            source.warnings.append(
                f"{file.name} is a {format} file, and all after its first {header_size} bytes is "
                "taken for values; if anything else lies there, the restored file will be broken"
            )
        return source
    record = fortran.find_record(file, layout)
    if record is None:
        raise UsageError(
            foreign.advice(file.name, format) if format else _misfit(file, layout, header_size)
        )
    if order_known:
        record = dataclasses.replace(record, big_endian=layout.big_endian)
    source = RawSource(file, record, len(record.prefix))
    order = "big" if record.big_endian else "little"
    source.notes.append(f"{file.name} is one Fortran record of {order}-endian values")
    return source


def _misfit(file: InputFile, layout: Layout, header_size: int) -> str:
    header = f" after a header of {header_size}" if header_size else ""
    return (
        f"{file.name} has {file.size} bytes, but {SHAPE(layout.shape)} of {layout.dtype}"
        f"{header} needs {header_size + layout.nbytes}; {_likely_cause(file, layout, header_size)}"
    )


def _likely_cause(file: InputFile, layout: Layout, header_size: int) -> str:
    size, count = file.size - header_size, math.prod(layout.shape)
    if fitting := [name for name in TYPE_NAMES if dtype_named(name).itemsize * count == size]:
        return f"its size fits {' or '.join(map(DTYPE, fitting))}"
    if file.size == layout.nbytes:
        return f"its size fits without {HEADER_SIZE}"
    causes = []
    planes, ragged = divmod(size, layout.nbytes // layout.shape[0])
    if planes > 0 and not ragged:
        causes.append(SHAPE((planes, *layout.shape[1:])))
    if 0 < file.size - layout.nbytes <= min(layout.nbytes // 2, LARGEST_PREFIX):
        causes.append(f"a header, with {HEADER_SIZE(file.size - layout.nbytes)}")
    if causes:
        return f"its size fits {' or '.join(causes)}"
    advice = f"check {SHAPE} and {DTYPE}"
    return f"{advice}, and that the file is whole" if size < layout.nbytes else advice


def raw_target(layout: Layout) -> Target:
    size = fortran.file_size(layout)
    parts = [(0, layout.prefix), *fortran.inner_markers(layout)]
    parts.append((size - len(layout.suffix), layout.suffix))
    placement = Placement(layout.shape, layout.file_dtype, len(layout.prefix), layout.subrecord)
    return Target("raw", [placement], [Extent.at(at, as_bytes(data)) for at, data in parts], size)
