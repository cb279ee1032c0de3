"""Lets `xarray.open_dataset(path, engine="sz3_split")` open a container lazily.

For a whole file, the skeleton gives the structure and the exact variables, and the container's
arrays take the places of the others.
"""

import os
import posixpath
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from sz3_split.arrays import DType
from sz3_split.container.reader import Container
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.formats import netcdf3
from sz3_split.formats.attributes import StoredDataset, as_shown, plain, revive_all
from sz3_split.formats.inventory import LOCATING, UnsuitableError, named_by
from sz3_split.formats.labelled import Remainder, axis_names
from sz3_split.formats.source import Source
from sz3_split.formats.table import HDF5, NETCDF3, OTHER
from sz3_split.lazy_array import Array
from sz3_split.plan import Box
from sz3_split.requests.arguments import container_of, whole_number
from sz3_split.settings import Layout, variable_named
from sz3_split.storage.remote import container_file
from sz3_split.tiles.decoded import Skeleton

if TYPE_CHECKING:
    from sz3_split.formats.hdf5.skeleton import CutOuts

_DECODERS = (
    *("mask_and_scale", "decode_times", "decode_timedelta"),
    *("use_cftime", "concat_characters", "decode_coords"),
)


class _Values(BackendArray):
    """An array of the container. It is opened when first read, since there may be thousands."""

    def __init__(self, container: Container, volume: Volume, cache_bytes: int) -> None:
        self._array: Array | None = None
        self._container, self._arguments = container, (volume.name, cache_bytes)
        self.shape, self.dtype = volume.layout.array_shape, _dtype_of(volume.layout)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        # As with other engines, a dataset stays readable after it is closed.
        if (array := self._array) is None:
            array = self._array = Array(self._container.reopened(), *self._arguments)

        def read(key: Any) -> Any:
            # Beside a list, NumPy would take an integer for one too, and move the list's axis.
            kept = [slice(at, at + 1 or None) if isinstance(at, int) else at for at in key]
            dropped = tuple(axis for axis, at in enumerate(key) if isinstance(at, int))
            return array[*kept, ...].squeeze(dropped).view(self.dtype)

        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, read)

    def close(self) -> None:
        """The file closes with the array, once no thread is slicing that."""
        self._array = None


class _ExactValues(BackendArray):
    """A variable that lies in the skeleton."""

    def __init__(self, source: Source) -> None:
        self._source, self.shape, self.dtype = source, source.layout.shape, _dtype_of(source.layout)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: Any) -> Any:
        spans = [range(n)[at] for at, n in zip(key, self.shape, strict=True)]
        start = tuple(at if isinstance(at, int) else at.start for at in spans)
        lengths = (1 if isinstance(at, int) else max(at.stop - at.start, 0) for at in spans)
        box = Box(start, tuple(lengths))
        values = self._source.read(box) if box.size else np.empty(box.shape, self.dtype)
        inside = (0 if isinstance(at, int) else slice(None, None, at.step) for at in spans)
        return values[*inside, ...].view(self.dtype)


def _dtype_of(layout: Layout) -> DType:
    return np.dtype("S1") if layout.dataset.get("chars") else layout.dtype


class _AbsentValues(BackendArray):
    """It refuses only when it is read, so that the file's other variables stay of use."""

    def __init__(self, like: xarray.Variable, problem: str) -> None:
        self.shape, self.dtype, self._problem = like.shape, like.dtype, problem

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        raise UsageError(f"{self._problem}; decompress the whole file, or give drop_variables")


