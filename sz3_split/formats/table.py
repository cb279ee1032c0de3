"""The formats of whole files. All that differs between them is a method or a field here.

tests/formats/test_table.py has the tests that every one must pass.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

from sz3_split.arrays import Array, Bytes, DType, Shape
from sz3_split.errors import UsageError
from sz3_split.formats import fits, foreign, images, netcdf3, npy, tiff
from sz3_split.formats.fits_checksums import refresh_checksums
from sz3_split.formats.inventory import Inventory, UnsuitableError
from sz3_split.formats.labelled import Remainder
from sz3_split.formats.meaning import Number
from sz3_split.formats.mrc_statistics import refresh_statistics
from sz3_split.formats.raw import raw_target
from sz3_split.formats.repacking import Original
from sz3_split.formats.source import Source
from sz3_split.formats.target import Placing, Target
from sz3_split.formats.tiff_pages import PagePacker
from sz3_split.formats.tiff_samples import whole_images
from sz3_split.options import DATASET
from sz3_split.plan import Box, Plan
from sz3_split.settings import Description, Layout
from sz3_split.storage.files import InputFile, Sink
from sz3_split.storage.joined import FrameFolder, StoreFile

if TYPE_CHECKING:
    from sz3_split.formats.zarr.store import Store

Volumes = Sequence[tuple[Layout, Iterable[Number]]]
"""Each comes with its fill values."""

NETCDF_EXTENSIONS = (".nc", ".nc4")


class Packer(Protocol):
    """Makes the chunks of one array of a file. It travels to the workers."""

    @property
    def shape(self) -> Shape: ...

    @property
    def chunk_shape(self) -> Shape: ...

    @property
    def holds_gil(self) -> bool: ...

    def pack(self, values: Array) -> Bytes:
        """A block of whole chunks, in a form that only `insert` need know."""

    def insert(self, paths: list[str], blocks: Iterable[tuple[Box, Bytes]]) -> None:
        """`paths` are the file, or the files of a folder of frames."""


class Format:
    """This class itself is that of a file whose values we cannot read, and keep exactly."""

    name = "other"
    """As a container stores it."""
    extensions: tuple[str, ...] = ()
    """Those of its files."""
    output_extensions: tuple[str, ...] = ()
    """Those by which an output asks for its `target`."""
    has_variables = False
    """Its files hold any number of named arrays, and its skeleton describes them all."""
    is_image = False
    """Its files hold arrays and nothing else, so one without any is damaged."""
    is_one_array = False
    """With a bound, only the array is stored, since `target` writes all the rest anew."""
    has_chunks = False
    """Some arrays lie in pieces that only `packers` can make."""

    def recognises(self, file: InputFile, start: bytes) -> bool:
        """`start` is the file's first bytes."""
        return True

    def opened_inventory(
        self, file: InputFile, expected: DType | None = None
    ) -> AbstractContextManager[Inventory]:
        """Its variables can be cut out only while it is open."""
        return nullcontext(self._inventory(file, expected))

    def _inventory(self, file: InputFile, expected: DType | None) -> Inventory:
        return Inventory()

    def open_array(
        self, file: InputFile, dataset: str | None, expected: DType | None, stored: Description
    ) -> Source | None:
        """The array of this name, or else that which a container has `stored`, or the only one."""
        return None

    def find_in_skeleton(
        self, skeleton: InputFile, arrays: Sequence[Layout], dataset: str
    ) -> Source | int | None:
        """A variable that stayed there, or the number of the array that a link leads to."""
        return None

    def remainder(self, skeleton: InputFile, arrays: Sequence[Layout]) -> Remainder:
        """For an output in another format."""
        return Remainder()

    def placements(
        self, skeleton: BinaryIO, arrays: Sequence[tuple[Layout, Plan]], name: str
    ) -> Sequence[Placing | None]:
        """For those arrays in chunks whose tiles can go straight into the file.

        `name` is their container's.
        """
        return [None] * len(arrays)

    def packers(
        self, skeleton: BinaryIO, arrays: Sequence[Source], name: str
    ) -> list[tuple[Source, Packer]]:
        """For the other arrays in chunks."""
        return []

    def update_header(self, file: InputFile, sink: Sink, layout: Layout, start: int) -> None:
        """After a lossy array has been written at `start`."""

    def target(self, volumes: Volumes, extension: str) -> Target:
        """A new file of these arrays."""
        return raw_target(volumes[0][0])

    def for_repacking(self, file: InputFile) -> Original[Any] | None:
        return None


