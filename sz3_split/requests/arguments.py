"""Checks single arguments of the public functions, and gives each its one form."""

import math
import numbers
import os
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from sz3_split.arrays import dtype_named
from sz3_split.choices import TYPE_NAMES
from sz3_split.errors import UsageError
from sz3_split.formats.detection import Hints
from sz3_split.options import (
    BY_NAME,
    BYTE_ORDER,
    DATASET,
    DTYPE,
    HEADER_SIZE,
    REGION,
    SHAPE,
    SIZE,
    Kind,
    Option,
)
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


def path_of(name: object, value: Any) -> str:
    if not is_path(value) or not (path := os.fsdecode(value)) or "\0" in path:
        raise UsageError(f"{name} is {value!r:.60}, which is not a path")
    return os.path.expanduser(path)


def container_of(name: str, value: Any) -> Any:
    """A path or a URL as text, or a file object."""
    return value if is_file_object(value) else path_of(name, value)


def _check_choice(option: Option, value: object, allowed: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise UsageError(f"{option} is {value!r}; choose from {', '.join(allowed)}")


def whole_number(option: object, value: object, least: int) -> int:
    if not (type(value) is int or isinstance(value, numbers.Integral)) or int(value) < least:
        raise UsageError(f"{option} is {shown(value)}; it must be a whole number, {least} or more")
    return int(value)


def is_finite(value: object) -> bool:
    try:
        return isinstance(value, numbers.Real) and math.isfinite(value)
    except OverflowError:
        return False


def checked(option: Option, value: Any) -> Any:
    """The value in its one form. None stays, if that is the option's default."""
    if option.kind is Kind.NUMBERS:
        return listed_numbers(value)
    if value is option.default:
        return value
    match option.kind:
        case Kind.FLAG if value not in (None, False, True):
            raise UsageError(f"{option.name} is {shown(value)}; give True or False")
        case Kind.FLAG:
            return bool(value)
        case Kind.CHOICE:
            _check_choice(option, value, option.choices)
        case Kind.COUNT:
            return whole_number(option, value, option.least)
        case Kind.TEXT if not isinstance(value, str):
            raise UsageError(f"{option} is {shown(value)}; give it as text")
        case Kind.SHAPE:
            return _shape(option, value)
        case Kind.SIZE:
            return _byte_count(value)
    return value


def checked_together(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Options by their names, of which each must go with the others."""
    found = {name: checked(BY_NAME[name], value) for name, value in keywords.items()}
    for name, value in found.items():
        option = BY_NAME[name]
        # A bound of 0 asks for no loss, which every codec can give.
        if not option.goes_with or not value or value == option.default:
            continue
        for other, allowed in option.goes_with.items():
            if (chosen := found.get(other.name, other.default)) in (*allowed, None):
                continue
            needs = [other(one) for one in allowed if one is not None]
            advice = f"it needs {' or '.join(needs)}" if 0 < len(needs) < 3 else "leave one out"
            raise UsageError(f"{option(value)} does not go with {other(chosen)}; {advice}")
    return found


def _shape(option: Option, given: Any) -> tuple[int, ...]:
    lengths = given if isinstance(given, Iterable) else [given]
    shape = tuple(whole_number(f"a length in {option}", length, 1) for length in lengths)
    if not 1 <= len(shape) <= MOST_AXES:
        raise UsageError(f"{option} has {len(shape)} dimensions; give 1 to {MOST_AXES}")
    return shape


def listed_numbers(given: Any) -> tuple[int | float, ...]:
    """From None, a number or several."""
    if given is None:
        return ()
    # As objects, so that a large integer beside a float stays exact.
    values = np.array(given, object).reshape(-1)
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


def _byte_count(given: Any) -> Any:
    """From text such as 50GB or 1.5 GiB. Anything else stays as it is."""
    if not isinstance(given, str):
        return given
    if not (match := _SIZE.fullmatch(given.strip())):
        raise UsageError(
            f"{SIZE} is {shown(given)}; give bytes, or a number and a unit, as in 50GB or 1.5GiB"
        )
    number, prefix, is_binary = match.groups("")
    return float(number) * (1024 if is_binary else 1000) ** " kmgtp".index(prefix.lower() or " ")


def make_hints(
    shape: Any = None,
    dtype: Any = None,
    byte_order: str | None = None,
    header_size: int = 0,
    dataset: str | None = None,
) -> Hints:
    shape, byte_order = checked(SHAPE, shape), checked(BYTE_ORDER, byte_order)
    if dtype is not None:
        says_little = isinstance(dtype, str) and dtype.startswith("<")
        try:
            dtype = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)
        except (TypeError, ValueError, SyntaxError):
            _check_choice(DTYPE, dtype, TYPE_NAMES)
        _check_choice(DTYPE, dtype.name, TYPE_NAMES)
        if says_little or dtype.byteorder == ">":
            implied = "little" if says_little else "big"
            if byte_order not in (None, implied):
                raise UsageError(f"{DTYPE(dtype.str)} contradicts {BYTE_ORDER(byte_order)}")
            byte_order = implied
        dtype = dtype_named(dtype.name)
    return Hints(
        shape, dtype, byte_order, checked(HEADER_SIZE, header_size), checked(DATASET, dataset)
    )


def region_of(region: Sequence[slice] | None, layout: Layout) -> Region:
    shape = layout.array_shape
    if region is None:
        return Region.of(Box.whole(layout.shape))
    region = region if isinstance(region, Sequence) else [region]
    if len(region) != len(shape):
        raise UsageError(f"{REGION} needs a range for each of {len(shape)} axes, not {len(region)}")
    start, lengths, steps = [], [], []
    for part, length in zip(region, shape, strict=True):
        if not isinstance(part, slice):
            raise UsageError(f"{REGION} holds {part!r}; give a range for each axis")
        if not all(isinstance(end, SupportsIndex | None) for end in (part.start, part.stop)):
            raise UsageError(f"{REGION} holds {part!r}; its ends must be whole numbers")
        low, high, _ = slice(part.start, part.stop).indices(length)
        if low >= high or any(end and abs(end) > length for end in (part.start, part.stop)):
            ends = ":".join("" if end is None else str(end) for end in (part.start, part.stop))
            raise UsageError(f"the range {ends} of {REGION} is empty, or outside 0:{length}")
        start.append(low)
        lengths.append(high - low)
        step = 1 if part.step is None else whole_number(f"a step in {REGION}", part.step, 1)
        steps.append(min(step, high - low))
    chosen = Region(Box(tuple(start), tuple(lengths)), tuple(steps))
    return chosen.transposed() if layout.transposed else chosen
