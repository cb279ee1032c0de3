"""A plain decoder of spline's raster form, written from docs/spline-raster.md."""

import itertools
import math
import struct

import numpy as np

from reference import spline
from reference.rans import LANES

F = np.float32


def lines_of(planes, rows, columns):
    """Each line's plane, row, first column and width; and the lines' full width and height."""
    pieces = math.ceil(columns / 256)
    width = math.ceil(columns / pieces)
    bands = math.ceil(rows / 32) if planes > 1 else 1
    height = math.ceil(rows / bands)
    lines = [
        (z, band * height + y, piece * width, min(width, columns - piece * width))
        for band, piece, z, y in np.ndindex(bands, pieces, planes, height)
    ]
    return [(z, y, x, max(n, 0) if y < rows else 0) for z, y, x, n in lines], width, height


def runs_of(data, segments):
    sizes = struct.unpack_from(f"<{segments - 1}I", data)
    starts = itertools.accumulate((2 * size for size in sizes), initial=4 * len(sizes))
    return [spline.run_of(data[a:b]) for a, b in itertools.pairwise([*starts, len(data)])]


class Segment:
    """Its arrays have a row for each line, and two columns in front."""

    def __init__(self, lines, height, has_planes, holes, middle):
        number = np.arange(len(lines))
        planes, rows, _, self.widths = np.array(lines).T
        self.has_above = (rows % height > 0) & (number > 0)
        self.has_behind = (planes > 0) & (number >= height)
        self.height, self.has_planes, self.holes, self.middle = height, has_planes, holes, middle
        self.indices, self.errors = np.zeros((2, len(lines), holes.shape[1] + 3), F)

    def around(self, j, x):
        """The neighbours of some cells, and the errors of those above and behind."""
        above, behind, first = self.has_above[j], self.has_behind[j], x == 0
        up, back, c = np.maximum(j - 1, 0), np.maximum(j - self.height, 0), x + 2
        left, at = np.maximum(c - 1, 2), self.indices
        opening = np.where(above, at[up, c], np.where(behind, at[back, c], self.middle))
        at[j[first], :2] = opening[first, None]
        w, ww = at[j, c - 1], at[j, c - 2]
        n, nw, ne = (np.where(above, at[up, k], w) for k in (c, left, c + 1))
        b, bw = (np.where(behind, at[back, k], w) for k in (c, left))
        bn, bnw = (np.where(above & behind, at[np.maximum(back - 1, 0), k], b) for k in (c, left))
        sides = np.where(first, self.errors[up, c + 1], self.errors[up, c - 1])
        sides = np.where(first, sides, F(0.5) * (sides + self.errors[up, c + 1]))
        errors = self.errors[up, c], sides, self.errors[back, c]
        return (w, ww, n, nw, ne, b, bw, bn, bnw), errors


class Model:
    def __init__(self, bits):
        self.first = np.uint32(bits.field(32)).astype("i4")
        self.span, self.middle = F(bits.field(22)), F(bits.field(22))
        self.weights = [F(weight / 1024) for weight in bits.weights(9, 7)]
        self.shares = [F(bits.number(3) / 8) for _ in range(5)]

    def predict(self, around, has_planes):
        w, ww, n, nw, ne, b, bw, bn, bnw = around
        terms = [self.middle - w, ww - w, n - w, n - nw, ne - n, b - w, b - bw, b - bn, bnw - bn]
        products = [weight * term for weight, term in zip(self.weights, terms, strict=True)]
        products = products if has_planes else products[:5]
        return np.rint(np.clip(w + (sum(products[::2]) + sum(products[1::2])), 0, self.span))

    def context(self, around, recent, errors):
        w, _, n, nw, ne, *_ = around
        s, slope = self.shares, (abs(n - nw) + abs(nw - w)) + abs(ne - n)
        others = (s[1] * errors[0] + s[2] * errors[1]) + (s[3] * errors[2] + 1)
        fraction, exponent = np.frexp(others + (s[0] * recent + s[4] * slope))
        return 2 * (exponent - 1) + (fraction >= 0.75)

    def index(self, code, prediction):
        room = np.minimum(prediction, self.span - prediction)
        size = room + 2 * (abs(code) - room) - (code > 0)
        error = np.where(abs(code) > room, np.where(room < prediction, -size, size), code)
        return np.clip(prediction + error, 0, self.span)


