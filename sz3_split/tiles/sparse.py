"""Bitmaps, and exact values at some places of a tile. Masks, signs and patches are made of them."""

from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Flags, Shape
from sz3_split.core.binding import rans
from sz3_split.errors import DamageError
from sz3_split.tiles.sections import SectionReader, number, section


def write_bitmap(flags: Flags) -> list[Bytes]:
    """Regions such as land repeat from plane to plane and row to row, so store only the changes."""
    differenced_axes = 0
    for axis in range(flags.ndim):
        changes = np.diff(flags, axis=axis, prepend=False)
        if np.count_nonzero(changes) < np.count_nonzero(flags):
            flags = changes
            differenced_axes |= 1 << axis
    packed = np.packbits(flags, bitorder="little")
    return [number(differenced_axes), *section(rans.encode(packed, floats=False))]


def read_bitmap(reader: SectionReader, shape: Shape) -> Flags:
    differenced_axes = reader.number()
    if differenced_axes >> len(shape):
        raise DamageError("its bitmap names an axis that the tile lacks")
    flags = np.empty(shape, np.bool_)
    packed = np.empty(-(-flags.size // 8), np.uint8)
    rans.decode(reader.section(), packed, floats=False)
    flags.reshape(-1)[:] = np.unpackbits(packed, count=flags.size, bitorder="little")
    for axis in range(len(shape)):
        if differenced_axes >> axis & 1:
            _undo_difference(flags, axis)
    return flags


def _undo_difference(flags: Flags, axis: int) -> None:
    slabs = np.moveaxis(flags, axis, 0)
    if axis == flags.ndim - 1 or slabs[0].size < 256:
        np.logical_xor.accumulate(slabs, out=slabs)
        return
    # Many times faster than accumulate, which goes value by value.
    for index in range(1, len(slabs)):
        slabs[index] ^= slabs[index - 1]


class ExactValues(NamedTuple):
    places: Flags
    values: Array

    @classmethod
    def take(cls, tile: Array, places: Flags) -> "ExactValues":
        return cls(places, tile[places])

    def restore(self, tile: Array) -> None:
        tile[self.places] = self.values

    def write(self) -> list[Bytes]:
        coded = rans.encode(self.values, floats=self.values.dtype.kind == "f")
        return [*write_bitmap(self.places), *section(coded)]

    @classmethod
    def read(cls, reader: SectionReader, shape: Shape, dtype: DType) -> "ExactValues":
        places = read_bitmap(reader, shape)
        values = np.empty(np.count_nonzero(places), dtype)
        rans.decode(reader.section(), values, floats=dtype.kind == "f")
        return cls(places, values)
