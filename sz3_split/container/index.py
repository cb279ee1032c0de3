"""The index: where each record starts, and the sum of the records' checksums."""

from typing import NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from sz3_split.arrays import Bytes, as_bytes


class Index(NamedTuple):
    offsets: NDArray[np.int64]
    digest: int
    """Tells apart containers of equal settings, whose records could otherwise be mixed unseen."""

    @staticmethod
    def size(tile_count: int) -> int:
        return 8 * (tile_count + 2)

    def pack(self, seed: int) -> Bytes:
        words = np.empty(self.offsets.size + 2, "<u8")
        words[:-2] = self.offsets
        words[-2] = self.digest % 2**64
        words[-1] = xxhash.xxh3_64_intdigest(words[:-1].data, seed)
        return as_bytes(words)

    @classmethod
    def unpack(cls, data: Bytes, seed: int) -> "Index | None":
        words = data.view("<u8")
        if xxhash.xxh3_64_intdigest(words[:-1].data, seed) != int(words[-1]):
            return None
        return cls(words[:-2].view(np.int64), int(words[-2]))
