"""A plain decoder written from docs/spline-stream.md. It asserts that the stream is sound."""

import itertools
import math
import struct
from typing import NamedTuple

import numpy as np

from reference import spline_flat
from reference.rans import LANES, Run, Table

RARE, ESCAPE = 31, 32
STRETCH = 128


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

    def weights(self, count, k=4):
        return [self.signed(k) for _ in range(count)] if self.field(1) else [0] * count

    def real(self, real):
        return np.array(self.field(8 * real.itemsize), f"u{real.itemsize}").view(real)[()]

    def padded_size(self):
        return -(-self.position // 16) * 2


class Pass(NamedTuple):
    axis: int
    edge_order: int
    divisor: int
    weights: list
    neighbour_weights: list
    side_weight: int


def read_passes(bits, count):
    passes, divisor = [], 0
    for _ in range(count):
        axis, edge_order = bits.field(2), bits.number(0)
        divisor += bits.signed(0)
        weights = bits.weights(3) + bits.weights(3)
        passes.append(Pass(axis, edge_order, divisor, weights, bits.weights(3), *bits.weights(1)))
    return passes


def read_table(bits, is_binary=False):
    roots, last = [0] * 256, 0
    for index in range(bits.number(2)):
        if index != 16:
            guess = 0 if index == 17 else last
            roots[index] = guess + bits.signed(max(guess.bit_length() - 2, 0) if index else 4)
            last = last if index == 17 else roots[index]
    weights = [roots[abs(t - 15)] ** 2 * (2 if t == 15 or t > 30 else 1) for t in range(256)]
    weights[RARE] = 1
    if is_binary:
        weights = [0] * 15 + [max(2 * roots[0] ** 2, 1), 2 * roots[1] ** 2] + [0] * 239
    return Table(weights, 11)


class Tables:
    def __init__(self, tables):
        self.owner = np.array([table.owner for table in tables])
        self.frequency = np.array([table.frequency for table in tables])
        self.start = np.array([table.start for table in tables])

    def take(self, run, contexts, is_active):
        (lanes,) = np.broadcast_to(is_active, contexts.shape).nonzero()
        table, tokens = np.minimum(contexts[lanes], len(self.owner) - 1), np.full(contexts.size, 15)
        quotient, slot = np.divmod(run.states[lanes], 2**11)
        tokens[lanes] = token = self.owner[table, slot]
        run.renew(lanes, self.frequency[table, token] * quotient + slot - self.start[table, token])
        return tokens


def take_bits(run, counts):
    lanes = np.arange(len(counts))
    states, bits = np.divmod(run.states[lanes], 2 ** np.array(counts))
    run.renew(lanes, states)
    return bits


def take_step(run, tables, contexts, real, is_active=True):
    """Returns the true tokens and their raw bits."""
    token = tables.take(run, contexts, is_active)
    if token.max() < RARE:
        return token, np.zeros(token.size, np.uint64)
    token = np.where(token == RARE, take_bits(run, 8 * (token == RARE)), token)
    counts = np.where(token > ESCAPE, (token - 33) // 4 + 3, 0)
    counts[token == ESCAPE] = 8 * real.itemsize
    raw = take_bits(run, counts % 16).astype(np.uint64) << (counts // 16 * 16).astype(np.uint64)
    for i in range(4):
        wanting = counts // 16 > i
        raw[wanting] |= run.take_words(wanting.sum()).astype(np.uint64) << np.uint64(16 * i)
    return token, raw


def meaning_of(token, raw, real):
    """Returns the codes, which of them are escapes, and the values of those."""
    large = np.maximum(token - 33, 0)
    size = (4 + large % 4) * 2 ** (large // 4 + 2) + (raw // 2).astype(np.int64)
    codes = np.where(token > ESCAPE, np.where(raw % 2, -size, size), token - 15)
    codes[token == ESCAPE] = 0
    return codes.astype(real), token == ESCAPE, raw.astype(f"u{real.itemsize}").view(real)


def run_of(segment):
    bits, states = Bits(segment), []
    for _ in range(LANES):
        length = bits.field(5)
        states.append(2**15 + (length and 2 ** (length - 1) + bits.field(length - 1)))
    return Run(struct.pack("<32I", *states) + segment[bits.padded_size() :])


def runs_of_bricks(data, segments, bricks):
    """Gives each brick's run."""
    entries = [struct.unpack_from("<HI", data, 6 * i) for i in range(segments - 1)]
    start = 6 * len(entries)
    for count, words in [*entries, (bricks - sum(count for count, _ in entries), len(data))][
        :segments
    ]:
        run = run_of(data[start : start + 2 * words])
        assert count > 0
        yield from [run] * count
        run.assert_ended()
        start += 2 * words


def take_flags(run, density, count):
    slots, flags = 8 * density**2, []
    for first in range(0, count, LANES):
        lanes = np.arange(min(LANES, count - first))
        quotient, slot = np.divmod(run.states[lanes], 2**11)
        flags.extend(slot < slots)
        others = (2**11 - slots) * quotient + slot - slots
        run.renew(lanes, np.where(slot < slots, slots * quotient + slot, others))
    return flags


def contexts_of(activities, points, shape, level):
    planes, rows, width = shape
    size = 2.0 ** (level // 2 - 10) * (1 + level % 2 / 2)
    row = -(-32 // width) * width if planes * rows > 1 else 32
    distances = [row, min(2 * row, 2048), min(2 * row, 2048), min(3 * row, 2048)]
    if points[0] // STRETCH * STRETCH >= rows * width >= 32 + width:
        distances[2:] = rows * width, (rows - 1) * width
    a, b, c, d = (
        np.where(points < far, int(4 * size + 0.5), activities[np.maximum(points - far, 0)])
        for far in distances
    )
    total = np.minimum(2 * (a + c) + b + d + int(3.5 * size + 0.5), 127)
    mean = ((a + c + 1) // 2 + (b + d + 1) // 2 + 1) // 2
    n = np.log2(np.maximum(total, 1)).astype(int)
    quiet = np.where(total, 3 + 2 * n + 2 * total // 2**n % 2, (level >= 8) + (level >= 12))
    return quiet + np.maximum(mean // 8 - 2, 0)


def take_brick(run, tables, shape, real):
    count = math.prod(shape)
    padded = -(-count // LANES) * LANES
    tokens, raw, activities = (
        np.full(padded, 15),
        np.zeros(padded, np.uint64),
        np.zeros(padded, int),
    )
    if take_bits(run, [1])[0]:
        density, level = divmod(int(take_bits(run, [9])[0]), 32)
        flags = take_flags(run, density, -(-count // STRETCH)) if density else None
        for first in range(0, count, LANES):
            if density and not flags[first // STRETCH]:
                continue
            points = np.arange(first, min(first + LANES, count))
            contexts = contexts_of(activities, points, shape, level)
            tokens[points], raw[points] = take_step(run, tables, contexts, real)
            distance = abs(tokens[first : first + LANES] - 15)
            size = np.minimum(distance, (distance + 16) // 2).clip(max=42)
            activities[first : first + LANES] = 2 * size + size[BEFORE] + size[AFTER]
    return meaning_of(tokens[:count].reshape(shape), raw[:count].reshape(shape), real)


BEFORE, AFTER = ((np.arange(LANES) + side).clip(0, LANES - 1) for side in (-1, 1))


def bricks_of(fresh):
    planes, rows, points = fresh[0] * fresh[1], fresh[2], fresh[3]
    depth, height = min(planes, 8), min(rows, 16 if planes > 1 else 128)
    pieces = math.ceil(points / (128 * max(16 // (depth * height), 1)))
    width = points if pieces == 1 else math.ceil(points / pieces / 32) * 32
    corners = itertools.product(
        range(0, planes, depth), range(0, rows, height), range(0, points, width)
    )
    return [np.s_[z : z + depth, y : y + height, x : x + width] for z, y, x in corners]


def both_sides(array, axis, mode):
    padded = np.pad(array, [(int(a == axis),) * 2 for a in range(4)], mode)
    places = np.arange(array.shape[axis])
    return padded.take(places, axis) + padded.take(places + 2, axis)


def line_points(known, axis, edge_order, fresh_length):
    """Returns the function that gives K[i + offset] for every fresh point i."""
    line = np.moveaxis(known, axis, 0)

    def past(inwards, d):
        if edge_order == 0:
            return inwards[0]
        slope = inwards[0] - inwards[1]
        point = inwards[0] + d * slope
        if edge_order == 2:
            point = point + (d * (d + 1) // 2) * (slope - (inwards[1] - inwards[2]))
        return point

    starts, ends = [past(line, d) for d in (2, 1)], [past(line[::-1], d) for d in (1, 2, 3)]
    extended = np.concatenate([starts, line, ends])
    return lambda offset: np.moveaxis(extended[2 + offset :][:fresh_length], 0, axis)


def interpolate(known, this, fresh_length):
    k, w = line_points(known, this.axis, this.edge_order, fresh_length), this.weights
    inner, outer, far = k(0) + k(1), k(-1) + k(2), k(-2) + k(3)
    guess = 0.5 * inner + (
        ((w[0] - 3 * w[1] - 64) / 1024) * (outer - inner) + (w[1] / 1024) * (far - inner)
    )
    i, n = np.indices(inner.shape, sparse=True)[this.axis], known.shape[this.axis]
    across = 2 if this.axis == 3 else 3, 1 if this.axis >= 2 else 2

    def bend(x, axis):
        return both_sides(x, axis, "edge") - (x + x)

    terms = [np.where(i + 1 < n, bend(inner, axis), 0) for axis in across]
    for axis, less in zip(across, terms[:], strict=True):
        terms.append(np.where((i >= 1) & (i + 2 < n), bend(outer, axis) - less, 0))
    for index in range(4 if any(w[3:]) else 1 if w[2] else 0):
        guess = guess + (w[2 + index] / 1024) * terms[index]
    return guess


def restore_brick(guess, taken, this, step, settle):
    codes, escapes, exact = taken
    planes, rows, width = guess.shape
    e0, e1, e2 = (weight / 64 for weight in this.neighbour_weights)
    right = np.where(
        np.arange(1, width + 1) % 64, np.pad(codes, [(0, 0), (0, 0), (0, 1)])[..., 1:], 0
    )
    sides = (step * (this.side_weight / 64)) * (np.roll(codes, 1, 2) + right)
    values, residuals = np.empty_like(guess), np.zeros((planes + 1, rows + 1, width), guess.dtype)
    for z, y in np.ndindex(planes, rows):
        above, behind, both = residuals[z + 1, y], residuals[z, y + 1], residuals[z, y]
        prediction = guess[z, y] + ((e0 * above + e1 * behind) + e2 * both)
        prediction[1::2] += sides[z, y, 1::2]
        value = settle(settle(prediction) + codes[z, y] * step)
        values[z, y] = np.where(escapes[z, y], exact[z, y], value)
        if any(this.neighbour_weights):
            residuals[z + 1, y + 1] = np.where(escapes[z, y], 0, value - guess[z, y])
    return values


def arrange(shape):
    """The shape of four axes, and the axis that changes places with axis 3."""
    lengths = [1, 1, 1, 1, *(length for length in shape if length > 1)][-4:]
    other = lengths.index(max(lengths)) if lengths[3] < 16 <= max(lengths) else 3
    lengths[3], lengths[other] = lengths[other], lengths[3]
    return lengths, other


def shapes_left_by(passes, lengths):
    lengths, shapes = list(lengths), []
    for this in reversed(passes):
        shapes.insert(0, list(lengths))
        lengths[this.axis] -= lengths[this.axis] // 2
    assert lengths == [1, 1, 1, 1]
    return shapes


def fresh_shape(left, axis):
    return [n // 2 if a == axis else n for a, n in enumerate(left)]


def in_turns(known, fresh, axis):
    merged = np.concatenate([known, fresh], axis)
    np.moveaxis(merged, axis, 0)[::2] = np.moveaxis(known, axis, 0)
    np.moveaxis(merged, axis, 0)[1::2] = np.moveaxis(fresh, axis, 0)
    return merged


@np.errstate(all="ignore")
def decode(stream: bytes, shape, dtype, limits) -> np.ndarray:
    dtype = np.dtype(dtype)
    real, whole = np.dtype(f"f{dtype.itemsize}"), dtype.kind == "i"
    low, high = (real.type(limit) + 0 for limit in limits)
    rounder = 3 * 2 ** (np.finfo(real).nmant - 1)
    lengths, swapped = arrange(shape)

    if len(stream) % 2:
        known = spline_flat.decode(stream, lengths, real, low, high)
        return known.swapaxes(3, swapped).reshape(shape).astype(dtype)

    def settle(numbers):
        numbers = np.where(numbers > low, numbers, low)
        numbers = np.where(numbers < high, numbers, high)
        return (numbers + rounder) - rounder if whole else numbers

    bits = Bits(stream)
    tile_step, origin = bits.real(real), bits.real(real)
    passes = read_passes(bits, sum((length - 1).bit_length() for length in lengths))
    tables = Tables([read_table(bits) for _ in range(bits.number(3))])
    segments = bits.field(bits.number(0))
    shapes = list(map(fresh_shape, shapes_left_by(passes, lengths), [this.axis for this in passes]))
    bricks = sum(len(bricks_of(fresh)) for fresh in shapes)
    runs = runs_of_bricks(stream[bits.padded_size() :], segments, bricks)

    known = np.full((1, 1, 1, 1), origin)
    for this, fresh in zip(passes, shapes, strict=True):
        step = tile_step * (real.type(16) / (16 + this.divisor))
        step = max(step, real.type(1)) if whole else step
        guess = interpolate(known, this, fresh[this.axis]).reshape(-1, *fresh[2:])
        values = np.empty_like(guess)
        for brick in bricks_of(fresh):
            taken = take_brick(next(runs), tables, guess[brick].shape, real)
            values[brick] = restore_brick(guess[brick], taken, this, step, settle)
        known = in_turns(known, values.reshape(fresh), this.axis)
    assert next(runs, None) is None
    return known.swapaxes(3, swapped).reshape(shape).astype(dtype)
