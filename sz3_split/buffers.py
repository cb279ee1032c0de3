"""Large arrays whose memory is used again, since the system must clear every fresh page."""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Shape

# The allocator keeps smaller ones by itself.
_SMALLEST = 1 << 20
# No usual tile is larger. A huge chunk's memory must be free for its next form.
_LARGEST = 32 << 20

# Each change to these lists is one step under the GIL, so they need no lock.
_idle: list[Bytes] = []
_users: list[None] = []


@contextmanager
def recycling() -> Iterator[None]:
    """Memory is kept only while some thread is within this."""
    _users.append(None)
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            _idle.clear()


def empty(shape: Shape, dtype: DType) -> Array:
    """Like `numpy.empty`. Its memory returns once no view of it is left."""
    size = math.prod(shape) * dtype.itemsize
    if not (_users and _SMALLEST <= size <= _LARGEST):
        return np.empty(shape, dtype)
    block = _take(size)
    # Views of this array keep it alive, and not the block, since a memoryview lies between.
    lent = np.frombuffer(block.data, np.uint8, size)
    weakref.finalize(lent, _give_back, block).atexit = False
    return lent.view(dtype).reshape(shape)


def _take(size: int) -> Bytes:
    """A block that is too small is dropped, so that no more are kept than were once in use."""
    try:
        block = _idle.pop()
    except IndexError:
        return np.empty(size, np.uint8)
    return block if block.size >= size else np.empty(size, np.uint8)


def _give_back(block: Bytes) -> None:
    if _users:
        _idle.append(block)
