"""Writes a NetCDF-3 file as NetCDF-4, since only that can have filters."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import h5py
import numpy as np

from sz3_split.arrays import Array
from sz3_split.errors import UsageError
from sz3_split.formats import netcdf3
from sz3_split.formats.attributes import StoredDataset
from sz3_split.formats.hdf5 import netcdf, objects
from sz3_split.formats.hdf5.filtered import (
    Hdf5Filtered,
    create_file,
    set_attribute,
)
from sz3_split.formats.hdf5.links import as_name, explained, open_file
from sz3_split.formats.inventory import Inventory
from sz3_split.formats.repacking import Dataspace, Original
from sz3_split.formats.source import blocks_of
from sz3_split.plan import Box, usual_layers
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile

_ORDERED = h5py.h5p.CRT_ORDER_TRACKED | h5py.h5p.CRT_ORDER_INDEXED
# NetCDF-4 would take these attributes for its own, and hide them.
_RESERVED = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"}
_RESERVED |= {netcdf.DIMENSION_ID, netcdf.DIMENSION_IDS, netcdf.CLASSIC_MODEL}
_RESERVED |= {"_NCProperties", "_Format", "_IsNetcdf4", "_SuperblockVersion", "_Codecs"}
_RESERVED |= {"_ARRAY_DIMENSIONS", "_nczarr_attr", "_nczarr_array", "_nczarr_group"}
_RESERVED |= {"_nczarr_superblock"}


class Netcdf3Original(Original[Hdf5Filtered]):
    """A NetCDF-3 file, as `repack` needs it."""

    filtered_type, keeps_format = Hdf5Filtered, False

    def __init__(self, file: InputFile) -> None:
        super().__init__(file)
        self._schema = netcdf3.read_schema(file)
        self._variables = {
            self._path_of(name): (name, declared)
            for name, declared in self._schema.variables.items()
        }
        declared = self._schema.variables.values()
        for attributes in (self._schema.attributes, *(one.attributes for one in declared)):
            if taken := _RESERVED.intersection(attributes):
                raise UsageError(
                    f"{file.name} has an attribute {min(taken)}, a name that NetCDF-4 reserves; "
                    "rename it with ncrename, or use compress"
                )

    def opened_inventory(self) -> AbstractContextManager[Inventory]:
        return nullcontext(netcdf3.take_inventory(self.file))

    def stored_path(self, layout: Layout) -> str:
        return self._path_of(layout.name[1:])

    def dataspaces(self, paths: list[str]) -> list[Dataspace]:
        return [self._dataspace(self._variables[path][1].dimensions) for path in paths]

    def write(self, path: str, filtered: list[Hdf5Filtered]) -> None:
        by_path, properties = {one.path: one for one in filtered}, _ordered(h5py.h5p.FILE_CREATE)
        properties.set_link_creation_order(_ORDERED)
        with create_file(path, properties) as file:
            for key, value in self._schema.attributes.items():
                set_attribute(file["/"].id, key, value)
            for own in self._variables:
                self._add_variable(file, own, by_path.get(own))
            self._add_dimensions(file)
            # CDF-5 has types that the classic model lacks.
            if self.file.read(0, 4).tobytes() != netcdf3.MAGICS[-1]:
                file.attrs[netcdf.CLASSIC_MODEL] = np.int32(1)

    def difference(self, path: str, filtered: list[Hdf5Filtered]) -> str | None:
        by_path = {one.path: one for one in filtered}
        with explained(path), open_file(path) as file:
            if not _has_attributes(file["/"].id, self._schema.attributes):
                return "/"
            for own, (name, _) in self._variables.items():
                dataset, its_filter = file[as_name(own)].id, by_path.get(own)
                if not _has_attributes(dataset, self._attributes(own, its_filter)) or any(
                    objects.read_values(dataset, box, as_objects=False).tobytes() != old.tobytes()
                    for box, old in (() if its_filter else self._blocks(own))
                ):
                    return f"/{name}"
        return None

    def _path_of(self, name: str) -> str:
        is_coordinate = self._schema.variables[name].dimensions[:1] == [name]
        is_taken = name in self._schema.dimensions and not is_coordinate
        return netcdf.non_coordinate_path(f"/{name}") if is_taken else f"/{name}"

    def _dataspace(self, dimensions: list[str]) -> Dataspace:
        shape = tuple(self._schema.dimensions[name] for name in dimensions)
        return Dataspace(shape, [name in self._schema.unlimited for name in dimensions])

    def _attributes(self, path: str, filtered: Hdf5Filtered | None) -> dict[str, Any]:
        attributes = self._variables[path][1].attributes.items()
        return {
            key: value for key, value in attributes if not (filtered and filtered.replaces(key))
        }

    def _blocks(self, path: str) -> Iterator[tuple[Box, Array]]:
        source = netcdf3.source_of(self.file, *self._variables[path])
        return ((box, source.read(box)) for box in blocks_of(source.layout.shape, None))

    def _add_variable(self, file: h5py.File, path: str, filtered: Hdf5Filtered | None) -> None:
        name, declared = self._variables[path]
        layout = netcdf3.source_of(self.file, name, declared).layout
        properties, stored = _ordered(h5py.h5p.DATASET_CREATE), StoredDataset(layout)
        if stored.storage_fill is not None:
            properties.set_fill_value(np.array(stored.storage_fill))
        if filtered:
            properties = filtered.properties_from(properties)
        type = h5py.h5t.C_S1 if stored.is_chars else h5py.h5t.py_create(layout.dtype)
        dataset = _create(file, path, type, self._dataspace(declared.dimensions), properties)
        for key, value in self._attributes(path, filtered).items():
            set_attribute(dataset, key, value)
        if filtered:
            filtered.record_bound(dataset)
        for box, values in () if filtered else self._blocks(path):
            objects.write_values(dataset, values, box)

    def _add_dimensions(self, file: h5py.File) -> None:
        numbers = {name: number for number, name in enumerate(self._schema.dimensions)}
        for name, length in self._schema.dimensions.items():
            title = name
            if f"/{name}" not in self._variables:
                properties, space = _ordered(h5py.h5p.DATASET_CREATE), self._dataspace([name])
                _create(file, name, h5py.h5t.IEEE_F32BE, space, properties)
                title = f"{netcdf.PLACEHOLDER}{length:10}"
            file[as_name(name)].make_scale(as_name(title))
            file[as_name(name)].attrs[netcdf.DIMENSION_ID] = np.int32(numbers[name])
        for path, (_, declared) in self._variables.items():
            dataset, names = file[as_name(path)], declared.dimensions
            if names:
                dataset.attrs[netcdf.DIMENSION_IDS] = np.array([numbers[n] for n in names], "i4")
            for axis, name in enumerate(() if dataset.is_scale else names):
                dataset.dims[axis].attach_scale(file[as_name(name)])


def _ordered(kind: Any) -> Any:
    properties = h5py.h5p.create(kind)
    properties.set_attr_creation_order(_ORDERED)
    properties.set_obj_track_times(False)
    return properties


def _create(file: h5py.File, path: str, type: Any, space: Dataspace, properties: Any) -> Any:
    if any(space.grows) and properties.get_layout() != h5py.h5d.CHUNKED:
        properties.set_chunk(usual_layers(space.step).tile_shape)
    most = tuple(
        h5py.h5s.UNLIMITED if grows else n
        for n, grows in zip(space.shape, space.grows, strict=True)
    )
    name, made = path.encode(errors="surrogateescape"), h5py.h5s.create_simple(space.shape, most)
    return h5py.h5d.create(file.id, name, type, made, properties)


def _has_attributes(node: Any, wanted: dict[str, Any]) -> bool:
    for name, value in wanted.items():
        attribute = h5py.h5a.open(node, name.encode(errors="surrogateescape"))
        is_empty = attribute.shape is None
        found = b"" if is_empty else objects.read_values(attribute, as_objects=False).tobytes()
        if found != bytes(memoryview(value)):
            return False
    return True
