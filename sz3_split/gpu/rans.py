"""Order-0 rANS over the byte planes of arrays on the GPU, with the bytes that the CPU writes."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import as_bytes
from sz3_split.core.binding.rans import DEFAULT_BITS
from sz3_split.errors import DamageError
from sz3_split.gpu import runtime
from sz3_split.gpu.runtime import Span, span_of

# These mirror layout.hpp and the Scratch of rans_encode.hip, in core/rans/gpu.
_SEGMENT = 1 << 16
_BUNDLE = 8 * _SEGMENT
_CHUNK = 16 * _SEGMENT
_NOTE_BYTES = 320
_COUNTS_BYTES = 512
_ITEM = np.dtype(
    [(name, "u8") for name in ("values", "count", "stream", "stream_size", "scratch")]
    + [(name, "u4") for name in ("first_stretch", "first_bundle", "index", "rotation")]
    + [(name, "u4") for name in ("head_offset", "head_size")]
)
_ALIGNMENT = 16


class Item(NamedTuple):
    """A dense array on the card. Its stream starts with `head`, which has an even length."""

    address: int
    length: int
    width: int
    floats: bool
    head: bytes = b""


def scratch_size(items: Sequence[Item]) -> int:
    """The bytes of scratch memory, of any alignment, that a batch needs in either direction."""
    return _ALIGNMENT + sum(map(_scratch_of, items))


class Batch:
    """Arrays that are coded together. Each method queues its work on the current stream.

    Streams lie at even addresses. `sizes` is an int64 and `sound` a bool for each item.
    """

    def __init__(self, items: Sequence[Item], scratch: Span) -> None:
        assert scratch.size >= scratch_size(items)
        self._items = items
        self._scratch = _aligned(scratch.address)

    def encode(self, streams: Sequence[Span], sizes: Span, bits: int) -> None:
        """Write each stream, into room for the largest possible, and its size."""
        for group in self._groups(streams):
            _measure(group, sizes, bits, drafting=True)
            _pack(group, bits, drafted=True)

    def measure(self, sizes: Span, bits: int) -> None:
        """Encode into scratch memory, and write the sizes that `pack` will need."""
        for group in self._groups([Span(0, 0)] * len(self._items)):
            _measure(group, sizes, bits, drafting=False)

    def pack(self, streams: Sequence[Span], bits: int) -> None:
        for group in self._groups(streams):
            _pack(group, bits, drafted=False)

    def decode(self, streams: Sequence[Span], sound: Span, sizes: Span | None = None) -> None:
        """Fill the arrays. With `sizes`, only the first part of each span is its stream."""
        lengths, flags = np.uint64(sizes.address if sizes else 0), np.uint64(sound.address)
        for group in self._groups(streams):
            table, width = group.table, group.width
            runtime.launch(
                "rans_decode", "locate", group.items, table, np.uint32(width), lengths, flags
            )
            group.launch("rans_decode", "decode", group.bundles, flags)

    def _groups(self, streams: Sequence[Span]) -> list["_Group"]:
        items = self._items
        scratches = list(accumulate(map(_scratch_of, items), initial=self._scratch))
        by_width = sorted(range(len(items)), key=lambda index: items[index].width)
        return [
            _Group([(index, items[index], streams[index], scratches[index]) for index in indices])
            for _, indices in groupby(by_width, key=lambda index: items[index].width)
        ]


class _Group:
    """The items of one width, described to the kernels by a table on the card."""

    def __init__(self, members: list[tuple[int, Item, Span, int]]) -> None:
        self.items, self.width = len(members), members[0][1].width
        self.stretches = self.bundles = 0
        rows, heads = [], bytearray()
        for row, (index, item, stream, scratch) in enumerate(members):
            assert stream.address % 2 == 0
            assert item.address % item.width == 0
            memory = (item.address, item.length, *stream, scratch)
            head = ((self.items - row) * _ITEM.itemsize + len(heads), len(item.head))
            rows.append((*memory, self.stretches, self.bundles, index, item.floats, *head))
            heads += item.head
            self.stretches += _ceil_div(item.length, _SEGMENT)
            self.bundles += _ceil_div(item.length, _BUNDLE)
        # asarray goes through pinned memory, so it does not wait for the stream.
        self.table = runtime.cupy().asarray(as_bytes(np.array(rows, _ITEM).tobytes() + heads))

    def launch(self, program: str, kernel: str, blocks: int, *arguments: np.generic) -> None:
        name = f"{kernel}_{self.width}"
        runtime.launch(program, name, blocks, self.table, np.uint32(self.items), *arguments)


def _measure(group: _Group, sizes: Span, bits: int, *, drafting: bool) -> None:
    group.launch("rans_encode", "count", group.stretches, np.uint32(drafting))
    group.launch("rans_encode", "code", group.bundles * group.width, np.uint32(bits))
    arguments = group.table, np.uint32(group.width), np.uint64(sizes.address)
    runtime.launch("rans_encode", "place", group.items, *arguments)


def _pack(group: _Group, bits: int, *, drafted: bool) -> None:
    blocks = group.stretches * group.width + group.items
    group.launch("rans_encode", "pack", blocks, np.uint32(bits), np.uint32(drafted))


def encode(arrays: Sequence[Any], *, floats: bool) -> list[Any]:
    """Code dense CuPy arrays. The streams, on the card, are those of `binding.rans.encode`."""
    with runtime.device_errors():
        items = _items(arrays, floats)
        scratch = runtime.cupy().empty(scratch_size(items), np.uint8)
        sizes = runtime.cupy().empty(len(items), np.int64)
        batch = Batch(items, span_of(scratch))
        batch.measure(span_of(sizes), DEFAULT_BITS)
        streams = [runtime.cupy().empty(size, np.uint8) for size in sizes.get().tolist()]
        batch.pack(list(map(span_of, streams)), DEFAULT_BITS)
        return streams


def decode(streams: Sequence[Any], outs: Sequence[Any], *, floats: bool) -> None:
    """Fill `outs`, which are dense and have the sizes and widths of the arrays that were coded."""
    assert len(streams) == len(outs)
    with runtime.device_errors():
        items = _items(outs, floats)
        scratch = runtime.cupy().empty(scratch_size(items), np.uint8)
        sound = runtime.cupy().empty(len(items), np.bool_)
        Batch(items, span_of(scratch)).decode(list(map(span_of, streams)), span_of(sound))
        if not sound.get().all():
            raise DamageError("the rANS stream is damaged")


def _items(arrays: Sequence[Any], floats: bool) -> list[Item]:
    assert all(array.flags.c_contiguous for array in arrays)
    return [Item(span_of(array).address, array.size, array.itemsize, floats) for array in arrays]


def _scratch_of(item: Item) -> int:
    notes = _NOTE_BYTES * _ceil_div(item.length, _CHUNK)
    counts = _COUNTS_BYTES * _ceil_div(item.length, _SEGMENT)
    # Even an empty item needs a little, to be decoded.
    return max(item.width * (notes + counts + _aligned(item.length)), _ALIGNMENT)


def _aligned(size: int) -> int:
    return _ceil_div(size, _ALIGNMENT) * _ALIGNMENT


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)
