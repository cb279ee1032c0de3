"""A plain decoder written from docs/spline-flat.md. It asserts that the stream is sound."""

import math
import struct
from collections import defaultdict

import numpy as np


class Segment:
    def __init__(self, data):
        self.data, self.shifts = data + bytes(4), 0
        self.low, self.high, self.x = 0, 2**32 - 1, int.from_bytes(self.data[:4], "big")
        self.chances = defaultdict(lambda: (2048, 0))

    def bit(self, *name):
        p, uses = self.chances[name]
        middle = self.low + (self.high - self.low) * p // 4096
        bit, shift = self.x <= middle, min(uses + 1, 16).bit_length()
        if bit:
            self.high, p = middle, p + (4095 - p) // 2**shift
        else:
            self.low, p = middle + 1, p - p // 2**shift
        self.chances[name] = p, uses + 1
        while self.low >> 24 == self.high >> 24:
            self.low, self.high = self.low * 256 % 2**32, self.high * 256 % 2**32 + 255
            self.x = self.x * 256 % 2**32 + self.data[4 + self.shifts]
            self.shifts += 1
        return int(bit)

    def number(self, *name):
        length, found = 0, 1
        while length < 39 and self.bit(*name, "longer", length):
            length += 1
        for _ in range(length):
            found = 2 * found + self.bit(*name, length, found if found < 4 else object())
        return found - 1

    def size(self, kind, before, latest):
        c = min(abs(before).bit_length(), 3)
        if not self.bit("large", c):
            return 1 + self.number("small", c if kind == "adjacent" else 1)
        if self.bit("known"):
            size = latest.pop(self.number("ages"))
        else:
            size = 8 + self.number("sizes")
            latest.pop()
        latest.insert(0, size)
        return size

    def events(self, first_row):
        row, x, difference, kind = first_row - 1, 0, 1, "first"
        first_x, left, latest = 0, 0, [1] * 15
        for _ in range(self.number("count")):
            if self.bit("starts", kind):
                row += 1 + self.number("rows")
                if distance := self.number("moves"):
                    left = self.bit("left", left)
                x = first_x = first_x + (-distance if left else distance)
                kind = "first"
            else:
                gap = self.number("gaps", kind)
                x, kind = x + 1 + gap, "apart" if gap else "adjacent"
            sign = -1 if self.bit("negative", kind, difference < 0) else 1
            difference = sign * self.size(kind, difference, latest)
            yield row, x, difference


def decode(stream, lengths, real, low, high):
    """Gives the tile with its axes arranged."""
    step, origin = np.frombuffer(stream, real, 2)
    axes, last = stream[2 * real.itemsize :][:2]
    start = 2 * real.itemsize + 2
    sizes = [*struct.unpack_from(f"<{last}H", stream, start), len(stream)]
    start += 2 * last
    rows = math.prod(lengths[:3])
    indices = np.zeros((rows, lengths[3]), np.int32)
    for number, size in enumerate(sizes):
        segment = Segment(stream[start : start + size])
        own = range(rows * number // len(sizes), rows * (number + 1) // len(sizes))
        for row, x, difference in segment.events(own.start):
            assert row in own
            assert x >= 0
            indices[row, x] = difference
        assert number == last or size == segment.shifts + 1
        start += segment.shifts + 1
    assert start | 1 == len(stream)
    indices = indices.reshape(lengths)
    for axis in (1, 2, 3):
        if axes >> (3 - axis) & 1:
            indices = indices.cumsum(axis, np.int32)
    values = origin + indices.astype(real) * step
    values = np.where(values > low, values, low)
    return np.where(values < high, values, high)
