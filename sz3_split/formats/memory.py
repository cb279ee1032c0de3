"""Arrays of the calling program."""

import dataclasses
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from sz3_split.arrays import Array, dtype_named, on_gpu, to_host
from sz3_split.errors import UsageError
from sz3_split.formats import meaning
from sz3_split.formats.attributes import describe, meaning_of
from sz3_split.formats.source import Source, layout_of
from sz3_split.gpu.backends import dtype_name
from sz3_split.gpu.card import Card, card_holding
from sz3_split.gpu.tensors import is_tensor, mark_written
from sz3_split.plan import Box
from sz3_split.settings import Description

_MASKED = "a masked array would lose its mask; give src.filled(value) with fill_value=value"


def adopted(array: Any) -> Any:
    """A NumPy or CuPy view of a PyTorch tensor or a GPU array. Anything else stays as it is."""
    card = card_holding(array)
    if is_tensor(array):
        array = array.detach().resolve_conj().resolve_neg()
        # PyTorch hands no bfloat16 to NumPy, so it goes as integers.
        if dtype_name(array.dtype) == "bfloat16":
            return adopted(array.view(sys.modules["torch"].int16)).view(dtype_named("bfloat16"))
    if card is not None:
        return Card(card).adopt(array)
    return array.numpy() if is_tensor(array) else array


def writable_view(array: Any) -> Any:
    """A NumPy or CuPy view of a caller's array, which is about to be written.

    Other libraries' arrays are refused, since DLPack also shares those that must never change.
    """
    if is_tensor(array):
        # A tensor that PyTorch has yet to conjugate or negate would be copied.
        is_writable = not (array.is_conj() or array.is_neg())
    else:
        is_writable = on_gpu(array) or (isinstance(array, np.ndarray) and array.flags.writeable)
    if not is_writable:
        raise UsageError(
            f"dst is a {type(array).__name__} that cannot be written; give a path, a writable "
            "array of NumPy, CuPy or PyTorch, or None for a new array"
        )
    view = adopted(array)
    mark_written(array)
    return view


class MemorySource(Source):
    """Anything with a shape, a NumPy type and slicing, such as an array or a memory map."""

    portable = False

    def __init__(self, array: Any) -> None:
        array = adopted(array)
        if not all(hasattr(array, name) for name in ("shape", "dtype", "__getitem__")):
            raise UsageError(f"src is a {type(array).__name__}; give a path or an array")
        if isinstance(array, np.ma.MaskedArray):
            raise UsageError(_MASKED)
        if array.shape is None:
            raise UsageError("src is an HDF5 dataset with no shape and no values")
        layout = layout_of("the array", tuple(array.shape), np.dtype(array.dtype))
        super().__init__("the array", layout)
        self.array = array
        self.has_views = type(array) in (np.ndarray, np.memmap) and array.dtype.isnative
        self.linked_paths = list(_backing_files(array))

        attributes, stored = self.attributes(), self._describe_fills()
        kept = {
            name: describe(attributes[name]) for name in meaning.ATTRIBUTES if name in attributes
        }
        if kept := {name: value for name, value in kept.items() if value}:
            stored["attributes"] = kept
        if others := [str(name) for name in attributes if name not in kept]:
            self.notes.append(
                f"{len(others)} attributes of the array are not stored; those of an HDF5 file are"
            )
        self.layout = dataclasses.replace(layout, dataset=stored)
        self._take_meaning()

    def labelled(self, description: Description) -> Self:
        """Adds to what the array itself says."""
        own = self.layout.dataset.get("attributes", {})
        self.layout = self.layout.described(description)
        if attributes := own | description.get("attributes", {}):
            self.layout = self.layout.described({"attributes": attributes})
        self._take_meaning()
        return self

    def _take_meaning(self) -> None:
        found = meaning_of(self.layout)
        # An open container also knows fill values that no attribute declares.
        fills = found.held([*found.fills, *getattr(self.array, "fill_values", ())])
        self.meaning = dataclasses.replace(found, fills=fills)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"array": None}

    def read_into(self, box: Box, out: Array) -> None:
        part = np.asanyarray(to_host(self.array[box.slices]))
        if (part.shape, part.dtype.name) != (out.shape, out.dtype.name):
            raise UsageError(
                f"a slice of src is {part.shape} of {part.dtype}, and should be {out.shape} of "
                f"{out.dtype}; give its file's path, or a NumPy array"
            )
        if np.ma.is_masked(part):
            raise UsageError(_MASKED)
        out[...] = part

    def view(self, box: Box) -> Array:
        values: Array = box.of(np.asarray(self.array)) if self.has_views else self.read(box)
        return values

    def attributes(self) -> Mapping[str, Any]:
        return getattr(self.array, "attrs", {})

    def _describe_fills(self) -> Description:
        """What marks missing values beside the attributes, as a container stores it."""
        return {}