class _Npy(Format):
    name = "npy"
    extensions = output_extensions = (".npy",)
    is_one_array = True

    def recognises(self, file: InputFile, start: bytes) -> bool:
        return start.startswith(npy.MAGIC)

    def _inventory(self, file: InputFile, expected: DType | None) -> Inventory:
        try:
            return images.only_array(npy.open_npy(file, expected))
        except UsageError:
            return Inventory(is_readable=False)  # It may hold text or records.

    def open_array(
        self, file: InputFile, dataset: str | None, expected: DType | None, stored: Description
    ) -> Source:
        return npy.open_npy(file, expected)

    def target(self, volumes: Volumes, extension: str) -> Target:
        return npy.npy_target(volumes[0][0])


class _Netcdf3(Format):
    name, extensions = "NetCDF-3", NETCDF_EXTENSIONS
    has_variables = True

    def recognises(self, file: InputFile, start: bytes) -> bool:
        return start.startswith(netcdf3.MAGICS)

    def _inventory(self, file: InputFile, expected: DType | None) -> Inventory:
        return netcdf3.take_inventory(file)

    def open_array(
        self, file: InputFile, dataset: str | None, expected: DType | None, stored: Description
    ) -> Source:
        return netcdf3.open_netcdf3(file, dataset or stored.get("path"))

    def find_in_skeleton(
        self, skeleton: InputFile, arrays: Sequence[Layout], dataset: str
    ) -> Source | None:
        name = dataset.lstrip("/")
        declared = netcdf3.read_schema(skeleton).variables.get(name)
        return declared and netcdf3.cut_out(skeleton, name, declared).source

    def remainder(self, skeleton: InputFile, arrays: Sequence[Layout]) -> Remainder:
        return netcdf3.remainder_of(skeleton, arrays)

    def for_repacking(self, file: InputFile) -> Original[Any]:
        from sz3_split.formats.hdf5.from_netcdf3 import Netcdf3Original

        return Netcdf3Original(file)


class _Hdf5(Format):
    name = "HDF5"
    output_extensions = (".h5", ".hdf5", ".hdf", ".he5", ".vtkhdf", *NETCDF_EXTENSIONS)
    # NeXus files are HDF5, and so are MATLAB's files from version 7.3 on.
    extensions = (*output_extensions, ".nxs", ".mat")
    has_variables = has_chunks = True

    MAGIC = b"\x89HDF\r\n\x1a\n"
    # A user block, as in MATLAB's files, moves the magic to a power of two.
    MAGIC_PLACES = (0, *(1 << power for power in range(9, 24)))

    def recognises(self, file: InputFile, start: bytes) -> bool:
        return self.MAGIC in (file.read(at, len(self.MAGIC)).tobytes() for at in self.MAGIC_PLACES)

    def opened_inventory(
        self, file: InputFile, expected: DType | None = None
    ) -> AbstractContextManager[Inventory]:
        from sz3_split.formats.hdf5.inventory import opened_inventory

        return opened_inventory(file)

    def open_array(
        self, file: InputFile, dataset: str | None, expected: DType | None, stored: Description
    ) -> Source:
        from sz3_split.formats.hdf5.input import open_hdf5

        return open_hdf5(file, dataset, stored)

    def find_in_skeleton(
        self, skeleton: InputFile, arrays: Sequence[Layout], dataset: str
    ) -> Source | int | None:
        from sz3_split.formats.hdf5.skeleton import find_variable

        return find_variable(skeleton, arrays, dataset)

    def remainder(self, skeleton: InputFile, arrays: Sequence[Layout]) -> Remainder:
        from sz3_split.formats.hdf5.skeleton import remainder_of

        return remainder_of(skeleton, arrays)

    def placements(
        self, skeleton: BinaryIO, arrays: Sequence[tuple[Layout, Plan]], name: str
    ) -> Sequence[Placing | None]:
        from sz3_split.formats.hdf5.chunks import placements_for

        found = placements_for(skeleton, [layout for layout, _ in arrays], name)
        return [
            one if one and one.suits(plan) else None
            for one, (_, plan) in zip(found, arrays, strict=True)
        ]

    def packers(
        self, skeleton: BinaryIO, arrays: Sequence[Source], name: str
    ) -> list[tuple[Source, Packer]]:
        from sz3_split.formats.hdf5.chunks import packers_for

        packers = packers_for(skeleton, [array.layout for array in arrays], name)
        return list(zip(arrays, packers, strict=True))

    def target(self, volumes: Volumes, extension: str) -> Target:
        from sz3_split.formats.hdf5.output import hdf5_target

        return hdf5_target(volumes, for_netcdf=extension in NETCDF_EXTENSIONS)

    def for_repacking(self, file: InputFile) -> Original[Any]:
        from sz3_split.formats.hdf5.copy import Hdf5Original

        return Hdf5Original(file)


