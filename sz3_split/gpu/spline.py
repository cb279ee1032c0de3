"""The spline codec on the GPU, with the bytes and the values that the CPU gives.

Work is queued on the current stream. The host waits once for each type in a batch: for the sizes of
the streams, or to learn that they were sound.
"""

import functools
import math
import struct
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Shape, as_bytes
from sz3_split.core.binding.spline import TYPES, arrangement
from sz3_split.errors import DamageError, UsageError
from sz3_split.gpu import runtime

# These mirror tasks.hpp, encode.hpp and decode.hpp in core/spline/gpu.
_SEGMENT_VALUES = 1 << 18
_ENCODER_STATE, _DECODER_STATE = 144 << 10, 56 << 10
_SEGMENT_STATE = 144
_TEAMS = runtime.THREADS // 32
_MOST_CODES = 2**31 - 2**20

_ALIGNMENT = 256
_CELLS_A_BLOCK = 4096
# A pass of fewer cells is coarse: one block runs it sooner than launches would.
_FEWEST_FINE_CELLS = 2048


def encode(tiles: Sequence[Any], bounds: Sequence[float], holes: Sequence[Any | None]) -> list[Any]:
    """Code dense CuPy arrays. The streams, on the card, are those of `binding.spline.encode`."""
    assert len(tiles) == len(bounds) == len(holes)
    assert all(0 <= bound < math.inf for bound in bounds)
    for tile, mask in zip(tiles, holes, strict=True):
        assert mask is None or (mask.shape, mask.dtype) == (tile.shape, np.bool_)
    streams: dict[int, Any] = {}
    with runtime.device_errors():
        for indices in _by_type(tiles):
            details = [struct.pack("<Qd", _address(holes[i]), bounds[i]) for i in indices]
            batch = _Batch([tiles[i] for i in indices], details, encoding=True)
            streams.update(zip(indices, _encode(batch), strict=True))
    return [streams[index] for index in range(len(tiles))]


def decode(streams: Sequence[Any], outs: Sequence[Any]) -> None:
    """Fill `outs`, which are dense and have the shapes and types of the tiles that were coded."""
    assert len(streams) == len(outs)
    with runtime.device_errors():
        # The kernels read whole words.
        even = [stream.copy() if stream.data.ptr % 2 else stream for stream in streams]
        for indices in _by_type(outs):
            details = [struct.pack("<QQ", _address(even[i]), even[i].size) for i in indices]
            _decode(_Batch([outs[i] for i in indices], details, encoding=False))


def _encode(batch: "_Batch") -> list[Any]:
    cupy = runtime.cupy()
    sizes = cupy.empty(batch.tiles, np.int64)
    batch.launch("coarse", 1, np.uint32(len(batch.fine_passes)), sizes)
    for left, blocks in batch.fine_passes:
        batch.launch("fit_weights", 1, left)
        batch.launch("quantise_black", blocks, left)
        batch.launch("fit_neighbour_weights", 1, left)
        batch.launch("quantise_white", blocks, left)
        batch.launch("choose_symbols", blocks, left)
    batch.launch("count", batch.segments)
    batch.launch("tables", 1)
    batch.launch("code", _ceil_div(batch.segments, _TEAMS), sizes)

    lengths = sizes.get().tolist()
    *starts, total = accumulate(map(_aligned, lengths), initial=0)
    packed = cupy.empty(total, np.uint8)
    batch.launch("pack", batch.segments, cupy.asarray(_address(packed) + np.array(starts)))
    return [packed[start : start + length] for start, length in zip(starts, lengths, strict=True)]


def _decode(batch: "_Batch") -> None:
    sound = runtime.cupy().empty(batch.tiles, np.bool_)
    batch.launch("coarse", 1, np.uint32(len(batch.fine_passes)), sound)
    for left, blocks in batch.fine_passes:
        for colour in map(np.uint32, range(2)):
            batch.launch("choose_contexts", blocks, left, colour)
            batch.launch("take_run", _ceil_div(batch.segments, _TEAMS), left, colour)
        batch.launch("restore", blocks, left)
    batch.launch("check", 1, sound)
    if not sound.get().all():
        raise DamageError("the spline stream is damaged")