class _H5pySource(MemorySource):
    def __init__(self, dataset: Any) -> None:
        from sz3_split.formats.hdf5.input import Reads
        from sz3_split.formats.hdf5.links import Storage, load_filters

        super().__init__(dataset)
        storage = Storage.of(dataset)
        load_filters(storage.filters, self.name)
        self.linked_paths, self._reads = sorted(storage.paths), Reads(dataset.shape, storage)

    def read_into(self, box: Box, out: Array) -> None:
        self._reads.read_into(self.array, box, out)

    def _describe_fills(self) -> Description:
        from sz3_split.formats.hdf5.input import describe_fills

        return describe_fills(self.array)


class _Netcdf4Source(MemorySource):
    """Read as it is stored, like the same variable given by its path."""

    # The netCDF library is not thread-safe.
    _lock = threading.Lock()

    def __init__(self, variable: Any) -> None:
        super().__init__(variable)
        self.linked_paths = [variable.group().filepath()]

    def read_into(self, box: Box, out: Array) -> None:
        variable = self.array
        with self._lock:
            masks, scales = variable.mask, variable.scale
            variable.set_auto_maskandscale(False)
            try:
                super().read_into(box, out)
            finally:
                variable.set_auto_mask(masks)
                variable.set_auto_scale(scales)

    def attributes(self) -> Mapping[str, Any]:
        return {name: self.array.getncattr(name) for name in self.array.ncattrs()}

    def _describe_fills(self) -> Description:
        # netCDF4 has this method from 1.7.2 on.
        fill = getattr(self.array, "get_fill_value", lambda: None)()
        return {"netcdf": True} if fill is None else {"netcdf": True, "fill": describe(fill)}


class _ZarrSource(MemorySource):
    def attributes(self) -> Mapping[str, Any]:
        from sz3_split.formats.zarr.store import cf_attributes

        return cf_attributes(self.array, self.array.attrs)

    def _describe_fills(self) -> Description:
        from sz3_split.formats.zarr.store import described_fill

        return described_fill(self.array)


def is_a(array: Any, module: str, *names: str) -> bool:
    """Without importing a library that the caller does not use."""
    return isinstance(array, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


def memory_source(array: Any) -> MemorySource:
    if is_a(array, "h5py", "Dataset"):
        return _H5pySource(array)
    if is_a(array, "netCDF4", "Variable"):
        return _Netcdf4Source(array)
    if is_a(getattr(array, "base", array), "xarray", "Variable"):
        from sz3_split.formats.xarray_objects import LazySource

        return LazySource(array, getattr(array, "base", array))
    if is_a(array, "zarr", "Array"):
        return _ZarrSource(array)
    return MemorySource(array)


def _backing_files(array: Any) -> Iterator[str]:
    """Of a memory map, an h5py dataset or an open container, or of what is built on one."""
    if is_a(array, "xarray", "DataArray", "Variable"):
        names = [array.encoding.get("source")]
        # The public `data` would load a lazy variable whole.
        inner = [getattr(array, "variable", array)._data]
    else:
        names = [getattr(getattr(array, "file", array), "filename", None)]
        inner = [getattr(array, "base", None)]
        if is_a(array, "dask.array", "Array"):
            layers = array.dask.layers.values()
            inner = [v for layer in layers if layer.is_materialized() for v in layer.values()]
    yield from (os.fsdecode(name) for name in names if isinstance(name, str | bytes | os.PathLike))
    for each in inner:
        if hasattr(each, "shape"):
            yield from _backing_files(each)
