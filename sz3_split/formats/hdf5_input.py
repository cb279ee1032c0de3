"""Reads a dataset of an HDF5 or NetCDF-4 file."""

import dataclasses
import os
import posixpath
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from sz3_split.arrays import Array
from sz3_split.choices import DATA_TYPES
from sz3_split.errors import Error, StorageError, UsageError
from sz3_split.formats.attributes import describe, plain
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source, declared_fills, layout_of
from sz3_split.plan import Box
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile

# These tie a dataset to others in its file. The dimension names stand for them.
_STRUCTURAL = {"DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST"}
_STRUCTURAL |= {"_Netcdf4Coordinates", "_Netcdf4Dimid", "_NCProperties"}
_MOST_NAMES_SHOWN = 8


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (OSError, RuntimeError, KeyError) as error:
        raise StorageError(f"cannot read {name} as HDF5: {error}") from error


def _open(path: str) -> h5py.File:
    try:
        return h5py.File(path, "r", rdcc_nbytes=0)
    except OSError as error:
        if "lock" not in str(error):
            raise
        # Many parallel file systems have no locks, and we notice a change without them.
        return h5py.File(path, "r", locking=False, rdcc_nbytes=0)


def _load_filters(dataset: h5py.Dataset, name: str) -> None:
    properties = dataset.id.get_create_plist()
    for index in range(properties.get_nfilters()):
        number = properties.get_filter(index)[0]
        if not h5py.h5z.filter_avail(number):
            try:
                import hdf5plugin  # noqa: F401
            except ImportError:
                raise UsageError(
                    f"{name} needs the HDF5 filter {number}; pip install hdf5plugin may bring it"
                ) from None


class Hdf5Source(Source):
    """A dataset that only the HDF5 library can read."""

    file: InputFile
    holds_gil = True

    def __init__(self, file: InputFile, layout: Layout, dataset: h5py.Dataset, path: str) -> None:
        super().__init__(file.name, layout)
        self.file = file
        self._path = path
        if dataset.id.get_create_plist().get_nfilters():
            self.chunk_shape = dataset.chunks
        self._opened = threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_opened": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_opened": threading.local()}

    def read_into(self, box: Box, out: Array) -> None:
        with _explained(self.name):
            # The file closes when the reading thread ends, and so is never open at a fork.
            if not hasattr(self._opened, "dataset"):
                self._opened.dataset = _open(self.file.path)[self._path]
                _load_filters(self._opened.dataset, self.name)
            self._opened.dataset.read_direct(out, box.slices)


def open_hdf5(file: InputFile, wanted: str | None) -> Source:
    with _explained(file.name), _open(file.path) as opened:
        datasets: list[h5py.Dataset] = []
        opened.visititems(lambda _, n: datasets.append(n) if isinstance(n, h5py.Dataset) else None)
        dataset = _choose(opened, datasets, wanted, file.name)
        layout = layout_of(f"{_name(dataset)} in {file.name}", dataset.shape or (), dataset.dtype)
        if h5py.check_enum_dtype(dataset.dtype):
            raise UsageError(f"{_name(dataset)} in {file.name} holds labels (an enum), not numbers")
        attributes, dropped = _describe_attributes(dataset)
        stored = {"path": _name(dataset), "attributes": attributes, **_describe_dimensions(dataset)}
        layout = dataclasses.replace(layout, dataset=stored)

        source: Source
        if _is_plain(dataset, opened):
            source = RawSource(file, layout, dataset.id.get_offset())
        else:
            _load_filters(dataset, file.name)
            # Behind an external link, a dataset's own name is one in another file.
            source = Hdf5Source(file, layout, dataset, wanted or dataset.name)
        source.declared_fills = _fills(dataset)
        source.linked_paths = _linked_paths(dataset)
        source.notes = [*_packing_notes(dataset), *_left_out(opened, datasets, dataset, dropped)]
        return source


