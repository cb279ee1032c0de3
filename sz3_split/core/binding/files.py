"""Whole reads and writes of many runs of a file, in one call that frees the GIL."""

import contextlib
import ctypes
import errno
import mmap
import os
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sz3_split.core.binding.declarations import Failure, FileRuns, Staging
from sz3_split.core.binding.library import address_of, checked, library


class _Busy(threading.local):
    def __init__(self) -> None:
        self.seconds = ctypes.c_double()


_busy = _Busy()


def busy_seconds() -> float:
    """How long this thread has spent in these calls, without its waits for the GIL."""
    return _busy.seconds.value


class GpuBytes(NamedTuple):
    """Memory on a card, and the way to it."""

    address: int
    size: int
    staging: Staging


Buffer = NDArray[np.uint8] | GpuBytes


def read_runs(
    descriptor: int, out: Buffer, offsets: NDArray[np.int64], lengths: NDArray[np.int64]
) -> None:
    """Raises EOFError if the file ends within a run."""
    status = library().szs_read_runs(*_arguments(descriptor, out, offsets, lengths), _busy.seconds)
    if status == Failure.kNothingMoved:
        raise EOFError
    _check(status)


def write_runs(
    descriptor: int,
    data: Buffer,
    offsets: NDArray[np.int64],
    lengths: NDArray[np.int64],
    *,
    eager: bool,
    mapping: NDArray[np.uint8] | None = None,
) -> None:
    """With `eager`, the data starts for the disk at once. `mapping` is from `map_if_in_memory`."""
    runs, address, staging = _arguments(descriptor, data, offsets, lengths)
    if mapping is None or staging or (offsets + lengths > mapping.size).any():
        status = library().szs_write_runs(runs, address, staging, eager, _busy.seconds)
    else:
        status = library().szs_copy_to_mapping(runs, address, address_of(mapping), _busy.seconds)
    _check(errno.EIO if status == Failure.kNothingMoved else status)


def map_if_in_memory(descriptor: int) -> NDArray[np.uint8] | None:
    """Writes to one file wait for each other, and copies into its mapping do not."""
    if library().szs_lies_in_memory(descriptor):
        # An empty file cannot be mapped, and a limit on the address space may forbid it.
        with contextlib.suppress(ValueError, OSError):
            return np.frombuffer(mmap.mmap(descriptor, 0), np.uint8)
    return None


def _arguments(
    descriptor: int, buffer: Buffer, offsets: NDArray[np.int64], lengths: NDArray[np.int64]
) -> tuple[FileRuns, int, Staging | None]:
    assert lengths.sum() == buffer.size
    runs = FileRuns(descriptor, offsets.size, address_of(offsets), address_of(lengths))
    if isinstance(buffer, GpuBytes):
        return runs, buffer.address, buffer.staging
    return runs, address_of(buffer), None


def _check(status: int) -> None:
    if checked(status):
        raise OSError(status, os.strerror(status))
