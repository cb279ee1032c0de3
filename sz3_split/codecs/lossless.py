"""rANS over byte planes. It takes arrays of any type, and so serves the other stages too."""

from collections.abc import Sequence

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.codecs.interface import Stream
from sz3_split.core.binding import rans
from sz3_split.gpu import rans as gpu_rans
from sz3_split.gpu.tiles import download_all, empty, to_gpu


class Lossless:
    """The arrays of one batch are all floats or all integers."""

    def __init__(self, device: str = "cpu") -> None:
        self._on_gpu = device == "gpu"

    def encode(self, arrays: Sequence[Array]) -> list[Bytes]:
        floats = any(array.dtype.kind == "f" for array in arrays)
        if not (self._on_gpu and arrays):
            return [rans.encode(array, floats=floats) for array in arrays]
        streams = gpu_rans.encode(list(map(to_gpu, arrays)), floats=floats)
        return download_all(streams)

    def decode(self, streams: Sequence[Stream]) -> list[Array]:
        """On the GPU, the arrays stay there."""
        floats = any(stream.dtype.kind == "f" for stream in streams)
        allocate = empty if self._on_gpu else np.empty
        outs = [allocate(stream.shape, stream.dtype) for stream in streams]
        if self._on_gpu and streams:
            gpu_rans.decode([to_gpu(stream.data) for stream in streams], outs, floats=floats)
        else:
            for stream, out in zip(streams, outs, strict=True):
                rans.decode(stream.data, out, floats=floats)
        return outs
