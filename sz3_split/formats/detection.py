"""Opens one array of a file, by the file's format and what the user says of it."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from sz3_split import options
from sz3_split.arrays import DType, Shape
from sz3_split.errors import UsageError
from sz3_split.formats import foreign, fortran, netcdf3, npy
from sz3_split.formats.raw import RawSource, open_raw
from sz3_split.formats.source import Source, layout_of
from sz3_split.formats.table import HDF5, OTHER, format_asked_by, format_of
from sz3_split.options import BYTE_ORDER, DATASET, DTYPE, ERROR_BOUND, HEADER_SIZE, SHAPE, VARIABLES
from sz3_split.settings import Description, Layout
from sz3_split.storage.files import InputFile

# Room in a stream for Fortran's record markers, and for a size that says what is wrong.
_SLACK = 1 << 20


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
                f"{name} has the dimensions of {SHAPE(layout.array_shape)}, "
                f"and not {SHAPE(self.shape)}; leave {SHAPE} out"
            )
        if self.dtype is not None and self.dtype != layout.dtype:
            raise UsageError(
                f"{name} holds {layout.dtype}, but {DTYPE} says {self.dtype}; leave it out"
            )
        if self.byte_order and (self.byte_order == "big") != layout.big_endian:
            raise UsageError(f"{name} is not {self.byte_order}-endian; leave {BYTE_ORDER} out")

    def longest_stream(self, start: bytes) -> float:
        """How far to read a stream that starts so. An endless one would fill the disk."""
        magics = (start[at:].startswith(HDF5.MAGIC) for at in HDF5.MAGIC_PLACES)
        is_image = not self.shape and foreign.format_of_bytes(start) in foreign.IMAGE_FORMATS
        if start.startswith((npy.MAGIC, *netcdf3.MAGICS)) or any(magics) or is_image:
            return math.inf
        width = 4 if self.dtype is None else self.dtype.itemsize
        return self.header_size + math.prod(self.shape or (0,)) * width + _SLACK

    def require_none(self) -> None:
        """Refuses all hints but the type, which a .npy file of bfloat16 needs."""
        if dataclasses.replace(self, dtype=None) != Hints():
            raise UsageError(
                f"{VARIABLES} and folders store whole files, which describe themselves; leave out "
                f"{DATASET}, {SHAPE}, {BYTE_ORDER} and {HEADER_SIZE}, or for one array of a file "
                f"give {ERROR_BOUND} and no {VARIABLES}"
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
        why = f"has {HEADER_SIZE}" if hints.header_size else "does not describe itself"
        order = "fastest first" if options.spells_flags else "in NumPy's order"
        raise UsageError(f"{file.name} {why}, so give its dimensions with {SHAPE}, {order}")
    layout = layout_of(file.name, hints.shape, dtype)
    layout = dataclasses.replace(layout, big_endian=hints.byte_order == "big")
    source = open_raw(file, layout, hints.header_size, order_known=hints.byte_order is not None)
    source.is_described_by_user = True
    named = foreign.type_in_name(file.name)
    if hints.dtype is None and named is not None and named != dtype:
        ending = foreign.extension_of(file.name)
        raise UsageError(
            f"{file.name} would be read as float32, though it is named {ending}; "
            f"give {DTYPE}, even if it is float32, and check {SHAPE}"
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
            f"{file.name} has {file.size} bytes, and does not describe itself; as a raw file, the "
            f"original of this container has {needed}"
        )
    _check_dataset(dataset, None, file)
    prefix = file.read(0, len(layout.prefix)).tobytes()
    suffix = file.read(needed - len(layout.suffix), len(layout.suffix)).tobytes()
    return RawSource(file, dataclasses.replace(layout, prefix=prefix, suffix=suffix), len(prefix))


def _check_dataset(dataset: str | None, source: Source | None, file: InputFile) -> None:
    if dataset and not (source and source.layout.dataset):
        raise UsageError(
            f"{DATASET} needs HDF5, NetCDF or Zarr, and {file.name} is not read as such"
        )


def _open_described(file: InputFile, hints: Hints, stored: Description) -> Source | None:
    """A file that states its own shape and type. With a shape, an image is read as raw values."""
    format = format_of(file)
    if format.is_image and hints.shape:
        return None
    return format.open_array(file, hints.dataset, hints.dtype, stored)


def misnamed_container(path: str) -> list[str]:
    """A warning, if the name promises another format."""
    extension = foreign.extension_of(path)
    is_known = format_asked_by(path) is not OTHER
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
            f"{foreign.extension_of(path)}; the formats that a name picks are .npy, .h5, .nc "
            "and .zarr"
        ]
    return []
