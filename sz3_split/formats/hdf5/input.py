"""Reads a dataset of an HDF5 or NetCDF-4 file."""

import dataclasses
import itertools
import math
import threading
from contextlib import suppress
from typing import Any

import h5py
import numpy as np

from sz3_split.arrays import Array, Shape
from sz3_split.choices import TYPE_NAMES
from sz3_split.errors import StorageError, UsageError
from sz3_split.formats import inventory
from sz3_split.formats.attributes import describe, meaning_of
from sz3_split.formats.hdf5 import netcdf
from sz3_split.formats.hdf5.contents import Contents, find, path_of_original
from sz3_split.formats.hdf5.links import (
    Storage,
    as_name,
    as_text,
    explained,
    load_filters,
    open_file,
)
from sz3_split.formats.hdf5.types import dtype_of, has_numpy_type, has_usual_type, hdf5_type
from sz3_split.formats.meaning import NETCDF_DEFAULT_FILLS
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source, layout_of
from sz3_split.plan import Box, plan_blocks
from sz3_split.settings import Description, Layout
from sz3_split.storage.files import InputFile

# These tie a dataset to others in its file. The dimension names stand for them.
_STRUCTURAL = {"DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"}
_STRUCTURAL |= {netcdf.DIMENSION_IDS, netcdf.DIMENSION_ID, "_NCProperties", netcdf.CLASSIC_MODEL}


class Reads:
    """Reads boxes of a dataset, in pieces that each touch a bounded number of chunks."""

    def __init__(self, shape: Shape, storage: Storage, past_end: Any = None) -> None:
        """`past_end` is for boxes that reach beyond the dataset."""
        self._shape = shape
        self._unwritten = 0 if past_end is None and storage.has_no_fill else past_end
        # The parts of a virtual dataset may have other axes than the whole.
        chunk = (*(1 for _ in shape), *min(storage.chunk_shapes, key=math.prod, default=shape))
        self._pieces = plan_blocks(shape, chunk[len(chunk) - len(shape) :], math.inf)

    def read_into(self, dataset: h5py.Dataset, box: Box, out: Array) -> None:
        if self._unwritten is not None:
            out[...] = self._unwritten
        if any(start >= length for start, length in zip(box.start, self._shape, strict=True)):
            return
        type = dataset.id.get_type() if _is_chars(dataset) else hdf5_type(out.dtype)
        for piece in self._pieces.tiles_touching(box.overlap(Box.whole(self._shape))).tolist():
            part = self._pieces.box(piece).overlap(box)
            spaces = h5py.h5s.create_simple(box.shape), dataset.id.get_space()
            for space, chosen in zip(spaces, (part.within(box), part), strict=True):
                if box.shape:
                    space.select_hyperslab(*chosen)
            dataset.id.read(*spaces, out, type)


class LastOpened(threading.local):
    """The dataset that a thread last read. The sources of one file share it, to hold few open.

    The file closes when the reading thread ends, and so is never open at a fork.
    """

    path: str | None = None
    dataset: h5py.Dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return LastOpened, ()


class Hdf5Source(Source):
    """A dataset that only the HDF5 library can read."""

    file: InputFile
    holds_gil = True

    def __init__(
        self, file: InputFile, layout: Layout, dataset: h5py.Dataset, path: str, last: LastOpened
    ) -> None:
        super().__init__(file.name, layout)
        storage = Storage.of(dataset)
        load_filters(storage.filters, file.name)
        self.file, self.linked_paths = file, sorted(storage.paths)
        self._path, self._filters, self._last = path, storage.filters, last
        past_end = None if dataset.shape == layout.shape else _unwritten_value(dataset)
        self._reads = Reads(dataset.shape, storage, past_end)
        if dataset.id.get_create_plist().get_nfilters():
            self.chunk_shape = dataset.chunks

    def read_into(self, box: Box, out: Array) -> None:
        with explained(self.name):
            self._reads.read_into(self._dataset(), box, out)

    def stored_chunk(self, corner: Shape) -> bytes:
        """As the filters left it."""
        with explained(self.name):
            return bytes(self._dataset().id.read_direct_chunk(corner)[1])

    def _dataset(self) -> h5py.Dataset:
        if self._last.path != self._path:
            load_filters(self._filters, self.name)
            self._last.dataset = open_file(self.file.source)[as_name(self._path)]
            self._last.path = self._path
        return self._last.dataset


