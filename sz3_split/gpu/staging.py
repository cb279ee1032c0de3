"""Pinned slots, through which the core's threads move a file's bytes to a card and back.

Those threads call the driver themselves: CuPy would need the GIL for each of thousands of copies.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from sz3_split.core.binding.files import GpuBytes
from sz3_split.gpu import runtime, tiles

_SLOT_SIZE = 2 << 20
# Fixed in core/system/staging.cpp. A thread reads into one while the other is uploaded.
_SLOTS_A_THREAD = 2

_CUDA = "cuCtxSetCurrent", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize"
_HIP = "hipSetDevice", "hipMemcpyHtoDAsync", "hipMemcpyDtoHAsync", "hipStreamSynchronize"


class Driver(NamedTuple):
    functions: list[Any]
    """To use a card, to upload, to download, and to wait for a stream."""
    card: int
    """The current one, as the first function takes it."""


def _driver() -> Driver:
    cuda = runtime.cupy().cuda
    if cuda.runtime.is_hip:
        # Found through CuPy's module, these come from the very library that it uses.
        library = ctypes.CDLL(cuda.driver.__file__)
        return Driver([library[name] for name in _HIP], cuda.runtime.getDevice())
    library = ctypes.CDLL("libcuda.so.1")
    return Driver([library[name] for name in _CUDA], cuda.driver.ctxGetCurrent())


class StagingBuffers:
    """For the current card, and for one read or write at a time."""

    def __init__(self, threads: int) -> None:
        slots = threads * _SLOTS_A_THREAD
        self._memory = tiles.pinned(slots * _SLOT_SIZE).reshape(slots, _SLOT_SIZE)
        self._streams = [runtime.cupy().cuda.Stream(non_blocking=True) for _ in range(slots)]
        pairs = zip(self._memory, self._streams, strict=True)
        self._slots = np.array([(slot.ctypes.data, own.ptr) for slot, own in pairs], np.uint64)
        # Only now, since a thread has no context before it has made something on the card.
        functions, card = _driver()
        addresses = [ctypes.cast(function, ctypes.c_void_p).value for function in functions]
        fields = [*addresses, card, _SLOT_SIZE, threads, self._slots.ctypes.data]
        self._struct = np.array(fields, np.uint64)

    def way_to(self, data: Any) -> GpuBytes:
        """Waits for the current stream first, since the slots' streams know nothing of its work."""
        tiles.wait()
        return GpuBytes(*runtime.span_of(data), self._struct)
