"""SZ3, through pysz."""

from collections.abc import Sequence

import numpy as np
import xxhash
from pysz import sz, szConfig, szErrorBoundMode

from sz3_split.arrays import Array, Bytes, as_bytes
from sz3_split.codecs import sz3_probes
from sz3_split.codecs.interface import Codec, Field, Stream
from sz3_split.core.binding.library import default_float_mode
from sz3_split.errors import DamageError, Error


class Sz3(Codec):
    def encode(self, fields: Sequence[Field]) -> list[Bytes]:
        return [_encode(field) for field in fields]

    def decode(self, streams: Sequence[Stream]) -> list[Array]:
        return [_decode(stream) for stream in streams]

    def keeps_bound(self, field: Field, magnitude: float) -> bool:
        if field.values.dtype.kind == "i":
            return True
        # SZ3 checks each value itself, which is sound while nothing overflows or underflows.
        limit = 2.0 ** (np.finfo(field.values.dtype).maxexp - 24)
        return field.bound > 1 / limit and magnitude < limit


def _encode(field: Field) -> Bytes:
    config = szConfig()
    config.errorBoundMode = szErrorBoundMode.ABS
    config.absErrorBound = field.bound
    if field.values.dtype == np.float32:
        # SZ3 takes the error in float32, which can round it down to the bound.
        config.absErrorBound = field.bound * (1 - 2.0**-22)
    elif field.values.dtype.kind == "i":
        # It reads 0 as "do not predict".
        config.absErrorBound = field.bound or 0.5
    # pysz refuses read-only arrays, and returns a view of a buffer larger than the tile.
    stream: Bytes = sz.compress(np.require(field.values, requirements="W"), config)[0].copy()
    return stream


def _decode(stream: Stream) -> Array:
    data = np.require(stream.data, requirements="W")
    try:
        values: Array = sz.decompress(data, stream.dtype, stream.shape)[0]
    except (RuntimeError, ValueError) as error:
        raise DamageError(f"SZ3 refuses its stream: {error}") from error
    return values


def load(version: int, device: str) -> Codec:
    """Checksums cannot notice a pysz that decodes sound bytes differently, but known streams do."""
    for type_name, (data, known_hash) in sz3_probes.PROBES.items():
        probe = Stream(as_bytes(bytes.fromhex(data)), sz3_probes.SHAPE, np.dtype(type_name))
        try:
            with default_float_mode():
                sound = xxhash.xxh3_64_intdigest(_decode(probe).data) == known_hash
        except DamageError:
            sound = False
        if not sound:
            raise Error(
                f"the installed pysz decodes a known {type_name} stream wrongly, so it cannot be "
                "trusted with your data; install the wheel of pysz==1.1.0"
            )
    return Sz3()
