"""Pinned slots, through which the core's threads move a file's bytes to a card and back.

Those threads call the driver themselves: CuPy would need the GIL for each of thousands of copies.
"""

from typing import Any

from sz3_split.core.binding.declarations import Staging, StagingSlot
from sz3_split.core.binding.files import GpuBytes
from sz3_split.gpu import runtime, tiles

_SLOT_SIZE = 2 << 20
# A thread reads into one while the other is uploaded.
_SLOTS_A_THREAD = 2


class StagingBuffers:
    """For the current card, and for one read or write at a time."""

    def __init__(self, threads: int) -> None:
        slots = threads * _SLOTS_A_THREAD
        self._memory = tiles.pinned(slots * _SLOT_SIZE).reshape(slots, _SLOT_SIZE)
        self._streams = [runtime.cupy().cuda.Stream(non_blocking=True) for _ in range(slots)]
        pairs = zip(self._memory, self._streams, strict=True)
        structs = (StagingSlot * slots)(
            *[StagingSlot(slot.ctypes.data, own.ptr) for slot, own in pairs]
        )
        self._struct = Staging(
            runtime.cupy().cuda.runtime.getDevice(), _SLOT_SIZE, threads, structs
        )

    def way_to(self, data: Any) -> GpuBytes:
        """Waits for the current stream first, since the slots' streams know nothing of its work."""
        tiles.wait()
        return GpuBytes(data.data.ptr, data.nbytes, self._struct)
