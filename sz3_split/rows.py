"""Long lists of small records, for jobs with millions of tiles."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from sz3_split.arrays import Array

Row = TypeVar("Row")


class Rows(Sequence[Row]):
    """Rows of whole numbers, held as bytes, so that a slice costs little to take and to send.

    `make` turns a row's numbers into what the list gives, such as a named tuple.
    """

    def __init__(self, make: Callable[..., Row], width: int, data: bytes) -> None:
        self._make, self._width, self._data = make, width, data

    @classmethod
    def of(cls, make: Callable[..., Row], *columns: Array) -> "Rows[Row]":
        table = np.stack([column.astype(np.uint64) for column in columns], axis=1)
        return cls(make, len(columns), table.tobytes())

    def __len__(self) -> int:
        return len(self._data) // (8 * self._width)

    def __iter__(self) -> Iterator[Row]:
        return (self._make(*row) for row in struct.iter_unpack(f"{self._width}Q", self._data))

    def __getitem__(self, index: Any) -> Any:
        rows, size = range(len(self))[index], 8 * self._width
        if isinstance(rows, int):
            return self._make(*struct.unpack_from(f"{self._width}Q", self._data, rows * size))
        return Rows(self._make, self._width, self._data[rows.start * size : rows.stop * size])
