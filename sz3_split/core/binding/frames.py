"""Frames, through the code that the C library runs."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from sz3_split.arrays import Shape
from sz3_split.choices import TYPE_CODES
from sz3_split.core.binding.caller import Caller
from sz3_split.core.binding.declarations import ArrayRef, Bytes, sz3_split_options
from sz3_split.core.binding.device import Device
from sz3_split.core.binding.library import library

# As sz3_split_compressor numbers them.
COMPRESSOR_CODES = {"spline": 0, "lossless": 1}

_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_address_of_bytes = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyBytes_AsString", ctypes.pythonapi)
)


def encode(
    device: Device, arrays: Sequence[Any], dtype: str, options: sz3_split_options, as_bytes: bool
) -> list[Any]:
    """A frame is a uint8 array of the device, or with `as_bytes` a `bytes` object."""
    caller = Caller(device, make_result=_unwritten_bytes if as_bytes else None)
    references = (ArrayRef * len(arrays))(*[device.reference(a, TYPE_CODES[dtype]) for a in arrays])
    caller.call(library().szs_encode_frames, len(arrays), references, options)
    return caller.results


def decode(
    device: Device, frames: Sequence[Any], find_output: Callable[[str, Shape], Any], threads: int
) -> list[Any]:
    """`find_output` is asked for each array in turn, once all checksums have passed."""
    caller = Caller(device, find_output=find_output)
    spans = (Bytes * len(frames))(*[(device.address(frame), len(frame)) for frame in frames])
    caller.call(library().szs_decode_frames, len(frames), spans, threads)
    return caller.results


def _unwritten_bytes(size: int) -> tuple[bytes, int]:
    """Python lets the maker of such an object fill it, which saves a copy."""
    data = _new_bytes(None, size)
    return data, _address_of_bytes(data)
