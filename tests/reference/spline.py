"""A plain decoder written from docs/spline-stream.md. It asserts that the stream is sound."""

import math
from typing import NamedTuple

import numpy as np

from reference.rans import LANES, Run, Table

RARE, ESCAPE = 31, 32
f32 = np.float32


class Bits:
    def __init__(self, data):
        self.bits = np.unpackbits(np.frombuffer(data[: 1 << 15], np.uint8), bitorder="little")
        self.position = 0

    def field(self, length):
        self.position += length
        return sum(int(self.bits[self.position - length + i]) << i for i in range(length))

    def number(self, k):
        length = k
        while not self.field(1):
            length += 1
        return 2**length + self.field(length) - 2**k

    def signed(self, k):
        number = self.number(k)
        return -(number + 1) // 2 if number % 2 else number // 2

    def three(self):
        return [self.signed(3) for _ in range(3)] if self.field(1) else [0, 0, 0]


class Pass(NamedTuple):
    axis: int
    edge_order: int
    weights: list
    neighbour_weights: list
    black_level: int
    white_level: int


def as_real(bits, real):
    return np.array(bits, f"u{real.itemsize}").view(real)[()]


def read_passes(bits, count):
    passes, level = [], 0
    for _ in range(count):
        choices = bits.field(2), bits.number(0), bits.three(), bits.three()
        level += bits.signed(1)
        passes.append(Pass(*choices, level, level + bits.signed(0)))
    return passes


def read_table(bits):
    roots, last = [0] * 256, 0
    for index in range(bits.number(2)):
        if index != 16:
            guess = 0 if index == 17 else last
            roots[index] = guess + bits.signed(max(guess.bit_length() - 2, 0) if index else 4)
            last = last if index == 17 else roots[index]
    weights = [roots[abs(t - 15)] ** 2 * (2 if t == 15 or t > 30 else 1) for t in range(256)]
    weights[RARE] = 1
    return Table(weights, 11)


