"""Lays out an HDF5 file with contiguous datasets, whose values are then written as raw ones.

That needs no parallel HDF5, and lets any number of writers share the work.
"""

import io
import json
import os
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

import h5py
import numpy as np

from sz3_split.arrays import as_bytes
from sz3_split.errors import DamageError, UsageError, some_of
from sz3_split.formats.attributes import StoredDataset
from sz3_split.formats.hdf5 import netcdf
from sz3_split.formats.hdf5.links import as_name
from sz3_split.formats.hdf5.types import hdf5_type, stored_dtype
from sz3_split.formats.inventory import REFERENCES, named_by, paths_meant_by
from sz3_split.formats.meaning import Number
from sz3_split.formats.target import Placement, Placing, Target
from sz3_split.settings import Layout
from sz3_split.storage.places import all_but
from sz3_split.storage.runs import Extent, Runs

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

    def extents_outside(self, holes: Iterable[Runs]) -> list[Extent]:
        rest = all_but((hole for hole in holes if hole.nbytes), self.size)
        assert rest
        extents = []
        for start, length in np.transpose(rest.cut(_PAGE)).tolist():
            if page := self.pages.get(start // _PAGE):
                extents.append(Extent.at(start, as_bytes(page[start % _PAGE :][:length])))
        return extents


def hdf5_target(volumes: Sequence[tuple[Layout, Iterable[Number]]], *, for_netcdf: bool) -> Target:
    """Each volume comes with its fill values."""
    layouts, described = [layout for layout, _ in volumes], [StoredDataset(*one) for one in volumes]
    if for_netcdf and any(layout.dtype.name in ("float16", "bfloat16") for layout in layouts):
        raise UsageError("NetCDF has no type for 16-bit floats; write .h5 or .npy instead")
    present, dangling = {stored.path for stored in described}, list[str]()
    image, datasets, bases = _SparseFile(), [], []
    try:
        # Tracking the order also lets an attribute of the file pass 64 KiB.
        with h5py.File(image, "w", track_order=True) as file:
            for path, attributes in sorted(described[0].groups.items()):
                group = file.require_group(as_name(path))
                for key, value in attributes.items():
                    _set_attribute(group, as_name(key), _for_netcdf(value) if for_netcdf else value)
            for layout, stored in zip(layouts, described, strict=True):
                scales = _scale_names(stored, layout.array_shape, for_netcdf)
                path, name = stored.path, posixpath.basename(stored.path)
                if name in scales and name != scales[0]:
                    path = netcdf.non_coordinate_path(path)
                dataset = _create(file, path, layout, stored)
                left_out = _dangling(stored, present) if for_netcdf else []
                for key, value in stored.attributes.items():
                    if key not in left_out:
                        _set_attribute(
                            dataset, as_name(key), _for_netcdf(value) if for_netcdf else value
                        )
                # NetCDF would show labels as an attribute.
                for axis, label in enumerate(() if for_netcdf else stored.dimensions):
                    if label:
                        dataset.dims[axis].label = as_name(label)
                dangling += [f"{name}:{key}" for key in left_out]
                datasets.append((dataset, path, scales))
                bases.append(dataset.id.get_offset() if layout.nbytes else 0)
            _attach_scales(datasets, is_netcdf=for_netcdf or described[0].is_netcdf)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise DamageError(f"HDF5 refuses the container's dataset: {error}") from error
    placements: list[Placing] = [
        Placement(layout.shape, stored_dtype(layout), base, transposes=layout.transposed)
        for layout, base in zip(layouts, bases, strict=True)
    ]
    values = (Runs.single(at, one.nbytes) for at, one in zip(bases, layouts, strict=True))
    note = f"left out, since they name variables that are not here: {some_of(dangling)}"
    framing = image.extents_outside(values)
    return Target("HDF5", placements, framing, image.size, (note,) if dangling else ())


def _dangling(stored: StoredDataset, present: set[str]) -> list[str]:
    """The attributes that name variables which are not here. cdo crashes on those."""
    return [
        key
        for key in REFERENCES
        if any(
            present.isdisjoint(paths_meant_by(name, stored.path))
            for name in named_by(stored.attributes, [key])
        )
    ]


def _create(file: h5py.File, path: str, layout: Layout, stored: StoredDataset) -> h5py.Dataset:
    """With its room allocated and unwritten, which `create_dataset` does not do for a scalar."""
    properties, links = (
        h5py.h5p.create(h5py.h5p.DATASET_CREATE),
        h5py.h5p.create(h5py.h5p.LINK_CREATE),
    )
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    properties.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    properties.set_attr_creation_order(h5py.h5p.CRT_ORDER_TRACKED | h5py.h5p.CRT_ORDER_INDEXED)
    properties.set_obj_track_times(False)
    if stored.storage_fill is not None:
        properties.set_fill_value(np.array(stored.storage_fill))
    links.set_create_intermediate_group(True)
    space, name = h5py.h5s.create_simple(layout.array_shape), path.encode(errors="surrogateescape")
    type = h5py.h5t.C_S1 if stored.is_chars else hdf5_type(stored_dtype(layout))
    return h5py.Dataset(h5py.h5d.create(file.id, name, type, space, properties, links))


def _for_netcdf(attribute: Any) -> Any:
    """NetCDF cannot open a file with an attribute of several axes, and skips one of flags."""
    # Its tools look for units and names only in attributes of characters.
    if isinstance(attribute, str) and attribute.isascii() and attribute:
        return np.bytes_(attribute)
    if not isinstance(attribute, np.ndarray | np.generic):
        return attribute
    wider = {"bool": np.int8, "float16": np.float32}.get(attribute.dtype.name, attribute.dtype)
    return (attribute.reshape(-1) if attribute.ndim > 1 else attribute).astype(wider)


def _set_attribute(dataset: h5py.HLObject, name: str | bytes, value: Any) -> None:
    """HDF5 has no type for a time or for JSON data, so those become text."""
    kind = "O" if isinstance(value, str) else value.dtype.kind
    if kind not in "OmM":
        dataset.attrs[name] = value
        return

    def encoded(item: Any) -> bytes:
        # Text that was not UTF-8 goes back as the bytes that it was.
        return (item if isinstance(item, str) else json.dumps(item)).encode(
            errors="surrogateescape"
        )

    texts = np.array(value if kind == "O" else value.astype(str), object)
    dataset.attrs.create(name, np.frompyfunc(encoded, 1, 1)(texts), dtype=h5py.string_dtype())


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


def _attach_scales(datasets: list[tuple[h5py.Dataset, str, list[str]]], *, is_netcdf: bool) -> None:
    """Each dataset comes with its path and the names of its dimensions."""
    scales: dict[str, h5py.Dataset] = {}

    def make_scale(scale: h5py.Dataset, path: str, title: str) -> None:
        scale.make_scale(as_name(title))
        if is_netcdf:
            scale.attrs[netcdf.DIMENSION_ID] = np.int32(len(scales))
        scales[path] = scale

    def scale_for(dataset: h5py.Dataset, path: str, name: str, length: int) -> str:
        for place in paths_meant_by(name, path):
            if place in scales and len(scales[place]) == length:
                return place
        place = posixpath.join(posixpath.dirname(path), name)
        # A coordinate of another length, such as the edges of bins, may have the name.
        while dataset.file.id.links.exists(place.encode(errors="surrogateescape")):
            place += "_"
        scale = dataset.file.create_dataset(as_name(place), (length,), ">f4", track_times=False)
        make_scale(scale, place, f"{netcdf.PLACEHOLDER}{length:10}")
        return place

    for dataset, path, names in datasets:
        if names[:1] == [posixpath.basename(path)]:
            make_scale(dataset, path, names[0])
    for dataset, path, names in datasets:
        places = [
            scale_for(dataset, path, *axis) for axis in zip(names, dataset.shape, strict=False)
        ]
        if path not in scales:
            for axis, place in zip(dataset.dims, places, strict=False):
                axis.attach_scale(scales[place])
        elif is_netcdf:
            numbers = list(map(list(scales).index, places))
            dataset.attrs[netcdf.DIMENSION_IDS] = np.array(numbers, "i4")