def _attribute(value: Any) -> Any:
    """As xarray's NetCDF engines give it, and can write it."""
    value = plain(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "OS":
        return [plain(item) for item in value.flat]
    return _text(value) if isinstance(value, str) else value


def _text(text: str) -> str:
    """As netCDF4 reads it: UTF-8, without NULs. h5netcdf escapes all that is not ASCII."""
    return text.encode(errors="surrogateescape").decode(errors="replace").replace("\0", "")


def _with_texts_mended(attributes: dict[Any, Any]) -> dict[Any, Any]:
    def mended(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(mended, value))
        return _text(value) if isinstance(value, str) else value

    return {name: mended(value) for name, value in attributes.items()}


def _attributes(stored: dict[str, Any]) -> dict[str, Any]:
    # The fill value of characters stays bytes.
    return {
        as_shown(name): value
        if name == "_FillValue" and isinstance(value, bytes)
        else _attribute(value)
        for name, value in stored.items()
    }


class _Contents:
    """A container's groups as datasets, before xarray has applied the CF conventions."""

    def __init__(self, path: Any, cache_bytes: int) -> None:
        whole_number("cache_bytes", cache_bytes, 0)
        self._values: list[_Values] = []
        with closing(container_file(container_of("path", path))) as file:
            self._container, self._cache_bytes = Container(file), cache_bytes
            self.header = self._container.header
            kind = self.header.origin.kind
            if kind == OTHER.name:
                raise UsageError(f"{file.name} holds a file with no arrays; decompress it")
            readers = {HDF5.name: self._of_hdf5, NETCDF3.name: self._of_netcdf3}
            self.groups = readers.get(kind, self._of_arrays)()

    def close(self) -> None:
        """The HDF5 file on a skeleton stays open, since xarray could not open it again. It holds
        no descriptor of its own."""
        for values in self._values:
            values.close()
        self._container.file.close()

    def _variable(
        self, volume: Volume, dimensions: Any, attributes: Any, encoding: Any = ()
    ) -> xarray.Variable:
        values = _Values(self._container, volume, self._cache_bytes)
        self._values.append(values)
        tile_shape = volume.plan.tile_shape[:: -1 if volume.layout.transposed else 1]
        chunks = dict(zip(dimensions, tile_shape, strict=True))
        encoding = dict(encoding) | {
            "preferred_chunks": chunks,
            "source": self._container.file.path,
        }
        return xarray.Variable(
            dimensions, indexing.LazilyIndexedArray(values), attributes, encoding
        )

    def _of_arrays(self) -> dict[str, xarray.Dataset]:
        header, rest = self.header, Remainder()
        if header.origin.is_whole_file:
            skeleton = Skeleton(self._container).as_file()
            rest = header.origin.format.remainder(skeleton, [one.layout for one in header.arrays])
        members: list[Volume | Source] = [*header.arrays, *rest.variables]
        stored = [
            StoredDataset(
                one.layout, one.settings.fills.tolist() if isinstance(one, Volume) else ()
            )
            for one in members
        ]
        attributes = stored[0].groups if stored else {}
        attributes |= {path: revive_all(own) for path, own in rest.groups.items()}
        groups: dict[str, dict[str, xarray.Variable]] = {path: {} for path in attributes}
        names = axis_names([one.layout for one in members])
        for one, own, dimensions in zip(members, stored, names, strict=True):
            group, name = posixpath.split(own.path)
            # One dataset and its coordinates make one group, wherever they were.
            group = "/" if header.origin.kind == "array" else group
            shown = _attributes(own.attributes | own.packed_limits)
            if isinstance(one, Volume):
                variable = self._variable(one, dimensions, shown)
            else:
                values = indexing.LazilyIndexedArray(_ExactValues(one))
                variable = xarray.Variable(dimensions, values, shown)
            groups.setdefault(group, {})[as_shown(name)] = variable
        return {
            path: xarray.Dataset(variables, attrs=_attributes(attributes.get(path, {})))
            for path, variables in groups.items()
        }

    def _of_netcdf3(self) -> dict[str, xarray.Dataset]:
        """In the order of the file."""
        schema, found = netcdf3.read_schema(Skeleton(self._container)), self._of_arrays()["/"]
        variables = {name: found.variables[name] for name in map(as_shown, schema.variables)}
        dataset = xarray.Dataset(variables, attrs=found.attrs)
        dataset.encoding["unlimited_dims"] = set(map(as_shown, schema.unlimited))
        return {"/": dataset}

    def _of_hdf5(self) -> dict[str, xarray.Dataset]:
        from sz3_split.formats.hdf5.links import open_file
        from sz3_split.formats.hdf5.skeleton import CutOuts

        # The engine itself, since xarray's own function would read the variables that index others.
        engine, raw = xarray.backends.H5netcdfBackendEntrypoint(), dict.fromkeys(_DECODERS, False)
        del raw["use_cftime"]
        skeleton = Skeleton(self._container)
        groups = engine.open_groups_as_dict(skeleton.open(), phony_dims="sort", **raw)  # type: ignore[arg-type]
        found = {}
        with open_file(skeleton.open()) as file:
            cut_outs = CutOuts(file, [volume.layout for volume in self.header.arrays])
            for group, opened in groups.items():
                for variable in opened.variables.values():
                    variable.attrs = _with_texts_mended(variable.attrs)
                variables = {
                    name: self._with_values(old, posixpath.join(group, str(name)), cut_outs)
                    for name, old in opened.variables.items()
                }
                found[group] = xarray.Dataset(variables, attrs=_with_texts_mended(opened.attrs))
                found[group].encoding = opened.encoding
        return found

    def _with_values(self, old: xarray.Variable, path: str, cut_outs: "CutOuts") -> xarray.Variable:
        """`old` reads the skeleton, which is right only if its values are there."""
        try:
            number = cut_outs.number_at(path)
        except UnsuitableError as error:
            absent = _AbsentValues(
                old, f"cannot read {path} in {self._container.file.name}: {error}"
            )
            return xarray.Variable(old.dims, indexing.LazilyIndexedArray(absent), old.attrs)
        if number is None:
            return old
        return self._variable(self.header.arrays[number], old.dims, old.attrs, old.encoding)

    def without_group(self) -> xarray.Dataset:
        """The root group, or a file's only data variable and its coordinates, wherever they lie."""
        main, root = self.header.main, self.groups["/"]
        if not (main and "main" in main.layout.dataset):
            return root
        group, name = posixpath.split(main.name)
        if group == "/":
            return root
        own = self.groups[group]
        wanted = {*own[name].dims, *map(posixpath.basename, named_by(own[name].attrs, LOCATING))}
        coordinates = {
            key: variable
            for other in self.groups.values()
            for key, variable in other.variables.items()
            if key in wanted and variable.sizes.items() <= own[name].sizes.items()
        }
        return xarray.Dataset(coordinates | dict(own.variables), attrs=root.attrs | own.attrs)

    def decoded(self, raw: xarray.Dataset, drop_variables: Any, decoders: Any) -> xarray.Dataset:
        dataset = xarray.decode_cf(raw, drop_variables=drop_variables, **decoders)
        dataset.encoding = raw.encoding
        dataset.set_close(self.close)
        return dataset

    def within(self, group: str | None) -> list[str]:
        """That group, and those below it."""
        top = variable_named(group or "")
        if top not in self.groups:
            raise UsageError(f"there is no group {group}; choose from {', '.join(self.groups)}")
        return [
            top,
            *(
                path
                for path in self.groups
                if path != top and path.startswith(top.rstrip("/") + "/")
            ),
        ]


class Backend(BackendEntrypoint):
    description = "Open sz3_split containers"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "group", *_DECODERS)
    supports_groups = True

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        is_path = isinstance(filename_or_obj, str | os.PathLike)
        return is_path and os.fspath(filename_or_obj).endswith(".szsplit")

    def open_dataset(  # type: ignore[override]
        self,
        filename_or_obj: str | os.PathLike[str],
        *,
        drop_variables: str | Iterable[str] | None = None,
        group: str | None = None,
        cache_bytes: int = 256 << 20,
        **decoders: Any,
    ) -> xarray.Dataset:
        contents = _Contents(filename_or_obj, cache_bytes)
        raw = contents.groups[contents.within(group)[0]] if group else contents.without_group()
        return contents.decoded(raw, drop_variables, decoders)

    def open_groups_as_dict(  # type: ignore[override]
        self,
        filename_or_obj: str | os.PathLike[str],
        *,
        drop_variables: str | Iterable[str] | None = None,
        group: str | None = None,
        cache_bytes: int = 256 << 20,
        **decoders: Any,
    ) -> dict[str, xarray.Dataset]:
        contents = _Contents(filename_or_obj, cache_bytes)
        paths = contents.within(group)
        return {
            posixpath.relpath(path, paths[0]) if group else path: contents.decoded(
                contents.groups[path], drop_variables, decoders
            )
            for path in paths
        }

    def open_datatree(self, filename_or_obj: Any, **keywords: Any) -> xarray.DataTree:
        groups = self.open_groups_as_dict(filename_or_obj, **keywords)
        tree = xarray.DataTree.from_dict(groups)
        tree.set_close(next(iter(groups.values())).close)
        return tree