class Segments:
    def __init__(self, data, count, tables, real):
        sizes = np.frombuffer(data, "<u4", count - 1).astype(int)
        starts = (4 * (count - 1) + 2 * np.cumsum([0, *sizes])).tolist()
        self.runs = [Run(data[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True)]
        self.owner = np.array([table.owner for table in tables])
        self.frequency = np.array([table.frequency for table in tables])
        self.start = np.array([table.start for table in tables])
        self.real = real

    def take_run(self, contexts):
        """Returns the codes, which of them are escapes, and the values of those."""
        tables = np.minimum(contexts.reshape(-1), len(self.owner) - 1)
        steps = -(-tables.size // LANES)
        each = -(-steps // len(self.runs))
        parts = [
            self.take_step(self.runs[step // each], tables[step * LANES :][:LANES])
            for step in range(steps)
        ]
        token, raw = (
            np.concatenate(part).reshape(contexts.shape) for part in zip(*parts, strict=True)
        )
        large = np.maximum(token - 33, 0)
        size = (4 + large % 4) * 2 ** (large // 4 + 2) + (raw // 2).astype(np.int64)
        codes = np.where(token > ESCAPE, np.where(raw % 2, -size, size), token - 15)
        codes[token == ESCAPE] = 0
        exact = raw.astype(f"u{self.real.itemsize}").view(self.real)
        return codes.astype(self.real), token == ESCAPE, exact

    def take_step(self, run, table):
        lanes = np.arange(table.size)

        def take_bits(counts):
            states, bits = np.divmod(run.states[lanes], 2**counts)
            run.renew(lanes, states)
            return bits

        quotient, slot = np.divmod(run.states[lanes], 2**11)
        token = self.owner[table, slot]
        run.renew(lanes, self.frequency[table, token] * quotient + slot - self.start[table, token])
        if token.max() < RARE:
            return token, np.zeros(table.size, np.uint64)
        token = np.where(token == RARE, take_bits(8 * (token == RARE)), token)
        counts = np.where(token > ESCAPE, (token - 33) // 4 + 3, 0)
        counts[token == ESCAPE] = 8 * self.real.itemsize
        raw = take_bits(counts % 16).astype(np.uint64) << (counts // 16 * 16).astype(np.uint64)
        for i in range(4):
            wanting = counts // 16 > i
            raw[wanting] |= run.take_words(wanting.sum()).astype(np.uint64) << np.uint64(16 * i)
        return token, raw


def inherit(activities, axis_before, axis, cells):
    def parent(step):
        indices = [np.arange(length) for length in cells]
        indices[axis] += step * (axis != 3)
        indices[axis_before] //= 2
        return activities[np.ix_(*map(np.minimum, indices, np.array(activities.shape) - 1))]

    return parent(0) + parent(1)


def along_run(codes, offset):
    """The code so many cells on, with 0 before and after the run."""
    padded = np.pad(codes.reshape(-1), abs(offset))
    return padded[abs(offset) + offset :][: codes.size].reshape(codes.shape)


def take_codes(segments, this, inherited, lacks):
    """Returns what take_run does for each colour, and the activities."""

    def take(size, colour):
        _, exponent = np.frexp(size + f32(2**-7))
        return segments.take_run(np.where(lacks[colour], 0, exponent - 1 + 7))

    b, w = (f32(2.0 ** (v // 2 - 10) * (1 + v % 2 / 2)) for v in this[-2:])
    trust = 0.5 * b / (b + 0.0625)
    memory = 1.25 * (b + w) + 0.25
    share = 1 / ((b + w) + memory)

    black = take((0.5 * b) * inherited, 0)
    q = abs(black[0])
    d = q.shape[3] if q.size > q.shape[3] else 1
    around = ((along_run(q, -d) + along_run(q, d)) + (q + along_run(q, -1))).astype(f32)
    white = take((0.5 * w * (1 - trust)) * inherited + (w * trust / (4 * b)) * around, 1)
    activities = (0.5 * memory * share) * inherited + share * (q + abs(white[0])).astype(f32)
    return black, white, activities


def both_sides(array, axis, mode):
    padded = np.pad(array, [(int(a == axis),) * 2 for a in range(4)], mode)
    places = np.arange(array.shape[axis])
    return padded.take(places, axis) + padded.take(places + 2, axis)


def interpolate(known, this, fresh_length):
    line = np.moveaxis(known, this.axis, 0)

    def past(inwards, d):
        if this.edge_order == 0:
            return inwards[0]
        slope = inwards[0] - inwards[1]
        point = inwards[0] + d * slope
        if this.edge_order == 2:
            point = point + (d * (d + 1) // 2) * (slope - (inwards[1] - inwards[2]))
        return point

    starts, ends = [past(line, d) for d in (2, 1)], [past(line[::-1], d) for d in (1, 2, 3)]
    extended = np.concatenate([starts, line, ends])

    def k(offset):
        return np.moveaxis(extended[2 + offset :][:fresh_length], 0, this.axis)

    a, b, c = this.weights
    inner = k(0) + k(1)
    near, far = (k(-1) + k(2)) - inner, (k(-2) + k(3)) - inner
    guess = 0.5 * inner + (((a - 3 * b - 16) / 256) * near + (b / 256) * far)
    if c == 0:
        return guess
    bend = both_sides(inner, 2 if this.axis == 3 else 3, "edge") - (inner + inner)
    enclosed = np.indices(inner.shape, sparse=True)[this.axis] + 1 < len(line)
    return np.where(enclosed, guess + (c / 256) * bend, guess)


def correction_of(q, this, step, row_is_even):
    g1, g2, g3 = (step * (weight / 64) for weight in this.neighbour_weights)
    s3 = q + np.where(row_is_even, along_run(q, 1), along_run(q, -1))
    return (g1 * both_sides(q, 1, "reflect") + g2 * both_sides(q, 2, "reflect")) + g3 * s3


def arrange(shape):
    """The shape of four axes, and the axis that changes places with axis 3."""
    lengths = [1, 1, 1, 1, *(length for length in shape if length > 1)][-4:]
    other = lengths.index(max(lengths)) if lengths[3] < 16 <= max(lengths) else 3
    lengths[3], lengths[other] = lengths[other], lengths[3]
    return lengths, other


@np.errstate(all="ignore")
def decode(stream: bytes, shape, dtype) -> np.ndarray:
    dtype = np.dtype(dtype)
    real, whole = np.dtype(f"f{dtype.itemsize}"), dtype.kind == "i"
    largest = 2 ** np.finfo(real).nmant
    lengths, swapped = arrange(shape)

    bits = Bits(stream)
    step, origin = (as_real(bits.field(8 * real.itemsize), real) for _ in range(2))
    passes = read_passes(bits, sum((length - 1).bit_length() for length in lengths))
    tables = [read_table(bits) for _ in range(bits.number(3))]
    after_header = stream[-(-bits.position // 16) * 2 :]
    segments = Segments(after_header, -(-math.prod(shape) // 2**18), tables, real)

    leaves = []
    for this in reversed(passes):
        leaves.insert(0, list(lengths))
        lengths[this.axis] -= lengths[this.axis] // 2
    assert lengths == [1, 1, 1, 1]

    known, activities, axis_before = np.full(lengths, origin), None, None
    for this, left in zip(passes, leaves, strict=True):
        fresh = [n // 2 if axis == this.axis else n for axis, n in enumerate(left)]
        cells = [*fresh[:3], -(-fresh[3] // 2)]
        _, z, y, j = np.indices(cells, sparse=True)
        lacks = [2 * j + (z + y + colour) % 2 >= fresh[3] for colour in (0, 1)]
        if activities is None:
            inherited = np.full(cells, f32(2))
        else:
            inherited = inherit(activities, axis_before, this.axis, cells)
        black, white, activities = take_codes(segments, this, inherited, lacks)

        x = np.arange(fresh[3])
        is_white = (z + y + x) % 2 == 1
        codes, escapes, exact = (
            np.where(is_white, of_white[..., x // 2], of_black[..., x // 2])
            for of_black, of_white in zip(black, white, strict=True)
        )
        guess = interpolate(known, this, fresh[this.axis])
        correction = correction_of(black[0], this, step, (z + y) % 2 == 0)[..., x // 2]
        guess = np.where(is_white, guess + correction, guess)
        if whole:
            guess = (guess + 3 * largest // 2) - 3 * largest // 2

        merged = np.empty(left, real)
        np.moveaxis(merged, this.axis, 0)[::2] = np.moveaxis(known, this.axis, 0)
        values = np.where(escapes, exact, guess + codes * step)
        np.moveaxis(merged, this.axis, 0)[1::2] = np.moveaxis(values, this.axis, 0)
        known, axis_before = merged, this.axis

    for run in segments.runs:
        run.assert_ended()
    if whole:
        known = known.clip(-largest, largest)
    return known.swapaxes(3, swapped).reshape(shape).astype(dtype)
