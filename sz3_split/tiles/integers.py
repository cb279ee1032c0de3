"""Brings integers of every width into the range that all codecs handle, and back."""

from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array, DType, bits_of
from sz3_split.codecs.interface import LARGEST_INT32, LARGEST_INT64


class IntegerRange(NamedTuple):
    """A tile's least and greatest value. A codec sees `(value - low) >> shift`."""

    low: int
    high: int

    @property
    def shift(self) -> int:
        return ((self.high - self.low) // LARGEST_INT64).bit_length()

    @property
    def span(self) -> int:
        return (self.high - self.low) >> self.shift

    @property
    def work_type(self) -> DType:
        return np.dtype(np.int32 if self.span <= LARGEST_INT32 else np.int64)

    def work_bound(self, bound: float) -> int:
        """What the shift leaves of `bound`. Negative if the shift alone breaks it."""
        return min(((int(bound) + 1) >> self.shift) - 1, self.span)

    def narrow(self, tile: Array) -> Array:
        # Unsigned arithmetic wraps, and so is exact even across the whole of int64.
        offsets = bits_of(tile) - self._low_bits(tile.dtype)
        if self.shift:
            offsets >>= self.shift
        return _as_type(offsets, self.work_type)

    def widen(self, work: Array, dtype: DType) -> Array:
        limits = work.dtype.type(0), work.dtype.type(self.span)
        offsets = _as_type(work.clip(*limits, out=work), np.dtype(f"u{dtype.itemsize}"))
        if self.shift:
            offsets <<= self.shift
        offsets += self._low_bits(dtype)
        return offsets.view(dtype)

    def _low_bits(self, dtype: DType) -> int:
        return self.low % (1 << 8 * dtype.itemsize)


def _as_type(offsets: Array, dtype: DType) -> Array:
    return offsets.view(dtype) if offsets.itemsize == dtype.itemsize else offsets.astype(dtype)
