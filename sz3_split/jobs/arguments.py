"""Checks single arguments of the public functions, and gives each its one form."""

import numbers
import os
import re
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from sz3_split import choices
from sz3_split.arrays import dtype_named
from sz3_split.errors import UsageError
from sz3_split.formats.detection import Hints
from sz3_split.plan import Box, Region
from sz3_split.settings import MOST_AXES, Layout
from sz3_split.storage.remote import is_file_object

_SIZE = re.compile(r"(\d+\.?\d*(?:e\+?\d+)?|\.\d+) *(?:([kmgtp])(i?))?b?", re.IGNORECASE)


def shown(value: object) -> str:
    """A wrong argument, short enough for a message."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length()} bits"
    return reprlib.repr(value)


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


def path_of(name: str, value: Any) -> str:
    if not is_path(value) or not (path := os.fsdecode(value)) or "\0" in path:
        raise UsageError(f"{name} is {value!r:.60}, which is not a path")
    return os.path.expanduser(path)


def container_of(name: str, value: Any) -> Any:
    """A path or a URL as text, or a file object."""
    return value if is_file_object(value) else path_of(name, value)


def check_choice(option: str, value: object, allowed: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise UsageError(f"{option} is {value!r}; choose from {', '.join(allowed)}")


def whole_number(option: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{option} is {shown(value)}; it must be a whole number, {least} or more")
    return int(value)


def check_dataset(dataset: object) -> None:
    if not isinstance(dataset, str | None):
        raise UsageError(f"--dataset is {shown(dataset)}; give its path in the file, as text")


def listed_numbers(given: Any) -> tuple[int | float, ...]:
    """From None, a number or several."""
    # As objects, so that a large integer beside a float stays exact.
    values = np.array([] if given is None else given, object).reshape(-1)
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


def byte_count(given: Any) -> Any:
    """From text such as 50GB or 1.5 GiB. Anything else stays as it is."""
    if not isinstance(given, str):
        return given
    if not (match := _SIZE.fullmatch(given.strip())):
        raise UsageError(
            f"--size is {shown(given)}; give bytes, or a number and a unit, as in 50GB or 1.5GiB"
        )
    number, prefix, is_binary = match.groups("")
    return float(number) * (1024 if is_binary else 1000) ** " kmgtp".index(prefix.lower() or " ")


def make_hints(
    shape: Iterable[int] | int | None,
    dtype: Any,
    byte_order: str | None = None,
    header_size: int = 0,
    dataset: str | None = None,
) -> Hints:
    if shape is not None:
        shape = shape if isinstance(shape, Iterable) else [shape]
        shape = tuple(whole_number("a dimension in -d", length, 1) for length in shape)
        if not 1 <= len(shape) <= MOST_AXES:
            raise UsageError(f"-d has {len(shape)} dimensions; give 1 to {MOST_AXES}")
    check_dataset(dataset)
    if byte_order is not None:
        check_choice("--byte-order", byte_order, choices.BYTE_ORDERS)
    if dtype is not None:
        says_little = isinstance(dtype, str) and dtype.startswith("<")
        try:
            dtype = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)
        except (TypeError, ValueError, SyntaxError):
            check_choice("--data_type", dtype, choices.TYPE_NAMES)
        check_choice("--data_type", dtype.name, choices.TYPE_NAMES)
        if says_little or dtype.byteorder == ">":
            implied = "little" if says_little else "big"
            if byte_order not in (None, implied):
                raise UsageError(f"--data_type {dtype.str} contradicts --byte-order {byte_order}")
            byte_order = implied
        dtype = dtype_named(dtype.name)
    return Hints(shape, dtype, byte_order, whole_number("--header_size", header_size, 0), dataset)


def region_of(region: Sequence[slice] | None, layout: Layout) -> Region:
    shape = layout.array_shape
    if region is None:
        return Region.of(Box.whole(layout.shape))
    region = region if isinstance(region, Sequence) else [region]
    if len(region) != len(shape):
        raise UsageError(f"--region needs a range for each of {len(shape)} axes, not {len(region)}")
    start, lengths, steps = [], [], []
    for part, length in zip(region, shape, strict=True):
        if not isinstance(part, slice):
            raise UsageError(f"--region holds {part!r}; give a range for each axis")
        if not all(isinstance(end, SupportsIndex | None) for end in (part.start, part.stop)):
            raise UsageError(f"--region holds {part!r}; its ends must be whole numbers")
        low, high, _ = slice(part.start, part.stop).indices(length)
        if low >= high or any(end and abs(end) > length for end in (part.start, part.stop)):
            ends = ":".join("" if end is None else str(end) for end in (part.start, part.stop))
            raise UsageError(f"the range {ends} of --region is empty, or outside 0:{length}")
        start.append(low)
        lengths.append(high - low)
        step = 1 if part.step is None else whole_number("a step in --region", part.step, 1)
        steps.append(min(step, high - low))
    chosen = Region(Box(tuple(start), tuple(lengths)), tuple(steps))
    return chosen.transposed() if layout.transposed else chosen
