"""Whole reads and writes of many runs of a file, in one call that frees the GIL."""

import errno
import os
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sz3_split.core.binding.library import call
from sz3_split.errors import DeviceError

_NOTHING_MOVED = -1
_DRIVER_FAILED = -1000


class _Busy(threading.local):
    def __init__(self) -> None:
        self.seconds = np.zeros(1)


_busy = _Busy()


def busy_seconds() -> float:
    """How long this thread has spent in these calls, without its waits for the GIL."""
    return float(_busy.seconds[0])


class GpuBytes(NamedTuple):
    """Memory on a card, and the way to it."""

    address: int
    size: int
    stage: NDArray[np.uint64]
    """The struct in system/staging.cpp."""


Buffer = NDArray[np.uint8] | GpuBytes


def read_runs(
    descriptor: int, out: Buffer, offsets: NDArray[np.int64], lengths: NDArray[np.int64]
) -> None:
    """Raises EOFError if the file ends within a run."""
    assert lengths.sum() == out.size
    runs = descriptor, offsets, lengths, offsets.size
    if isinstance(out, GpuBytes):
        status = call("read_runs_to_gpu", *runs, *out, _busy.seconds)
    else:
        status = call("read_runs", *runs, out, _busy.seconds)
    if status == _NOTHING_MOVED:
        raise EOFError
    _check(status)


def write_runs(
    descriptor: int,
    data: Buffer,
    offsets: NDArray[np.int64],
    lengths: NDArray[np.int64],
    *,
    eager: bool,
) -> None:
    """With `eager`, the data starts for the disk at once."""
    assert lengths.sum() == data.size
    runs = descriptor, offsets, lengths, offsets.size
    if isinstance(data, GpuBytes):
        status = call("write_runs_from_gpu", *runs, *data, eager, _busy.seconds)
    else:
        status = call("write_runs", *runs, data, eager, _busy.seconds)
    _check(errno.EIO if status == _NOTHING_MOVED else status)


def _check(status: int) -> None:
    if status < _DRIVER_FAILED:
        raise DeviceError(
            f"a copy to or from the GPU failed with status {_DRIVER_FAILED - status}; "
            "check the card and its driver"
        )
    if status:
        raise OSError(status, os.strerror(status))
