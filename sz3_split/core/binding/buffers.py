"""Checksums and copies of many runs of bytes at once, on any device."""

from typing import Any

import numpy as np

from sz3_split.arrays import Array
from sz3_split.core.binding.caller import Caller
from sz3_split.core.binding.device import Device


def checksums(device: Device, data: Any, starts: Array, sizes: Array, seeds: Array) -> Array:
    """The XXH3 of each run of `data`, with its own seed."""
    tasks, found = np.empty((len(starts), 3), np.uint64), np.empty(len(starts), np.uint64)
    tasks[:, 0], tasks[:, 1], tasks[:, 2] = starts + device.address(data), sizes, seeds
    Caller(device).call("checksums", len(tasks), tasks, found)
    return found


def copy_runs(
    device: Device, target: Any, places: Array, source: Any, starts: Array, sizes: Array
) -> None:
    """On a GPU this is only queued."""
    tasks = np.stack([places + device.address(target), starts + device.address(source), sizes], 1)
    Caller(device).call("copy_bytes", len(tasks), tasks)
