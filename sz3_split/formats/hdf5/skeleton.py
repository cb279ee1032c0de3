"""Finds where a dataset's values are, in an HDF5 file whose arrays have been cut out."""

from collections.abc import Sequence

import h5py
import numpy as np

from sz3_split.errors import UsageError
from sz3_split.formats.hdf5 import netcdf
from sz3_split.formats.hdf5.contents import Contents, find
from sz3_split.formats.hdf5.input import Datasets, describe_attributes
from sz3_split.formats.hdf5.inventory import holds_numbers
from sz3_split.formats.hdf5.links import as_name, as_text, explained, open_file
from sz3_split.formats.hdf5.objects import address_of
from sz3_split.formats.inventory import UnsuitableError
from sz3_split.formats.labelled import Remainder, as_numbers
from sz3_split.formats.memory import MemorySource
from sz3_split.formats.source import Source
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile


class CutOuts:
    """The skeleton has zeros in their places, so nothing that leads to one may be read from it."""

    def __init__(self, skeleton: h5py.File, layouts: Sequence[Layout]) -> None:
        self._file = skeleton
        # By address, since links to groups give an array more paths than its container lists.
        self._numbers = {
            address_of(skeleton[as_name(layout.stored_path)].id): number
            for number, layout in enumerate(layouts)
        }

    def number_at(self, path: str) -> int | None:
        """Among the layouts. None if the skeleton itself holds the values, or has no such path."""
        if not (found := find(self._file, path)):
            return None
        _, dataset = found
        if dataset.id.fileno != self._file.id.fileno or dataset.is_virtual or dataset.external:
            raise UnsuitableError("its values lie in other datasets or files")
        return self._numbers.get(address_of(dataset.id))


def remainder_of(skeleton: InputFile, arrays: Sequence[Layout]) -> Remainder:
    with explained(f"the skeleton in {skeleton.name}"), open_file(skeleton.source) as file:
        cut_outs, datasets = CutOuts(file, arrays), Datasets(skeleton, file)
        found = Remainder(groups={"/": describe_attributes(file["/"])[0]})

        def note_group(name: str | bytes, node: h5py.HLObject) -> None:
            if isinstance(node, h5py.Group):
                found.groups[f"/{as_text(name)}"] = describe_attributes(node)[0]

        file.visititems(note_group)
        for path in Contents.of(file).datasets:
            try:
                if cut_outs.number_at(path) is None:
                    found.variables.append(_as_numbers(datasets, path))
            except (TypeError, UsageError):
                found.left_out.append(netcdf.variable_path(path))
        return found


def _as_numbers(datasets: Datasets, path: str) -> Source:
    dataset = datasets.opened[as_name(path)]
    if dataset.shape is None:
        raise UnsuitableError("it has no values")
    if dataset.dtype.kind not in "bOS" or dataset.dtype == "S1":
        return datasets.source(path)
    is_text = h5py.check_string_dtype(dataset.dtype)
    values = dataset.asstr("utf-8", "surrogateescape")[...] if is_text else dataset[...]
    values, description = as_numbers(np.asarray(values), datasets.dimensions.names_of(dataset), {})
    description["attributes"] |= describe_attributes(dataset)[0]
    description["attributes"].pop("_FillValue", None)
    return MemorySource(values).labelled(description | {"path": netcdf.variable_path(path)})


def find_variable(skeleton: InputFile, arrays: Sequence[Layout], path: str) -> Source | int | None:
    """A dataset that the skeleton holds, or the number of the array that the path leads to."""
    with explained(f"the skeleton in {skeleton.name}"), open_file(skeleton.source) as file:
        if (number := CutOuts(file, arrays).number_at(path)) is not None:
            return number
        if not (found := find(file, path)):
            return None
        if not holds_numbers(found[1]):
            raise UnsuitableError("it holds no numbers")
        return Datasets(skeleton, file).source(found[0])