class _Batch:
    """Tiles of one type and their scratch memory, described to the kernels by a table of tasks."""

    def __init__(self, tiles: Sequence[Any], details: Sequence[bytes], *, encoding: bool) -> None:
        cupy, dtype = runtime.cupy(), tiles[0].dtype
        assert dtype in TYPES
        layouts = [_layout(tile.shape, dtype.itemsize, encoding) for tile in tiles]
        self._scratch = cupy.empty(sum(layout.size for layout in layouts), np.uint8)
        scratches = accumulate((layout.size for layout in layouts), initial=_address(self._scratch))
        rows = [
            struct.pack("<Q16sQ", _address(tile), detail, scratch) + layout.description
            for tile, detail, layout, scratch in zip(
                tiles, details, layouts, scratches, strict=False
            )
        ]
        self._tasks = cupy.asarray(as_bytes(b"".join(rows)))
        self._program = f"spline_{'encode' if encoding else 'decode'}_{dtype.str[1:]}"

        largest = max(tile.size for tile in tiles)
        self.tiles = len(tiles)
        self.segments = _ceil_div(largest, _SEGMENT_VALUES)
        # Each as the passes that follow it, and its blocks. Sizes are estimates, for speed alone.
        self.fine_passes = [
            (np.uint32(left), _ceil_div(largest >> left + 2, _CELLS_A_BLOCK))
            for left in reversed(range((largest // (4 * _FEWEST_FINE_CELLS)).bit_length()))
        ]

    def launch(self, kernel: str, blocks_a_tile: int, *arguments: Any) -> None:
        blocks = self.tiles * blocks_a_tile
        runtime.launch(
            self._program, kernel, blocks, self._tasks, np.uint32(blocks_a_tile), *arguments
        )


class _Layout(NamedTuple):
    size: int
    """Of the tile's scratch memory."""
    description: bytes
    """The end of its task: shape, strides, and where each part of the scratch memory starts."""


@functools.lru_cache(maxsize=256)
def _layout(tile_shape: Shape, width: int, encoding: bool) -> _Layout:
    """Leaves room for the worst order of passes, since only the card learns the real one."""
    dense, order = arrangement(tile_shape)
    shape = [dense[axis] for axis in order]
    strides = [math.prod(dense[axis + 1 :]) for axis in order]
    values, row = math.prod(shape), shape[-1]
    rows, segments = values // row, _ceil_div(values, _SEGMENT_VALUES)
    passes = sum((length - 1).bit_length() for length in shape)

    # Any row may end in half a cell, and rows stay as many while only they are halved.
    all_cells = (values + rows * ((row - 1).bit_length() + 1)) // 2 + 1
    most_cells = values // 4 + rows + 1
    margin = _ceil_div(row, 2) if rows > 1 else 1
    largest_known = max(values // n * _ceil_div(n, 2) if n > 1 else 1 for n in shape)
    all_codes = 2 * (all_cells + min(passes * margin, all_cells) + 64 * passes)
    if all_codes > _MOST_CODES:
        raise UsageError(
            f"a tile of {values} values is too large for spline on the GPU; "
            "use layer mode, or the CPU"
        )

    if encoding:
        parts = [_ENCODER_STATE + 4 * segments, width * all_codes, 4 * (all_cells + 64 * passes)]
    else:
        codes = 2 * (most_cells + margin + 32)
        parts = [_DECODER_STATE + _SEGMENT_STATE * segments, width * codes, most_cells]
    lattices = [width * largest_known, width * (2 * largest_known // 3 + 1)]
    parts += [*lattices, *[4 * most_cells] * 2, *[width * most_cells] * 2]
    *offsets, size = accumulate(map(_aligned, parts), initial=0)
    if encoding:
        # The segments' output buffers lie over the lattices and all that follows them.
        buffers = (2 * all_cells + 128 * passes * segments) * (width + 3) + 128 * segments
        size = max(size, offsets[3] + _aligned(buffers))
    return _Layout(size, struct.pack("<8i9Q", *shape, *strides, *offsets))


def _by_type(tiles: Sequence[Any]) -> Iterable[list[int]]:
    groups: dict[Any, list[int]] = {}
    for index, tile in enumerate(tiles):
        groups.setdefault(tile.dtype, []).append(index)
    return groups.values()


def _address(array: Any | None) -> int:
    assert array is None or array.flags.c_contiguous
    return 0 if array is None else int(array.data.ptr)


def _aligned(size: int) -> int:
    return _ceil_div(size, _ALIGNMENT) * _ALIGNMENT


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)
