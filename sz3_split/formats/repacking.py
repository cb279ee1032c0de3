"""What `repack` needs of a format: the original to copy, and the arrays that get our codec."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from sz3_split.arrays import Array, Bytes, Shape
from sz3_split.formats.inventory import Inventory
from sz3_split.formats.source import Source
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile

# What the user asked for, and the bounds that came of it.
MODE, BOUND, KEEP_VALUES, FILL_VALUES = ASKED = tuple(
    f"sz3_split_{name}" for name in ("error_mode", "error_bound", "keep_values", "fill_values")
)
ABSOLUTE_BOUND, LOGARITHMIC_BOUND = "sz3_split_absolute_bound", "sz3_split_logarithmic_bound"
# What lies beyond this has been appended since, and has not yet spent its bound.
LOSSY_SHAPE = "sz3_split_lossy_shape"
ATTRIBUTES = (*ASKED, ABSOLUTE_BOUND, LOGARITHMIC_BOUND, LOSSY_SHAPE)

# With fewer values, a chunk's overhead would be much of its size.
_SMALLEST_CHUNK = 1024


class Earlier(NamedTuple):
    """What `repack` has done to a dataset before. It never touches those chunks again."""

    file: str
    chunk_shape: Shape
    extent: Shape
    attributes: dict[str, Any]

    def covers(self, corner: Shape) -> bool:
        return all(at < end for at, end in zip(corner, self.extent, strict=True))


class Dataspace(NamedTuple):
    shape: Shape
    grows: Sequence[bool] = ()
    """Whether each axis can be extended."""
    has_our_filter: bool = False
    earlier: Earlier | None = None
    chunk_shape: Shape | None = None
    """The one to keep, unless the user asks for another."""

    @property
    def step(self) -> Shape:
        """What chunks are cut from. It is one deep where the array grows, as an append is."""
        pairs = zip(self.shape, self.grows, strict=True)
        step = tuple(1 if grows else max(n, 1) for n, grows in pairs)
        return step if math.prod(step) >= _SMALLEST_CHUNK else self.shape


@dataclass(frozen=True)
class Filtered(ABC):
    """An array whose chunks are frames. It travels to the workers."""

    HOW_TO_READ: ClassVar[str]

    path: str
    chunk_shape: Shape
    attributes: Mapping[str, Any]
    """They record the bound. Exact values have none."""
    earlier: Earlier | None = None

    @classmethod
    @abstractmethod
    def all_in(cls, path: str) -> dict[str, Self]:
        """Those of a file, by their paths. Each attribute is a list."""

    @classmethod
    @abstractmethod
    def sources_in(cls, written: InputFile, paths: Iterable[str]) -> list[Source]:
        """They read as any user's program would."""

    @abstractmethod
    def insert(self, path: str, chunks: Iterable[tuple[Shape, Bytes]]) -> None:
        """Each comes with its corner."""

    @abstractmethod
    def frame_at(self, source: Source, corner: Shape) -> bytes:
        """From what `sources_in` gave. It is empty for a chunk that is not stored."""

    @abstractmethod
    def stored_bytes(self, path: str) -> int: ...

    def as_stored(self, chunk: Array) -> Array | None:
        """What the frame of these values must hold. None if the chunk need not be stored."""
        return chunk


AnyFiltered = TypeVar("AnyFiltered", bound=Filtered)


class Original(ABC, Generic[AnyFiltered]):
    """A file that `repack` copies."""

    filtered_type: type[AnyFiltered]
    keeps_format = True

    def __init__(self, file: InputFile) -> None:
        self.file = file

    @abstractmethod
    def opened_inventory(self) -> AbstractContextManager[Inventory]: ...

    def stored_path(self, layout: Layout) -> str:
        """Of a variable in the output."""
        return layout.stored_path

    @abstractmethod
    def dataspaces(self, paths: list[str]) -> list[Dataspace]: ...

    def inherited(self) -> dict[str, AnyFiltered]:
        """Its own arrays that have our codec."""
        return self.filtered_type.all_in(self.file.path) if self.keeps_format else {}

    def filtered(
        self, path: str, chunk_shape: Shape, attributes: Mapping[str, Any], earlier: Earlier | None
    ) -> AnyFiltered:
        return self.filtered_type(path, chunk_shape, attributes, earlier)

    @abstractmethod
    def write(self, path: str, filtered: list[AnyFiltered]) -> None:
        """A new file with all but the chunks of these."""

    @abstractmethod
    def difference(self, path: str, filtered: list[AnyFiltered]) -> str | None:
        """The first thing that differs in that file, beside the values of these."""
