"""Arrays of the calling program."""

from typing import Any

import numpy as np

from sz3_split.arrays import Array
from sz3_split.errors import UsageError
from sz3_split.plan import Box
from sz3_split.volumes.source import Source, layout_of


class MemorySource(Source):
    """Anything with a shape, a NumPy type and slicing: an array, a memory map, an h5py dataset."""

    portable = False

    def __init__(self, array: Any) -> None:
        if hasattr(array, "detach"):
            array = array.detach().numpy()  # A PyTorch tensor has types of its own.
        if not all(hasattr(array, name) for name in ("shape", "dtype", "__getitem__")):
            raise UsageError(f"src is a {type(array).__name__}; give a path or an array")
        if isinstance(array, np.ma.MaskedArray):
            raise UsageError(
                "a masked array would lose its mask; give src.filled(value) with fill_value=value"
            )
        layout = layout_of("the array", tuple(array.shape), np.dtype(array.dtype))
        super().__init__("the array", layout)
        self._array = array

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_array": None}

    def read_into(self, box: Box, out: Array) -> None:
        out[...] = self._array[box.slices]
