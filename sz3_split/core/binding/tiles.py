"""Batches of tiles through the core's stages, and what it knows of ranges and bounds."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape, as_bytes
from sz3_split.choices import EFFORT_CODES, MODE_CODES, TYPE_CODES
from sz3_split.core.binding import declarations as c
from sz3_split.core.binding.caller import Caller, ForeignCodec
from sz3_split.core.binding.device import HOST, Device
from sz3_split.core.binding.library import address_of, checked, library
from sz3_split.settings import Coding, Settings

_MOST_EXTREMES = 36


class Payloads(NamedTuple):
    data: Any
    """The payloads one after another, with a gap before each and after the last."""
    outcomes: Sequence[c.TileOutcome]


def encode(
    settings: Settings, tiles: Sequence[Any], gap: int, device: Device, codec: ForeignCodec | None
) -> Payloads:
    """With a foreign codec, the tiles and the payloads are on the host, whatever the device."""
    holder, outcomes = HOST if codec else device, (c.TileOutcome * len(tiles))()
    caller = Caller(device, codec, holder.allocate)
    caller.call(library().szs_encode_tiles, *batch_of(settings, holder, tiles), gap, outcomes)
    return Payloads(caller.results[0], outcomes[:])


def encode_chunk(settings: Settings, values: Any, device: Device) -> Any:
    """A frame on the device, for a part of an array whose bound is settled."""
    caller, (reference, _, array) = Caller(device), batch_of(settings, device, [values])
    caller.call(library().szs_encode_chunk, reference, array)
    return caller.results[0]


def decode(
    settings: Settings,
    payloads: Sequence[Any],
    outs: Sequence[Any],
    device: Device,
    codec: ForeignCodec | None,
) -> None:
    holder = HOST if codec else device
    arguments = *batch_of(settings, holder, outs), _spans(holder, payloads)
    Caller(device, codec).call(library().szs_decode_tiles, *arguments)


def preview(
    settings: Settings,
    payloads: Sequence[Any],
    outs: Sequence[Any],
    shapes: Sequence[Shape],
    steps: Sequence[Shape],
    device: Device,
    codec: ForeignCodec | None,
) -> None:
    """Like `decode`, but each of `outs` gets only every so many values of a tile of that shape.

    The steps are powers of two, and the tiles have at most four axes.
    """
    holder, previews = HOST if codec else device, (c.Preview * len(outs))()
    for i, pair in enumerate(zip(shapes, steps, strict=True)):
        previews[i] = c.Preview(*((1, 1, 1, 1, *lengths)[-4:] for lengths in pair))
    arguments = *batch_of(settings, holder, outs), _spans(holder, payloads), previews
    Caller(device, codec).call(library().szs_preview_tiles, *arguments)


def measure(
    settings: Settings, originals: Sequence[Any], decoded: Sequence[Any], device: Device
) -> list[bytes]:
    """A `Quality` struct for each pair of tiles."""
    out, (_, _, found) = (c.Quality * len(originals))(), batch_of(settings, device, decoded)
    Caller(device).call(
        library().szs_measure_tiles, *batch_of(settings, device, originals), found, out
    )
    return list(map(bytes, out))


def find_extremes(
    coding: Coding, tiles: Sequence[Any], device: Device = HOST, *, drops_far_markers: bool = False
) -> Array:
    """The few least and greatest values that are not missing. One that repeats is given twice."""
    out, batch = np.empty(_MOST_EXTREMES, coding.dtype), batch_of(coding, device, tiles)
    function = library().szs_find_extremes
    return out[: Caller(device).call(function, *batch, drops_far_markers, address_of(out))]


def split_extremes(coding: Coding, tile: Any, device: Device = HOST) -> tuple[Array, Array]:
    """Of real values: the undeclared markers that lie far from the rest, and the other extremes."""
    extremes = find_extremes(coding, [tile], device)
    others = (
        find_extremes(coding, [extremes], drops_far_markers=True) if extremes.size else extremes
    )
    return np.setdiff1d(extremes, others), others


def settle(
    coding: Coding, error_mode: str, number: float, allow_outliers: bool, extremes: Array
) -> Settings:
    """The absolute bounds that a number in an error mode means, for an array of these extremes."""
    cached, _, array = batch_of(coding, HOST, [extremes])
    found = c.SettingsRef.from_buffer_copy(cached)
    checked(library().szs_settle(found, MODE_CODES[error_mode], number, allow_outliers, array))
    return coding.settled(found.bound, found.rms_bound or None)


def _spans(device: Device, payloads: Sequence[Any]) -> Any:
    spans = [c.Bytes(device.address(data), data.size) for data in payloads]
    return (c.Bytes * len(spans))(*spans)


def batch_of(
    coding: Coding, device: Device, tiles: Sequence[Any]
) -> tuple[c.SettingsRef, int, Any]:
    """The three arguments that most functions take after their `Call`."""
    settings = _reference(coding)
    arrays = [device.reference(tile, settings.type) for tile in tiles]
    return settings, len(arrays), (c.ArrayRef * len(arrays))(*arrays)


@functools.lru_cache(maxsize=64)
def _reference(coding: Coding) -> c.SettingsRef:
    def span(data: bytes) -> c.Bytes:
        return c.Bytes(address_of(as_bytes(data)), len(data))

    reference = c.SettingsRef(
        type=TYPE_CODES[coding.dtype.name],
        compressor=coding.codec.id,
        version=coding.codec.version,
        logscale=coding.logscale,
        entropy=coding.entropy,
        effort=EFFORT_CODES[coding.effort],
        is_detail=coding.detail,
        plane_axes=sum(1 << (-1 - axis) for axis in coding.plane_axes),
        packed_origin=coding.packed_origin,
        fills=span(coding.fill_bytes),
        valid_range=span(coding.valid_bytes),
        kept_values=span(coding.keep_bytes),
    )
    # It points into the coding's bytes, and may outlive its place in the cache.
    reference.coding = coding
    if isinstance(coding, Settings):
        reference.bound, reference.rms_bound = coding.bound, coding.rms_bound or 0
    return reference
