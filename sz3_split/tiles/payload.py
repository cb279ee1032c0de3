"""The parts of a coded tile, and their bytes. docs/format.md specifies them."""

import enum
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import NO_BYTES, Array, Bytes, DType, Flags, Shape, as_bytes, join, to_host
from sz3_split.codecs.interface import Stream
from sz3_split.container.records import largest_payload
from sz3_split.errors import DamageError
from sz3_split.tiles import narrowing
from sz3_split.tiles.integers import IntegerRange
from sz3_split.tiles.log import undo_logarithms
from sz3_split.tiles.sections import SectionReader, number
from sz3_split.tiles.sparse import ExactValues, read_bitmap, write_bitmap


class Kind(enum.IntEnum):
    """What the body holds."""

    PLAIN = 0
    """The codec's stream of the floats themselves."""
    INTEGERS = 1
    LOG32 = 2
    LOG64 = 3
    CONSTANT = 4
    LOSSLESS = 5
    NARROWED = 6

    @property
    def uses_codec(self) -> bool:
        return self not in (Kind.CONSTANT, Kind.LOSSLESS)


_KIND_BITS = 0x07
_MASK, _SIGNS, _PATCHES, _ENTROPY, _LIMITS = 0x08, 0x10, 0x20, 0x40, 0x80
_KINDS = tuple(Kind)
_WORK_TYPES: dict[Kind, DType] = {
    Kind.LOG32: np.dtype(np.float32),
    Kind.LOG64: np.dtype(np.float64),
    Kind.NARROWED: np.dtype(np.float32),
}


class Coded(NamedTuple):
    """A payload's bytes, in two parts so that the body is copied only into its record."""

    front: Bytes
    body: Bytes

    @property
    def size(self) -> int:
        return self.front.size + self.body.size

    def packed_as(self, body: Bytes) -> "Coded":
        """With the body that the entropy stage has made of this one."""
        front = np.concatenate([self.front, number(self.body.size)])
        front[0] |= _ENTROPY
        return Coded(front, body)


@dataclass
class Payload:
    shape: Shape
    dtype: DType
    kind: Kind
    body: Bytes = field(default_factory=lambda: NO_BYTES)
    integer_range: IntegerRange | None = None
    offset: float | None = None
    limits: Array | None = None
    """The least and the greatest value, to which decoded ones are clamped."""
    mask: ExactValues | None = None
    negative: Flags | None = None
    patches: ExactValues | None = None
    unpacked_size: int | None = None
    """The size of the body before the entropy stage, if one that was read went through that."""

    @property
    def stream(self) -> Stream:
        if self.integer_range:
            return Stream(self.body, self.shape, self.integer_range.work_type)
        return Stream(self.body, self.shape, _WORK_TYPES.get(self.kind, self.dtype))

    def restore(self, work: Array) -> Array:
        """The tile, from the decoded body, which this may overwrite."""
        tile = work
        if self.integer_range:
            tile = self.integer_range.widen(work, self.dtype)
        elif self.offset is not None:
            tile = narrowing.widen(work, self.offset)
        elif self.kind in (Kind.LOG32, Kind.LOG64):
            tile = undo_logarithms(to_host(work), self.negative, self.dtype)
        if self.limits is not None:
            low, high = self.limits
            tile[~(tile > low)] = low
            tile[~(tile < high)] = high
        for exact in (self.mask, self.patches):
            if exact:
                tile = to_host(tile)
                exact.restore(tile)
        return tile

    def coded(self) -> Coded:
        flags = int(self.kind)
        parts = []
        if self.integer_range:
            parts.append(as_bytes(np.array(self.integer_range, self.dtype)))
        if self.offset is not None:
            parts.append(as_bytes(np.array([self.offset], self.dtype)))
        if self.limits is not None:
            flags |= _LIMITS
            parts.append(as_bytes(self.limits))
        if self.mask:
            flags |= _MASK
            parts += self.mask.write()
        if self.negative is not None:
            flags |= _SIGNS
            parts += write_bitmap(self.negative)
        if self.patches:
            flags |= _PATCHES
            parts += self.patches.write()
        return Coded(join([number(flags), *parts]), self.body)

    @classmethod
    def from_bytes(cls, data: Bytes, shape: Shape, dtype: DType) -> "Payload":
        reader = SectionReader(data)
        flags = reader.number()
        if flags >= 2 * _LIMITS or not _suits(flags & _KIND_BITS, dtype):
            raise DamageError(f"its payload has the unknown flags {flags:#x}")
        payload = cls(shape, dtype, _KINDS[flags & _KIND_BITS])
        if payload.kind == Kind.INTEGERS:
            payload.integer_range = IntegerRange(*reader.values(2, dtype).tolist())
            if payload.integer_range.low > payload.integer_range.high:
                raise DamageError("its range is empty")
        elif payload.kind == Kind.NARROWED:
            payload.offset = reader.values(1, dtype).item()
        if flags & _LIMITS:
            payload.limits = reader.values(2, dtype)
        if flags & _MASK:
            payload.mask = ExactValues.read(reader, shape, dtype)
        if flags & _SIGNS:
            payload.negative = read_bitmap(reader, shape)
        if flags & _PATCHES:
            payload.patches = ExactValues.read(reader, shape, dtype)
        if flags & _ENTROPY:
            payload.unpacked_size = reader.number()
            if payload.unpacked_size > largest_payload(math.prod(shape) * dtype.itemsize):
                raise DamageError("its body claims to be larger than any that we write")
        payload.body = reader.rest
        return payload


def _suits(kind: int, dtype: DType) -> bool:
    if kind == Kind.NARROWED:
        return dtype == np.float64
    return kind < len(_KINDS) and kind != (Kind.INTEGERS if dtype.kind == "f" else Kind.PLAIN)
