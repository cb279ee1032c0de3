"""What a job needs of its input."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sz3_split import buffers
from sz3_split.arrays import Array, Bytes, DType, Shape, dtype_named
from sz3_split.choices import TYPE_NAMES
from sz3_split.errors import UsageError
from sz3_split.formats.meaning import Meaning
from sz3_split.plan import Box
from sz3_split.settings import MOST_AXES, Layout
from sz3_split.storage.files import InputFile
from sz3_split.storage.places import Place

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


class Source(ABC):
    """Goes to every process of a job, where several threads may read it at once."""

    file: InputFile | None = None
    is_described_by_user = False
    portable = True
    """Whether a pickled copy can be read."""
    holds_gil = False
    has_views = False
    """Whether its values lie in this process's memory, as the core reads them."""
    card: int | None = None
    """The GPU that holds it."""
    chunk_shape: Shape | None = None
    """The blocks that are read whole, whatever part of them is wanted."""
    place: Place | None = None
    """Where the values lie in `file`, if they lie there as they are."""

    def __init__(self, name: str, layout: Layout) -> None:
        self.name = name
        self.layout = layout
        self.linked_paths: list[str] = []
        """Files beside `file` that hold its values."""
        self.meaning = Meaning(layout.dtype, layout.dtype)
        self.companions: Sequence[Source] = ()
        """Its coordinates and their bounds."""
        self.notes: list[str] = []
        """What the user should know of how the input was understood."""
        self.warnings: list[str] = []

    def __getstate__(self) -> dict[str, Any]:
        # Readers need none of the rest, which can be large.
        bare = dataclasses.replace(self.layout, prefix=b"", suffix=b"", dataset={})
        return self.__dict__ | {"layout": bare, "companions": ()}

    @property
    def paths(self) -> list[str]:
        return [*self.file.paths, *self.linked_paths] if self.file else self.linked_paths

    @abstractmethod
    def read_into(self, box: Box, out: Array) -> None:
        """`out` is dense, and has the box's shape and the layout's type."""

    def read(self, box: Box) -> Array:
        out = buffers.empty(box.shape, self.layout.dtype)
        self.read_into(box, out)
        return out

    def view(self, box: Box) -> Array:
        """Like `read`, but without a copy if it `has_views`."""
        return self.read(box)

    def read_to_gpu(self, boxes: Sequence[Box], transfer: "FileTransfer") -> Bytes | None:
        """The boxes' bytes, one after another, if there is a quicker way than `read` and a copy."""
        return None

    def check_unchanged(self) -> None:
        if self.file:
            self.file.check_unchanged()


class TransposedSource(Source):
    def __init__(self, inner: Source) -> None:
        layout = inner.layout
        flipped = {"shape": layout.shape[::-1], "transposed": not layout.transposed}
        super().__init__(inner.name, dataclasses.replace(layout, **flipped))  # type: ignore[arg-type]
        self._inner = inner
        self.file, self.portable, self.holds_gil = inner.file, inner.portable, inner.holds_gil
        self.meaning, self.linked_paths = inner.meaning, inner.linked_paths
        self.chunk_shape = inner.chunk_shape and inner.chunk_shape[::-1]

    def read_into(self, box: Box, out: Array) -> None:
        out[...] = self._inner.read(box.transposed()).T


def layout_of(name: str, shape: Shape, dtype: DType) -> Layout:
    """Refuses a shape or type that we cannot compress."""
    if dtype.name not in TYPE_NAMES:
        raise UsageError(f"{name} holds {dtype}; the types that work are {', '.join(TYPE_NAMES)}")
    if len(shape) > MOST_AXES or min(shape, default=0) < 0:
        raise UsageError(f"{name} has the shape {shape}; it may have up to {MOST_AXES} axes")
    shape = tuple(map(int, shape))
    return Layout(shape, dtype_named(dtype.name), big_endian=dtype.byteorder == ">")


def dimensions(shape: Shape) -> str:
    """A shape as `-d` takes it."""
    return " ".join(map(str, reversed(shape))) or "one value"
