"""Tells masks, classes and axes from fields by their values, where a file does not declare them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape
from sz3_split.formats.source import Source
from sz3_split.plan import Box, default_depth, plan_blocks, plan_layers

# Past these, every value of the type is whole, which then says nothing.
_LARGEST_WHOLE = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24, "float64": 2**53}
_SMALLEST_MARKER = 99
_PROBE_VALUES, _PIECE_VALUES = 1 << 12, 1 << 16


class Survey(NamedTuple):
    """Of consecutive values, less the missing ones. The default is that of none.

    What part of an array rules out stays ruled out. So a survey may stop early, and the verdict is
    the same however the array was cut.
    """

    may_be_whole: bool = True
    largest_whole: float = -1
    """In magnitude. It is negative if there is none."""
    marker: float | None = None
    """The one value that is not whole, such as an undeclared -9999.9 or 1e20."""
    may_rise: bool = True
    may_fall: bool = True
    ends: tuple[float, float] | None = None
    """The first and the last value."""

    @property
    def why_exact(self) -> str | None:
        """None for a field."""
        if self.may_be_whole:
            return "holds only whole numbers" if self.largest_whole >= 0 else "has no valid values"
        return "has one axis, and is in order" if self.may_rise or self.may_fall else None

    def then(self, later: "Survey") -> "Survey":
        """Of these values, followed by those."""
        largest = max(self.largest_whole, later.largest_whole)
        markers = {self.marker, later.marker} - {None}
        marker = markers.pop() if markers else None
        is_far = marker is None or abs(marker) >= max(_SMALLEST_MARKER, 2 * largest)
        may_be_whole = self.may_be_whole and later.may_be_whole and is_far and not markers
        may_rise, may_fall = self.may_rise and later.may_rise, self.may_fall and later.may_fall
        ends = self.ends or later.ends
        if self.ends and later.ends:
            may_rise &= self.ends[1] <= later.ends[0]
            may_fall &= self.ends[1] >= later.ends[0]
            ends = self.ends[0], later.ends[1]
        return Survey(may_be_whole, largest, marker, may_rise, may_fall, ends)


def survey(source: Source, block: Shape | None = None) -> Survey:
    """If the source holds only a `block` of the array that its layout describes, of that block."""
    meaning, shape = source.meaning, source.layout.shape
    is_line = sum(length > 1 for length in shape) == 1 and meaning.dtype.kind != "c"
    is_float = meaning.dtype.name in _LARGEST_WHOLE and not meaning.is_packed
    unread = Survey(may_be_whole=is_float, may_rise=is_line, may_fall=is_line)
    shape = shape if block is None else block
    if not unread.why_exact or 0 in shape:
        return unread

    def continued(found: Survey, boxes: Iterator[Box]) -> Survey:
        for box in boxes:
            values = source.read(box).reshape(-1).view(meaning.dtype)
            for at in range(0, values.size, _PIECE_VALUES):
                piece = values[at : at + _PIECE_VALUES]
                with np.errstate(invalid="ignore"):
                    piece = piece[np.isfinite(piece) & ~np.isin(piece, meaning.fills)]
                found = found.then(_of_values(piece, found))
                if not found.why_exact:
                    return found
        return found

    # A few values from the middle show nearly every field for what it is.
    probed = continued(unread, iter([_middle(shape, source.chunk_shape or shape)]))
    if not probed.why_exact:
        return probed
    if source.chunk_shape:
        blocks = plan_blocks(shape, source.chunk_shape)
    else:
        blocks = plan_layers(shape, default_depth(shape), 8)
    return continued(unread, map(blocks.box, blocks.tiles))


def _middle(shape: Shape, chunk: Shape) -> Box:
    """A small box within one chunk."""
    start, lengths = [length // 2 for length in shape], list[int]()
    for at, length, step in reversed(list(zip(start, shape, chunk, strict=True))):
        lengths.insert(0, min(length - at, step - at % step, _PROBE_VALUES // math.prod(lengths)))
    return Box(tuple(start), tuple(lengths))


def _of_values(values: Array, earlier: Survey) -> Survey:
    """It skips the tests that the `earlier` values have failed."""
    found = Survey()
    if values.size and earlier.may_be_whole:
        sizes = np.abs(values)
        is_whole = (sizes == np.floor(sizes)) & (sizes <= _LARGEST_WHOLE[values.dtype.name])
        others = values[~is_whole]
        found = Survey(
            may_be_whole=bool((others == others[:1]).all()),
            largest_whole=float(sizes[is_whole].max(initial=-1)),
            marker=float(others[0]) if others.size else None,
        )
    if values.size and (earlier.may_rise or earlier.may_fall):
        found = found._replace(
            may_rise=bool((values[1:] >= values[:-1]).all()),
            may_fall=bool((values[1:] <= values[:-1]).all()),
            ends=(values[0].item(), values[-1].item()),
        )
    return found
