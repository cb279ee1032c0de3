"""What a job needs of its input."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sz3_split import buffers
from sz3_split.arrays import Array, Bytes, DType, Shape, dtype_named
from sz3_split.choices import TYPE_NAMES
from sz3_split.errors import UsageError
from sz3_split.formats.meaning import Meaning
from sz3_split.plan import Box, Plan, Region, plan_blocks, usual_layers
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
        self.variables: Sequence[str] = ()
        """Of a skeleton: the paths of those that lie in it."""
        self.notes: list[str] = []
        """What the user should know of how the input was understood."""
        self.warnings: list[str] = []

    def __getstate__(self) -> dict[str, Any]:
        # Readers need none of the rest, which can be large.
        bare = dataclasses.replace(self.layout, prefix=b"", suffix=b"", dataset={})
        return self.__dict__ | {"layout": bare, "companions": (), "variables": ()}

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


def blocks_of(shape: Shape, chunk: Shape | None) -> Iterator[Box]:
    """A way through all values, in bounded memory and without reading a chunk twice."""
    plan = plan_blocks(shape, chunk) if chunk else usual_layers(shape)
    return map(plan.box, plan.tiles)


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


class CroppedSource(Source):
    """A region of another source, as an array of its own."""

    def __init__(self, inner: Source, region: Region) -> None:
        super().__init__(inner.name, dataclasses.replace(inner.layout, shape=region.shape))
        self._inner, self._region = inner, region
        self.portable, self.holds_gil, self.meaning = inner.portable, inner.holds_gil, inner.meaning
        self.chunk_shape = inner.chunk_shape

    def read_into(self, box: Box, out: Array) -> None:
        """A chunk at a time, since the box that it spans may be far larger."""
        origin, steps = self._region.box.start, self._region.steps
        start = tuple(at + n * step for at, n, step in zip(origin, box.start, steps, strict=True))
        span = Box(
            start, tuple((n - 1) * step + 1 for n, step in zip(box.shape, steps, strict=True))
        )
        wanted, pieces = Region(span, steps), Plan(self._inner.layout.shape, self.chunk_shape or ())
        for piece in map(pieces.box, wanted.tiles(pieces).tolist()):
            wanted.part(piece).of(out)[...] = self._inner.read(piece)[wanted.inside(piece)]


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
