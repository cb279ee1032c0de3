"""Our own interpolating codec. It writes the same bytes on the CPU and on the GPU."""

from collections.abc import Sequence

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.codecs.interface import Codec, Field, Stream
from sz3_split.core.binding import spline as on_cpu
from sz3_split.gpu import spline as on_card
from sz3_split.gpu.tiles import download_all, empty, to_gpu


class Spline(Codec):
    takes_holes = prefers_float32 = True

    def encode(self, fields: Sequence[Field]) -> list[Bytes]:
        return [on_cpu.encode(*field) for field in fields]

    def decode(self, streams: Sequence[Stream]) -> list[Array]:
        outs = [np.empty(stream.shape, stream.dtype) for stream in streams]
        for stream, out in zip(streams, outs, strict=True):
            on_cpu.decode(stream.data, out)
        return outs

    def keeps_bound(self, field: Field, magnitude: float) -> bool:
        return True


class GpuSpline(Spline):
    """Takes fields from the host or the card, and leaves decoded ones on the card."""

    def encode(self, fields: Sequence[Field]) -> list[Bytes]:
        values = [to_gpu(field.values) for field in fields]
        holes = [None if field.holes is None else to_gpu(field.holes) for field in fields]
        return download_all(on_card.encode(values, [field.bound for field in fields], holes))

    def decode(self, streams: Sequence[Stream]) -> list[Array]:
        outs = [empty(stream.shape, stream.dtype) for stream in streams]
        on_card.decode([to_gpu(stream.data) for stream in streams], outs)
        return outs


def load(version: int, device: str) -> Codec:
    return GpuSpline() if device == "gpu" else Spline()