def _choose(
    opened: h5py.File, datasets: list[h5py.Dataset], wanted: str | None, name: str
) -> h5py.Dataset:
    if wanted and isinstance(found := opened.get(wanted), h5py.Dataset):
        return found
    candidates = [
        dataset
        for dataset in datasets
        if dataset.shape and dataset.dtype.name in DATA_TYPES and not dataset.is_scale
    ]
    if not wanted and len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise UsageError(f"{name} holds no array of numbers; --dataset can name a link to one")
    candidates.sort(key=lambda dataset: -dataset.nbytes)
    listed = ", ".join(f"{_name(dataset)} {dataset.shape}" for dataset in candidates)
    problem = f"has no dataset {wanted}" if wanted else "holds several arrays"
    raise UsageError(f"{name} {problem}; choose one with --dataset: {listed}")


def _is_plain(dataset: h5py.Dataset, opened: h5py.File) -> bool:
    """Whether the values lie in this very file, in one piece and in a type that NumPy knows."""
    return (
        dataset.file == opened
        and not opened.userblock_size
        and dataset.id.get_offset() is not None
        and dataset.id.get_storage_size() == dataset.nbytes
        and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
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
        if description is None or not isinstance(name, str):
            dropped.append(str(name))
        else:
            kept[name] = description
    return kept, dropped


def _describe_dimensions(dataset: h5py.Dataset) -> dict[str, Any]:
    try:
        scales = [posixpath.basename(_name(axis[0])) if len(axis) else "" for axis in dataset.dims]
    except (KeyError, OSError, RuntimeError):
        scales = [""] * dataset.ndim  # A scale has been deleted.
    names = [plain(axis.label) or scale for axis, scale in zip(dataset.dims, scales, strict=True)]
    return {"dimensions": names, "scales": any(scales)}


def _fills(dataset: h5py.Dataset) -> list[int | float]:
    is_set = dataset.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    return declared_fills(dataset.attrs) + ([dataset.fillvalue.item()] if is_set else [])


def _linked_paths(dataset: h5py.Dataset) -> list[str]:
    """HDF5 would read a virtual dataset's missing part as fill values, without a word."""
    home = dataset.file.filename
    paths = [home, *(os.fsdecode(name) for name, *_ in dataset.external or ())]
    for part in dataset.virtual_sources() if dataset.is_virtual else ():
        beside = os.path.join(os.path.dirname(home), part.file_name)
        path = (
            home if part.file_name == "." else beside if os.path.exists(beside) else part.file_name
        )
        with _explained(f"{path}, a part of {_name(dataset)},"):
            # With the settings that HDF5 itself will open it with.
            access = dataset.file.id.get_access_plist()
            h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access))[part.dset_name]
        paths.append(path)
    return paths


def _name(node: h5py.HLObject) -> str:
    """h5py gives bytes for a name that is not UTF-8."""
    return str(plain(node.name))


def _packing_notes(dataset: h5py.Dataset) -> Iterator[str]:
    scale = np.asarray(dataset.attrs.get("scale_factor", ())).reshape(-1)
    if scale.size == 1 and scale.dtype.kind in "iuf":
        units = plain(dataset.attrs.get("units", "in physical units"))
        yield (
            f"{_name(dataset)} is packed, and the bound is in its stored units, not in physical "
            f"ones: one stored unit is scale_factor = {scale[0]:g} {units}"
        )


def _left_out(
    opened: h5py.File, datasets: list[h5py.Dataset], chosen: h5py.Dataset, dropped: list[str]
) -> Iterator[str]:
    groups = [opened]
    opened.visititems(lambda _, node: groups.append(node) if isinstance(node, h5py.Group) else None)
    kinds = {
        "other datasets": [_name(dataset) for dataset in datasets if dataset != chosen],
        "attributes of the file and its groups": [
            str(name) for group in groups for name in group.attrs if name not in _STRUCTURAL
        ],
        f"attributes of {_name(chosen)}": dropped,
    }
    parts = [
        f"{len(names)} {kind} ({', '.join(names[:_MOST_NAMES_SHOWN])}"
        f"{', ...' * (len(names) > _MOST_NAMES_SHOWN)})"
        for kind, names in kinds.items()
        if names
    ]
    if parts:
        yield f"only {_name(chosen)} is stored; not stored: {'; '.join(parts)}"
