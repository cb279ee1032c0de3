"""How NetCDF-4 lays its variables and dimensions out in HDF5."""

import posixpath
from collections.abc import Iterator

import h5py

from sz3_split.arrays import Shape
from sz3_split.formats.attributes import plain
from sz3_split.formats.hdf5_links import as_text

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
        scales = [axis[0] if len(axis) else None for axis in dataset.dims]
    except (KeyError, OSError, RuntimeError):
        return [None] * dataset.ndim  # A scale has been deleted.
    return [scale if scale is not None and scale.name else None for scale in scales]


def dimension_name(scale: h5py.Dataset | None) -> str:
    return "" if scale is None else posixpath.basename(as_text(scale.name))


def shape_of(dataset: h5py.Dataset) -> Shape:
    """An unlimited dimension is as long as the longest of its variables, and not as this one."""
    return tuple(
        length if scale is None or most is not None else max(length, *_lengths(scale))
        for length, most, scale in zip(
            dataset.shape, dataset.maxshape, scales_of(dataset), strict=True
        )
    )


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
