"""ZFP, through zfpy. A stream is the float64 tolerance, then ZFP's bits without their header."""

import math
import struct

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Shape, as_bytes
from sz3_split.errors import DamageError, Error
from sz3_split.options import COMPRESSOR

try:
    import zfpy
except ModuleNotFoundError:
    raise Error(
        "ZFP needs zfpy, which is not installed, and has wheels only up to Python 3.15; "
        f"compress with {COMPRESSOR('spline')}, and read files of ZFP with such a Python"
    ) from None

_TOLERANCE = struct.Struct("<d")


class Zfp:
    def encode(self, values: Array, bound: float) -> Bytes:
        # ZFP ignores the tolerance for integers, so they go as floats and are rounded afterwards.
        tolerance = bound + 0.5 if values.dtype.kind == "i" else bound
        floats = values.astype(_float_type(values.dtype), copy=False)
        floats = floats.reshape(_squeezed(values.shape))
        bits = zfpy.compress_numpy(floats, tolerance=tolerance or -1, write_header=False)
        return as_bytes(_TOLERANCE.pack(tolerance) + bits)

    def decode(self, stream: Bytes, shape: Shape, dtype: DType) -> Array:
        if stream.size < _TOLERANCE.size:
            raise DamageError("the ZFP stream is cut short")
        (tolerance,) = _TOLERANCE.unpack_from(stream.data)
        if not 0 <= tolerance < math.inf:
            raise DamageError(f"the ZFP stream has the tolerance {tolerance}")
        bits = stream[_TOLERANCE.size :]
        values = decode_bits(bits, _squeezed(shape), _float_type(dtype), tolerance).reshape(shape)
        if dtype.kind == "i":
            # The core limits them further. This only keeps the conversion defined.
            largest = 2.0 ** (8 * dtype.itemsize - 2)
            return np.rint(np.fmin(np.fmax(values, 0), largest)).astype(dtype)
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


def load() -> Zfp:
    return Zfp()
