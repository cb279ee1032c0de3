"""Order-0 rANS over the byte planes of an array, on the CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sz3_split.core.binding.library import call, checked

DEFAULT_BITS = 12


def bound(count: int, width: int) -> int:
    """The largest stream for `count` values of `width` bytes."""
    return call("rans_bound", count, width)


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
    size = call("rans_encode", values, values.size, values.itemsize, floats, bits, out)
    return out[: checked(size, "rANS")]


def decode(stream: NDArray[np.uint8], out: NDArray[Any], *, floats: bool) -> None:
    """Fill `out`, which has the size and width of the array that was coded."""
    checked(call("rans_decode", stream, stream.size, out, out.size, out.itemsize, floats), "rANS")
