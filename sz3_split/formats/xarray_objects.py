"""A DataArray, a Dataset or a DataTree, as arrays with descriptions.

Numbers are stored as the user sees them. To pack them again by their `encoding` would ruin those
that have been changed since, or that come from files with different scales.
"""

import posixpath
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import xarray
from xarray import conventions

from sz3_split.arrays import Shape, on_gpu
from sz3_split.errors import UsageError
from sz3_split.formats import meaning
from sz3_split.formats.attributes import describe_all
from sz3_split.formats.labelled import Groups, Labelled, as_numbers
from sz3_split.formats.memory import MemorySource
from sz3_split.settings import variable_named

# Up to this many times are read at once, to find units that other programs know too.
_MOST_TIMES_READ = 1 << 21


class LazySource(MemorySource):
    """A variable whose values lie in files, or have yet to be computed."""

    def __init__(self, array: Any, variable: xarray.Variable) -> None:
        super().__init__(array)
        self.chunk_shape = _read_at_once(variable)

    def attributes(self) -> Mapping[str, Any]:
        return {}


def _read_at_once(variable: xarray.Variable) -> Shape | None:
    encoding, chunks = variable.encoding, variable.chunks
    planes = (*(1 for _ in variable.shape[:-2]), *variable.shape[-2:])
    if preferred := encoding.get("preferred_chunks"):
        lengths = [int(np.max(preferred.get(name, 1))) for name in variable.dims]
    elif chunks and "source" not in encoding:
        lengths = list(map(max, chunks))
    elif chunks or "original_shape" not in encoding:
        # Dask passes a slice on to each file that it touches, and GRIB is read a plane at a time.
        lengths = list(planes)
    else:
        return None
    return tuple(max(min(pair), 1) for pair in zip(lengths, variable.shape, strict=True))


def labelled(variable: xarray.Variable) -> Labelled:
    encoding, attributes = variable.encoding, dict(variable.attrs)
    is_unpacked = any(name in encoding for name in meaning.PACKING)
    # After unpacking, these limits are still those of the stored values.
    stale = {
        key: attributes.pop(key) for key in meaning.LIMITS if is_unpacked and key in attributes
    }
    # The public `data` would load a lazy variable whole.
    is_loaded = isinstance(variable._data, np.ndarray) or on_gpu(variable._data)
    dimensions = list(map(str, variable.dims))
    found = as_numbers(variable._data if is_loaded else variable, dimensions, attributes)
    found.description["scales"] = True
    if stale:
        found.description["packed_limits"] = describe_all(stale)
    # The NetCDF engines set original_shape, and leave the default fill in the values.
    if "original_shape" in encoding and "_FillValue" not in encoding and not is_unpacked:
        found.description["netcdf"] = True
    return found


def of_data_array(array: xarray.DataArray) -> dict[str, Labelled]:
    """The array itself comes first, and then its coordinates."""
    name = array.name
    if not _is_name(name) or name in array.coords or name in array.dims:
        name = "data"
        while name in array.coords or name in array.dims:
            name += "_"
    arrays, _ = contents_of(array.to_dataset(name=name))
    main = arrays.pop(f"/{name}")
    if "/data" not in arrays and name != "data":
        main.description["aliases"] = ["/data"]
    return {f"/{name}": main, **arrays}


def of_data_arrays(arrays: Mapping[str, xarray.DataArray]) -> tuple[dict[str, Labelled], Groups]:
    """Those of a mapping, by path. Each group's arrays share their coordinates."""
    found, groups = dict[str, Labelled](), Groups()
    for group in sorted(set(map(posixpath.dirname, arrays))):
        own = [
            array.to_dataset(name=posixpath.basename(path))
            if posixpath.basename(path) not in array.coords
            else array.coords.to_dataset()
            for path, array in arrays.items()
            if posixpath.dirname(path) == group
        ]
        try:
            merged = xarray.merge(own, compat="equals", join="exact", combine_attrs="override")
        except ValueError as error:
            raise UsageError(
                f"the DataArrays in {group} differ in their coordinates, so give each its own "
                f"group, or their values alone: {error}"
            ) from None
        members, attributes = contents_of(merged.drop_attrs(deep=False))
        found |= {posixpath.join(group, path[1:]): one for path, one in members.items()}
        groups |= {group: attributes["/"]} if attributes["/"] else {}
    return found, groups


