"""Arrays of the calling program."""

import os
from typing import Any

import numpy as np

from sz3_split.arrays import Array
from sz3_split.errors import UsageError
from sz3_split.plan import Box
from sz3_split.volumes.source import Source, declared_fills, layout_of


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
        self.declared_fills = [
            *declared_fills(getattr(array, "attrs", {})),
            *getattr(array, "fill_values", ()),
        ]
        # A memory map or an h5py dataset, or a view of one.
        while array is not None:
            if name := getattr(getattr(array, "file", array), "filename", None):
                self.linked_paths.append(os.fsdecode(name))
            array = array.base if isinstance(array, np.ndarray) else None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_array": None}

    def read_into(self, box: Box, out: Array) -> None:
        out[...] = self._array[box.slices]
