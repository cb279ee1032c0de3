"""Lays out an HDF5 file with one contiguous dataset, whose values are then written as raw ones.

That needs no parallel HDF5, and lets any number of writers share the work.
"""

import io
import os
import posixpath
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from sz3_split.arrays import as_bytes
from sz3_split.errors import DamageError, UsageError
from sz3_split.formats import netcdf
from sz3_split.formats.attributes import StoredDataset
from sz3_split.formats.hdf5_links import as_name
from sz3_split.formats.hdf5_types import hdf5_type, stored_dtype
from sz3_split.formats.meaning import Number
from sz3_split.formats.target import Placement, Target
from sz3_split.settings import Layout
from sz3_split.storage.runs import Extent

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


def hdf5_target(layout: Layout, fills: Iterable[Number], *, for_netcdf: bool) -> Target:
    if for_netcdf and layout.dtype.name in ("float16", "bfloat16"):
        raise UsageError(f"NetCDF has no type for {layout.dtype}; write .h5 or .npy instead")
    stored = StoredDataset(layout, fills)
    scales = _scale_names(stored, layout.array_shape, for_netcdf)
    path, name = stored.path, posixpath.basename(stored.path)
    if name in scales and name != scales[0]:
        path = netcdf.non_coordinate_path(path)
    # Such an attribute names variables that are not here, and cdo crashes on that.
    dangling = [key for key in netcdf.REFERENCES if for_netcdf and key in stored.attributes]

    image = _SparseFile()
    try:
        with h5py.File(image, "w") as file:
            dataset = _create(file, path, layout, stored.storage_fill)
            for key, value in stored.attributes.items():
                if key not in dangling:
                    _set_attribute(dataset, as_name(key), value)
            # NetCDF would show labels as an attribute.
            for axis, label in enumerate(() if for_netcdf else stored.dimensions):
                if label:
                    dataset.dims[axis].label = as_name(label)
            _attach_scales(dataset, path, scales, is_netcdf=for_netcdf or stored.is_netcdf)
            base = dataset.id.get_offset() if layout.nbytes else 0
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise DamageError(f"HDF5 refuses the container's dataset: {error}") from error
    placement = Placement(layout.shape, stored_dtype(layout), base, transposes=layout.transposed)
    framing = image.extents_outside(base, base + layout.nbytes)
    note = f"left out, since they name variables that were not stored: {', '.join(dangling)}"
    return Target("HDF5", placement, framing, image.size, (note,) * bool(dangling))


def _create(file: h5py.File, path: str, layout: Layout, fill: Any) -> h5py.Dataset:
    """With its room allocated and unwritten, which `create_dataset` does not do for a scalar."""
    properties, links = (
        h5py.h5p.create(h5py.h5p.DATASET_CREATE),
        h5py.h5p.create(h5py.h5p.LINK_CREATE),
    )
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    properties.set_attr_creation_order(h5py.h5p.CRT_ORDER_TRACKED | h5py.h5p.CRT_ORDER_INDEXED)
    properties.set_obj_track_times(False)
    if fill is not None:
        properties.set_fill_value(np.array(fill))
    links.set_create_intermediate_group(True)
    space, name = h5py.h5s.create_simple(layout.array_shape), path.encode(errors="surrogateescape")
    type = hdf5_type(stored_dtype(layout))
    return h5py.Dataset(h5py.h5d.create(file.id, name, type, space, properties, links))


def _set_attribute(dataset: h5py.Dataset, name: str | bytes, value: Any) -> None:
    if not (isinstance(value, str) or (isinstance(value, np.ndarray) and value.dtype.hasobject)):
        dataset.attrs[name] = value
        return
    # Text that was not UTF-8 goes back as the bytes that it was.
    encode = np.frompyfunc(lambda text: text.encode(errors="surrogateescape"), 1, 1)
    dataset.attrs.create(name, encode(np.array(value, object)), dtype=h5py.string_dtype())


def _scale_names(stored: StoredDataset, shape: tuple[int, ...], for_netcdf: bool) -> list[str]:
    """NetCDF wants a scale on every axis or on none, and one length for each name."""
    lengths = dict(zip(stored.dimensions, shape, strict=True))
    usable = [
        name if "/" not in name and name != "." and lengths[name] == length else ""
        for name, length in zip(stored.dimensions, shape, strict=True)
    ]
    if for_netcdf and any(usable):
        return [name or f"phony_dim_{axis}" for axis, name in enumerate(usable)]
    return usable if stored.has_scales and all(usable) else []


def _attach_scales(dataset: h5py.Dataset, path: str, names: list[str], *, is_netcdf: bool) -> None:
    group, own_name = posixpath.split(path)
    scales: dict[str, h5py.Dataset] = {}
    for name, length in dict(zip(names, dataset.shape, strict=False)).items():
        if name == own_name:
            scale, title = dataset, name
        else:
            where = as_name(posixpath.join(group, name))
            scale = dataset.file.create_dataset(where, (length,), ">f4", track_times=False)
            title = f"{netcdf.PLACEHOLDER}{length:10}"
        scale.make_scale(as_name(title))
        if is_netcdf:
            scale.attrs[netcdf.DIMENSION_ID] = np.int32(len(scales))
        scales[name] = scale
    if own_name not in scales:
        for axis, name in zip(dataset.dims, names, strict=False):
            axis.attach_scale(scales[name])
    elif is_netcdf:
        dataset.attrs[netcdf.DIMENSION_IDS] = np.array(list(map(list(scales).index, names)), "i4")
