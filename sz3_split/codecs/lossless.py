"""rANS over byte planes. It takes arrays of any type, and so serves the other stages too."""

from collections.abc import Sequence

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.codecs.interface import Stream
from sz3_split.native import rans


class Lossless:
    """The arrays of one batch are all floats or all integers."""

    def __init__(self, device: str = "cpu") -> None:
        self._on_gpu = device == "gpu"

    def encode(self, arrays: Sequence[Array]) -> list[Bytes]:
        floats = any(array.dtype.kind == "f" for array in arrays)
        if self._on_gpu and arrays:
            from sz3_split.gpu.rans import encode_from_host

            return encode_from_host(arrays, floats=floats)
        return [rans.encode(array, floats=floats) for array in arrays]

    def decode(self, streams: Sequence[Stream]) -> list[Array]:
        floats = any(stream.dtype.kind == "f" for stream in streams)
        outs = [np.empty(stream.shape, stream.dtype) for stream in streams]
        if self._on_gpu and streams:
            from sz3_split.gpu.rans import decode_to_host

            decode_to_host([stream.data for stream in streams], outs, floats=floats)
        else:
            for stream, out in zip(streams, outs, strict=True):
                rans.decode(stream.data, out, floats=floats)
        return outs
