"""TIFF stacks, in one file or a folder of frames. Each series of pages is an array."""

import functools
import math
import re
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import DType, Shape
from sz3_split.errors import Error, UsageError
from sz3_split.formats import foreign
from sz3_split.formats.images import image_layout, why_exact
from sz3_split.formats.inventory import Cutout, Inventory, UnsuitableError, Variable
from sz3_split.formats.meaning import Meaning
from sz3_split.formats.raw import RawSource
from sz3_split.formats.tiff_pages import SEPARATE, PagePacker, PageSource, opened_tiff
from sz3_split.formats.tiff_samples import SomeSamples
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import FrameFolder
from sz3_split.storage.places import Holes, Place
from sz3_split.storage.runs import Runs

# None, LZW, deflate under two numbers, PackBits, LZMA and Zstandard.
_LOSSLESS = {1, 5, 8, 32946, 32773, 34925, 50000}
# By the tag PhotometricInterpretation.
_NO_FIELDS = {3: "holds indices into a palette", 4: "is a mask"}
# Values of the tag ExtraSamples: alpha that the colours are multiplied by, and plain alpha.
_ALPHA = (1, 2)
_GDAL_METADATA, _GDAL_NODATA = 42112, 42113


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
    alpha: tuple[int, ...]
    """Which of a pixel's samples say how opaque it is."""
    no_data: tuple[str, ...]
    """The values that mark missing pixels in a GeoTIFF, as text."""
    packing: dict[str, float]
    """A GeoTIFF's scale and offset, as CF's attributes. Of several bands', the largest."""


def _series_in(path: str, name: str, number: int, start: int) -> list[_Series]:
    with opened_tiff(path, name) as tiff:
        # An OME series may span files, and then each file's own pages make its arrays.
        spans_files = len(set(re.findall('FileName="([^"]*)"', tiff.ome_metadata or ""))) > 1
    with opened_tiff(path, name, "r", **({"is_ome": False} if spans_files else {})) as tiff:
        return [_describe(tiff, series, number, start) for series in tiff.series]


def _describe(tiff: Any, series: Any, number: int, start: int) -> _Series:
    key, dtype = series.keyframe, series.dtype.newbyteorder(tiff.byteorder)
    extra = enumerate(key.extrasamples, key.samplesperpixel - len(key.extrasamples))
    alpha = tuple(sample for sample, kind in extra if kind in _ALPHA and sample > 0)
    pages, encoding, obstacle = [], None, None
    # Alpha samples may lie among the others, so their pages are made anew even if uncompressed.
    if series.dataoffset is not None and series.parent is tiff and not alpha:
        runs = Runs.single(series.dataoffset, series.nbytes)
    else:
        pages = [page for page in series.pages if page is not None and page.parent is tiff]
        offsets = np.array([at for page in pages for at in page.dataoffsets], np.int64)
        runs = Runs(offsets, np.array([n for p in pages for n in p.databytecounts], np.int64))
        is_plain = (key.compression, key.predictor, key.is_tiled, alpha) == (1, 1, False, ())
        encoding = None if is_plain and runs.nbytes == series.nbytes else _encoding_of(tiff, key)
        may_grow = key.compression != 1 and not tiff.is_bigtiff
        if len(pages) * key.size != series.size or not (offsets.size and runs.lengths.all()):
            obstacle = "some of its pages, strips or tiles are absent"
        elif encoding and any(len(page.treeindex) > 1 for page in pages):
            obstacle = "its pages are nested in others, and must be made anew"
        elif may_grow and tiff.filehandle.size + series.nbytes >= 2**32:
            obstacle = "its pages, compressed anew, might pass the 4 GiB of a classic TIFF file"
    if key.compression not in _LOSSLESS:
        obstacle = f"it has the TIFF compression {key.compression}, which may change its values"
    elif key.bitspersample != 8 * dtype.itemsize or key.fillorder != 1 or key.is_subsampled:
        obstacle = "its numbers have an unusual layout of bits"
    return _Series(
        series.shape,
        dtype,
        Runs(runs.offsets + start, runs.lengths),
        pages=[(number, page.treeindex[0]) for page in pages],
        page_shape=key.shape,
        encoding=encoding,
        why_exact=_NO_FIELDS[4] if key.is_mask else _NO_FIELDS.get(key.photometric),
        obstacle=obstacle,
        alpha=alpha,
        no_data=tuple(str(tag.value) for tag in key.tags.getall(_GDAL_NODATA, [])),
        packing=_packing_in(str(key.tags.valueof(_GDAL_METADATA, ""))),
    )


