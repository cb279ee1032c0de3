"""The HDF5 filter's plugin, and the request that starts its parameters. See core/hdf5/."""

import ctypes
import functools
import os
import struct
from collections.abc import Sequence

from sz3_split.core.binding.library import installed_file

FILTER_ID = 54106

_WRITE_ONCE, _POINTWISE, _LOGSCALE, _HIGH_EFFORT, _KEEPS = 1, 2, 4, 8, 16


def plugin_file() -> str:
    return installed_file(os.path.join("plugins", "libh5sz3_split.so"))


@functools.cache
def filter_class() -> int:
    """The address of its H5Z_class2_t."""
    describe = ctypes.CDLL(plugin_file()).H5PLget_plugin_info
    describe.restype = ctypes.c_void_p
    return int(describe())


def parameters(
    bound: float,
    fills: Sequence[float],
    kept: Sequence[float],
    *,
    write_once: bool,
    pointwise: bool,
    logscale: bool,
    high_effort: bool,
) -> tuple[int, ...]:
    flags = _WRITE_ONCE * write_once | _POINTWISE * pointwise | _LOGSCALE * logscale
    flags |= _HIGH_EFFORT * high_effort | _KEEPS * bool(kept)
    rest = struct.pack("<Id", flags, bound) + _counted(fills) + _counted(kept) * bool(kept)
    words = struct.unpack(f"<{len(rest) // 4}I", rest)
    return 1 + len(words), *words


def _counted(numbers: Sequence[float]) -> bytes:
    return struct.pack(f"<I{len(numbers)}d", len(numbers), *numbers)
