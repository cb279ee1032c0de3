"""Reads and rewrites the pages of a TIFF file that only tifffile can code.

The unit is a segment, which is a strip or a tile. So a page of any size takes little memory.
"""

import io
import itertools
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Shape, as_bytes, join
from sz3_split.errors import DamageError, Error, StorageError
from sz3_split.formats.images import library
from sz3_split.formats.source import Source
from sz3_split.plan import Box, Plan
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import FrameFolder
from sz3_split.storage.runs import Runs

# Values of the tag PlanarConfiguration.
INTERLEAVED, SEPARATE = 1, 2
_STRIP_TAGS, _TILE_TAGS = (273, 279), (324, 325)
# Just after the header of a Cloud Optimized GeoTIFF, GDAL states where its tiles lie. The space
# leaves room for an editor that moves them to take that back.
_LAYOUT_CLAIM, _LAYOUT_LOST = (
    b"KNOWN_INCOMPATIBLE_EDITION=NO\n ",
    b"KNOWN_INCOMPATIBLE_EDITION=YES\n",
)
_LAYOUT_BYTES = 1024


@contextmanager
def opened_tiff(file: str | BinaryIO, name: str, mode: str = "r", **flags: Any) -> Iterator[Any]:
    tifffile = library("tifffile", name)
    try:
        with tifffile.TiffFile(file, mode=mode, is_mmstack=False, is_ndtiff=False, **flags) as tiff:
            yield tiff
    except Error:
        raise
    except (OSError, ValueError, LookupError, RuntimeError, struct.error) as error:
        raise StorageError(f"cannot read {name} as TIFF: {error}") from error


class PagePacker(NamedTuple):
    """A block of whole segments becomes their count, their sizes and their bytes."""

    path: str
    shape: Shape
    page_shape: Shape
    pages: Sequence[tuple[int, int]]
    encoding: dict[str, Any]

    @classmethod
    def of(cls, layout: Layout) -> "PagePacker":
        try:
            stored = layout.dataset["tiff"]
            page_shape = tuple(map(int, stored["page_shape"]))
            pages = [(int(file), int(page)) for file, page in stored["pages"]]
            keys = "byteorder", "compression", "predictor", "planarconfig", "tile", "rowsperstrip"
            encoding = {key: stored["encoding"][key] for key in keys}
            if len(pages) * math.prod(page_shape) != math.prod(layout.shape):
                raise ValueError("the wrong number of pages")
            packer = cls(layout.name, layout.shape, page_shape, pages, encoding)
            if min(packer.chunk_shape) < 1:
                raise ValueError("an empty segment")
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise DamageError(
                f"the description of the pages of {layout.name} is malformed"
            ) from error
        return packer

    @property
    def holds_gil(self) -> bool:
        return True

    @property
    def page_axes(self) -> dict[int, int]:
        """Which of the array's axes each of a page's is, but for those of length 1."""
        own = [axis for axis, length in enumerate(self.page_shape) if length > 1]
        whole = [axis for axis, length in enumerate(self.shape) if length > 1]
        axes = dict(zip(own, whole[len(whole) - len(own) :], strict=True))
        if any(self.page_shape[a] != self.shape[b] for a, b in axes.items()):
            raise ValueError("its pages are not the array's last axes")
        return axes

    @property
    def segment_shape(self) -> Shape:
        """A page's last axes, cut to one segment: rows, columns, and any interleaved samples."""
        samples = self.page_shape[-1:] if self.encoding["planarconfig"] == INTERLEAVED else ()
        columns = self.page_shape[-1 - len(samples)]
        pixels = self.encoding["tile"] or (self.encoding["rowsperstrip"], columns)
        return (*map(int, pixels), *samples)

    @property
    def chunk_shape(self) -> Shape:
        """A segment, with all the array's axes. In C order, the chunks are in the file's order."""
        chunk, segment = [1] * len(self.shape), self.segment_shape
        for own, axis in self.page_axes.items():
            if (from_end := len(self.page_shape) - own) <= len(segment):
                chunk[axis] = min(segment[-from_end], self.shape[axis])
        return tuple(chunk)

    def pack(self, values: Array) -> Bytes:
        axes, encoding, out = self.page_axes, dict(self.encoding), io.BytesIO()
        shape = [values.shape[axes[a]] if a in axes else 1 for a in range(len(self.page_shape))]
        # Separate samples are coded just as planes of one sample are.
        if encoding["planarconfig"] == SEPARATE:
            encoding["planarconfig"] = None
        writer = library("tifffile", self.path).TiffWriter
        with writer(out, bigtiff=True, byteorder=encoding.pop("byteorder")) as tiff:
            for plane in values.reshape(-1, *shape[-len(self.segment_shape) :]):
                tiff.write(plane, photometric="minisblack", metadata=None, maxworkers=1, **encoding)
        data = as_bytes(out.getvalue())
        out.seek(0)
        # tifffile's objects refer to each other, and would hold an open buffer for long.
        with out, opened_tiff(out, self.path) as written:
            runs = [
                run
                for page in written.pages
                for run in zip(page.dataoffsets, page.databytecounts, strict=True)
            ]
        table = np.array([len(runs), *(size for _, size in runs)], np.int64)
        return join([as_bytes(table), *(data[at : at + size] for at, size in runs)])

    def check(self, dtype: DType, segments: int) -> None:
        """Raises what the libraries do if the pages could not be written with so many segments."""
        chunks = Plan(self.shape, self.chunk_shape)
        trial = _segments_in(self.pack(np.zeros(chunks.tile_shape, dtype)))
        if (len(trial), chunks.tile_count) != (1, segments):
            raise ValueError("their strips or tiles would be cut otherwise")

    def insert(self, paths: list[str], blocks: Iterable[tuple[Box, Bytes]]) -> None:
        segments = (segment for _, data in blocks for segment in _segments_in(data))
        per_page = Plan(self.shape, self.chunk_shape).tile_count // len(self.pages)
        for number, pages in itertools.groupby(self.pages, lambda page: page[0]):
            if not 0 <= number < len(paths):
                raise DamageError(f"a page of {self.path} lies in no file")
            with opened_tiff(paths[number], "the skeleton", "r+", is_ome=False) as tiff:
                _withdraw_layout_claim(tiff.filehandle)
                for _, index in pages:
                    if len((page := tiff.pages[index].aspage()).dataoffsets) != per_page:
                        raise DamageError(
                            "a page of the skeleton has the wrong number of strips or tiles"
                        )
                    _replace_segments(tiff, page, itertools.islice(segments, per_page))


