"""The spline codec alone, without the stages around it, for its tests and benchmarks.

A field is float32 or float64, with one to four axes and positive strides. NaN marks a hole, whose
value does not matter, and all else is finite.
"""

from typing import Any, NamedTuple

import numpy as np

from sz3_split.choices import TYPE_CODES
from sz3_split.codec_table import NEWEST
from sz3_split.core.binding.caller import Caller
from sz3_split.core.binding.device import HOST
from sz3_split.core.binding.library import address_of

from support.core import SplineItem, inner


class Field(NamedTuple):
    values: Any
    is_whole: bool = False
    """The values are whole numbers of at most 2^21 in float32, or 2^49 in float64."""
    limits: tuple[float, float] | None = None
    """No value lies outside these. Without them, all that the type can hold may occur."""

    def item(self, device, **more):
        largest = float(np.finfo(self.values.dtype).max)
        values = device.reference(self.values, TYPE_CODES[self.values.dtype.name])
        return SplineItem(values, *(self.limits or (-largest, largest)), self.is_whole, **more)


class Task(NamedTuple):
    field: Field
    bound: float
    has_holes: bool = False
    high_effort: bool = False


def encode(tasks, device=HOST):
    items = (SplineItem * len(tasks))()
    for i, (field, bound, has_holes, high_effort) in enumerate(tasks):
        items[i] = field.item(device, bound=bound, has_holes=has_holes, high_effort=high_effort)
    caller, sizes = Caller(device), np.empty(len(tasks), np.int64)
    caller.call(inner("szs_encode_spline"), len(tasks), items, address_of(sizes))
    ends = sizes.cumsum()
    return [caller.results[0][start:end] for start, end in zip(ends - sizes, ends, strict=True)]


def decode(tasks, device=HOST, version=NEWEST["spline"].version):
    """Each task is a field to fill, and its stream."""
    items = (SplineItem * len(tasks))()
    for i, (field, stream) in enumerate(tasks):
        items[i] = field.item(device, stream=(device.address(stream), stream.size))
    Caller(device).call(inner("szs_decode_spline"), len(tasks), items, version)