def _packing_in(metadata: str) -> dict[str, float]:
    """From GDAL's XML, which has an item for each band."""
    items = re.findall(r"<Item\b[^>]*\brole=.(scale|offset).[^>]*>([^<]*)<", metadata)
    found = []
    for role, text in items:
        with suppress(ValueError):
            found.append({"scale_factor" if role == "scale" else "add_offset": float(text)})
    return _largest_of(found)


def _largest_of(packings: list[dict[str, float]]) -> dict[str, float]:
    """The one under which a bound is tight enough for them all."""
    items = (item for packing in packings for item in packing.items())
    return dict(sorted(items, key=lambda item: abs(item[1])))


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
        _frames_in(file)
        if isinstance(file, FrameFolder)
        else _series_in(file.path, file.name, 0, 0)
    )
    variables = []
    for number, series in enumerate(found):
        path = f"/data{number or ''}"
        cut_out = functools.partial(_cut_out, file, path, series)
        nbytes = math.prod(series.shape) * series.dtype.itemsize
        reason = series.why_exact or why_exact(file, series.shape, series.dtype)
        # What cannot be lossy beside the first image, such as a thumbnail, is no cause to refuse.
        takes_bound = not (series.why_exact or (number and series.obstacle))
        variables.append(
            Variable([path], cut_out, nbytes, not series.encoding, reason, True, takes_bound)
        )
    return Inventory(variables)


def _frames_in(folder: FrameFolder) -> list[_Series]:
    """One series, of the first in each TIFF file."""
    frames: list[_Series] = []
    for number, path in enumerate(folder.paths):
        with closing(InputFile(path)) as file:
            if foreign.format_of_file(file) != "TIFF":
                continue
        frames += _series_in(path, path, number, int(folder.starts[number]))[:1]
        ends = frames[:1] + frames[-1:]
        if len({(f.shape, f.dtype, f.page_shape, f.alpha, str(f.encoding)) for f in ends}) > 1:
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
        why_exact=next(filter(None, (frame.why_exact for frame in frames)), None),
        packing=_largest_of([frame.packing for frame in frames]),
        obstacle=next(filter(None, (frame.obstacle for frame in frames)), None),
        no_data=tuple(dict.fromkeys(text for frame in frames for text in frame.no_data)),
    )
    return [stack]


def _cut_out(file: InputFile, path: str, series: _Series) -> Cutout:
    if series.obstacle:
        raise UnsuitableError(series.obstacle)
    attributes = {"missing_value": " ".join(series.no_data), **series.packing}
    if series.encoding is None:
        layout = image_layout(file, path, series.shape, series.dtype)
        plain = RawSource(file, layout, Place.of(series.runs.coalesced()))
        plain.meaning = Meaning.of(layout.dtype, attributes)
        return Cutout.of_plain(plain)
    pages = {"pages": series.pages, "page_shape": series.page_shape, "encoding": series.encoding}
    layout = image_layout(file, path, series.shape, series.dtype).described({"tiff": pages})
    try:
        packer = PagePacker.of(layout)
        packer.check(layout.dtype, series.runs.offsets.size)
    except (Error, ValueError, KeyError, ImportError) as error:
        raise UnsuitableError(f"its pages could not be written again: {error}") from error
    source = PageSource(file, layout, packer, series.runs)
    source.meaning = Meaning.of(layout.dtype, attributes)
    if not series.alpha:
        return Cutout(source, Holes(series.runs))
    is_separate = series.encoding["planarconfig"] == SEPARATE
    axis = packer.page_axes[0 if is_separate else len(series.page_shape) - 1]
    colours = [sample for sample in range(series.shape[axis]) if sample not in series.alpha]
    alpha = SomeSamples(source, path.replace("data", "alpha"), axis, list(series.alpha))
    return Cutout(source, Holes(series.runs), (SomeSamples(source, path, axis, colours), alpha))
