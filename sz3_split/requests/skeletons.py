"""Plans the skeleton of a whole file: all the bytes that belong to none of its arrays."""

import dataclasses
import math

import numpy as np

from sz3_split.formats.inventory import Cutout
from sz3_split.formats.raw import RawSource
from sz3_split.plan import Plan
from sz3_split.report import Report
from sz3_split.requests.collection import PlannedVolume
from sz3_split.requests.request import Request
from sz3_split.requests.tiling import Layers
from sz3_split.settings import Description, Layout
from sz3_split.storage.files import InputFile
from sz3_split.storage.places import Place
from sz3_split.storage.runs import Runs

# A small tile is soon decoded for a reader that wants a few bytes, and little is lost with it.
_TILE_VALUES = 1 << 20


def other_bytes(file: InputFile, place: Place, nbytes: int) -> PlannedVolume:
    layout = Layout((nbytes,), np.dtype(np.uint8), dataset={"path": "the skeleton"})
    request = Request(compressor="zstd", tiling=Layers(_TILE_VALUES), device="cpu")
    return PlannedVolume.of(RawSource(file, layout, place), request, Report())


def plain_chunks(file: InputFile, cutout: Cutout, request: Request) -> PlannedVolume | None:
    """A variable's uncompressed chunks, just as they lie in the file, with all their padding."""
    own, (offsets, sizes) = cutout.source.layout, cutout.holes.runs
    chunk = cutout.plain_chunk
    if not chunk or (sizes != math.prod(chunk) * own.dtype.itemsize).any():
        return None
    # As many of a chunk's last axes as fit in a tile stay axes, and the others join the first.
    inner = [length for length in chunk if length > 1][-3:]
    while math.prod(inner) > _TILE_VALUES:
        del inner[0]
    shape = (offsets.size * math.prod(chunk) // math.prod(inner), *inner)
    described: Description = {"path": f"the chunks of {own.name}", "in_skeleton": True}
    layout = Layout(shape, own.dtype, own.big_endian, dataset=described)
    source = RawSource(file, layout, Place.of(Runs(np.sort(offsets), sizes).coalesced()))
    plan = Plan(shape, (min(_TILE_VALUES // math.prod(inner), shape[0]), *inner))
    return dataclasses.replace(PlannedVolume.of(source, request, Report()), plan=plan)
