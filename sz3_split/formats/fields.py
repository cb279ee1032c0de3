"""Tells a file's fields from its grids, weights, times, masks and classes, without reading values.

A wildcard takes only the fields. To keep too much exact costs only bytes, so doubt counts against.
Structure is asked first, since names follow no standard.
"""

import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sz3_split.arrays import DType, Shape, is_integer
from sz3_split.choices import TYPE_NAMES
from sz3_split.formats import meaning
from sz3_split.formats.inventory import COORDINATE, LOCATING, NO_NUMBERS, named_by
from sz3_split.formats.meaning import Meaning, text_of

_FEWEST_VALUES = 1024

# The attributes of CF, UGRID and NeXus that name what places or weighs a variable's values.
_NAMING_COORDINATES = (
    *(*LOCATING, "cell_measures", "formula_terms", "axes", "depends_on"),
    *(f"{part}_coordinates" for part in ("node", "edge", "face", "volume")),
)
# NeXus marks each coordinate of a signal with an attribute of its name and this ending.
_NEXUS_AXIS = "_indices"
_OF_COORDINATES = {"axis", "transformation_type"}
_OF_FLAGS = {"flag_values", "flag_masks", "flag_meanings"}
_OF_QUANTIZATION = re.compile(
    r"_?quantiz.*|least_significant_digit|number_of_significant_(digits|bits)", re.IGNORECASE
)
_TELLING = {*_NAMING_COORDINATES, *_OF_COORDINATES, *_OF_FLAGS, *meaning.PACKING}
_TELLING |= {"units", "Units", "standard_name"}

_TIME_UNITS = re.compile(r"\w+ +since ")
_PLACE_UNITS = re.compile(r"deg(rees?)?[_ ]?(north|east|N|E)$", re.IGNORECASE)
_AREA_UNITS = re.compile(r"([ck]?m|(centi|kilo)?met(er|re)s?|rad(ians?)?) ?(\^|\*\*)?2|steradians?")
_COORDINATE_STANDARD_NAMES = re.compile(
    r"(grid_)?(latitude|longitude)|time|projection_._coordinate"
)

# The rest are held against names in the form that `_words` gives.
_MESH_PART = r"(cell|edge|vertex|node|face|cent(er|re)|corner|grid|rho|psi)s?"
_TIME = r"(date)?time(stamp)?s?|xtime|(sec|second|seconds)_of_day|mjd"
# A name says what it is in its last word, as in scan_time, unless it goes on to say where or how.
_NOT_A_FIELD = re.compile(
    rf"""(.*_)?(
        ([ceglrtuvx]|geo)?(lat|lon)s? | [tuvx]long | (lat|long)itudes? | {_TIME}
        | [tuv]?area(s|cell[a-z])? | volcello | weights? | wgts? | gw
        | (land|sea|[tuvf])?masks? | lsm
    )(_({_MESH_PART}|[cmtuvw]|b(ou)?nds|vertices|triangle|offset|counter|deg|rad|[0-9]d?|on_.*))*
    | ({_MESH_PART}_)+(spacing|distance|length|width|volume|angle)s?
    | ([xyz]|d[a-z]|angle)_{_MESH_PART} | (.*_)?{_MESH_PART}_[xyz] | [xyz]_[uvw] | d[xyz][tuvw]?
    """,
    re.VERBOSE,
)
_TIME_AXIS = re.compile(rf"t|(.*_)?({_TIME})(_.*)?")


class Declared(NamedTuple):
    """What a file says of one variable."""

    names: Sequence[str]
    dtype: DType | None
    """None if NumPy cannot express it."""
    shape: Shape
    attributes: Mapping[str, Any] = {}
    dimensions: Sequence[str] = ()
    """The names of those axes that have one."""
    is_unlimited: bool = False
    """It has an axis along which it can grow."""
    is_scale: bool = False
    """It is the coordinate variable of a dimension."""


def is_telling(attribute: str) -> bool:
    """Whether `why_exact` looks at an attribute of this name."""
    is_listed = attribute in _TELLING or attribute.endswith(_NEXUS_AXIS)
    return is_listed or bool(_OF_QUANTIZATION.fullmatch(attribute))


