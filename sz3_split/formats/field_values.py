"""Tells masks, classes and grids from fields by their values, where a file declares nothing."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape, bits_of, is_integer, parts_of
from sz3_split.formats.inventory import WHOLE_NUMBERS
from sz3_split.formats.meaning import Meaning
from sz3_split.formats.source import Source, blocks_of
from sz3_split.plan import Box

# Past these, every value of the type is whole, which then says nothing.
_LARGEST_WHOLE = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}
# With a coarser step, every packed value is near a whole number, which says nothing either.
_COARSEST_STEP = 0.5
# A packer that truncates is off by a step, and a scale in single precision adds a little.
_ROUNDING_IN_STEPS = 1.1
_ODD_NUMBERS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_SMALLEST_MARKER, _MOST_MARKERS = 9, 4
_LONGEST_MESH_AXIS = 1 << 20
_PROBE_VALUES, _PIECE_VALUES = 1 << 12, 1 << 16

STATIC = "is the same at every step"

Lines = dict[int, Array]
"""For each axis along which alone an array may vary: its values, with NaN for those unseen."""


class Survey(NamedTuple):
    """Of consecutive values, less the missing ones. The default is that of none.

    What part of an array rules out stays ruled out. So a survey may stop early, and the verdict is
    the same however the array was cut.
    """

    may_be_whole: bool = True
    largest_whole: float = -1
    """In magnitude. It is negative if there is none."""
    markers: frozenset[float] = frozenset()
    """The few values that are not whole, such as an undeclared -99.9 or 1e20."""
    may_rise: bool = True
    may_fall: bool = True
    ends: tuple[float, float] | None = None
    """The first and the last value."""
    lines: Lines | None = None
    """Of a meshgrid. None until a value is seen."""

    @property
    def why_exact(self) -> str | None:
        """None for a field."""
        if self.may_be_whole:
            return WHOLE_NUMBERS if self.largest_whole >= 0 else "has no valid values"
        if self.may_rise or self.may_fall:
            return "has one axis, and is in order"
        return None if self.lines == {} else "varies along one axis at most, and is in order"

    def then(self, later: "Survey") -> "Survey":
        """Of these values, followed by those."""
        largest, markers = (
            max(self.largest_whole, later.largest_whole),
            self.markers | later.markers,
        )
        are_markers = len(markers) <= _MOST_MARKERS and all(
            one <= -_SMALLEST_MARKER or one >= max(_SMALLEST_MARKER, 2 * largest) for one in markers
        )
        may_be_whole = self.may_be_whole and later.may_be_whole and are_markers
        may_rise, may_fall = self.may_rise and later.may_rise, self.may_fall and later.may_fall
        ends = self.ends or later.ends
        if self.ends and later.ends:
            may_rise &= self.ends[1] <= later.ends[0]
            may_fall &= self.ends[1] >= later.ends[0]
            ends = self.ends[0], later.ends[1]
        lines = _joined(self.lines, later.lines)
        return Survey(may_be_whole, largest, markers, may_rise, may_fall, ends, lines)


def survey(source: Source, block: Box | None = None) -> Survey:
    """If the source holds only a `block` of the array that its layout describes, of that block."""
    meaning, shape = source.meaning, source.layout.shape
    long_axes = 0 if meaning.dtype.kind == "c" else sum(length > 1 for length in shape)
    unread = Survey(
        may_be_whole=_can_show_fractions(meaning),
        may_rise=long_axes == 1,
        may_fall=long_axes == 1,
        lines=None if long_axes > 1 else {},
    )
    block = Box.whole(shape) if block is None else block
    if not unread.why_exact or not block.size:
        return unread

    def continued(found: Survey, boxes: Iterator[Box]) -> Survey:
        for box in boxes:
            values = source.read(box).view(meaning.dtype)
            if found.lines != {}:
                start = tuple(a + b for a, b in zip(block.start, box.start, strict=True))
                found = found.then(Survey(lines=_lines_of(values, start, shape)))
            values = values.reshape(-1)
            for at in range(0, values.size, _PIECE_VALUES):
                piece = values[at : at + _PIECE_VALUES]
                with np.errstate(invalid="ignore"):
                    piece = piece[np.isfinite(piece) & ~np.isin(piece, meaning.fills)]
                found = found.then(_of_values(piece, meaning, found))
                if not found.why_exact:
                    return found
        return found

    # A few values from the middle show nearly every field for what it is.
    probed = continued(unread, iter([_middle(block.shape, source.chunk_shape)]))
    return (
        continued(unread, blocks_of(block.shape, source.chunk_shape))
        if probed.why_exact
        else probed
    )


def why_no_field(source: Source, time_axis: int | None) -> str | None:
    if time_axis is not None and _is_static(source, source.layout.shape, time_axis):
        return STATIC
    return survey(source).why_exact


def step_sums(source: Source, block: Box, axis: int) -> Array | None:
    """A block's part of a checksum of each step, or None if its own steps differ.

    The parts of all blocks add up to the same, however the array was cut. If the sums of unlike
    steps should ever agree, a field only stays exact.
    """
    shape, sums = source.layout.shape, np.zeros(source.layout.shape[axis], np.uint64)
    # A block that passes the array's end is refused later.
    if not block.size or block.overlap(Box.whole(shape)) != block:
        return sums
    if block.shape[axis] > 1 and not _is_static(source, block.shape, axis):
        return None
    for box in blocks_of((*block.shape[:axis], 1, *block.shape[axis + 1 :]), None):
        places = list(np.ogrid[Box(tuple(np.add(block.start, box.start)), box.shape).slices])
        places[axis] = np.zeros_like(places[axis])
        mixed = np.ravel_multi_index(places, shape).astype(np.uint64) * _ODD_NUMBERS[0]
        for part in parts_of(source.read(box)):
            mixed ^= bits_of(part)
            for factor in _ODD_NUMBERS[1:]:
                mixed = (mixed ^ mixed >> 31) * factor
        sums[block.slices[axis]] += mixed.sum()
    return sums


def _is_static(source: Source, shape: Shape, axis: int) -> bool:
    """Whether its values of this shape have several steps along the axis, all the same."""

    def at_step(step: int, box: Box) -> Box:
        start, lengths = list(box.start), list(box.shape)
        start[axis], lengths[axis] = step, 1
        return Box(tuple(start), tuple(lengths))

    def repeats_first_step(box: Box) -> bool:
        # Bits are compared, so that NaN equals NaN.
        values, first = (source.read(one)[..., None].view("u1") for one in (box, at_step(0, box)))
        return bool((values == first).all())

    if shape[axis] < 2:
        return False
    probe = at_step(shape[axis] - 1, _middle(shape, source.chunk_shape))
    boxes = blocks_of(shape, source.chunk_shape)
    return repeats_first_step(probe) and all(map(repeats_first_step, boxes))


def _middle(shape: Shape, chunk: Shape | None) -> Box:
    """A small box within one chunk."""
    start, lengths = [length // 2 for length in shape], list[int]()
    for at, length, step in reversed(list(zip(start, shape, chunk or shape, strict=True))):
        lengths.insert(0, min(length - at, step - at % step, _PROBE_VALUES // math.prod(lengths)))
    return Box(tuple(start), tuple(lengths))


def _can_show_fractions(meaning: Meaning) -> bool:
    if is_integer(meaning.dtype):
        return meaning.can_unpack and abs(meaning.scale) <= _COARSEST_STEP
    return meaning.can_unpack and meaning.dtype.name in _LARGEST_WHOLE


def _of_values(values: Array, meaning: Meaning, earlier: Survey) -> Survey:
    """It skips the tests that the `earlier` values have failed."""
    found = Survey()
    if values.size and earlier.may_be_whole:
        found = _of_whole_numbers(values, meaning)
    if values.size and (earlier.may_rise or earlier.may_fall):
        found = found._replace(
            may_rise=bool((values[1:] >= values[:-1]).all()),
            may_fall=bool((values[1:] <= values[:-1]).all()),
            ends=(values[0].item(), values[-1].item()),
        )
    return found


def _of_whole_numbers(values: Array, meaning: Meaning) -> Survey:
    """Packed values are judged in physical units."""
    step = abs(meaning.scale) if is_integer(meaning.dtype) else 0.0
    slack = min(_ROUNDING_IN_STEPS * step, _COARSEST_STEP / 2)
    with np.errstate(all="ignore"):
        numbers = meaning.unpack(values) if meaning.is_packed else values
        sizes = np.abs(np.rint(numbers))
        is_whole = np.abs(np.abs(numbers) - sizes) <= slack
    is_whole &= sizes <= _LARGEST_WHOLE.get(meaning.dtype.name, math.inf)
    others, markers = numbers[~is_whole], set[float]()
    while others.size and len(markers) <= _MOST_MARKERS:
        markers.add(float(others[0]))
        others = others[others != others[0]]
    return Survey(largest_whole=float(sizes[is_whole].max(initial=-1)), markers=frozenset(markers))


def _lines_of(values: Array, start: Shape, shape: Shape) -> Lines:
    """Of the values that lie at `start` in an array of this shape."""
    lines = {}
    for axis, length in enumerate(shape):
        line = values[tuple(slice(None if other == axis else 1) for other in range(len(shape)))]
        if 1 < length <= _LONGEST_MESH_AXIS and _is_ordered(line) and (values == line).all():
            lines[axis] = np.full(length, np.nan)
            lines[axis][start[axis] : start[axis] + line.size] = line.reshape(-1)
    return lines


def _joined(these: Lines | None, those: Lines | None) -> Lines | None:
    if these is None or those is None:
        return those if these is None else these
    lines = {}
    for axis in these.keys() & those.keys():
        line = np.fmin(these[axis], those[axis])
        agree = np.array_equal(line, np.fmax(these[axis], those[axis]), equal_nan=True)
        if agree and _is_ordered(line[~np.isnan(line)]):
            lines[axis] = line
    return lines


def _is_ordered(line: Array) -> bool:
    line = line.reshape(-1)
    with np.errstate(invalid="ignore"):
        return bool((line[1:] >= line[:-1]).all() or (line[1:] <= line[:-1]).all())