def contents_of(source: xarray.Dataset | xarray.DataTree) -> tuple[dict[str, Labelled], Groups]:
    arrays, groups = {}, {}
    for group, dataset in _datasets_in(source):
        variables, attributes = _with_coordinates_named(dataset)
        for name in dataset.coords.keys() - _named_coordinates(variables, attributes):
            if name not in dataset.dims:
                raise UsageError(f"the coordinate {name!r} cannot be named in CF; rename it")
        groups[group] = describe_all(attributes)
        for name in variables:
            if not _is_name(name):
                raise UsageError(f"a variable is named {name!r}; give it a text without a slash")
            path = posixpath.join(group, name)
            try:
                conventions.ensure_not_multiindex(variables[name], name)
                arrays[path] = labelled(_with_times_encoded(name, variables))
            except (NotImplementedError, OverflowError, ValueError) as error:
                raise UsageError(f"for {path}: {error}") from None
    return arrays, groups


def _with_coordinates_named(dataset: xarray.Dataset) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """The variables and the attributes, which say under CF what is a coordinate of what."""
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        # This is the list of the file that it came from, which may name what has been dropped.
        variable.encoding.pop("coordinates", None)
    with warnings.catch_warnings(action="ignore"):
        variables, attributes = conventions.encode_dataset_coordinates(dataset)
    for variable in variables.values():
        for key in filter(variable.encoding.get, conventions.CF_RELATED_DATA):
            variable.attrs.setdefault(key, variable.encoding[key])
    return variables, attributes


def _datasets_in(source: xarray.Dataset | xarray.DataTree) -> Iterator[tuple[str, xarray.Dataset]]:
    if isinstance(source, xarray.Dataset):
        yield "/", source
        return
    for node in source.subtree:
        yield variable_named(node.relative_to(source)), node.to_dataset(inherit=node is source)


def _is_name(name: Hashable) -> bool:
    return isinstance(name, str) and name not in ("", ".", "..") and not {"/", "\0"} & set(name)


def _named_coordinates(
    variables: Mapping[Any, xarray.Variable], attributes: Mapping[Any, Any]
) -> set[str]:
    every = (attributes, *(variable.attrs for variable in variables.values()))
    keys = ("coordinates", *conventions.CF_RELATED_DATA)
    texts = (str(one.get(key, "")) for one in every for key in keys)
    return {word.removesuffix(":") for text in texts for word in text.split()}


def _holds_times(variable: xarray.Variable) -> bool:
    if variable.dtype == object and variable.size:
        return hasattr(variable[(0,) * variable.ndim].values.item(), "calendar")
    is_plain = isinstance(variable.dtype, np.dtype)  # That of pandas may have a time zone.
    return is_plain and variable.dtype.kind in "mM" and variable.size <= _MOST_TIMES_READ


def _with_times_encoded(name: Any, variables: Mapping[Any, xarray.Variable]) -> xarray.Variable:
    """As whole numbers. CF wants times and their bounds in the same units."""
    if not _holds_times(variable := variables[name]):
        return variable
    pairs = ([key, one.attrs.get("bounds")] for key, one in variables.items())
    pair = next((pair for pair in pairs if name in pair and _are_alike(pair, variables)), [name])
    parts = [variables[key].values.reshape(-1) for key in pair]
    encoded = conventions.encode_cf_variable(xarray.Variable("all", np.concatenate(parts)))
    own = encoded.values[-variable.size :] if name != pair[0] else encoded.values[: variable.size]
    return xarray.Variable(
        variable.dims, own.reshape(variable.shape), variable.attrs | encoded.attrs
    )


def _are_alike(names: list[Any], variables: Mapping[Any, xarray.Variable]) -> bool:
    if not all(isinstance(name, str) and name in variables for name in names):
        return False
    first, second = (variables[name] for name in names)
    return first.dtype == second.dtype and _holds_times(first) and _holds_times(second)
