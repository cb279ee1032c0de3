"""Lets `--dataset` pick any variable of a whole file, also one that stayed in the skeleton.

Such a variable is copied to a temporary container of its own, which every reader knows how to use.
"""

import mmap
import os
import tempfile
from typing import TypeVar

from sz3_split.container.reader import Container
from sz3_split.container.salvage import Wreck
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.execution.local import LocalExecutor
from sz3_split.formats import netcdf3
from sz3_split.formats.inventory import UnsuitableError
from sz3_split.formats.source import Source
from sz3_split.jobs.compress import compress
from sz3_split.jobs.members import Collection, Member
from sz3_split.jobs.request import Request
from sz3_split.storage.destination import Writing
from sz3_split.storage.files import InputFile, explained
from sz3_split.storage.remote import ObjectFile
from sz3_split.tiles.decoded import Skeleton

Opened = TypeVar("Opened", bound=Container | Wreck)


def pick(container: Opened, dataset: str | None) -> tuple[Opened | Container, str | None]:
    """A container that has this variable as an array, and its name there.

    Both come back as they are if there is no such variable, for `Header.choose` to refuse.
    """
    header, name = container.header, container.file.name
    has_variables = header.origin.kind in ("HDF5", "NetCDF-3")
    if not (dataset and has_variables) or any(one.has_name(dataset) for one in header.arrays):
        return container, dataset
    skeleton = ObjectFile(Skeleton(container).open())
    skeleton.name = name
    try:
        if header.origin.kind == "HDF5":
            found = _find_in_hdf5(skeleton, header.arrays, dataset)
        else:
            found = _find_in_netcdf3(skeleton, dataset)
    except UnsuitableError as error:
        raise UsageError(
            f"cannot take {dataset} alone from {name}, because {error}; decompress the whole file"
        ) from None
    if found is None:
        return container, dataset
    if isinstance(found, Volume):
        return container, found.name
    return _stored_alone(found, container.file), found.layout.name


def _find_in_netcdf3(skeleton: InputFile, dataset: str) -> Source | None:
    name = dataset.lstrip("/")
    declared = netcdf3.read_schema(skeleton).variables.get(name)
    return declared and netcdf3.cut_out(skeleton, name, declared).source


def _find_in_hdf5(
    skeleton: InputFile, arrays: tuple[Volume, ...], dataset: str
) -> Volume | Source | None:
    """A volume, if a link leads to one."""
    from sz3_split.formats.hdf5_contents import find
    from sz3_split.formats.hdf5_input import Datasets
    from sz3_split.formats.hdf5_inventory import holds_numbers
    from sz3_split.formats.hdf5_links import explained, open_file
    from sz3_split.formats.hdf5_skeleton import CutOuts

    with explained(f"the skeleton in {skeleton.name}"), open_file(skeleton.source) as file:
        number = CutOuts(file, [volume.layout for volume in arrays]).number_at(dataset)
        if number is not None:
            return arrays[number]
        if not (found := find(file, dataset)):
            return None
        if not holds_numbers(found[1]):
            raise UnsuitableError("it holds no numbers")
        return Datasets(skeleton, file).source(found[0])


def _stored_alone(source: Source, origin: InputFile) -> Container:
    collection = Collection(origin.name, [Member(source, Request(compressor="lossless"))])
    with (
        explained("write a temporary file"),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        path = os.path.join(folder, "variable.szsplit")
        compress(LocalExecutor(1), collection, path, Writing(), verify=False, resumable=False)
        # The mapping outlives the file's name, and frees its room when the last reader goes.
        with open(path, "rb") as written:
            file = ObjectFile(mmap.mmap(written.fileno(), 0, access=mmap.ACCESS_READ))
    origin.check_unchanged()
    # Messages name the user's container, and no output may replace that.
    file.name, file.path, file.origin = origin.name, origin.path, origin.origin
    return Container(file)
