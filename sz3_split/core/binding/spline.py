"""The spline codec alone, without the stages around it, for its tests and benchmarks.

A field is float32 or float64, with one to four axes and positive strides. NaN marks a hole, whose
value does not matter, and all else is finite.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sz3_split.codec_table import NEWEST
from sz3_split.core.binding.caller import Caller, pack, word_of
from sz3_split.core.binding.device import HOST, Device


class Field(NamedTuple):
    values: Any
    is_whole: bool = False
    """The values are whole numbers of at most 2^21 in float32, or 2^49 in float64."""

    limits: tuple[float, float] | None = None
    """No value lies outside these. Without them, all that the type can hold may occur."""

    def words(self, device: Device) -> tuple[int, ...]:
        largest = float(np.finfo(self.values.dtype).max)
        limits = map(word_of, self.limits or (-largest, largest))
        return self.values.itemsize == 8, self.is_whole, *device.words(self.values), *limits


class Task(NamedTuple):
    field: Field
    bound: float
    has_holes: bool = False
    high_effort: bool = False


def encode(tasks: Sequence[Task], device: Device = HOST) -> list[Any]:
    words = [
        word
        for field, bound, has_holes, high_effort in tasks
        for word in (*field.words(device), word_of(bound), has_holes, high_effort)
    ]
    caller, sizes = Caller(device), np.empty(len(tasks), np.int64)
    caller.call("encode_spline", len(tasks), pack(words), sizes)
    ends = sizes.cumsum()
    return [caller.result[start:end] for start, end in zip(ends - sizes, ends, strict=True)]


def decode(
    tasks: Sequence[tuple[Field, Any]],
    device: Device = HOST,
    version: int = NEWEST["spline"].version,
) -> None:
    """Each task is a field to fill, and its stream."""
    words = [
        word
        for field, stream in tasks
        for word in (*field.words(device), device.address(stream), stream.size)
    ]
    Caller(device).call("decode_spline", len(tasks), pack(words), version)
