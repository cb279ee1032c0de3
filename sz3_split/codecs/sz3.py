"""SZ3, through pysz."""

import numpy as np
import xxhash

from sz3_split.arrays import Array, Bytes, DType, Shape, as_bytes
from sz3_split.codecs import sz3_probes
from sz3_split.core.binding.library import default_float_mode, return_freed_memory
from sz3_split.errors import DamageError, Error
from sz3_split.options import COMPRESSOR

try:
    from pysz import sz, szConfig, szErrorBoundMode
except ModuleNotFoundError:
    raise Error(
        "SZ3 needs pysz, which is not installed, and has wheels only for x86-64 and up to Python "
        f"3.14; compress with {COMPRESSOR('spline')}, and read files of SZ3 with such a Python"
    ) from None


# Larger streams leave holes in the heap, which would add to the peak of SZ3's own memory.
_LARGE_STREAM_BYTES = 6 << 20


class Sz3:
    _latest_bytes = 0

    def encode(self, values: Array, bound: float) -> Bytes:
        if self._latest_bytes > _LARGE_STREAM_BYTES:
            return_freed_memory()
        config = szConfig()
        config.errorBoundMode = szErrorBoundMode.ABS
        config.absErrorBound = bound
        if values.dtype == np.float32:
            # SZ3 takes the error in float32, which can round it down to the bound.
            config.absErrorBound = bound * (1 - 2.0**-22)
        elif values.dtype.kind == "i":
            # It reads 0 as "do not predict".
            config.absErrorBound = bound or 0.5
        stream: Bytes = sz.compress(values, config)[0]
        self._latest_bytes = stream.size
        return stream

    def decode(self, stream: Bytes, shape: Shape, dtype: DType) -> Array:
        try:
            values: Array = sz.decompress(stream, dtype, shape)[0]
        except (RuntimeError, ValueError) as error:
            raise DamageError(f"SZ3 refuses its stream: {error}") from error
        return values


def load() -> Sz3:
    """Checksums cannot notice a pysz that decodes sound bytes differently, but known streams do."""
    for type_name, (data, known_hash) in sz3_probes.PROBES.items():
        probe = as_bytes(bytearray.fromhex(data)), sz3_probes.SHAPE, np.dtype(type_name)
        try:
            with default_float_mode():
                sound = xxhash.xxh3_64_intdigest(Sz3().decode(*probe).data) == known_hash
        except DamageError:
            sound = False
        if not sound:
            raise Error(
                f"the installed pysz decodes a known {type_name} stream wrongly, so it cannot be "
                "trusted with your data; install the wheel of pysz==1.1.0"
            )
    return Sz3()