def _segments_in(block: Bytes) -> list[Bytes]:
    (count,) = block[:8].view(np.int64)
    sizes = block[8:][: 8 * count].view(np.int64)
    return np.split(block[8 + sizes.nbytes :], sizes.cumsum()[:-1])


def _withdraw_layout_claim(file: Any) -> None:
    file.seek(0)
    if (at := file.read(_LAYOUT_BYTES).find(_LAYOUT_CLAIM)) >= 0:
        file.seek(at)
        file.write(_LAYOUT_LOST)


def _replace_segments(tiff: Any, page: Any, segments: Iterable[Bytes]) -> None:
    """They take the room of the old ones while that lasts, and then go to the file's end."""
    file, offsets, sizes = tiff.filehandle, [], []
    old = Runs(np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64))
    room = np.transpose(old.coalesced()).tolist()[::-1]
    for segment in segments:
        while room and room[-1][1] < segment.size:
            room.pop()
        if room:
            start, size = room.pop()
            room.append([start + segment.size, size - segment.size])
            file.seek(start)
        else:
            file.seek(0, io.SEEK_END)
        offsets.append(file.tell())
        sizes.append(segment.size)
        file.write(segment.data)
    tags = _TILE_TAGS if page.is_tiled else _STRIP_TAGS
    for tag, numbers in zip(tags, (offsets, sizes), strict=True):
        # Pages may share such a list, so one that still holds is left alone, and none is erased.
        if numbers != list(page.tags[tag].value):
            page.tags[tag].overwrite(numbers, dtype="Q" if tiff.is_bigtiff else "I", erase=False)


class PageSource(Source):
    """`runs` are those of all segments in `file`, in order."""

    file: InputFile
    chunk_shape: Shape
    holds_gil = True

    def __init__(self, file: InputFile, layout: Layout, packer: PagePacker, runs: Runs) -> None:
        super().__init__(file.name, layout)
        self.file, self.chunk_shape, self._runs = file, packer.chunk_shape, runs
        number, self._first_page = packer.pages[0]
        self._first_file = file.paths[number] if isinstance(file, FrameFolder) else file.path
        self._per_page = runs.offsets.size // len(packer.pages)

    def read_into(self, box: Box, out: Array) -> None:
        chunks = Plan(self.layout.shape, self.chunk_shape)
        with opened_tiff(self._first_file, self.name, is_ome=False) as tiff:
            # All pages are coded alike.
            page = tiff.pages[self._first_page].aspage()
            _, depth, rows, columns, _ = page.shaped
            for number in chunks.tiles_touching(box).tolist():
                data = self.file.read(*(int(column[number]) for column in self._runs))
                values, (_, z, y, x, _), _ = page.decode(data.tobytes(), number % self._per_page)
                # A tile is padded past the page's edges.
                chunk, values = chunks.box(number), values[: depth - z, : rows - y, : columns - x]
                part = chunk.overlap(box)
                part.within(box).of(out)[...] = part.within(chunk).of(values.reshape(chunk.shape))
