"""Batches of tiles through the core's stages, and what it knows of ranges and bounds."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape
from sz3_split.choices import ERROR_MODES, TYPE_NAMES
from sz3_split.core.binding.caller import Caller, ForeignCodec, pack, word_of
from sz3_split.core.binding.device import HOST, Device
from sz3_split.core.binding.library import address_of, call, checked
from sz3_split.settings import Settings

_MOST_EXTREMES = 36

# Quality, in tile/quality.hpp.
_QUALITY = np.dtype(
    [
        ("counts", "u8", 4),
        ("max_errors", "f8", 2),
        ("sums", "i8", (4, 3)),
        ("has_range", "u8", 2),
        ("ends", "u8", 8),
    ]
)


class Payloads(NamedTuple):
    data: Any
    """The payloads one after another, with a gap before each and after the last."""
    sizes: Array
    ranges: Array
    """Each tile's least and greatest value that is not in its mask; inf and -inf if unknown."""


def encode(
    settings: Settings, tiles: Sequence[Any], gap: int, device: Device, codec: ForeignCodec | None
) -> Payloads:
    """With a foreign codec, the tiles and the payloads are on the host, whatever the device."""
    sizes, ranges = np.empty(len(tiles), np.int64), np.empty((len(tiles), 2))
    caller = Caller(device, codec, _host_bytes if codec else None)
    arrays = _arrays(HOST if codec else device, tiles)
    caller.call("encode_tiles", _packed(settings), *arrays, gap, sizes, ranges)
    return Payloads(caller.result, sizes, ranges)


def encode_chunk(settings: Settings, values: Any, device: Device) -> Any:
    """A frame on the device, for a part of an array whose bound is settled."""
    caller = Caller(device)
    caller.call("encode_chunk", _packed(settings), pack(device.words(values)))
    return caller.result


def decode(
    settings: Settings,
    payloads: Sequence[Any],
    outs: Sequence[Any],
    device: Device,
    codec: ForeignCodec | None,
) -> None:
    holder = HOST if codec else device
    spans = _spans(holder, payloads)
    Caller(device, codec).call("decode_tiles", _packed(settings), *_arrays(holder, outs), spans)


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
    holder = HOST if codec else device
    padded = (
        pack([n for each in part for n in (1, 1, 1, 1, *each)[-4:]]) for part in (shapes, steps)
    )
    arrays = *_arrays(holder, outs), _spans(holder, payloads)
    Caller(device, codec).call("preview_tiles", _packed(settings), *arrays, *padded)


def measure(
    settings: Settings, originals: Sequence[Any], decoded: Sequence[Any], device: Device
) -> Array:
    """A record for each pair of tiles."""
    count, wanted = _arrays(device, originals)
    out = np.empty(count, _QUALITY)
    arrays = count, wanted, _arrays(device, decoded)[1]
    Caller(device).call("measure_tiles", _packed(settings), *arrays, out)
    return out


def find_extremes(settings: Settings, tiles: Sequence[Any], device: Device = HOST) -> Array:
    """The few least and greatest values that are not missing. One that repeats is given twice."""
    out = np.empty(_MOST_EXTREMES, settings.dtype)
    count = Caller(device).call("find_extremes", _packed(settings), *_arrays(device, tiles), out)
    return out[:count]


def with_absolute_bound(
    settings: Settings, error_mode: str, allow_outliers: bool, extremes: Array
) -> Settings:
    """`settings.bound` is the number that the user gave."""
    bounds, mode = np.empty(2), ERROR_MODES.index(error_mode)
    arrays = _arrays(HOST, [extremes] if extremes.size else [])
    checked(call("absolute_bounds", _packed(settings), mode, allow_outliers, *arrays, bounds))
    bound, rms_bound = bounds.tolist()
    return dataclasses.replace(settings, bound=bound, rms_bound=rms_bound or None)


def _host_bytes(size: int) -> tuple[Array, int]:
    data = np.empty(size, np.uint8)
    return data, address_of(data)


def _spans(device: Device, payloads: Sequence[Any]) -> bytes:
    return pack([word for data in payloads for word in (device.address(data), data.size)])


def _arrays(device: Device, arrays: Sequence[Any]) -> tuple[int, bytes]:
    return len(arrays), pack([word for array in arrays for word in device.words(array)])


@functools.lru_cache(maxsize=64)
def _packed(settings: Settings) -> bytes:
    """As settings_from in api/tiles.cpp reads them."""
    fields = TYPE_NAMES.index(settings.dtype.name), settings.codec.id, settings.codec.version
    bounds = word_of(settings.bound), word_of(settings.rms_bound or 0)
    counts = settings.fills.size, settings.valid_range.size, settings.kept.size
    flags = settings.logscale, settings.entropy, settings.high_effort
    words = pack((*fields, *bounds, *flags, word_of(settings.packed_origin), *counts))
    return words + settings.fill_bytes + settings.valid_bytes + settings.keep_bytes
