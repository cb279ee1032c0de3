"""Frames, through the code that the C library runs."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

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
    """With `as_bytes` the frames are `bytes` objects, and otherwise parts of one uint8 array."""
    caller, count = Caller(device, make_result=_unwritten_bytes if as_bytes else None), len(arrays)
    ends = None if as_bytes or count == 1 else (ctypes.c_int64 * count)()
    references = _references(device, arrays, [dtype] * count)
    caller.call(library().szs_encode_frames, count, references, options, ends)
    if ends is None:
        return caller.results
    return [caller.results[0][start:end] for start, end in itertools.pairwise([0, *ends])]


def decode(
    device: Device, frames: Sequence[Any], outs: Sequence[Any], dtypes: Sequence[str], threads: int
) -> list[Any]:
    """Fills the `outs`, which have these types. If there are none, it returns new arrays."""
    caller = Caller(device)
    spans = (Bytes * len(frames))(*[Bytes(device.address(one), len(one)) for one in frames])
    references = _references(device, outs, dtypes) if outs else None
    caller.call(library().szs_decode_frames, len(frames), spans, references, threads)
    return caller.results


def _references(device: Device, arrays: Sequence[Any], dtypes: Sequence[str]) -> Any:
    codes = [TYPE_CODES[dtype] for dtype in dtypes]
    return (ArrayRef * len(arrays))(*map(device.reference, arrays, codes))


def _unwritten_bytes(size: int) -> tuple[bytes, int]:
    """Python lets the maker of such an object fill it, which saves a copy."""
    data = _new_bytes(None, size)
    return data, _address_of_bytes(data)
