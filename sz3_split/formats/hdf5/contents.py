"""What an HDF5 file holds, and the choice of one dataset from it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import h5py

from sz3_split.choices import TYPE_NAMES
from sz3_split.errors import UsageError, some_of
from sz3_split.formats.hdf5 import netcdf
from sz3_split.formats.hdf5.links import as_name, as_text, external_links, look_up
from sz3_split.formats.hdf5.types import has_numpy_type
from sz3_split.options import DATASET
from sz3_split.settings import Description, variable_named


@dataclass
class Contents:
    """Names alone, because each open dataset takes 16 KiB."""

    datasets: list[str] = field(default_factory=list)
    group_attributes: list[str] = field(default_factory=list)
    """Of all groups but the root."""

    @classmethod
    def of(cls, file: h5py.File) -> "Contents":
        contents = cls()
        # Several times quicker than visititems, which wraps each object.
        h5py.h5o.visit(file.id, lambda name: contents._add(name, h5py.h5o.open(file.id, name)))
        return contents

    def _add(self, name: bytes, node: Any) -> None:
        if isinstance(node, h5py.h5g.GroupID):
            self.group_attributes += map(as_text, h5py.Group(node).attrs)
        elif isinstance(node, h5py.h5d.DatasetID) and not (
            h5py.h5ds.is_scale(node) and netcdf.is_placeholder(h5py.Dataset(node))
        ):
            self.datasets.append(f"/{as_text(name)}")

    def choose(self, file: h5py.File, wanted: str | None, name: str) -> tuple[str, h5py.Dataset]:
        """The dataset, and its path in this file."""
        if wanted and (found := find(file, wanted)):
            return found
        arrays = {
            path: dataset.shape
            for path in self.datasets
            if (dataset := file[as_name(path)]).shape and has_numpy_type(dataset)
            if dataset.dtype.name in TYPE_NAMES and not dataset.is_scale
        }
        if not arrays and len(self.datasets) == 1:
            arrays = {path: file[as_name(path)].shape or () for path in self.datasets}
        if not wanted and len(arrays) == 1:
            (path,) = arrays
            return path, file[as_name(path)]
        if not arrays:
            raise UsageError(f"{name} holds no array of numbers; {DATASET} can name a link to one")
        largest_first = sorted(arrays, key=lambda path: -math.prod(arrays[path]))
        listed = some_of([f"{netcdf.variable_path(path)} {arrays[path]}" for path in largest_first])
        problem = f"has no dataset {wanted}" if wanted else "holds several arrays"
        raise UsageError(f"{name} {problem}; choose one with {DATASET}: {listed}")


def path_of_original(file: h5py.File, stored: Description) -> str | None:
    """Where the dataset that a container describes is in this file, at either end of a link."""

    def guesses(path: str) -> Iterator[str]:
        yield path
        yield str(stored.get("target", path))
        # Release 1 kept only the path at the far end.
        yield from (link for link, target in external_links(file).items() if target == path)

    if "path" not in stored:
        return None
    path = str(stored["path"])
    return next((guess for guess in guesses(path) if find(file, guess)), path)


def find(file: h5py.File, wanted: str) -> tuple[str, h5py.Dataset] | None:
    path = variable_named(wanted)
    for each in (netcdf.non_coordinate_path(path), path):
        node = look_up(file, each)
        if isinstance(node, h5py.Dataset) and not netcdf.is_placeholder(node):
            return each, node
    return None