def why_exact(
    variables: Sequence[Declared], other_attributes: Iterable[Mapping[str, Any]] = ()
) -> list[str | None]:
    """For each variable of a file, why it is no field. None if it may be one.

    `other_attributes` are those of the file and its groups.
    """
    every = (*other_attributes, *(one.attributes for one in variables))
    coordinates = {name for attributes in every for name in _coordinates_named_by(attributes)}
    reasons = [_by_declaration(one, coordinates) for one in variables]
    by_names = list(map(_by_name, variables))
    data = [
        one
        for one, reason, by_name in zip(variables, reasons, by_names, strict=True)
        if reason not in (NO_NUMBERS, COORDINATE) and not by_name
    ]
    by_time = _by_time_axis(variables, data)
    return [
        next(filter(None, found), None) for found in zip(reasons, by_time, by_names, strict=True)
    ]


def _coordinates_named_by(attributes: Mapping[str, Any]) -> Iterator[str]:
    yield from (key.removesuffix(_NEXUS_AXIS) for key in attributes if key.endswith(_NEXUS_AXIS))
    for word in named_by(attributes, _NAMING_COORDINATES):
        yield posixpath.basename(word)
        # Older NeXus files list their axes as "x:y" or "[x,y]".
        yield from re.split(r"[:,\[\]]", word)


def _by_declaration(variable: Declared, coordinates: set[str]) -> str | None:
    dtype, attributes = variable.dtype, variable.attributes
    if dtype is None or dtype.name not in TYPE_NAMES:
        return NO_NUMBERS
    if (
        variable.is_scale
        or coordinates.intersection(map(posixpath.basename, variable.names))
        or _OF_COORDINATES.intersection(attributes)
        or _TIME_UNITS.match(_units(variable))
        or _PLACE_UNITS.match(_units(variable))
        or _COORDINATE_STANDARD_NAMES.fullmatch(text_of(attributes.get("standard_name")))
    ):
        return COORDINATE
    if _OF_FLAGS.intersection(attributes):
        return "holds flags"
    if is_integer(dtype) and not Meaning.of(dtype.newbyteorder("="), attributes).is_packed:
        return "holds integers"
    if any(map(_OF_QUANTIZATION.fullmatch, attributes)):
        return "states the precision to which it was quantized"
    if math.prod(variable.shape) < _FEWEST_VALUES:
        return f"has under {_FEWEST_VALUES} values"
    return None


def _by_time_axis(variables: Sequence[Declared], data: Sequence[Declared]) -> Iterator[str | None]:
    """What stays the same while the `data` change is a grid, a depth or a mask."""
    times = {
        posixpath.basename(one.names[0])
        for one in variables
        if _TIME_UNITS.match(_units(one)) or text_of(one.attributes.get("axis")) == "T"
    }

    def has_time(one: Declared) -> bool:
        return one.is_unlimited or any(
            name in times or _TIME_AXIS.fullmatch(_words(name)) for name in one.dimensions
        )

    # A short series, such as the dates of a few records, says nothing of the large arrays.
    changing = [
        one.shape
        for one in data
        if has_time(one) and (len(one.shape) > 1 or math.prod(one.shape) >= _FEWEST_VALUES)
    ]
    # Axes without names can be told only by their lengths.
    slices = {shape[axis:] for shape in changing for axis in range(1, len(shape))}
    for one in variables:
        is_beside = bool(changing) if one.dimensions else one.shape in slices
        yield "lacks the time axis of the others" if is_beside and not has_time(one) else None


def _by_name(variable: Declared) -> str | None:
    if _AREA_UNITS.fullmatch(_units(variable)):
        return "has the units of an area"
    if any(_NOT_A_FIELD.fullmatch(_words(posixpath.basename(name))) for name in variable.names):
        return "is named like part of a grid, a time, a weight or a mask"
    return None


def _units(variable: Declared) -> str:
    return text_of(variable.attributes.get("units", variable.attributes.get("Units"))).strip()


def _words(name: str) -> str:
    """In lower case and joined by underscores: lat_cell for latCell, and lat_2d for LAT2D."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[0-9])", "_", name)
    return "_".join(re.findall(r"[^\W_]+", parted.lower()))
