"""How NetCDF-4 lays its variables and dimensions out in HDF5."""

import posixpath
from collections.abc import Iterator
from typing import Any

import h5py

from sz3_split.arrays import Shape
from sz3_split.formats.attributes import plain
from sz3_split.formats.hdf5.links import as_text

# A dimension without coordinates is an empty dataset, with a NAME that starts so.
PLACEHOLDER = "This is a netCDF dimension but not a netCDF variable."
# This goes before a variable's name if a dimension has it too, and it is not that one's coordinate.
NON_COORDINATE = "_nc4_non_coord_"
DIMENSION_ID, DIMENSION_IDS = "_Netcdf4Dimid", "_Netcdf4Coordinates"
CLASSIC_MODEL = "_nc3_strict"


def is_placeholder(dataset: h5py.Dataset) -> bool:
    return dataset.is_scale and str(plain(dataset.attrs.get("NAME"))).startswith(PLACEHOLDER)


def is_variable(dataset: h5py.Dataset) -> bool:
    """Whether netCDF's conventions hold for it. Older files lack the mark on the file itself."""
    return "_NCProperties" in dataset.file.attrs or any(
        DIMENSION_ID in scale.attrs or is_placeholder(scale)
        for scale in scales_of(dataset)
        if scale is not None
    )


def variable_path(path: str) -> str:
    """A dataset's path as netCDF shows it."""
    group, name = posixpath.split(path)
    return posixpath.join(group, name.removeprefix(NON_COORDINATE))


def non_coordinate_path(path: str) -> str:
    group, name = posixpath.split(path)
    return posixpath.join(group, NON_COORDINATE + name)


def scales_of(dataset: h5py.Dataset) -> list[h5py.Dataset | None]:
    """The dataset that stands for each axis, if any does."""
    if dataset.is_scale and dataset.ndim:
        # HDF5 attaches no scales to a scale, so netCDF lists their numbers.
        numbers = list(dataset.attrs.get(DIMENSION_IDS, ()))[1:]
        if not numbers or len(numbers) != dataset.ndim - 1:
            return [dataset, *[None] * (dataset.ndim - 1)]
        known = {int(scale.attrs[DIMENSION_ID]): scale for scale in _dimensions(dataset.parent)}
        return [dataset, *map(known.get, numbers)]
    try:
        return [axis[0] if len(axis) else None for axis in dataset.dims]
    except (KeyError, OSError, RuntimeError):
        return [None] * dataset.ndim  # A scale has been deleted.


class Dimensions:
    """Remembers the paths and lengths of the scales of files that are open.

    To find either takes a walk through a whole file, which must not be done for each variable.
    """

    def __init__(self) -> None:
        self._paths: dict[Any, dict[Any, str]] = {}
        self._lengths: dict[Any, int] = {}

    def paths_of(self, dataset: h5py.Dataset) -> list[str]:
        """Of each axis's scale. It is empty if the axis has none, or that was deleted."""
        return ["" if scale is None else self._path_of(scale) for scale in scales_of(dataset)]

    def names_of(self, dataset: h5py.Dataset) -> list[str]:
        """Each axis's label, or else the name of its scale, or else nothing."""
        return [
            as_text(h5py.h5ds.get_label(dataset.id, axis)) or posixpath.basename(path)
            for axis, path in enumerate(self.paths_of(dataset))
        ]

    def shape_of(self, dataset: h5py.Dataset) -> Shape:
        """As netCDF shows it: an unlimited dimension is as long as the longest of its variables."""
        axes = zip(dataset.shape, dataset.maxshape, scales_of(dataset), strict=True)
        return tuple(
            length if scale is None or most is not None else max(length, self._length_of(scale))
            for length, most, scale in axes
        )

    def _path_of(self, scale: h5py.Dataset) -> str:
        status = h5py.h5g.get_objinfo(scale.id)
        if status.fileno not in self._paths:
            file, paths = scale.file.id, self._paths.setdefault(status.fileno, {})

            def note(name: bytes) -> None:
                paths[h5py.h5g.get_objinfo(file, name).objno] = f"/{as_text(name)}"

            h5py.h5o.visit(file, note)
        return self._paths[status.fileno].get(status.objno, "")

    def _length_of(self, scale: h5py.Dataset) -> int:
        status = h5py.h5g.get_objinfo(scale.id)
        if (key := (status.fileno, status.objno)) not in self._lengths:
            self._lengths[key] = max(_lengths(scale)) if self._path_of(scale) else 0
        return self._lengths[key]


def _lengths(scale: h5py.Dataset) -> Iterator[int]:
    yield 0 if is_placeholder(scale) else scale.shape[0]
    for reference, axis in scale.attrs.get("REFERENCE_LIST", ()):
        yield scale.file[reference].shape[axis]


def _dimensions(group: h5py.Group) -> Iterator[h5py.Dataset]:
    """Those that a variable in this group can use."""
    for node in group.values():
        if isinstance(node, h5py.Dataset) and node.is_scale and DIMENSION_ID in node.attrs:
            yield node
    if group.name != "/":
        yield from _dimensions(group.parent)
