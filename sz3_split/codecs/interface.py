"""What the tile pipeline expects of a codec."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from sz3_split.arrays import Array, Bytes, DType, Flags, Shape

# Integers reach a codec as int32 or int64, from 0 up to these, which its floats hold exactly.
LARGEST_INT32 = 1 << 21
LARGEST_INT64 = 1 << 49


class Field(NamedTuple):
    """A tile as a codec sees it: dense float32, float64, int32 or int64, finite outside holes."""

    values: Array
    bound: float
    """Whole for integers. At 0, floats keep their bits."""
    holes: Flags | None = None
    """Values that do not matter. Only given to a codec that `takes_holes`."""


class Stream(NamedTuple):
    """A codec's bytes, and the field that they stand for."""

    data: Bytes
    shape: Shape
    dtype: DType


class Codec(ABC):
    """Works on batches, because a GPU needs several tiles to be busy."""

    takes_holes = False
    prefers_float32 = False

    @abstractmethod
    def encode(self, fields: Sequence[Field]) -> list[Bytes]: ...

    @abstractmethod
    def decode(self, streams: Sequence[Stream]) -> list[Array]: ...

    @abstractmethod
    def keeps_bound(self, field: Field, magnitude: float) -> bool:
        """Whether it needs no guard for a field whose values reach `magnitude`."""
