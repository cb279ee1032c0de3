"""ZFP, through zfpy. A stream is the float64 tolerance, then ZFP's bits without their header."""

import math
import struct
from collections.abc import Sequence

import numpy as np
import zfpy

from sz3_split.arrays import Array, Bytes, DType, Shape, as_bytes
from sz3_split.codecs.interface import LARGEST_INT32, LARGEST_INT64, Codec, Field, Stream
from sz3_split.errors import DamageError

_TOLERANCE = struct.Struct("<d")


class Zfp(Codec):
    def encode(self, fields: Sequence[Field]) -> list[Bytes]:
        return [_encode(field) for field in fields]

    def decode(self, streams: Sequence[Stream]) -> list[Array]:
        return [_decode(stream) for stream in streams]

    def keeps_bound(self, field: Field, magnitude: float) -> bool:
        return False


def _encode(field: Field) -> Bytes:
    # ZFP ignores the tolerance for integers, so they go as floats and are rounded afterwards.
    tolerance = field.bound + 0.5 if field.values.dtype.kind == "i" else field.bound
    values = field.values.astype(_float_type(field.values.dtype), copy=False)
    values = values.reshape(_squeezed(values.shape))
    bits = zfpy.compress_numpy(values, tolerance=tolerance or -1, write_header=False)
    return as_bytes(_TOLERANCE.pack(tolerance) + bits)


def _decode(stream: Stream) -> Array:
    if stream.data.size < _TOLERANCE.size:
        raise DamageError("the ZFP stream is cut short")
    (tolerance,) = _TOLERANCE.unpack_from(stream.data.data)
    if not 0 <= tolerance < math.inf:
        raise DamageError(f"the ZFP stream has the tolerance {tolerance}")
    bits = stream.data[_TOLERANCE.size :]
    float_type = _float_type(stream.dtype)
    values = decode_bits(bits, _squeezed(stream.shape), float_type, tolerance).reshape(stream.shape)
    if stream.dtype.kind == "i":
        largest = LARGEST_INT32 if stream.dtype == np.int32 else LARGEST_INT64
        return np.rint(np.fmin(np.fmax(values, 0), largest)).astype(stream.dtype)
    return values


def decode_bits(bits: Bytes, axes: Shape, dtype: DType, tolerance: float) -> Array:
    """Decode a headerless fixed-accuracy stream, or at tolerance 0 a reversible one."""
    # ZFP does not look for the end of its input, so give it all that any stream could make it read.
    blocks = math.prod(-(-length // 4) for length in axes)
    longest = blocks * (4 ** len(axes) * (8 * dtype.itemsize + 1) // 8 + 8) + 16
    padded = np.zeros(max(longest, bits.size), np.uint8)
    padded[: bits.size] = bits
    zfp_type = zfpy.dtype_to_ztype(dtype)
    values: Array = zfpy._decompress(padded, zfp_type, axes, tolerance=tolerance or -1)
    return values


def _float_type(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize}")


def _squeezed(shape: Shape) -> Shape:
    """ZFP would pad an axis of length 1 to 4."""
    return tuple(length for length in shape if length > 1) or (1,)


def load(version: int, device: str) -> Codec:
    return Zfp()
