"""Arrays of the calling program."""

import os
from typing import Any

import numpy as np

from sz3_split.arrays import Array, to_host
from sz3_split.errors import UsageError
from sz3_split.formats.source import Source, declared_fills, layout_of
from sz3_split.plan import Box

_MASKED = "a masked array would lose its mask; give src.filled(value) with fill_value=value"


class MemorySource(Source):
    """Anything with a shape, a NumPy type and slicing: an array, a memory map, an h5py dataset."""

    portable = False

    def __init__(self, array: Any) -> None:
        if hasattr(array, "detach"):
            array = array.detach().numpy()  # A PyTorch tensor has types of its own.
        if not all(hasattr(array, name) for name in ("shape", "dtype", "__getitem__")):
            raise UsageError(f"src is a {type(array).__name__}; give a path or an array")
        if isinstance(array, np.ma.MaskedArray):
            raise UsageError(_MASKED)
        layout = layout_of("the array", tuple(array.shape), np.dtype(array.dtype))
        super().__init__("the array", layout)
        self._array = array
        self.declared_fills = [
            *declared_fills(getattr(array, "attrs", {})),
            *getattr(array, "fill_values", ()),
        ]
        if len(getattr(array, "attrs", ())):
            self.notes.append("an array's attributes are not stored; those of an HDF5 file are")
        # A memory map, an h5py dataset or an open container, or a view of one.
        while array is not None:
            if name := getattr(getattr(array, "file", array), "filename", None):
                self.linked_paths.append(os.fsdecode(name))
            array = array.base if isinstance(array, np.ndarray) else None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_array": None}

    def read_into(self, box: Box, out: Array) -> None:
        part = np.asanyarray(to_host(self._array[box.slices]))
        # A NetCDF variable, for one, unpacks and masks its slices.
        if (part.shape, part.dtype.name) != (out.shape, out.dtype.name):
            raise UsageError(
                f"a slice of src is {part.shape} of {part.dtype}, and should be {out.shape} of "
                f"{out.dtype}; give its file's path, or a NumPy array"
            )
        if np.ma.is_masked(part):
            raise UsageError(_MASKED)
        out[...] = part
