"""Small parts of the core that Python uses on their own."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sz3_split.arrays import Array
from sz3_split.choices import TYPE_CODES
from sz3_split.core.binding.caller import Caller
from sz3_split.core.binding.declarations import CopyBytesTask
from sz3_split.core.binding.device import Device
from sz3_split.core.binding.library import address_of, checked, library


def copy_runs(
    device: Device, target: Any, places: Array, source: Any, starts: Array, sizes: Array
) -> None:
    """Copy many runs of bytes at once. On a GPU this is only queued."""
    words = np.stack([places + device.address(target), starts + device.address(source), sizes], 1)
    tasks = (CopyBytesTask * len(words)).from_buffer(words.data)
    Caller(device).call(library().szs_copy_bytes, len(tasks), tasks)


def exp(values: ArrayLike) -> NDArray[np.float64]:
    """An exponential that gives the same bits on every processor."""
    out = np.array(values, np.float64, order="C")
    library().szs_exponentials(address_of(out), out.size)
    return out


def compile_kernels(target: str | None, dtype: str) -> int:
    """Fills the cache for a target, or for this machine's cards. Returns the number of kernels."""
    name = None if target is None else os.fsencode(target)
    return checked(library().sz3_split_gpu_compile(name, TYPE_CODES[dtype]))
