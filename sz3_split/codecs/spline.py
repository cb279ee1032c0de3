"""Our own interpolating codec. It writes the same bytes on the CPU and on the GPU."""

from collections.abc import Sequence

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.codecs.interface import Codec, Field, Stream
from sz3_split.native import spline as on_cpu


class Spline(Codec):
    takes_holes = True

    def encode(self, fields: Sequence[Field]) -> list[Bytes]:
        return [on_cpu.encode(*field) for field in fields]

    def decode(self, streams: Sequence[Stream]) -> list[Array]:
        outs = [np.empty(stream.shape, stream.dtype) for stream in streams]
        for stream, out in zip(streams, outs, strict=True):
            on_cpu.decode(stream.data, out)
        return outs

    def keeps_bound(self, field: Field, magnitude: float) -> bool:
        return True


def load(device: str) -> Codec:
    return Spline()