class Datasets:
    """Makes sources of the datasets of one file, which is `opened`."""

    def __init__(self, file: InputFile, opened: h5py.File) -> None:
        self.file, self.opened = file, opened
        self.dimensions, self._last = netcdf.Dimensions(), LastOpened()

    def source(self, path: str) -> Source:
        dataset, name = self.opened[as_name(path)], netcdf.variable_path(path)
        shape = self.dimensions.shape_of(dataset) if netcdf.is_variable(dataset) else dataset.shape
        description: Description = {"path": name, "attributes": describe_attributes(dataset)[0]}
        description["dimensions"] = self.dimensions.names_of(dataset)
        description["scales"] = any(self.dimensions.paths_of(dataset))
        if dataset.file != self.opened:
            description["target"] = as_text(dataset.name)
        if path != name:
            description["stored_as"] = path
        description |= Description(chars=True) if _is_chars(dataset) else describe_fills(dataset)
        dtype = np.dtype(np.uint8) if _is_chars(dataset) else dtype_of(dataset)
        layout = layout_of(f"{name} in {self.file.name}", shape, dtype)
        layout = dataclasses.replace(layout, dataset=description)

        source: Source
        if shape == dataset.shape and _is_plain(dataset, self.opened):
            source = RawSource(self.file, layout, dataset.id.get_offset())
        else:
            source = Hdf5Source(self.file, layout, dataset, path, self._last)
        source.meaning = meaning_of(layout)
        return source

    def close(self) -> None:
        """Lets go of the file, if this thread has read from a source, which stays usable."""
        vars(self._last).clear()


def open_hdf5(file: InputFile, wanted: str | None, stored: Description) -> Source:
    """One dataset, with its coordinates and the file's attributes.

    Without `wanted`, it takes the dataset that a container has `stored`, or else the only one.
    """
    with explained(file.name), open_file(file.path) as opened:
        contents, datasets = Contents.of(opened), Datasets(file, opened)
        path, dataset = contents.choose(
            opened, wanted or path_of_original(opened, stored), file.name
        )
        if held := _unusable_content(dataset):
            raise UsageError(f"{netcdf.variable_path(path)} in {file.name} holds {held}")
        paths = [path]
        for each in paths if dataset.file == opened else ():
            paths += [other for other in _coordinates(datasets, each) if other not in paths]
        source, *source.companions = map(datasets.source, paths)

        attributes, dropped = describe_attributes(opened["/"])
        if attributes:
            source.layout.dataset["file_attributes"] = attributes
        kept = list(map(netcdf.variable_path, paths))
        others = map(netcdf.variable_path, contents.datasets)
        kinds = {
            "other datasets": [other for other in others if other not in kept],
            "attributes of the file and its groups": dropped + contents.group_attributes,
            f"attributes of {kept[0]}": describe_attributes(dataset)[1],
        }
        source.notes = inventory.left_out_note(kept, kinds)
        return source


def _unusable_content(dataset: h5py.Dataset) -> str | None:
    if dataset.shape is None:
        return "no values"
    if not has_numpy_type(dataset):
        return "values of a type that NumPy lacks"
    if h5py.check_enum_dtype(dataset.dtype) or _is_chars(dataset):
        return "labels (an enum or text), not numbers"
    return None


def _coordinates(datasets: Datasets, path: str) -> list[str]:
    """Those of a dataset that lie in this file, and that we can store."""
    file = datasets.opened
    dataset = file[as_name(path)]
    scales = filter(None, datasets.dimensions.paths_of(dataset))
    known: dict[str, h5py.Dataset] = {}
    for name in (*scales, *inventory.named_by(dataset.attrs, inventory.LOCATING)):
        with suppress(StorageError):  # It is a link to an absent file.
            found = (find(file, each) for each in inventory.paths_meant_by(name, path))
            known.update(itertools.islice(filter(None, found), 1))
    return [
        other
        for other, one in known.items()
        if one.file == file and one.shape is not None and not one.is_virtual and has_numpy_type(one)
        if _is_chars(one) or (one.dtype.name in TYPE_NAMES and not h5py.check_enum_dtype(one.dtype))
    ]


def _is_chars(dataset: h5py.Dataset) -> bool:
    """Of netCDF's type char, which is stored as bytes."""
    return bool(dataset.dtype == "S1")


def describe_fills(dataset: h5py.Dataset) -> Description:
    """What marks missing values beside the attributes, as a container stores it."""
    description: Description = {"netcdf": True} if netcdf.is_variable(dataset) else {}
    if _has_own_fill(dataset):
        description["fill"] = describe(dataset.fillvalue)
    return description


def _has_own_fill(dataset: h5py.Dataset) -> bool:
    state = dataset.id.get_create_plist().fill_value_defined()
    return bool(state == h5py.h5d.FILL_VALUE_USER_DEFINED)


def _unwritten_value(dataset: h5py.Dataset) -> Any:
    """What netCDF gives past a variable's last record."""
    if _is_chars(dataset):
        return 0
    if _has_own_fill(dataset):
        return dataset.fillvalue
    return dataset.attrs.get("_FillValue", NETCDF_DEFAULT_FILLS.get(dataset.dtype.name, 0))


def _is_plain(dataset: h5py.Dataset, opened: h5py.File) -> bool:
    """Whether the values lie in this very file, in one piece and in a type that NumPy knows."""
    return (
        dataset.file == opened
        and dataset.id.get_offset() is not None
        and dataset.id.get_storage_size() == dataset.size * dataset.id.get_type().get_size()
        and has_usual_type(dataset)
    )


def describe_attributes(dataset: h5py.Dataset | h5py.Group) -> tuple[dict[str, Any], list[str]]:
    """Those that can be stored, and the names of the others."""
    kept, dropped = {}, []
    skipped = _STRUCTURAL | ({"CLASS", "NAME"} if getattr(dataset, "is_scale", False) else set())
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
