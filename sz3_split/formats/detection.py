"""Picks the format of an input by its first bytes, and of an output by its extension."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sz3_split.arrays import DType, Shape
from sz3_split.errors import UsageError
from sz3_split.formats import foreign, fortran, images, netcdf3, npy, tiff
from sz3_split.formats.inventory import Inventory, UnsuitableError
from sz3_split.formats.meaning import Number
from sz3_split.formats.raw import RawSource, open_raw, raw_target
from sz3_split.formats.source import Source, dimensions, layout_of
from sz3_split.formats.target import Target
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import JoinedFile

_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
# A user block, as in MATLAB's files, moves HDF5's magic to a power of two.
_HDF5_MAGIC_PLACES = (0, *(1 << power for power in range(9, 24)))
# Room in a stream for Fortran's record markers, and for a size that says what is wrong.
_SLACK = 1 << 20
_HDF5_EXTENSIONS = (".h5", ".hdf5", ".hdf", ".he5")
_NETCDF_EXTENSIONS = (".nc", ".nc4")


@dataclass(frozen=True)
class Hints:
    """What the user says of an input. A raw file needs it, and any other must agree with it."""

    shape: Shape | None = None
    dtype: DType | None = None
    byte_order: str | None = None
    header_size: int = 0
    dataset: str | None = None

    def check_against(self, layout: Layout, name: str) -> None:
        def squeezed(shape: Shape) -> list[int]:
            return [length for length in shape if length > 1]

        shapes = (squeezed(layout.shape), squeezed(layout.array_shape))
        if self.shape and squeezed(self.shape) not in shapes:
            raise UsageError(
                f"{name} has the dimensions {dimensions(layout.array_shape)}, "
                f"but -d says {dimensions(self.shape)}; leave -d out"
            )
        if self.dtype is not None and self.dtype != layout.dtype:
            raise UsageError(
                f"{name} holds {layout.dtype}, but --data_type says {self.dtype}; leave it out"
            )
        if self.byte_order and (self.byte_order == "big") != layout.big_endian:
            raise UsageError(f"{name} is not {self.byte_order}-endian; leave --byte-order out")

    def longest_stream(self, start: bytes) -> float:
        """How far to read a stream that starts so. An endless one would fill the disk."""
        magics = (start[at:].startswith(_HDF5_MAGIC) for at in _HDF5_MAGIC_PLACES)
        is_image = not self.shape and foreign.format_of_bytes(start) in foreign.IMAGE_FORMATS
        if start.startswith((npy.MAGIC, *netcdf3.MAGICS)) or any(magics) or is_image:
            return math.inf
        width = 4 if self.dtype is None else self.dtype.itemsize
        return self.header_size + math.prod(self.shape or (0,)) * width + _SLACK

    def require_none(self) -> None:
        """But for the type, which a .npy file of bfloat16 needs."""
        if dataclasses.replace(self, dtype=None) != Hints():
            raise UsageError(
                "--var and folders store whole files, which describe themselves; leave out "
                "--dataset, -d, --byte-order and --header_size, or for one array of a file give "
                "-e and no --var"
            )

    def check_array(self, layout: Layout) -> None:
        if self.header_size or self.dataset:
            raise UsageError("header_size and dataset describe a file, and src is an array")
        if self.shape and self.shape != layout.shape:
            raise UsageError(f"shape is {self.shape}, but the array's is {layout.shape}")
        self.check_against(layout, "the array")


def open_source(file: InputFile, hints: Hints) -> Source:
    dtype = np.dtype(np.float32) if hints.dtype is None else hints.dtype
    fits_raw = hints.shape and math.prod(hints.shape) * dtype.itemsize == file.size
    source = None if fits_raw or hints.header_size else _open_described(file, hints, {})
    _check_dataset(hints.dataset, source, file)
    if source:
        hints.check_against(source.layout, file.name)
        return source
    if not hints.shape:
        if not hints.header_size and (format := foreign.format_of_file(file)):
            raise UsageError(foreign.advice(file.name, format))
        why = "has --header_size" if hints.header_size else "is neither .npy nor HDF5"
        raise UsageError(f"{file.name} {why}, so give its dimensions with -d, fastest first")
    layout = layout_of(file.name, hints.shape, dtype)
    layout = dataclasses.replace(layout, big_endian=hints.byte_order == "big")
    source = open_raw(file, layout, hints.header_size, order_known=hints.byte_order is not None)
    source.is_described_by_user = True
    named = foreign.type_in_name(file.name)
    if hints.dtype is None and named is not None and named != dtype:
        ending = foreign.extension_of(file.name)
        raise UsageError(
            f"{file.name} would be read as float32, though it is named {ending}; "
            "give --data_type, even if it is float32, and check -d"
        )
    return source


def open_original(file: InputFile, layout: Layout, dataset: str | None) -> Source:
    """A file that should hold the volume of a container with this layout."""
    needed = fortran.file_size(layout)
    if file.size != needed:
        if source := _open_described(
            file, Hints(dtype=layout.dtype, dataset=dataset), layout.dataset
        ):
            _check_dataset(dataset, source, file)
            return source
        raise UsageError(
            f"{file.name} has {file.size} bytes, and is neither .npy nor HDF5; as a raw file, the "
            f"original of this container has {needed}"
        )
    _check_dataset(dataset, None, file)
    prefix = file.read(0, len(layout.prefix)).tobytes()
    suffix = file.read(needed - len(layout.suffix), len(layout.suffix)).tobytes()
    return RawSource(file, dataclasses.replace(layout, prefix=prefix, suffix=suffix), len(prefix))


def _check_dataset(dataset: str | None, source: Source | None, file: InputFile) -> None:
    if dataset and not (source and source.layout.dataset):
        raise UsageError(f"--dataset needs HDF5 or NetCDF, and {file.name} is not read as such")


def format_of(file: InputFile) -> str:
    """As a container names it."""
    if isinstance(file, JoinedFile):
        return "TIFF"
    start = file.read(0, len(_HDF5_MAGIC)).tobytes()
    if start.startswith(npy.MAGIC):
        return "npy"
    if start.startswith(netcdf3.MAGICS):
        return "NetCDF-3"
    if (found := foreign.format_of_file(file)) in foreign.IMAGE_FORMATS:
        return str(found)
    return "HDF5" if _is_hdf5(file) else "other"


@contextmanager
def opened_inventory(file: InputFile, expected: DType | None = None) -> Iterator[Inventory]:
    """Its variables can be cut out only while it is open."""
    match format_of(file):
        case "HDF5":
            from sz3_split.formats import hdf5_inventory

            with hdf5_inventory.opened_inventory(file) as found:
                yield found
        case "NetCDF-3":
            yield netcdf3.take_inventory(file)
        case "TIFF":
            yield tiff.take_inventory(file)
        case "MRC":
            yield images.mrc_inventory(file)
        case "npy":
            yield _npy_inventory(file, expected)
        case _:
            yield Inventory("other")


def _npy_inventory(file: InputFile, expected: DType | None) -> Inventory:
    try:
        return images.only_array("npy", npy.open_npy(file, expected))
    except UsageError:
        return Inventory("other")  # It may hold text or records, which are kept as they are.


def _open_described(file: InputFile, hints: Hints, stored: dict[str, Any]) -> Source | None:
    """A file that states its own shape and type."""
    wanted = hints.dataset or stored.get("path")
    match format_of(file):
        case "npy":
            return npy.open_npy(file, hints.dtype)
        case "NetCDF-3":
            return netcdf3.open_netcdf3(file, wanted)
        case "HDF5":
            from sz3_split.formats.hdf5_input import open_hdf5

            return open_hdf5(file, hints.dataset, stored)
        case "TIFF" | "MRC" if not hints.shape:
            with opened_inventory(file) as found:
                variable = found.choose(wanted, file.name)
                try:
                    source, _, parts = variable.cutout
                except UnsuitableError as error:
                    raise UsageError(
                        f"cannot read {variable.names[0]} in {file.name}: {error}"
                    ) from None
            if parts:
                source.warnings.append(
                    "--dataset takes the alpha samples like the others; without it they are exact"
                )
            source.notes.append("only the values are stored; without --dataset, the whole file is")
            return source
    return None


def _is_hdf5(file: InputFile) -> bool:
    found = (file.read(at, len(_HDF5_MAGIC)).tobytes() for at in _HDF5_MAGIC_PLACES)
    return _HDF5_MAGIC in found


def holds_several_arrays(path: str) -> bool:
    """Whether an output of this name can."""
    return foreign.extension_of(path) in _HDF5_EXTENSIONS + _NETCDF_EXTENSIONS


def target_for(path: str, volumes: Sequence[tuple[Layout, Iterable[Number]]]) -> Target:
    """Each volume comes with its fill values."""
    extension, layout = foreign.extension_of(path), volumes[0][0]
    if extension == ".npy":
        return npy.npy_target(layout)
    if holds_several_arrays(path):
        from sz3_split.formats.hdf5_output import hdf5_target

        return hdf5_target(volumes, for_netcdf=extension in _NETCDF_EXTENSIONS)
    return raw_target(layout)


def misnamed_container(path: str) -> list[str]:
    """A warning, if the name promises another format."""
    extension = foreign.extension_of(path)
    is_known = extension in (".npy", *_HDF5_EXTENSIONS, *_NETCDF_EXTENSIONS)
    is_foreign = foreign.format_in_name(path) not in (None, "sz3_split")
    if is_known or is_foreign or foreign.type_in_name(path) is not None:
        return [f"{path} is an sz3_split container, though it is named {extension}; use .szsplit"]
    return []


def misnamed_raw_file(path: str, layout: Layout) -> list[str]:
    """A warning, if the name promises another format or type."""
    format, dtype = foreign.format_in_name(path), foreign.type_in_name(path)
    # A header that was kept can make it what the name says.
    is_other_format = format not in (None, foreign.format_of_bytes(layout.prefix))
    if is_other_format or (dtype is not None and dtype != layout.dtype):
        return [
            f"{path} holds raw {layout.dtype} values, though it is named "
            f"{foreign.extension_of(path)}; the formats that a name picks are .npy, .h5 and .nc"
        ]
    return []
