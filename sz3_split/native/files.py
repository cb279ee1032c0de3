"""Whole reads and writes of many runs of a file, in one call that frees the GIL."""

import errno
import os
import threading

import numpy as np
from numpy.typing import NDArray

from sz3_split.native.library import call

_NOTHING_MOVED = -1


class _Busy(threading.local):
    def __init__(self) -> None:
        self.seconds = np.zeros(1)


_busy = _Busy()


def busy_seconds() -> float:
    """How long this thread has spent in these calls, without its waits for the GIL."""
    return float(_busy.seconds[0])


def read_runs(
    descriptor: int,
    out: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    lengths: NDArray[np.int64],
    *,
    threads: int,
) -> None:
    """Raises EOFError if the file ends within a run."""
    assert lengths.sum() == out.size
    status = call(
        "read_runs", descriptor, out, offsets, lengths, offsets.size, threads, _busy.seconds
    )
    if status == _NOTHING_MOVED:
        raise EOFError
    if status:
        raise OSError(status, os.strerror(status))


def write_runs(
    descriptor: int,
    data: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    lengths: NDArray[np.int64],
    *,
    threads: int,
    eager: bool,
) -> None:
    """With `eager`, the data starts for the disk at once."""
    assert lengths.sum() == data.size
    status = call(
        "write_runs",
        descriptor,
        data,
        offsets,
        lengths,
        offsets.size,
        threads,
        eager,
        _busy.seconds,
    )
    if status:
        code = errno.EIO if status == _NOTHING_MOVED else status
        raise OSError(code, os.strerror(code))
