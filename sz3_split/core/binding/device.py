"""Where the arrays of a call into the core live."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from sz3_split.arrays import Shape, dtype_named
from sz3_split.core.binding.declarations import ArrayRef
from sz3_split.core.binding.library import address_of


class Device:
    """NumPy on the host, unless a subclass says otherwise. Types go by their names."""

    def current(self) -> AbstractContextManager[None]:
        """Every call into the core is made within this."""
        return nullcontext()

    def empty(self, shape: Shape, dtype: str) -> Any:
        return np.empty(shape, dtype_named(dtype))

    def address(self, array: Any) -> int:
        return address_of(array)

    def strides(self, array: Any) -> Sequence[int]:
        """In bytes."""
        strides: Sequence[int] = array.strides
        return strides

    def queue(self) -> tuple[int, int]:
        """The number of a GPU, or -1 for the host, and the stream."""
        return -1, 0

    def allocate(self, size: int) -> tuple[Any, int]:
        """An array of so many bytes, and their address."""
        data = self.empty((size,), "uint8")
        return data, self.address(data)

    def reference(self, array: Any, type_code: int) -> ArrayRef:
        layout = _layout(type_code, array.shape, tuple(self.strides(array)))
        reference = ArrayRef.from_buffer_copy(layout)
        reference.data = self.address(array)
        return reference


# The arrays of a list, and the tiles of a job, mostly share one.
@functools.lru_cache
def _layout(type_code: int, shape: Shape, strides: tuple[int, ...]) -> ArrayRef:
    return ArrayRef(None, type_code, len(shape), tuple(shape), strides)


HOST = Device()
