"""Zstandard, for bytes that are no numbers. A stream is one of its frames."""

import zstandard

from sz3_split.arrays import Array, Bytes, DType, Shape, as_bytes
from sz3_split.errors import DamageError

# Each tile starts afresh, so it takes this level to beat the default one on a whole file.
_LEVEL = 5


class Zstandard:
    def encode(self, values: Array, bound: float) -> Bytes:
        return as_bytes(zstandard.compress(values.data, _LEVEL))

    def decode(self, stream: Bytes, shape: Shape, dtype: DType) -> Array:
        try:
            # A forged frame could otherwise ask for any amount of memory.
            if zstandard.frame_content_size(stream.data) == shape[0]:
                return as_bytes(zstandard.decompress(stream.data))
        except zstandard.ZstdError as error:
            raise DamageError(f"the Zstandard frame is damaged: {error}") from None
        raise DamageError("the Zstandard frame does not have its tile's size")


def load() -> Zstandard:
    return Zstandard()
