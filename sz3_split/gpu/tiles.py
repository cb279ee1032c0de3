"""Batches of tiles on the current card and stream: their way there and back, and their range."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Shape, join, on_gpu
from sz3_split.gpu import runtime
from sz3_split.storage.runs import Extent, Runs, starts_of

_BYTES_A_BLOCK = 256 << 10
_MOST_BLOCKS_A_TILE = 1024
_TEAMS = runtime.THREADS // 32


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
        copy.set(np.ascontiguousarray(array))
    return copy


def download_all(streams: Sequence[Any]) -> list[Bytes]:
    """In one copy, since each waits for the card."""
    ends = list(itertools.accumulate(stream.size for stream in streams))
    joined: Any = join(list(streams))
    return np.split(joined.get(out=pinned(joined.size)), ends[:-1])


def wait() -> None:
    """Until the current stream has done all it was given, so that another may use the results."""
    runtime.cupy().cuda.get_current_stream().synchronize()


def extremes(tiles: Sequence[Any]) -> Array:
    """The least and greatest value of each dense tile. Either is NaN if the tile holds one."""
    dtype = tiles[0].dtype
    sign = 1 << (8 * dtype.itemsize - 1)
    flip, flip_if_negative = sign * (dtype.kind != "u"), (sign - 1) * (dtype.kind == "f")
    blocks = min(-(-max(tile.nbytes for tile in tiles) // _BYTES_A_BLOCK), _MOST_BLOCKS_A_TILE)
    table = to_gpu(np.array(list(map(runtime.span_of, tiles)), np.uint64))
    pairs = empty((len(tiles), blocks * _TEAMS, 2), np.dtype(np.uint64))
    numbers = (
        np.uint32(blocks),
        np.uint32(dtype.itemsize),
        np.uint64(flip),
        np.uint64(flip_if_negative),
    )
    runtime.launch("tiles", "extremes", len(tiles) * blocks, table, *numbers, pairs)

    found = pairs.get()
    words = np.stack([found[..., 0].min(axis=1), found[..., 1].max(axis=1)], axis=1) ^ np.uint64(
        flip
    )
    words[words >= sign] ^= np.uint64(flip_if_negative)
    values: Array = words.astype(f"u{dtype.itemsize}").view(dtype)
    return values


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
    offsets, lengths = extent.runs.cut(_BYTES_A_BLOCK)
    copies = to_gpu(np.stack([starts_of(lengths), offsets, lengths], axis=1))
    runtime.launch("tiles", "scatter", offsets.size, copies, to_gpu(extent.data), target)
    wait()
