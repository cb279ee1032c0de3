"""Lays out an HDF5 file with one contiguous dataset, whose values are then written as raw ones.

That needs no parallel HDF5, and lets any number of writers share the work.
"""

import io
import os
import posixpath
from typing import Any

import h5py
import numpy as np

from sz3_split.arrays import Array, as_bytes
from sz3_split.errors import DamageError
from sz3_split.formats.attributes import StoredDataset
from sz3_split.formats.target import Placement, Target
from sz3_split.settings import Layout
from sz3_split.storage.runs import Extent

# NetCDF knows a dimension without coordinates by this name.
_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable.{:10}"
_PAGE = 4096


class _SparseFile(io.RawIOBase):
    """Holds only the pages that are written, so the room for the values costs nothing."""

    def __init__(self) -> None:
        self.pages: dict[int, bytearray] = {}
        self.size = 0
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self.size = self._position if size is None else size
        return self.size

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        view = memoryview(buffer).cast("B")
        for page, inside, part in self._advance(view.nbytes):
            view[part] = self.pages.get(page, bytes(_PAGE))[inside]
        return view.nbytes

    def write(self, buffer: memoryview) -> int:  # type: ignore[override]
        view = memoryview(buffer).cast("B")
        for page, inside, part in self._advance(view.nbytes):
            self.pages.setdefault(page, bytearray(_PAGE))[inside] = view[part]
        self.size = max(self.size, self._position)
        return view.nbytes

    def _advance(self, size: int) -> list[tuple[int, slice, slice]]:
        """Each page that the next bytes touch, with their place in it and among themselves."""
        start, end = self._position, self._position + size
        self._position = end
        steps = []
        for page in range(start // _PAGE, -(-end // _PAGE)):
            low, high = max(start, page * _PAGE), min(end, (page + 1) * _PAGE)
            inside = slice(low - page * _PAGE, high - page * _PAGE)
            steps.append((page, inside, slice(low - start, high - start)))
        return steps

    def extents_outside(self, start: int, end: int) -> list[Extent]:
        extents = []
        for page, data in sorted(self.pages.items()):
            at = page * _PAGE
            for low, high in ((at, min(at + _PAGE, start)), (max(at, end), at + _PAGE)):
                if low < (high := min(high, self.size)):
                    extents.append(Extent.at(low, as_bytes(data[low - at : high - at])))
        return extents


def hdf5_target(layout: Layout, fills: Array, *, netcdf: bool) -> Target:
    stored = StoredDataset(layout, fills)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    image = _SparseFile()
    try:
        with h5py.File(image, "w") as file:
            dataset = file.create_dataset(
                stored.path,
                layout.array_shape,
                layout.file_dtype,
                dcpl=properties,
                fill_time="never",
                track_order=True,
                track_times=False,
            )
            for name, value in stored.attributes.items():
                _set_attribute(dataset, name, value)
            _name_dimensions(dataset, stored.dimensions, with_scales=netcdf or stored.has_scales)
            base = dataset.id.get_offset()
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise DamageError(f"HDF5 refuses the container's dataset: {error}") from error
    placement = Placement(layout.shape, layout.file_dtype, base, transposes=layout.transposed)
    return Target("HDF5", placement, image.extents_outside(base, base + layout.nbytes), image.size)


def _set_attribute(dataset: h5py.Dataset, name: str, value: Any) -> None:
    if not (isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.hasobject)):
        dataset.attrs[name] = value
        return
    # Text that was not UTF-8 goes back as the bytes that it was.
    encode = np.frompyfunc(lambda text: text.encode(errors="surrogateescape"), 1, 1)
    dataset.attrs.create(name, encode(np.array(value, object)), dtype=h5py.string_dtype())


def _name_dimensions(dataset: h5py.Dataset, names: list[str], *, with_scales: bool) -> None:
    for axis, name in zip(dataset.dims, names, strict=True):
        if name:
            axis.label = name
    lengths = dict(zip(names, dataset.shape, strict=True))
    # NetCDF wants a scale on every axis or on none, and one length for each name.
    usable = all(
        "/" not in name
        and name not in ("", ".", posixpath.basename(dataset.name))
        and lengths[name] == n
        for name, n in zip(names, dataset.shape, strict=True)
    )
    if not (with_scales and usable):
        return
    for name, length in lengths.items():
        scale = dataset.parent.create_dataset(name, (length,), ">f4", track_times=False)
        scale.make_scale(_BARE_DIMENSION.format(length))
    for axis, name in zip(dataset.dims, names, strict=True):
        axis.attach_scale(dataset.parent[name])
