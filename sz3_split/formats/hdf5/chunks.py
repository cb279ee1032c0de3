"""Makes the chunks of an HDF5 dataset on any worker, and puts them into their file.

Only placing the finished chunks is serial, and chunks without filters need not even that.
"""

import array
import functools
import importlib.util
import io
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np

from sz3_split.arrays import Array, Bytes, Shape, as_bytes, join
from sz3_split.errors import DamageError, Error, UsageError
from sz3_split.formats.hdf5.links import explained, load_filters, open_file
from sz3_split.formats.hdf5.plain_chunks import ChunkPlacement
from sz3_split.formats.hdf5.types import dtype_of, has_usual_type, hdf5_type
from sz3_split.formats.inventory import UnsuitableError
from sz3_split.plan import Box, Plan
from sz3_split.settings import Layout
from sz3_split.storage.runs import Runs

_DEFLATE, _SHUFFLE, _BITSHUFFLE = 1, 2, 32008
# Deflate, shuffle, Fletcher-32, szip, bzip2, LZF, Blosc, LZ4, bitshuffle and Zstandard. Any other
# filter may lose something, which would add to our own error.
_LOSSLESS_FILTERS = {_DEFLATE, _SHUFFLE, 3, 4, 307, 32000, 32001, 32004, _BITSHUFFLE, 32015}

# It comes within a few percent of the sizes that zlib reaches on numbers, at any level.
_ISAL_LEVEL = 2

_Filter = tuple[int, int, tuple[int, ...]]
"""Its number, flags and parameters."""


def _filters_of(dataset: h5py.Dataset) -> list[_Filter]:
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(n)[:3] for n in range(properties.get_nfilters())]


def _corners(box: Box, chunk: Shape) -> Iterator[Shape]:
    ranges = (range(part.start, part.stop, n) for part, n in zip(box.slices, chunk, strict=True))
    return itertools.product(*ranges)


def visit_chunks(dataset: h5py.h5d.DatasetID, visit: Callable[[Any], Any]) -> Any:
    """Calls `visit` on each written chunk until it returns other than None, and returns that."""
    if not hasattr(dataset, "chunk_iter"):
        raise Error(
            "a chunked dataset needs HDF5 1.10.10, 1.12.3 or later, and h5py was built on "
            f"{h5py.version.hdf5_version}; its wheel brings a newer one: "
            "pip install --force-reinstall --no-deps --only-binary h5py h5py"
        )
    return dataset.chunk_iter(visit)


def runs_of_chunks(dataset: h5py.Dataset) -> Runs:
    found = array.array("q")
    visit_chunks(dataset.id, lambda chunk: found.extend((chunk.byte_offset, chunk.size)))
    offsets, sizes = np.array(found, np.int64).reshape(-1, 2).T
    user_block = dataset.file.userblock_size
    return Runs(offsets + user_block if user_block and _skips_user_block() else offsets, sizes)


@functools.cache
def _skips_user_block() -> bool:
    """Whether this HDF5 counts a chunk's offset from the end of a user block, as older ones do."""
    image, marker = io.BytesIO(), b"a chunk to look for"
    with h5py.File(image, "w", userblock_size=512) as file:
        probe = file.create_dataset("probe", data=as_bytes(marker), chunks=(len(marker),))
        offset: int = visit_chunks(probe.id, lambda chunk: chunk.byte_offset)
    return offset != image.getvalue().index(marker)


def _lists_corners(dataset: h5py.h5d.DatasetID) -> bool:
    """HDF5 can list wrong ones if only one axis can grow, and that is not the first."""
    limits = dataset.get_space().get_simple_extent_dims(maxdims=True)
    return bool(limits.count(h5py.h5s.UNLIMITED) != 1 or limits[0] == h5py.h5s.UNLIMITED)


def written_corners(dataset: h5py.h5d.DatasetID) -> Array:
    """A row for each chunk that was written and lies within the dataset, in no set order."""
    found = array.array("q")
    if _lists_corners(dataset):
        visit_chunks(dataset, lambda chunk: found.extend(chunk.chunk_offset))
    else:
        for corner in _corners(Box.whole(dataset.shape), dataset.get_create_plist().get_chunk()):
            found.extend(corner if _is_allocated(dataset, corner) else ())
    corners = np.array(found, np.int64).reshape(-1, dataset.rank)
    inside: Array = corners[(corners < dataset.shape).all(axis=1)]
    return inside


