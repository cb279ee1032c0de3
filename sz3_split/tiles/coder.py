"""Takes a job's tiles to the core's stages, on the device that it runs on."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from sz3_split import buffers
from sz3_split.arrays import Array, Bytes, Shape, to_host
from sz3_split.codecs import load_codec
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.caller import ForeignCodec
from sz3_split.core.binding.device import HOST, Device
from sz3_split.gpu.backends import current_gpu
from sz3_split.gpu.tiles import download, to_gpu
from sz3_split.gpu.tiles import empty as empty_on_gpu
from sz3_split.plan import Box, Plan, Region
from sz3_split.settings import Coding, Settings

_CPU_BATCH_BYTES, _GPU_BATCH_BYTES, _RESIDENT_BATCH_BYTES = 1 << 20, 32 << 20, 512 << 20
# A remote batch takes one request, whose delay costs more than an uneven end of the job.
_REMOTE_BATCH_BYTES = 16 << 20


def choose_device(asked: str | None, coding: Coding, array_card: int | None) -> str:
    """Unless asked otherwise, an array on a GPU is coded there if it can be."""
    is_wanted = asked == "gpu" or (asked is None and array_card is not None)
    return "gpu" if is_wanted and coding.runs_on_gpu else "cpu"


@dataclasses.dataclass(frozen=True)
class Engine:
    """A device at work on an array's tiles, and what it can do before the bound is known.

    If it `keeps_tiles_on_gpu`, a batch may come from there, and decoded tiles stay there.
    """

    settings: Coding
    device: str = "cpu"

    @property
    def holds_gil(self) -> bool:
        return False

    @property
    def keeps_tiles_on_gpu(self) -> bool:
        return self.device == "gpu" and self.settings.codec.runs_on_gpu

    def load(self) -> ForeignCodec | None:
        """Call it early, so that forked workers need not, and a broken codec fails at once."""
        return load_codec(self.settings.codec) if self.settings.codec.is_foreign else None

    def batch_size(self, plan: Plan, *, is_remote: bool = False) -> int:
        """A GPU needs much work at once. A CPU takes small tiles together, if enough are left."""
        width = self.settings.dtype.itemsize
        if self.device == "gpu":
            wanted = _RESIDENT_BATCH_BYTES if self.keeps_tiles_on_gpu else _GPU_BATCH_BYTES
        elif is_remote:
            wanted = _REMOTE_BATCH_BYTES
        else:
            wanted = min(max(math.prod(plan.shape) * width // 8, 64 << 10), _CPU_BATCH_BYTES)
        return max(1, min(wanted // (math.prod(plan.tile_shape) * width), 64))

    def find_extremes(self, tiles: Sequence[Array]) -> Array:
        if not self.keeps_tiles_on_gpu:
            return core.find_extremes(self.settings, tiles)
        return core.find_extremes(self.settings, list(map(to_gpu, tiles)), self._device())

    def _device(self) -> Device:
        return current_gpu() if self.device == "gpu" else HOST


@dataclasses.dataclass(frozen=True)
class TileCoder(Engine):
    """A tile's bytes never depend on its batch or the device. Payloads are always on the host."""

    settings: Settings

    @property
    def holds_gil(self) -> bool:
        return self.settings.codec.holds_gil

    def encode(self, tiles: Sequence[Array]) -> list[Bytes]:
        data, outcomes = self.encode_with_gaps(tiles, 0)
        return np.split(data, np.cumsum([outcome.size for outcome in outcomes])[:-1])

    def encode_with_gaps(self, tiles: Sequence[Array], gap: int) -> core.Payloads:
        """Leaves room between the payloads, so that they can become records where they lie."""
        if not self.keeps_tiles_on_gpu:
            return core.encode(self.settings, tiles, gap, self._device(), self.load())
        coded = core.encode(self.settings, list(map(to_gpu, tiles)), gap, self._device(), None)
        return coded._replace(data=download(coded.data))

    def encode_chunk(self, values: Array) -> Bytes:
        """A frame, from values on the host."""
        held = to_gpu(values) if self.keeps_tiles_on_gpu else values
        return to_host(core.encode_chunk(self.settings, held, self._device()))

    def decode(
        self, payloads: Sequence[Bytes], shapes: Sequence[Shape], steps: Sequence[Shape] = ()
    ) -> list[Array]:
        """With `steps`, which are powers of two, only every so many values of each tile."""
        device = self._device()
        kept = [Region(Box.whole(a), b).shape for a, b in zip(shapes, steps, strict=False)]
        empty = empty_on_gpu if self.keeps_tiles_on_gpu else buffers.empty
        outs = [empty(shape, self.settings.dtype) for shape in kept or shapes]
        if steps:
            held = self._beside_tiles(payloads)
            core.preview(self.settings, held, outs, shapes, steps, device, self.load())
        else:
            self.decode_into(payloads, outs)
        return outs

    def decode_into(self, payloads: Sequence[Bytes], outs: Sequence[Array]) -> None:
        """`outs` may have any strides. They lie on the GPU if it `keeps_tiles_on_gpu`."""
        core.decode(self.settings, self._beside_tiles(payloads), outs, self._device(), self.load())

    def _beside_tiles(self, payloads: Sequence[Bytes]) -> Sequence[Bytes]:
        return list(map(to_gpu, payloads)) if self.keeps_tiles_on_gpu else payloads
