"""Reads a dataset of an HDF5 or NetCDF-4 file."""

import dataclasses
import math
import threading
from collections.abc import Iterator
from typing import Any

import h5py

from sz3_split.arrays import Array, Shape
from sz3_split.errors import UsageError
from sz3_split.formats import netcdf
from sz3_split.formats.attributes import describe, meaning_of
from sz3_split.formats.hdf5_contents import Contents, path_of_original, some_of
from sz3_split.formats.hdf5_links import (
    Storage,
    as_name,
    as_text,
    explained,
    load_filters,
    open_file,
)
from sz3_split.formats.hdf5_types import dtype_of, has_usual_type, hdf5_type
from sz3_split.formats.meaning import NETCDF_DEFAULT_FILLS
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source, layout_of
from sz3_split.plan import Box, Plan
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile

# These tie a dataset to others in its file. The dimension names stand for them.
_STRUCTURAL = {"DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"}
_STRUCTURAL |= {netcdf.DIMENSION_IDS, netcdf.DIMENSION_ID, "_NCProperties"}
# HDF5 takes about 7 KiB for each chunk that one read touches.
_MOST_CHUNKS_A_READ = 1024


class Reads:
    """Reads boxes of a dataset, in pieces that each touch a bounded number of chunks."""

    def __init__(self, shape: Shape, storage: Storage) -> None:
        self._shape = shape
        # The parts of a virtual dataset may have other axes than the whole.
        chunk = (*(1 for _ in shape), *min(storage.chunk_shapes, key=math.prod, default=shape))
        piece, room = list(chunk[len(chunk) - len(shape) :]), _MOST_CHUNKS_A_READ
        for axis in reversed(range(len(shape))):
            times = max(min(room, -(-shape[axis] // max(piece[axis], 1))), 1)
            piece[axis], room = max(min(piece[axis] * times, shape[axis]), 1), room // times
        self._pieces = Plan(shape, tuple(piece))

    def read_into(self, dataset: h5py.Dataset, box: Box, out: Array) -> None:
        """Leaves alone what lies past the dataset's end."""
        if any(start >= length for start, length in zip(box.start, self._shape, strict=True)):
            return
        for piece in self._pieces.tiles_touching(box.overlap(Box.whole(self._shape))).tolist():
            part = self._pieces.box(piece).overlap(box)
            spaces = h5py.h5s.create_simple(box.shape), dataset.id.get_space()
            for space, chosen in zip(spaces, (part.within(box), part), strict=True):
                if box.shape:
                    space.select_hyperslab(*chosen)
            dataset.id.read(*spaces, out, hdf5_type(out.dtype))


class Hdf5Source(Source):
    """A dataset that only the HDF5 library can read."""

    file: InputFile
    holds_gil = True

    def __init__(
        self, file: InputFile, layout: Layout, dataset: h5py.Dataset, path: str, storage: Storage
    ) -> None:
        super().__init__(file.name, layout)
        self.file = file
        self._path, self._filters = as_name(path), storage.filters
        self._reads = Reads(dataset.shape, storage)
        self._unwritten = None if dataset.shape == layout.shape else _unwritten_value(dataset)
        if dataset.id.get_create_plist().get_nfilters():
            self.chunk_shape = dataset.chunks
        self._opened = threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_opened": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_opened": threading.local()}

    def read_into(self, box: Box, out: Array) -> None:
        with explained(self.name):
            # The file closes when the reading thread ends, and so is never open at a fork.
            if not hasattr(self._opened, "dataset"):
                load_filters(self._filters, self.name)
                self._opened.dataset = open_file(self.file.path)[self._path]
            if self._unwritten is not None:
                out[...] = self._unwritten
            self._reads.read_into(self._opened.dataset, box, out)


def open_hdf5(file: InputFile, wanted: str | None, stored: dict[str, Any]) -> Source:
    """Without `wanted`, takes the dataset that a container has `stored`, or else the only one."""
    with explained(file.name), open_file(file.path) as opened:
        contents = Contents.of(opened)
        path, dataset = contents.choose(
            opened, wanted or path_of_original(opened, stored), file.name
        )
        name, is_netcdf = netcdf.variable_path(path), netcdf.is_variable(dataset)
        if dataset.shape is None:
            raise UsageError(f"{name} in {file.name} has no shape and no values")
        shape = netcdf.shape_of(dataset) if is_netcdf else dataset.shape
        layout = layout_of(f"{name} in {file.name}", shape, dtype_of(dataset))
        if h5py.check_enum_dtype(dataset.dtype):
            raise UsageError(f"{name} in {file.name} holds labels (an enum), not numbers")
        attributes, dropped = _describe_attributes(dataset)
        description = {"path": name, "attributes": attributes, **_describe_dimensions(dataset)}
        if dataset.file != opened:
            description["target"] = as_text(dataset.name)
        layout = dataclasses.replace(layout, dataset=description | describe_fills(dataset))

        source: Source
        storage = Storage.of(dataset)
        if shape == dataset.shape and _is_plain(dataset, opened):
            source = RawSource(file, layout, dataset.id.get_offset())
        else:
            load_filters(storage.filters, file.name)
            source = Hdf5Source(file, layout, dataset, path, storage)
        source.meaning = meaning_of(layout)
        source.linked_paths = sorted(storage.paths)
        source.notes = list(_left_out(contents, name, dropped))
        return source


def describe_fills(dataset: h5py.Dataset) -> dict[str, Any]:
    """What marks missing values beside the attributes, as a container stores it."""
    description: dict[str, Any] = {"netcdf": True} if netcdf.is_variable(dataset) else {}
    if _has_own_fill(dataset):
        description["fill"] = describe(dataset.fillvalue)
    return description


def _has_own_fill(dataset: h5py.Dataset) -> bool:
    state = dataset.id.get_create_plist().fill_value_defined()
    return bool(state == h5py.h5d.FILL_VALUE_USER_DEFINED)


def _unwritten_value(dataset: h5py.Dataset) -> Any:
    """What netCDF gives past a variable's last record."""
    if _has_own_fill(dataset):
        return dataset.fillvalue
    return dataset.attrs.get("_FillValue", NETCDF_DEFAULT_FILLS.get(dataset.dtype.name, 0))


def _is_plain(dataset: h5py.Dataset, opened: h5py.File) -> bool:
    """Whether the values lie in this very file, in one piece and in a type that NumPy knows."""
    return (
        dataset.file == opened
        and not opened.userblock_size
        and dataset.id.get_offset() is not None
        and dataset.id.get_storage_size() == dataset.nbytes
        and has_usual_type(dataset)
    )


def _describe_attributes(dataset: h5py.Dataset) -> tuple[dict[str, Any], list[str]]:
    """Those that can be stored, and the names of the others."""
    kept, dropped = {}, []
    skipped = _STRUCTURAL | ({"CLASS", "NAME"} if dataset.is_scale else set())
    for name in dataset.attrs:
        if name in skipped:
            continue
        try:
            description = describe(dataset.attrs[name])
        except (OSError, TypeError):
            description = None
        if description is None:
            dropped.append(as_text(name))
        else:
            kept[as_text(name)] = description
    return kept, dropped


def _describe_dimensions(dataset: h5py.Dataset) -> dict[str, Any]:
    scales = list(map(netcdf.dimension_name, netcdf.scales_of(dataset)))
    labels = (as_text(h5py.h5ds.get_label(dataset.id, axis)) for axis in range(dataset.ndim))
    names = [label or scale for label, scale in zip(labels, scales, strict=True)]
    return {"dimensions": names, "scales": any(scales)}


def _left_out(contents: Contents, chosen: str, dropped: list[str]) -> Iterator[str]:
    kinds = {
        "other datasets": [
            path for path in map(netcdf.variable_path, contents.datasets) if path != chosen
        ],
        "attributes of the file and its groups": contents.group_attributes,
        f"attributes of {chosen}": dropped,
    }
    parts = [f"{len(names)} {kind} ({some_of(names)})" for kind, names in kinds.items() if names]
    if parts:
        yield f"only {chosen} is stored; not stored: {'; '.join(parts)}"
