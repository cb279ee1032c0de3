"""A dataset that `repack` gives our filter: its chunks, its parameters and its attributes."""

import os
import struct
from collections.abc import Iterable
from typing import Any, Self

import h5py
import numpy as np

from sz3_split.arrays import Bytes, Shape
from sz3_split.core.binding import hdf5 as plugin
from sz3_split.formats.hdf5.chunks import written_corners
from sz3_split.formats.hdf5.input import Datasets, Hdf5Source
from sz3_split.formats.hdf5.links import as_name, as_text, explained, load_filters, open_file
from sz3_split.formats.hdf5.objects import write_values
from sz3_split.formats.repacking import ATTRIBUTES, LOSSY_SHAPE, Filtered
from sz3_split.formats.source import Source
from sz3_split.storage.files import InputFile

_ALL_FILTERS = 0
_BOUND_IN_FRAME = struct.Struct("<9xd")
# The filter sees no attributes, and cannot tell new values from those that have spent their bound.
# So its own bound is 0: whatever is written later is exact, and no write can break a promise.
_PARAMETERS = plugin.parameters(error_bound=0.0, write_once=True)


def has_our_filter(dataset: h5py.Dataset) -> bool:
    properties = dataset.id.get_create_plist()
    return bool(properties.get_nfilters() == 1 and properties.get_filter(0)[0] == plugin.FILTER_ID)


def earlier_extent(dataset: h5py.Dataset) -> Shape | None:
    """The shape that `repack` has made lossy, if whole chunks have been appended since."""
    extent = np.ravel(dataset.attrs.get(LOSSY_SHAPE, []))
    if not (has_our_filter(dataset) and extent.size == dataset.ndim and extent.dtype.kind == "f"):
        return None
    corners = written_corners(dataset.id)
    is_old = (corners < extent).all(axis=1)
    # A program that joins files writes every chunk exactly, whatever its values have been through.
    frames = (dataset.id.read_direct_chunk(corner)[1] for corner in map(tuple, corners[is_old]))
    is_lossy = (
        len(one) > _BOUND_IN_FRAME.size and _BOUND_IN_FRAME.unpack_from(one)[0] for one in frames
    )
    return tuple(extent.astype(int).tolist()) if not is_old.all() and any(is_lossy) else None


class Hdf5Filtered(Filtered):
    HOW_TO_READ = (
        "readers need the filter: import sz3_split.hdf5, or set HDF5_PLUGIN_PATH to what "
        "sz3_split config --plugin-path prints"
    )

    @classmethod
    def all_in(cls, path: str) -> dict[str, Self]:
        found = {}

        def note(name: str | bytes, node: h5py.HLObject) -> None:
            if isinstance(node, h5py.Dataset) and has_our_filter(node):
                own = f"/{as_text(name)}"
                found[own] = cls(own, node.chunks, our_attributes(node))

        with explained(path), open_file(path) as file:
            file.visititems(note)
        return found

    @classmethod
    def sources_in(cls, written: InputFile, paths: Iterable[str]) -> list[Source]:
        with explained(written.name), open_file(written.path) as opened:
            return list(map(Datasets(written, opened).source, paths))

    def replaces(self, attribute: str) -> bool:
        """Exact values keep any record of an earlier loss."""
        return bool(self.attributes) and attribute in ATTRIBUTES

    def properties_from(self, old: h5py.h5p.PropDCID) -> h5py.h5p.PropDCID:
        """They keep its fill value, and the order of its attributes."""
        load_filters({plugin.FILTER_ID}, self.path)
        properties = old.copy()
        if properties.get_nfilters():
            properties.remove_filter(_ALL_FILTERS)
        properties.set_chunk(self.chunk_shape)
        properties.set_alloc_time(h5py.h5d.ALLOC_TIME_INCR)
        properties.set_obj_track_times(False)
        properties.set_filter(plugin.FILTER_ID, h5py.h5z.FLAG_MANDATORY, _PARAMETERS)
        return properties

    def record_bound(self, dataset: h5py.h5d.DatasetID) -> None:
        for name, value in self.attributes.items():
            set_attribute(dataset, name, value)

    def insert(self, path: str, chunks: Iterable[tuple[Shape, Bytes]]) -> None:
        """Each comes with its corner."""
        earlier = self.earlier
        with open_file(path, "r+") as file:
            dataset = file[as_name(self.path)].id
            for corner, frame in chunks:
                if not (earlier and earlier.covers(corner)):
                    dataset.write_direct_chunk(corner, frame.data)
            if earlier:
                with open_file(earlier.file) as original:
                    old = original[as_name(self.path)].id
                    for corner in filter(earlier.covers, sorted(map(tuple, written_corners(old)))):
                        mask, data = old.read_direct_chunk(corner)
                        dataset.write_direct_chunk(corner, data, mask)

    def frame_at(self, source: Source, corner: Shape) -> bytes:
        assert isinstance(source, Hdf5Source)
        return source.stored_chunk(corner)

    def stored_bytes(self, path: str) -> int:
        with open_file(path) as file:
            return int(file[as_name(self.path)].id.get_storage_size())


def our_attributes(node: h5py.HLObject) -> dict[str, Any]:
    """Each as a list."""
    return {key: np.ravel(node.attrs[key]).tolist() for key in ATTRIBUTES if key in node.attrs}


def set_attribute(node: Any, name: str, value: bytes | float | np.ndarray[Any, Any]) -> None:
    """As netCDF stores one: text as a scalar, and numbers as a list."""
    if isinstance(value, bytes):
        type, space = h5py.h5t.C_S1.copy(), h5py.h5s.create(h5py.h5s.SCALAR)
        values = np.frombuffer(value, np.uint8)
        type.set_size(max(values.size, 1))
    else:
        values = np.atleast_1d(value)
        type, space = h5py.h5t.py_create(values.dtype), h5py.h5s.create_simple(values.shape)
    space = space if values.size else h5py.h5s.create(h5py.h5s.NULL)
    attribute = h5py.h5a.create(node, name.encode(errors="surrogateescape"), type, space)
    if values.size:
        write_values(attribute, values)


def create_file(path: str, properties: h5py.h5p.PropFCID) -> h5py.File:
    """In the format of HDF5 1.8, which netCDF uses, unless an object needs a later one."""
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_V18, h5py.h5f.LIBVER_LATEST)
    access.set_fclose_degree(h5py.h5f.CLOSE_STRONG)
    # The name is this run's own, and some file systems have no locks.
    access.set_file_locking(False, True)
    return h5py.File(h5py.h5f.create(os.fsencode(path), h5py.h5f.ACC_EXCL, properties, access))
