"""TIFF stacks, in one file or a folder of frames. Each series of pages is an array."""

import functools
import io
import itertools
import math
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Shape, as_bytes
from sz3_split.errors import DamageError, Error, StorageError, UsageError
from sz3_split.formats import foreign
from sz3_split.formats.images import image_layout, library, why_exact
from sz3_split.formats.inventory import Cutout, Inventory, UnsuitableError, Variable
from sz3_split.formats.meaning import Meaning
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source
from sz3_split.plan import Box, Plan
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import JoinedFile
from sz3_split.storage.places import Place
from sz3_split.storage.runs import Runs

# None, LZW, deflate under two numbers, PackBits, LZMA and Zstandard.
_LOSSLESS = {1, 5, 8, 32946, 32773, 34925, 50000}
_PALETTE = 3
_GDAL_NODATA = 42113
_STRIP_TAGS, _TILE_TAGS = (273, 279), (324, 325)


@contextmanager
def _opened(file: str | BinaryIO, name: str, mode: str = "r", **flags: Any) -> Iterator[Any]:
    tifffile = library("tifffile", name)
    try:
        with tifffile.TiffFile(file, mode=mode, is_mmstack=False, is_ndtiff=False, **flags) as tiff:
            yield tiff
    except Error:
        raise
    except (OSError, ValueError, LookupError, RuntimeError, struct.error) as error:
        raise StorageError(f"cannot read {name} as TIFF: {error}") from error


class _Series(NamedTuple):
    shape: Shape
    dtype: DType
    runs: Runs
    """Of its strips or tiles, in order."""
    pages: list[tuple[int, int]]
    """The number of each page's file, and its number in that file."""
    page_shape: Shape
    encoding: dict[str, Any] | None
    """The keywords that make tifffile write such a page, unless the values lie as they are."""
    why_exact: str | None
    obstacle: str | None
    no_data: tuple[str, ...]
    """The values that mark missing pixels in a GeoTIFF, as text."""


def _series_in(path: str, name: str, number: int, start: int) -> list[_Series]:
    with _opened(path, name) as tiff:
        # An OME series may span files, and then each file's own pages make its arrays.
        spans_files = len(set(re.findall('FileName="([^"]*)"', tiff.ome_metadata or ""))) > 1
    with _opened(path, name, "r", **({"is_ome": False} if spans_files else {})) as tiff:
        return [_describe(tiff, series, number, start) for series in tiff.series]


def _describe(tiff: Any, series: Any, number: int, start: int) -> _Series:
    key, dtype = series.keyframe, series.dtype.newbyteorder(tiff.byteorder)
    caution = "holds indices into a palette" if key.photometric == _PALETTE else None
    pages, encoding, obstacle = [], None, None
    if series.dataoffset is not None and series.parent is tiff:
        runs = Runs.single(series.dataoffset, series.nbytes)
    else:
        pages = [page for page in series.pages if page is not None and page.parent is tiff]
        offsets = np.array([at for page in pages for at in page.dataoffsets], np.int64)
        runs = Runs(offsets, np.array([n for p in pages for n in p.databytecounts], np.int64))
        is_plain = (key.compression, key.predictor, key.is_tiled) == (1, 1, False)
        encoding = None if is_plain and runs.nbytes == series.nbytes else _encoding_of(tiff, key)
        if len(pages) * key.size != series.size or not (offsets.size and runs.lengths.all()):
            obstacle = "some of its pages, strips or tiles are absent"
        elif encoding and any(len(page.treeindex) > 1 for page in pages):
            obstacle = "its pages are compressed, and nested in others"
        elif encoding and not tiff.is_bigtiff and tiff.filehandle.size + series.nbytes >= 2**32:
            obstacle = "its pages, compressed anew, might pass the 4 GiB of a classic TIFF file"
    if key.compression not in _LOSSLESS:
        obstacle = f"it has the TIFF compression {key.compression}, which may change its values"
    elif key.bitspersample != 8 * dtype.itemsize or key.fillorder != 1 or key.is_subsampled:
        obstacle = "its numbers have an unusual layout of bits"
    places = [(number, page.treeindex[0]) for page in pages]
    runs = Runs(runs.offsets + start, runs.lengths)
    no_data = tuple(str(tag.value) for tag in key.tags.getall(_GDAL_NODATA, []))
    return _Series(
        series.shape, dtype, runs, places, key.shape, encoding, caution, obstacle, no_data
    )


