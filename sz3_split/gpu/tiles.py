"""Batches of tiles on the current card and stream: their way there and back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sz3_split.arrays import Bytes, DType, Shape, on_gpu
from sz3_split.core.binding.parts import copy_runs
from sz3_split.gpu import runtime
from sz3_split.gpu.backends import current_gpu
from sz3_split.storage.runs import Extent, Runs, starts_of


def empty(shape: Shape, dtype: DType) -> Any:
    return runtime.cupy().empty(shape, dtype)


def pinned(size: int) -> Bytes:
    """Host memory that the card can copy at full speed. CuPy pools it, as pinning is slow."""
    return np.frombuffer(runtime.cupy().cuda.alloc_pinned_memory(max(size, 1)), np.uint8, size)


def to_gpu(array: Any) -> Any:
    if on_gpu(array):
        return array
    copy = empty(array.shape, array.dtype)
    if array.size:
        copy.set(np.asarray(array, order="C"))
    return copy


def download(data: Any) -> Bytes:
    """Into pinned memory, whose pages are not fresh and so cost no faults."""
    copy: Bytes = data.get(out=pinned(data.size))
    return copy


def wait() -> None:
    """Until the current stream has done all it was given, so that another may use the results."""
    runtime.cupy().cuda.get_current_stream().synchronize()


def in_file_order(extent: Extent) -> Extent:
    """The same bytes in the fewest runs, since the tiles of a layer interleave in a file."""
    merged, order = extent.runs.merged()
    places = np.empty_like(order)
    places[order] = starts_of(extent.runs.lengths[order])
    data = empty(extent.data.shape, extent.data.dtype)
    scatter(Extent(Runs(places, extent.runs.lengths), extent.data), data)
    return Extent(merged, data)


def from_file_order(runs: Runs, fill: Callable[[Extent], None]) -> Any:
    """The bytes of `runs`, which `fill` fetches in the fewest runs."""
    merged, order = runs.merged()
    fetched, data = (empty((runs.nbytes,), np.dtype(np.uint8)) for _ in range(2))
    fill(Extent(merged, fetched))
    scatter(Extent(Runs(starts_of(runs.lengths)[order], runs.lengths[order]), fetched), data)
    return data


def scatter(extent: Extent, target: Any) -> None:
    """Write an extent into a dense array, as into a file."""
    offsets, lengths = extent.runs
    copy_runs(current_gpu(), target, offsets, to_gpu(extent.data), starts_of(lengths), lengths)
    wait()
