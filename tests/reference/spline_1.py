"""A plain decoder written from docs/spline-stream-1.md. It asserts that the stream is sound."""

import math
from typing import NamedTuple

import numpy as np

from reference.rans import LANES, Run
from reference.spline import (
    Bits,
    Tables,
    arrange,
    both_sides,
    fresh_shape,
    in_turns,
    line_points,
    meaning_of,
    read_table,
    shapes_left_by,
    take_step,
)

f32 = np.float32


class Pass(NamedTuple):
    axis: int
    edge_order: int
    weights: list
    neighbour_weights: list
    black_level: int
    white_level: int


def read_passes(bits, count):
    passes, level = [], 0
    for _ in range(count):
        choices = bits.field(2), bits.number(0), bits.weights(3, 3), bits.weights(3, 3)
        level += bits.signed(1)
        passes.append(Pass(*choices, level, level + bits.signed(0)))
    return passes


class Segments:
    def __init__(self, data, count, tables, real):
        sizes = np.frombuffer(data, "<u4", count - 1).astype(int)
        starts = (4 * (count - 1) + 2 * np.cumsum([0, *sizes])).tolist()
        self.runs = [Run(data[a:b]) for a, b in zip(starts, [*starts[1:], None], strict=True)]
        self.tables, self.real = Tables(tables), real

    def take_run(self, contexts):
        steps = -(-contexts.size // LANES)
        each = -(-steps // len(self.runs))
        flat = contexts.reshape(-1)
        parts = [
            take_step(self.runs[step // each], self.tables, flat[step * LANES :][:LANES], self.real)
            for step in range(steps)
        ]
        token, raw = (
            np.concatenate(part).reshape(contexts.shape) for part in zip(*parts, strict=True)
        )
        return meaning_of(token, raw, self.real)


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


def interpolate(known, this, fresh_length):
    k = line_points(known, this.axis, this.edge_order, fresh_length)
    a, b, c = this.weights
    inner = k(0) + k(1)
    near, far = (k(-1) + k(2)) - inner, (k(-2) + k(3)) - inner
    guess = 0.5 * inner + (((a - 3 * b - 16) / 256) * near + (b / 256) * far)
    if c == 0:
        return guess
    bend = both_sides(inner, 2 if this.axis == 3 else 3, "edge") - (inner + inner)
    enclosed = np.indices(inner.shape, sparse=True)[this.axis] + 1 < known.shape[this.axis]
    return np.where(enclosed, guess + (c / 256) * bend, guess)


def correction_of(q, this, step, row_is_even):
    g1, g2, g3 = (step * (weight / 64) for weight in this.neighbour_weights)
    s3 = q + np.where(row_is_even, along_run(q, 1), along_run(q, -1))
    return (g1 * both_sides(q, 1, "reflect") + g2 * both_sides(q, 2, "reflect")) + g3 * s3


@np.errstate(all="ignore")
def decode(stream: bytes, shape, dtype) -> np.ndarray:
    dtype = np.dtype(dtype)
    real, whole = np.dtype(f"f{dtype.itemsize}"), dtype.kind == "i"
    largest = 2 ** np.finfo(real).nmant
    lengths, swapped = arrange(shape)

    bits = Bits(stream)
    step, origin = bits.real(real), bits.real(real)
    passes = read_passes(bits, sum((length - 1).bit_length() for length in lengths))
    tables = [read_table(bits) for _ in range(bits.number(3))]
    after_header = stream[bits.padded_size() :]
    segments = Segments(after_header, -(-math.prod(shape) // 2**18), tables, real)

    known, activities, axis_before = np.full((1, 1, 1, 1), origin), None, None
    for this, left in zip(passes, shapes_left_by(passes, lengths), strict=True):
        fresh = fresh_shape(left, this.axis)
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

        values = np.where(escapes, exact, guess + codes * step)
        known, axis_before = in_turns(known, values, this.axis), this.axis

    for run in segments.runs:
        run.assert_ended()
    if whole:
        known = known.clip(-largest, largest)
    return known.swapaxes(3, swapped).reshape(shape).astype(dtype)
