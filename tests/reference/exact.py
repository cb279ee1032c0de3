"""A plain decoder of numbered values, written from docs/exact.md."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

INTEGERS, FLOATS, GRIDS, TABLE = range(4)


class Numbering(NamedTuple):
    way: int
    span: int
    first: int = 0
    dropped: int = 0
    divisor: int = 1
    zeros: int = 0
    floor: int = 1
    side: bytes = b""
    rest: bytes = b""


def fields(data, lengths):
    """Returns Python's integers."""
    ends = np.cumsum(lengths, dtype=int)
    assert len(data) == math.ceil(sum(lengths) / 8)
    return [
        int.from_bytes(data[(end - n) // 8 : end // 8 + 1], "little") >> (end - n) % 8 & 2**n - 1
        for end, n in zip(ends.tolist(), lengths, strict=True)
    ]


def from_ranks(ranks, dtype):
    sign = 2 ** (8 * dtype.itemsize - 1)
    ranks = np.array([rank % (2 * sign) for rank in ranks], f"u{dtype.itemsize}")
    if dtype.kind in "iu":
        return (ranks ^ sign if dtype.kind == "i" else ranks).view(dtype)
    return np.where(ranks >= sign, ranks ^ sign, ~ranks).view(dtype)


def integers(numbering, numbers, dtype):
    rests = fields(numbering.rest, [numbering.dropped] * len(numbers))
    units = [(n << numbering.dropped) + rest for n, rest in zip(numbers, rests, strict=True)]
    return from_ranks([numbering.first + unit * numbering.divisor for unit in units], dtype)


def floats(numbering, numbers, dtype):
    mantissa, sign = ml_dtypes.finfo(dtype).nmant, 2 ** (8 * dtype.itemsize - 1)

    def cell(top):
        if top == 0:
            return 0, (cell(1)[0] - 1).bit_length()
        kept = mantissa - numbering.dropped
        depth = min(max(kept + 1 - top.bit_length(), 0), numbering.floor - 1)
        bits = numbering.dropped + depth
        return (top << bits) + (numbering.floor - 1 - depth << mantissa), bits

    codes = [(number + numbering.first) % (2 * sign) for number in numbers]
    cells = [cell(code - sign if code >= sign else sign - 1 - code) for code in codes]
    rests = fields(numbering.rest, [bits - numbering.zeros for _, bits in cells])
    patterns = [
        (code < sign) * sign + start + (rest << numbering.zeros)
        for code, (start, _), rest in zip(codes, cells, rests, strict=True)
    ]
    return np.array(patterns, f"u{dtype.itemsize}").view(dtype)


def on_grids(numbering, numbers, corrections, dtype):
    origin, first, step, scale = (
        np.frombuffer(numbering.side, "<f8").reshape(-1, 4, 1).swapaxes(0, 1)
    )
    points = origin + (numbers.reshape(len(origin), -1) + first) * step / scale
    largest, sign = float(np.finfo(dtype).max), 2 ** (8 * dtype.itemsize - 1)
    bits = np.clip(points, -largest, largest).astype(dtype).view(f"u{dtype.itemsize}").ravel()
    ranks = np.where(bits >= sign, ~bits, bits ^ sign).astype(object) + corrections
    return from_ranks(ranks.tolist(), dtype).reshape(numbers.shape)