def _encoding_of(tiff: Any, page: Any) -> dict[str, Any]:
    several = page.samplesperpixel > 1
    return {
        "byteorder": tiff.byteorder,
        "compression": int(page.compression),
        "predictor": int(page.predictor),
        "planarconfig": int(page.planarconfig) if several else None,
        "tile": page.tile,
        "rowsperstrip": None if page.is_tiled else page.rowsperstrip,
    }


def take_inventory(file: InputFile) -> Inventory:
    found = (
        _frames_in(file) if isinstance(file, JoinedFile) else _series_in(file.path, file.name, 0, 0)
    )
    variables = []
    for number, series in enumerate(found):
        path = f"/data{number or ''}"
        cut_out = functools.partial(_cut_out, file, path, series)
        nbytes = math.prod(series.shape) * series.dtype.itemsize
        reason = series.why_exact or why_exact(file, series.shape, series.dtype)
        variables.append(Variable([path], cut_out, nbytes, not series.encoding, reason, True))
    return Inventory("TIFF", variables)


def _frames_in(folder: JoinedFile) -> list[_Series]:
    """One series, of the first in each TIFF file."""
    frames: list[_Series] = []
    for number, path in enumerate(folder.paths):
        with closing(InputFile(path)) as file:
            if foreign.format_of_file(file) != "TIFF":
                continue
        frames += _series_in(path, path, number, int(folder.starts[number]))[:1]
        ends = frames[:1] + frames[-1:]
        if len({(one.shape, one.dtype, one.page_shape, str(one.encoding)) for one in ends}) > 1:
            raise UsageError(
                f"{path} differs from the frames before it in shape, type or compression; "
                "to store each file on its own, give a folder as the output"
            )
    if not frames:
        raise UsageError(
            f"{folder.name} holds no TIFF frames; to mirror it, give a folder as the output"
        )
    stack = frames[0]._replace(
        shape=(len(frames), *frames[0].shape),
        runs=Runs.joined([frame.runs for frame in frames]),
        pages=[page for frame in frames for page in frame.pages],
        obstacle=next(filter(None, (frame.obstacle for frame in frames)), None),
        no_data=tuple(dict.fromkeys(text for frame in frames for text in frame.no_data)),
    )
    return [stack]


def _cut_out(file: InputFile, path: str, series: _Series) -> Cutout:
    if series.obstacle:
        raise UnsuitableError(series.obstacle)
    cutout = _values_of(file, path, series)
    source = cutout.source
    source.meaning = Meaning.of(source.layout.dtype, {"missing_value": " ".join(series.no_data)})
    return cutout


def _values_of(file: InputFile, path: str, series: _Series) -> Cutout:
    if series.encoding is None:
        layout = image_layout(file, path, series.shape, series.dtype)
        return Cutout.of_plain(RawSource(file, layout, Place.of(series.runs.coalesced())))
    pages = {"pages": series.pages, "page_shape": series.page_shape, "encoding": series.encoding}
    layout = image_layout(file, path, series.shape, series.dtype, tiff=pages)
    packer = PagePacker.of(layout)
    try:
        with _opened(
            io.BytesIO(packer.pack(np.zeros(packer.chunk_shape, layout.dtype)).data), path
        ) as trial:
            segments = len(trial.pages[0].dataoffsets)
    except (Error, ValueError, KeyError, ImportError) as error:
        raise UnsuitableError(f"its pages could not be written again: {error}") from error
    if segments * len(series.pages) != series.runs.offsets.size:
        raise UnsuitableError("its strips or tiles could not be cut again as they are")
    return Cutout(_PageSource(file, layout, packer), series.runs)


