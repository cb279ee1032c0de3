"""Order-0 rANS over the byte planes of arrays, on the CPU or a GPU."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sz3_split.core.binding.caller import Caller
from sz3_split.core.binding.declarations import RansItem, RansStep
from sz3_split.core.binding.device import Device
from sz3_split.core.binding.library import address_of, checked, library

DEFAULT_BITS = 12


@functools.lru_cache
def bound(count: int, width: int) -> int:
    """The largest stream for `count` values of `width` bytes."""
    return int(library().szs_rans_max_size(count, width))


def encode(
    values: NDArray[Any],
    *,
    floats: bool,
    bits: int = DEFAULT_BITS,
    out: NDArray[np.uint8] | None = None,
) -> NDArray[np.uint8]:
    """Code a dense array. `floats` moves the sign bit aside, so that a plane holds the exponent."""
    largest = bound(values.size, values.itemsize)
    if out is None:
        out = np.empty(largest, np.uint8)
    assert out.size >= largest
    source = address_of(values), values.size, values.itemsize, floats
    size = library().szs_rans_encode(*source, bits, address_of(out))
    return out[: checked(size)]


def decode(stream: NDArray[np.uint8], out: NDArray[Any], *, floats: bool) -> None:
    """Fill `out`, which has the size and width of the array that was coded."""
    target = address_of(out), out.size, out.itemsize, floats
    checked(library().szs_rans_decode(address_of(stream), stream.size, *target))


class Item(NamedTuple):
    """How an array is coded. Its stream starts with `head`, which has an even length."""

    length: int
    width: int
    floats: bool
    head: bytes


@functools.lru_cache
def scratch_size(items: tuple[Item, ...]) -> int:
    """The bytes of scratch memory, of any alignment, that a GPU needs in either direction."""
    nowhere = [0] * len(items)
    sources = _sources(items, nowhere, [(0, 0)] * len(items), 0)
    return checked(library().szs_rans_scratch_size(len(items), sources))


class Batch(NamedTuple):
    """Dense arrays that a GPU codes together. Its device must be the current one."""

    device: Device
    items: Sequence[Item]
    addresses: Sequence[int]
    scratch: Any

    def queue(
        self,
        step: RansStep,
        streams: Sequence[Any] | None,
        bits: int = DEFAULT_BITS,
        sizes: Any = None,
        sound: Any = None,
    ) -> None:
        """Streams lie at even addresses. `sizes` is an int64 and `sound` a bool for each item."""
        address, items = self.device.address, self.items
        spans = [(address(one), len(one)) for one in streams] if streams else [(0, 0)] * len(items)
        heads = np.frombuffer(bytearray().join([item.head for item in items]), np.uint8)
        sources = len(items), _sources(items, self.addresses, spans, address_of(heads))
        results = (0 if array is None else address(array) for array in (sizes, sound))
        Caller(self.device).call_on_current_device(
            library().szs_rans_on_gpu, step, *sources, address(self.scratch), bits, *results
        )


def _sources(
    items: Sequence[Item], addresses: Sequence[int], streams: Sequence[tuple[int, int]], heads: int
) -> Any:
    """`heads` is the address of the items' heads, one after another."""
    sources = (RansItem * len(items))()
    for i, (item, address, stream) in enumerate(zip(items, addresses, streams, strict=True)):
        sources[i] = RansItem(address, *item[:3], stream, (heads, len(item.head)))
        heads += len(item.head)
    return sources
