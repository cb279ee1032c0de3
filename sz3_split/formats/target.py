"""Where the values of a decompressed volume go in its file, whatever the file's format."""

from typing import NamedTuple, Protocol

import numpy as np

from sz3_split.arrays import Array, DType, Shape, as_bytes, on_gpu, to_host
from sz3_split.plan import Box
from sz3_split.storage.places import Place
from sz3_split.storage.runs import Extent, Runs

# The marker that closes one Fortran subrecord, and the one that opens the next.
SUBRECORD_GAP = 8


class Placing(Protocol):
    """Says where the boxes of a volume go in a file."""

    @property
    def shape(self) -> Shape: ...

    def runs(self, box: Box) -> Runs: ...

    def extent(self, box: Box, values: Array) -> Extent: ...


class Placement(NamedTuple):
    """A C-ordered volume within a file."""

    shape: Shape
    file_dtype: DType
    base: int
    subrecord: int = 0
    transposes: bool = False
    """The file holds the volume's transpose."""
    place: Place | None = None
    """Where the bytes go, if other things lie among them."""

    def runs(self, box: Box) -> Runs:
        shape = self.shape
        if self.transposes:
            box, shape = box.transposed(), shape[::-1]
        offsets, lengths = runs = Runs.of_box(box, shape, self.file_dtype.itemsize)
        if self.subrecord:
            offsets, lengths = runs.cut(self.subrecord)
            offsets += offsets // self.subrecord * SUBRECORD_GAP
        runs = Runs(offsets + self.base, lengths)
        return self.place.locate(runs) if self.place else runs

    def extent(self, box: Box, values: Array) -> Extent:
        if on_gpu(values) and not self.transposes and values.dtype == self.file_dtype:
            return Extent(
                self.runs(box), as_bytes(values if values.flags.c_contiguous else values.copy())
            )
        values = to_host(values)
        dense = np.ascontiguousarray(values.T if self.transposes else values, self.file_dtype)
        return Extent(self.runs(box), as_bytes(dense))


class Target(NamedTuple):
    format: str
    placements: list[Placing]
    """One for each volume."""
    framing: list[Extent]
    """All that the file holds beside the values."""
    size: int
    notes: tuple[str, ...] = ()
    """What the format has no place for."""