class _Zarr(Format):
    """A store is read as one `StoreFile`. It is written as a folder, by `rebuild` or `create`."""

    name = "Zarr"
    extensions = output_extensions = (".zarr",)
    has_variables = has_chunks = True

    def recognises(self, file: InputFile, start: bytes) -> bool:
        return isinstance(file, StoreFile)

    def _store(self, file: InputFile) -> Store:
        images.library("zarr", file.name, "zarr")
        from sz3_split.formats.zarr.store import Store

        return Store(file)

    def _inventory(self, file: InputFile, expected: DType | None) -> Inventory:
        store = self._store(file)
        from sz3_split.formats.zarr.inventory import take_inventory

        return take_inventory(store)

    def open_array(
        self, file: InputFile, dataset: str | None, expected: DType | None, stored: Description
    ) -> Source:
        store = self._store(file)
        from sz3_split.formats.zarr.inventory import open_array

        return open_array(store, dataset or stored.get("path"))

    def find_in_skeleton(
        self, skeleton: InputFile, arrays: Sequence[Layout], dataset: str
    ) -> Source | None:
        store = self._store(skeleton)
        from sz3_split.formats.zarr.inventory import find_variable

        return find_variable(store, dataset)

    def remainder(self, skeleton: InputFile, arrays: Sequence[Layout]) -> Remainder:
        store = self._store(skeleton)
        from sz3_split.formats.zarr.inventory import remainder_of

        return remainder_of(store, arrays)

    def rebuild(
        self, skeleton: InputFile, folder: str, arrays: Sequence[Source]
    ) -> Sequence[Packer]:
        """Writes the original store, but for the chunks of these arrays."""
        store = self._store(skeleton)
        from sz3_split.formats.zarr.output import rebuild

        return rebuild(folder, store, arrays)

    def create(self, folder: str, arrays: Sequence[Source]) -> Sequence[Packer]:
        """Writes a new store, but for the chunks."""
        images.library("zarr", "a store", "zarr")
        from sz3_split.formats.zarr.output import create

        return create(folder, arrays)

    def for_repacking(self, file: InputFile) -> Original[Any]:
        store = self._store(file)
        from sz3_split.formats.zarr.repack import ZarrOriginal

        return ZarrOriginal(store)


class _Images(Format):
    is_image = True

    def recognises(self, file: InputFile, start: bytes) -> bool:
        return foreign.format_of_bytes(start) == self.name

    def open_array(
        self, file: InputFile, dataset: str | None, expected: DType | None, stored: Description
    ) -> Source:
        variable = self._inventory(file, None).choose(dataset or stored.get("path"), file.name)
        try:
            source, parts = variable.cutout.source, variable.cutout.parts
        except UnsuitableError as error:
            raise UsageError(f"cannot read {variable.names[0]} in {file.name}: {error}") from None
        if parts:
            source.warnings.append(
                f"{DATASET} takes the alpha samples like the others; without it they are exact"
            )
        source.notes.append(f"only the values are stored; without {DATASET}, the whole file is")
        return source


class _Tiff(_Images):
    name, extensions = "TIFF", (".tif", ".tiff")
    has_chunks = True

    def recognises(self, file: InputFile, start: bytes) -> bool:
        # A folder of frames is refused later, if it holds anything else.
        return isinstance(file, FrameFolder) or super().recognises(file, start)

    def _inventory(self, file: InputFile, expected: DType | None) -> Inventory:
        return tiff.take_inventory(file)

    def packers(
        self, skeleton: BinaryIO, arrays: Sequence[Source], name: str
    ) -> list[tuple[Source, Packer]]:
        return [(image, PagePacker.of(image.layout)) for image in whole_images(arrays)]


class _Mrc(_Images):
    name, extensions = "MRC", (".mrc", ".mrcs", ".map")

    def _inventory(self, file: InputFile, expected: DType | None) -> Inventory:
        return images.mrc_inventory(file)

    def update_header(self, file: InputFile, sink: Sink, layout: Layout, start: int) -> None:
        refresh_statistics(file, sink, layout, start)


class _Fits(_Images):
    name, extensions = "FITS", (".fits", ".fit", ".fts")

    def _inventory(self, file: InputFile, expected: DType | None) -> Inventory:
        return fits.take_inventory(file)

    def update_header(self, file: InputFile, sink: Sink, layout: Layout, start: int) -> None:
        refresh_checksums(file, sink, layout, start)


HDF5, NETCDF3, ZARR, OTHER = _Hdf5(), _Netcdf3(), _Zarr(), Format()
# In the order in which they are tried on a file.
FORMATS = {one.name: one for one in (ZARR, _Tiff(), _Npy(), NETCDF3, _Fits(), _Mrc(), HDF5, OTHER)}


def format_of(file: InputFile) -> Format:
    start = file.read(0, foreign.START_BYTES).tobytes()
    return next(format for format in FORMATS.values() if format.recognises(file, start))


def format_asked_by(path: str) -> Format:
    """The one that an output's name picks for arrays. `OTHER` writes them raw."""
    extension = foreign.extension_of(path)
    return next((one for one in FORMATS.values() if extension in one.output_extensions), OTHER)