class ChunkPacker(NamedTuple):
    """A block of whole chunks becomes a table of their sizes and filter masks, and their bytes."""

    path: str
    shape: Shape
    """The dataset's own, which netCDF may show with more records."""
    chunk_shape: Shape
    fill: Array
    """One value, in the file's byte order."""
    filters: list[_Filter]

    @classmethod
    def of(cls, dataset: h5py.Dataset, path: str) -> "ChunkPacker":
        fill = np.array(dataset.fillvalue).astype(dtype_of(dataset))
        return cls(path, dataset.shape, dataset.chunks, fill, _filters_of(dataset))

    @property
    def holds_gil(self) -> bool:
        return not self._is_deflated

    @property
    def _is_deflated(self) -> bool:
        """Whether it has netCDF's usual filters, which ISA-L runs much sooner than HDF5 does."""
        settings = list(map(_setting, self.filters))
        rest = settings[1:] if settings[:1] == [(_SHUFFLE, (self.fill.itemsize,))] else settings
        # At level 0 the file asks for no compression.
        is_usual = len(rest) == 1 and rest[0][0] == _DEFLATE and rest[0][1] != (0,)
        return is_usual and importlib.util.find_spec("isal") is not None

    def pack(self, values: Array) -> Bytes:
        """One chunk can be huge, so each form of it is let go as soon as the next is made."""
        box, lengths = Box.whole(values.shape), zip(values.shape, self.chunk_shape, strict=True)
        shape = tuple(-(-n // chunk) * chunk for n, chunk in lengths)
        if (shape, self.fill.dtype) != (values.shape, values.dtype):
            # The padding shows if the dataset ever grows, so it must be the fill value.
            values, unpadded = np.full(shape, self.fill, self.fill.dtype), values
            values[box.slices] = unpadded
            del unpadded
        corners = list(_corners(box, self.chunk_shape))
        if self._is_deflated:
            masks = [0] * len(corners)
            chunks = [
                self._deflated(Box(corner, self.chunk_shape).of(values)) for corner in corners
            ]
        else:
            # With room for one chunk in its cache, HDF5 filters the last only when it is read back.
            cache = math.prod(self.chunk_shape) * self.fill.itemsize
            with io.BytesIO() as image, h5py.File(image, "w", rdcc_nbytes=cache) as file:
                dataset = self._create(file, shape).id
                dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, values, hdf5_type(values.dtype))
                del values
                masks, chunks = map(
                    list, zip(*map(dataset.read_direct_chunk, corners), strict=True)
                )
        table = np.array([list(map(len, chunks)), masks], np.int64)
        return join([as_bytes(table), *map(as_bytes, chunks)])

    def _deflated(self, chunk: Array) -> bytes:
        from isal import isal_zlib

        data = as_bytes(np.ascontiguousarray(chunk))
        if self.filters[0][0] == _SHUFFLE:
            data = np.ascontiguousarray(data.reshape(-1, chunk.itemsize).T)
        return isal_zlib.compress(data.data, _ISAL_LEVEL)

    def _create(self, file: h5py.File, shape: Shape) -> h5py.Dataset:
        load_filters({number for number, _, _ in self.filters}, self.path)
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_chunk(self.chunk_shape)
        for number, flags, parameters in self.filters:
            # Bitshuffle puts three parameters of its own before those that it is given.
            properties.set_filter(number, flags, parameters[3 * (number == _BITSHUFFLE) :])
        space, type = h5py.h5s.create_simple(shape), hdf5_type(self.fill.dtype)
        dataset = h5py.Dataset(h5py.h5d.create(file.id, b"block", type, space, properties))
        if list(map(_setting, _filters_of(dataset))) != list(map(_setting, self.filters)):
            raise UnsuitableError("its filters cannot be set up as they were")
        return dataset

    def insert(self, paths: list[str], blocks: Iterable[tuple[Box, Bytes]]) -> None:
        """Replaces the chunks, whose bytes the skeleton lacks. Absent ones stay absent."""
        with open_file(paths[0], "r+") as file:
            dataset = _chunked_dataset(file, self.path).id
            counts = (-(-a // b) for a, b in zip(self.shape, self.chunk_shape, strict=True))
            left = dataset.get_num_chunks()
            is_sparse = left < math.prod(counts)
            # A mask names the filters that a chunk skipped. The walk ends at the first such chunk.
            has_old_masks = visit_chunks(dataset, lambda chunk: chunk.filter_mask or None)
            for box, data in blocks:
                corners = list(_corners(box, self.chunk_shape))
                sizes, masks = data[: 16 * len(corners)].view(np.int64).reshape(2, -1)
                chunks = np.split(data[16 * len(corners) :], sizes.cumsum()[:-1])
                for corner, chunk, mask in zip(corners, chunks, masks.tolist(), strict=True):
                    if is_sparse and not _is_allocated(dataset, corner):
                        continue
                    # HDF5 keeps a chunk's old mask if its size stays, so that is first changed.
                    if mask or has_old_masks:
                        dataset.write_direct_chunk(corner, bytes(1 + (chunk.size == 1)))
                    dataset.write_direct_chunk(corner, chunk.data, mask)
                    left -= 1
            if left:
                raise DamageError(f"{left} chunks of {self.path} lie outside it")


def _setting(filter: _Filter) -> tuple[int, tuple[int, ...]]:
    """Without the version numbers that LZF, Blosc and bitshuffle put first."""
    number, _, parameters = filter
    return number, parameters[2 * (number in (32000, 32001, _BITSHUFFLE)) :]


def _is_allocated(dataset: h5py.h5d.DatasetID, corner: Shape) -> bool:
    # Asking for a chunk's address would walk through all the others.
    try:
        dataset.read_direct_chunk(corner)
    except (OSError, RuntimeError):
        return False
    return True


def check_repackable(dataset: h5py.Dataset) -> None:
    """Refuses now what could not be restored later."""
    packer = ChunkPacker.of(dataset, dataset.name)
    numbers = {number for number, _, _ in packer.filters}
    if unknown := numbers - _LOSSLESS_FILTERS:
        raise UnsuitableError(f"it has the HDF5 filter {min(unknown)}, which may change its values")
    try:
        packer.pack(np.zeros([1] * dataset.ndim, packer.fill.dtype))
    except (OSError, RuntimeError, ValueError) as error:
        raise UnsuitableError(f"its chunks could not be written again: {error}") from error

    if len(written_corners(dataset.id)) != dataset.id.get_num_chunks():
        raise UnsuitableError("some of its chunks lie past its end")

    # H5Pset_chunk_opts can exempt chunks at the edges from the filters, and h5py cannot ask.
    last = tuple((n - 1) // c * c for n, c in zip(dataset.shape, dataset.chunks, strict=True))
    if numbers - {_SHUFFLE} and _is_allocated(dataset.id, last):
        mask, data = dataset.id.read_direct_chunk(last)
        is_partial = any(n % c for n, c in zip(dataset.shape, dataset.chunks, strict=True))
        if (
            is_partial
            and not mask
            and len(data) == math.prod(dataset.chunks) * packer.fill.itemsize
        ):
            raise UnsuitableError("its chunks at the edges are not filtered")


def _chunked_dataset(file: h5py.File, path: str) -> h5py.Dataset:
    """Reached by hard links alone, so that a forged skeleton cannot lead us to another file."""
    node = file["/"]
    for step in path.encode(errors="surrogateescape").strip(b"/").split(b"/"):
        if not (isinstance(node, h5py.Group) and node.id.links.exists(step)):
            raise DamageError(f"the skeleton has no dataset {path}")
        if node.id.links.get_info(step).type != h5py.h5l.TYPE_HARD:
            raise DamageError(f"{path} in the skeleton is a link, and not a dataset")
        node = node[step]
    if not (isinstance(node, h5py.Dataset) and node.chunks and not node.external):
        raise DamageError(f"{path} in the skeleton is no chunked dataset")
    return node


def _datasets_of(file: h5py.File, layouts: Iterable[Layout]) -> Iterator[tuple[str, h5py.Dataset]]:
    """In a skeleton, with their paths."""
    for layout in layouts:
        path = layout.stored_path
        dataset = _chunked_dataset(file, path)
        if not (
            dataset.ndim == len(layout.shape)
            and all(0 < a <= b for a, b in zip(dataset.shape, layout.shape, strict=True))
            and dtype_of(dataset) == layout.file_dtype
            and has_usual_type(dataset)
        ):
            raise DamageError(f"{path} in the skeleton has another shape or type than its array")
        yield path, dataset


def packers_for(skeleton: BinaryIO, layouts: Iterable[Layout], name: str) -> list[ChunkPacker]:
    packers = []
    with explained(f"the skeleton in {name}"), h5py.File(skeleton, "r") as file:
        for path, dataset in _datasets_of(file, layouts):
            packers.append(ChunkPacker.of(dataset, path))
            numbers = {number for number, _, _ in packers[-1].filters}
            if numbers - _LOSSLESS_FILTERS:
                raise UsageError(f"{path} in {name} has an HDF5 filter that we cannot apply")
            load_filters(numbers, path)
    return packers


def placements_for(
    skeleton: BinaryIO, layouts: Sequence[Layout], name: str
) -> list[ChunkPlacement | None]:
    """For the datasets without filters, whose chunks keep their sizes and so their places."""
    size = skeleton.seek(0, io.SEEK_END)
    with explained(f"the skeleton in {name}"), h5py.File(skeleton, "r") as file:
        pairs = zip(layouts, _datasets_of(file, layouts), strict=True)
        return [_placement_of(dataset, layout, size) for layout, (_, dataset) in pairs]


def _placement_of(dataset: h5py.Dataset, layout: Layout, file_size: int) -> ChunkPlacement | None:
    if _filters_of(dataset) or not _lists_corners(dataset.id):
        return None
    corners, (offsets, sizes) = written_corners(dataset.id), runs_of_chunks(dataset)
    nbytes = math.prod(dataset.chunks) * layout.dtype.itemsize
    fit = (sizes == nbytes) & (offsets >= 0) & (offsets <= file_size - nbytes)
    if len(corners) != len(offsets) or not fit.all():
        raise DamageError(f"some chunks of {layout.name} lie outside it, or outside its file")
    chunks, fill = Plan(dataset.shape, dataset.chunks), ChunkPacker.of(dataset, "").fill
    # A table of all possible chunks must not dwarf those that there are.
    if chunks.tile_count > 16 * len(offsets) + 1024:
        return None
    addresses = np.full(chunks.grid, -1)
    addresses[*(corners // dataset.chunks).T] = offsets
    return ChunkPlacement(layout.shape, chunks, addresses, fill)