class PagePacker(NamedTuple):
    """A block of whole pages becomes a TIFF file, from which their strips or tiles are taken."""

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
            if math.prod(packer.chunk_shape) != math.prod(page_shape):
                raise ValueError("pages that are not the array's last axes")
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise DamageError(
                f"the description of the pages of {layout.name} is malformed"
            ) from error
        return packer

    @property
    def chunk_shape(self) -> Shape:
        """A page, with all the array's axes."""
        size = math.prod(self.page_shape)
        return tuple(
            n if math.prod(self.shape[axis:]) <= size else 1 for axis, n in enumerate(self.shape)
        )

    def pages_in(self, box: Box) -> list[tuple[int, int]]:
        """Those that it touches, in C order."""
        numbers = Plan(self.shape, self.chunk_shape).tiles_touching(box)
        return [self.pages[number] for number in numbers.tolist()]

    def pack(self, values: Array) -> Bytes:
        encoding, out = dict(self.encoding), io.BytesIO()
        writer = library("tifffile", self.path).TiffWriter
        with writer(out, bigtiff=True, byteorder=encoding.pop("byteorder")) as tiff:
            for page in values.reshape(-1, *self.page_shape):
                tiff.write(page, photometric="minisblack", metadata=None, maxworkers=1, **encoding)
        return as_bytes(out.getvalue())

    def insert(self, paths: list[str], blocks: Iterable[tuple[Box, Bytes]]) -> None:
        pages = (pair for box, data in blocks for pair in self._segments(box, data))
        for number, group in itertools.groupby(pages, lambda pair: pair[0][0]):
            if not 0 <= number < len(paths):
                raise DamageError(f"a page of {self.path} lies in no file")
            with _opened(paths[number], "the skeleton", "r+", is_ome=False) as tiff:
                for (_, index), segments in group:
                    _replace_segments(tiff, tiff.pages[index].aspage(), segments)

    def _segments(self, box: Box, data: Bytes) -> Iterator[tuple[tuple[int, int], list[Bytes]]]:
        with _opened(io.BytesIO(data.data), self.path) as block:
            for place, page in zip(self.pages_in(box), block.pages, strict=True):
                runs = zip(page.dataoffsets, page.databytecounts, strict=True)
                yield place, [data[at : at + size] for at, size in runs]


def _replace_segments(tiff: Any, page: Any, segments: list[Bytes]) -> None:
    """They take the room of the old ones while that lasts, and then go to the file's end."""
    file, sizes = tiff.filehandle, [segment.size for segment in segments]
    if len(segments) != len(page.dataoffsets):
        raise DamageError("a page of the skeleton has the wrong number of strips or tiles")
    old = Runs(np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64))
    room, offsets = np.transpose(old.coalesced()).tolist()[::-1], []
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
        file.write(segment.tobytes())
    tags = _TILE_TAGS if page.is_tiled else _STRIP_TAGS
    for tag, numbers in zip(tags, (offsets, sizes), strict=True):
        # Pages may share such a list, so one that still holds is left alone, and none is erased.
        if numbers != list(page.tags[tag].value):
            page.tags[tag].overwrite(numbers, dtype="Q" if tiff.is_bigtiff else "I", erase=False)


class _PageSource(Source):
    """Pages that only tifffile can decode."""

    holds_gil = True

    def __init__(self, file: InputFile, layout: Layout, packer: PagePacker) -> None:
        super().__init__(file.name, layout)
        self.file, self._packer, self.chunk_shape = file, packer, packer.chunk_shape
        self._files = file.paths if isinstance(file, JoinedFile) else [file.path]

    def read_into(self, box: Box, out: Array) -> None:
        grid = Plan(self.layout.shape, self._packer.chunk_shape)
        touched = zip(self._packer.pages_in(box), grid.tiles_touching(box).tolist(), strict=True)
        for number, group in itertools.groupby(touched, lambda pair: pair[0][0]):
            with _opened(self._files[number], self.name, is_ome=False) as tiff:
                for (_, index), cell in group:
                    page = grid.box(cell)
                    values, part = tiff.pages[index].asarray(maxworkers=1), page.overlap(box)
                    part.within(box).of(out)[...] = part.within(page).of(values.reshape(page.shape))
