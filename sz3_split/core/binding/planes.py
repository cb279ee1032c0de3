"""The planes of an array: which axes they span, their bounds, and their errors."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sz3_split.arrays import Array, Bytes, Shape
from sz3_split.choices import TYPE_CODES
from sz3_split.core.binding import declarations as c
from sz3_split.core.binding.caller import Caller
from sz3_split.core.binding.device import HOST, Device
from sz3_split.core.binding.library import address_of, checked, library
from sz3_split.core.binding.tiles import batch_of
from sz3_split.settings import Coding, Settings


@functools.lru_cache
def plane_axes_of(shape: Shape) -> tuple[int, ...]:
    """Counted from the end, as negative indices."""
    bits = checked(library().szs_plane_axes(len(shape), (ctypes.c_int64 * len(shape))(*shape)))
    return tuple(-1 - back for back in reversed(range(len(shape))) if bits >> back & 1)


def read_bounds(settings: Settings, coded: Bytes, shape: Shape, *, is_frame: bool = False) -> Array:
    """Those of a payload or a frame under `detail`, in the tile's `shape_of_planes`.

    For complex values they are complex too, and hold for each part.
    """
    bounds = np.zeros(
        settings.shape_of_planes(shape), "c16" if settings.dtype.kind == "c" else "f8"
    )
    if not coded.size:
        return bounds  # A chunk that is not stored is exact.
    if is_frame:
        held = c.sz3_split_description()
        checked(library().sz3_split_describe(held, address_of(coded), coded.size))
        # A frame may lack its chunk's far ends. In the chunk's strides, its axes would not merge.
        if held.axes == len(shape) and (own := tuple(map(min, held.shape, shape))) != tuple(shape):
            found = read_bounds(settings, coded, own, is_frame=True)
            bounds[*map(slice, found.shape)] = found
            return bounds
    spread = HOST.reference(np.broadcast_to(bounds, shape), TYPE_CODES[bounds.dtype.name])
    reference, *_ = batch_of(settings, HOST, [])
    span = c.Bytes(address_of(coded), coded.size)
    checked(library().szs_read_bounds(reference, span, is_frame, spread))
    return bounds


def measure(
    coding: Coding,
    pairs: tuple[Sequence[Any], Sequence[Any]],
    least: Array,
    bounds: Sequence[Array],
    device: Device,
    *,
    wants_evidence: bool,
) -> list[Array]:
    """For each original and its decoded tile, a row of `PlaneSums` for each part of the values.

    Sums count from the tile's `least` value of that part. `bounds` may be empty.
    """
    originals, decoded = pairs
    parts = len(coding.parts)
    counts = [parts * math.prod(coding.shape_of_planes(tile.shape)) for tile in originals]
    out, given = (c.PlaneSums * sum(counts))(), (c.PlaneBounds * len(counts))()
    for number, entry in enumerate(given):
        entry.bounds = address_of(bounds[number]) if bounds else None
        entry.least[:] = least[number].tolist()
    arguments = *batch_of(coding, device, originals), batch_of(coding, device, decoded)[2]
    Caller(device).call(library().szs_measure_planes, *arguments, given, wants_evidence, out)
    sums = np.frombuffer(memoryview(out).cast("B"), np.dtype(c.PlaneSums))
    return [own.reshape(parts, -1) for own in np.split(sums, np.cumsum(counts)[:-1])]
