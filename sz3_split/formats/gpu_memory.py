"""Arrays of the calling program that lie on a GPU: CuPy's, PyTorch's, or any that DLPack shares."""

from collections.abc import Sequence
from typing import Any

from sz3_split.arrays import Array
from sz3_split.formats.memory import MemorySource
from sz3_split.gpu.card import Card
from sz3_split.gpu.streaming import FileTransfer
from sz3_split.plan import Box


class GpuSource(MemorySource):
    def __init__(self, array: Any, card: int) -> None:
        self._card = Card(card)
        super().__init__(array)
        self.card = card

    def read_into(self, box: Box, out: Array) -> None:
        out[...] = self._card.download(box.of(self.array))

    def read_to_gpu(self, boxes: Sequence[Box], transfer: FileTransfer) -> Any:
        with self._card.finishing() as cupy:
            values = cupy.empty(sum(box.size for box in boxes), self.layout.dtype)
            position = 0
            for box in boxes:
                values[position : position + box.size].reshape(box.shape)[...] = box.of(self.array)
                position += box.size
        transfer.paths.add("copies within the GPU")
        return values.view("u1")
