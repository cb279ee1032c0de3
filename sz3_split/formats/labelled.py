"""Arrays with names for their axes, and attributes. Text, flags and times are stored as numbers,
under the conventions by which xarray gives them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, DType
from sz3_split.errors import UsageError
from sz3_split.formats.attributes import as_shown, describe_all
from sz3_split.formats.source import Source
from sz3_split.settings import Description, Layout

_TIME_UNITS = {
    "D": "days",
    "h": "hours",
    "m": "minutes",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}

Groups = dict[str, dict[str, Any]]
"""The described attributes of each group, by its path."""


class Labelled(NamedTuple):
    values: Any
    description: Description


@dataclass
class Remainder:
    """What a whole file holds beside the arrays of its container."""

    variables: list[Source] = field(default_factory=list)
    groups: Groups = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """The variables that are neither numbers nor text."""


def of_groups(groups: Groups) -> Description:
    """For the first array of a container."""
    root, others = groups.get("/"), {path: own for path, own in groups.items() if path != "/"}
    description = Description(file_attributes=root) if root else Description()
    return description | (Description(groups=others) if others else Description())


def axis_names(layouts: Sequence[Layout]) -> list[list[str]]:
    """For readers that need a name for every axis, and one length for each name."""
    lengths: dict[tuple[str, str], int] = {}
    found = []
    for layout in layouts:
        group, shape, names = layout.name.rpartition("/")[0], layout.array_shape, []
        for axis, given in enumerate(layout.dataset.get("dimensions", [""] * len(shape))):
            name = as_shown(given) or f"dim_{axis}"
            is_free = lengths.setdefault((group if given else "", name), shape[axis]) == shape[axis]
            names.append(name if is_free else f"{name}_{shape[axis]}")
        found.append(names)
    return found


class _AsIntegers:
    """The bits of flags or times, a slice at a time."""

    def __init__(self, array: Any) -> None:
        self.base, self.shape = array, array.shape
        self.dtype = np.dtype(f"i{array.dtype.itemsize}")

    def __getitem__(self, key: Any) -> Array:
        return np.asarray(self.base[key], self.base.dtype.newbyteorder("=")).view(self.dtype)


def as_numbers(values: Any, dimensions: Sequence[str], attributes: Mapping[str, Any]) -> Labelled:
    """Text is read whole, since its longest string gives the length of a further axis."""
    dtype, description, more = values.dtype, Description(), {}
    if not isinstance(dtype, np.dtype):
        raise UsageError(f"it holds {dtype}, which is no type of NumPy; convert it with astype")
    if dtype.kind == "b":
        values, more = _AsIntegers(values), {"dtype": "bool"}
    elif dtype.kind in "mM":
        values, more = _AsIntegers(values), _time_attributes(dtype)
    elif dtype.kind in "OSTU":
        values, more = _as_characters(np.asarray(values[...]))
        dimensions, description["chars"] = [*dimensions, f"string{values.shape[-1]}"], True
    description["dimensions"] = list(dimensions)
    description["attributes"] = describe_all({**attributes, **more})
    return Labelled(values, description)


def _time_attributes(dtype: DType) -> dict[str, str]:
    unit, count = np.datetime_data(dtype)
    if count != 1 or unit not in _TIME_UNITS:
        raise UsageError(f"it holds {dtype}; convert it to days, or to a shorter unit")
    if dtype.kind == "m":
        return {"units": _TIME_UNITS[unit], "dtype": dtype.name}
    return {"units": f"{_TIME_UNITS[unit]} since 1970-01-01", "calendar": "proleptic_gregorian"}


def _as_characters(texts: Array) -> tuple[Array, dict[str, str]]:
    items, attributes = texts.reshape(-1).tolist(), {}
    if texts.dtype.kind != "S" and all(isinstance(item, str) for item in items):
        items = [item.encode(errors="surrogateescape") for item in items]
        attributes["_Encoding"] = "utf-8"
    elif not all(isinstance(item, bytes) for item in items):
        raise UsageError("it holds objects that are not all text; convert it with astype")
    padded = np.array(items, "S")
    return padded.view(np.uint8).reshape(*texts.shape, padded.itemsize), attributes
