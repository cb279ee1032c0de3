"""Frames, through the code that the C library runs."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from sz3_split.arrays import Array, Shape
from sz3_split.choices import ERROR_MODES, TYPE_NAMES
from sz3_split.core.binding.caller import Caller, pack
from sz3_split.core.binding.device import Device
from sz3_split.core.binding.library import address_of

COMPRESSORS = ("spline", "lossless")

# sz3_split_options.
_OPTIONS = struct.Struct("<d4iQq2iQq64x")

_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_address_of_bytes = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyBytes_AsString", ctypes.pythonapi)
)


def options(
    bound: float,
    error_mode: str,
    compressor: str,
    logscale: bool,
    allow_outliers: bool,
    fills: Array,
    rewritable: bool,
    high_effort: bool,
    kept: Array,
) -> bytes:
    """They point into `fills` and `kept`."""
    choices = ERROR_MODES.index(error_mode), COMPRESSORS.index(compressor)
    return _OPTIONS.pack(
        bound,
        *choices,
        logscale,
        allow_outliers,
        address_of(fills),
        fills.size,
        rewritable,
        high_effort,
        address_of(kept),
        kept.size,
    )


def encode(device: Device, array: Any, dtype: str, packed_options: bytes, as_bytes: bool) -> Any:
    """The frame is a uint8 array of the device, or with `as_bytes` a `bytes` object."""
    caller = Caller(device, make_result=_unwritten_bytes if as_bytes else None)
    caller.call("encode_frame", TYPE_NAMES.index(dtype), pack(device.words(array)), packed_options)
    return caller.result


def decode(device: Device, frame: Any, find_output: Callable[[str, Shape], Any]) -> Any:
    """`find_output` is asked for an array once the frame has passed its checksum."""
    caller = Caller(device, find_output=find_output)
    caller.call("decode_frame", device.address(frame), len(frame))
    return caller.result


def _unwritten_bytes(size: int) -> tuple[bytes, int]:
    """Python lets the maker of such an object fill it, which saves a copy."""
    data = _new_bytes(None, size)
    return data, _address_of_bytes(data)