def take_segment(run, tables, model, segment, width):
    skew = max(math.ceil(width / LANES), 2)
    pitch, lanes, count = LANES * skew + 1, np.arange(LANES), len(segment.widths)
    recent = np.zeros(LANES, F)
    for step in range((count - 1) * pitch // LANES + width):
        turn, x = np.divmod(step - skew * lanes, pitch)
        exists = (turn >= 0) & (LANES * turn + lanes < count)
        j = np.where(exists, LANES * turn + lanes, 0)
        exists &= segment.widths[j] > 0
        x = np.where(exists, x, 2)
        has_value = exists & (x < segment.widths[j]) & ~segment.holes[j, x]
        around, errors = segment.around(j, x)
        w, ww, n, nw, ne, b, *_ = around
        above, behind = segment.has_above[j], segment.has_behind[j]
        if model:
            recent = np.where(above & (x == 0), errors[0], recent)
            errors = np.where([above, above, behind], errors, recent)
            contexts = model.context(around, recent, errors)
        else:
            contexts = (w + 2 * n + 4 * ne + 8 * nw + 16 * np.where(behind, b, ww)).astype(int)
        real = np.dtype(F)
        code, *_ = spline.meaning_of(
            *spline.take_step(run, tables, contexts, real, has_value), real
        )
        if model:
            prediction = model.predict(around, segment.has_planes)
            index = model.index(code, prediction)
            error = np.where(has_value, abs(index - prediction), F(0.5) * recent)
            recent = (F(0.625) * recent + F(0.375) * error) + F(2**-20)
            segment.errors[j[exists], x[exists] + 2] = error[exists]
        else:
            index = code != 0
        segment.indices[j[exists], x[exists] + 2] = np.where(has_value, index, w)[exists]
    run.assert_ended()


def indices_of(stream, holes, is_bitmap):
    lengths, swapped = spline.arrange(holes.shape)
    given = list(lengths)
    given[3], given[swapped] = given[swapped], given[3]
    arranged = holes.reshape(given).swapaxes(3, swapped).reshape(-1, *lengths[2:])
    bits = spline.Bits(stream)
    model = None if is_bitmap else Model(bits)
    tables = spline.Tables([spline.read_table(bits, is_bitmap) for _ in range(bits.number(3))])

    lines, width, height = lines_of(*arranged.shape)
    has_planes, pitch = len(arranged) > 1, LANES * max(math.ceil(width / LANES), 2) + 1
    unit = height if has_planes else 1
    wanted = math.ceil(len(lines) * pitch / 2 ** (19 if is_bitmap else 17))
    each = math.ceil(len(lines) // unit / wanted) * unit
    runs = runs_of(stream[bits.padded_size() :], math.ceil(len(lines) / each))
    indices = np.zeros(arranged.shape, "i4")
    for number, run in enumerate(runs):
        own = lines[number * each :][:each]
        present = [(j, np.s_[z, y, x : x + n], n) for j, (z, y, x, n) in enumerate(own) if n]
        own_holes = np.zeros((len(own), pitch), bool)
        for j, place, n in present:
            own_holes[j, :n] = arranged[place]
        segment = Segment(own, height, has_planes, own_holes, model.middle if model else F(0))
        take_segment(run, tables, model, segment, width)
        for j, place, n in present:
            indices[place] = segment.indices[j, 2 : 2 + n]
    indices += model.first if model else 0
    return indices.reshape(lengths).swapaxes(3, swapped).reshape(holes.shape)


def bitmap(stream, shape):
    return indices_of(stream, np.zeros(shape, bool), is_bitmap=True).astype(bool)
