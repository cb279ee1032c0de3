"""The index: where each record starts, and which record that is."""

from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from sz3_split.arrays import Bytes, as_bytes, join
from sz3_split.container.header import seed_of


class Index(NamedTuple):
    offsets: NDArray[np.int64]
    marks: NDArray[np.uint32]
    """The low half of each record's checksum. Records of equal settings could else be mixed."""

    @classmethod
    def of(cls, header: bytes, sizes: NDArray[np.int64], checksums: NDArray[Any]) -> "Index":
        """Of records with these sizes and checksums, which follow the header."""
        return cls(len(header) + np.cumsum(sizes) - sizes, checksums.astype(np.uint32))

    @staticmethod
    def size(tile_count: int) -> int:
        return 12 * tile_count + 8

    def pack(self, seed: int) -> Bytes:
        table = join([as_bytes(self.offsets), as_bytes(self.marks)])
        return join([table, as_bytes(xxhash.xxh3_64_digest(table.data, seed)[::-1])])

    def footer(self, header: bytes) -> Bytes:
        """All that follows the records."""
        return join([self.pack(seed_of(header)), as_bytes(header)])

    @classmethod
    def unpack(cls, data: Bytes, seed: int) -> "Index | None":
        table, count = data[:-8], data.size // 12
        if xxhash.xxh3_64_digest(table.data, seed)[::-1] != data[-8:].tobytes():
            return None
        return cls(table[: 8 * count].view(np.int64), table[8 * count :].view(np.uint32))

    @property
    def fingerprint(self) -> int:
        """With the header's checksum, it stands for the whole container."""
        return xxhash.xxh3_64_intdigest(self.marks.data)
