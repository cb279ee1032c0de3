"""A plain decoder of spline's difference form, written from docs/spline-differences.md."""

import io
import itertools
from typing import NamedTuple

import numpy as np

from reference import rans, spline


class Form(NamedTuple):
    axes: int
    widest: int
    quad_bytes: int
    pair_bytes: int
    low_bits: bytes
    widths: bytes
    quads: bytes


def fields(file, bits):
    number = int.from_bytes(file.read(2 * bits), "little")
    return np.array([number >> bits * i & (1 << bits) - 1 for i in range(16)])


def group(width, quads, pairs, low_bits):
    if width == 0:
        return np.zeros(16, int)
    top, low = (2, 0) if width <= 2 else (4, max(width - 4, 0))
    differences = fields(quads if top == 2 else pairs, top) << low
    for first in range(0, low, 8):
        differences |= fields(low_bits, min(low - first, 8)) << first
    return differences - (differences >> (top + low - 1) << (top + low))


def indices_of(form, pairs, shape):
    lengths, swapped = spline.arrange(shape)
    indices = np.zeros((lengths[0] * lengths[1], *lengths[2:]), int)
    planes, rows, columns = indices.shape
    n = 1 if form.axes & 2 else next((n for n in (1, 2, 4, 8) if 256 * n >= columns), 16)

    widths = iter(rans.decode(form.widths, planes * rows * -(-columns // 16), 1, False, 2**14))
    parts = [
        io.BytesIO(rans.decode(form.quads, form.quad_bytes, 1, False, 2**14)),
        io.BytesIO(rans.decode(pairs, form.pair_bytes, 1, False, 2**14)),
        io.BytesIO(form.low_bits),
    ]
    corners = range(0, planes, 16), range(0, rows, 16 // n), range(0, columns, 256 * n)
    for z, y, x in itertools.product(*corners):
        brick = indices[z : z + 16, y : y + 16 // n, x : x + 256 * n]
        for row in (row for plane in brick for row in plane):
            groups = [group(next(widths), *parts) for _ in range(0, row.size, 16)]
            row[...] = np.concatenate(groups)[: row.size]
        for bit, axis in ((1, 2), (2, 1), (4, 0)):
            if form.axes & bit:
                brick[...] = brick.cumsum(axis)
    assert not any(part.read() for part in parts)

    indices = indices.astype("i2" if form.widest <= 16 else "i4")
    return indices.reshape(lengths).swapaxes(3, swapped).reshape(shape)
