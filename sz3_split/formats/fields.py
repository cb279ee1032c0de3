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
from sz3_split.formats.inventory import (
    COORDINATE,
    INTEGERS,
    LOCATING,
    NO_NUMBERS,
    QUANTIZED,
    named_by,
)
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
_TELLING |= {"units", "Units", "standard_name", "stagger"}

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
    | coord(inate)?s? | mapfac_.* | (sin|cos)alpha | landfrac
    | e_[123][tuvfw](_0)? | (glam|gphi)[tuvf]
    """,
    re.VERBOSE,
)
_TIME_AXIS = re.compile(rf"t|(.*_)?({_TIME})(_.*)?")
# Some models give parts of their grids names that a field could have too. Each pattern on the left
# takes those on its right along, in a file where it matches two names.
_WRF_GRID = "F|E|HGT(_M)?|MF_VX_INV"
_MODEL_GRIDS = {
    "XLAT.*|XLONG.*|MAPFAC_.*|(SIN|COS)ALPHA": _WRF_GRID,
    "e[123][tuvfw](_0)?|(glam|gphi)[tuvf]": "ff(_[tf])?|gdep[tw](_0)?|bathy_metry",  # NEMO
    "[XY][CG]|rA[swz]?": "d[xy][CFGUV]|hFac[CSW]|Angle(CS|SN)|fCoriG?|Depth|R_low",  # MITgcm
    "p[mn]|(lon|lat|[xy])_rho": "dndx|dmde|f|h(raw)?|angle",  # ROMS
}
_GRID_GROUPS = {"grid", "mesh"}


class Declared(NamedTuple):
    """What a file says of one variable."""

    names: Sequence[str]
    dtype: DType | None
    """None if NumPy cannot express it."""
    shape: Shape
    attributes: Mapping[str, Any] = {}
    dimensions: Sequence[str] = ()
    """The names of its axes, with an empty one for an axis that has none."""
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
    grid = _model_grid(variables)
    reasons, data = [], []
    for one in variables:
        reason, by_name = _by_declaration(one, coordinates), _by_name(one, grid)
        if reason not in (NO_NUMBERS, COORDINATE):
            reason = by_name or reason
            # A small variable, such as the dates of a few records, says nothing of the large ones.
            # One that has no records yet counts as having one.
            if not by_name and math.prod(filter(None, one.shape)) >= _FEWEST_VALUES:
                data.append(one)
        reasons.append(reason)
    by_time, by_group = _by_time_axis(variables, data), _by_group(variables, data)
    return [
        next(filter(None, found), None) for found in zip(reasons, by_time, by_group, strict=True)
    ]


def time_axes(variables: Sequence[Declared]) -> list[int | None]:
    """For each variable of a file, the axis that counts its steps, if any does."""
    times = {
        posixpath.basename(one.names[0])
        for one in variables
        if _TIME_UNITS.match(_units(one)) or text_of(one.attributes.get("axis")) == "T"
    }

    def axis_of(one: Declared) -> int | None:
        for axis, name in enumerate(one.dimensions):
            if name in times or _TIME_AXIS.fullmatch(_words(name)):
                return axis
        return 0 if one.is_unlimited else None

    return list(map(axis_of, variables))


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
        return INTEGERS
    if any(map(_OF_QUANTIZATION.fullmatch, attributes)):
        return QUANTIZED
    if math.prod(variable.shape) < _FEWEST_VALUES:
        return f"has under {_FEWEST_VALUES} values"
    return None


def _by_time_axis(variables: Sequence[Declared], data: Sequence[Declared]) -> Iterator[str | None]:
    """What stays the same while the `data` change is a grid, a depth or a mask."""
    axes = zip(variables, time_axes(variables), strict=True)
    timed = {one.names[0] for one, axis in axes if axis is not None}
    changing = [one.shape for one in data if one.names[0] in timed]
    # Axes without names can be told only by their lengths.
    slices = {shape[axis:] for shape in changing for axis in range(1, len(shape))}
    for one in variables:
        is_beside = bool(changing) if any(one.dimensions) else one.shape in slices
        is_static = is_beside and one.names[0] not in timed
        yield "lacks the time axis of the others" if is_static else None


def _by_group(variables: Sequence[Declared], data: Sequence[Declared]) -> Iterator[str | None]:
    """Where all the `data` lie in a group named Grid, as in GPM's products, they are its fields."""

    def is_inside(one: Declared) -> bool:
        return not _GRID_GROUPS.isdisjoint(one.names[0].lower().split("/")[:-1])

    has_data_outside = not all(map(is_inside, data))
    for one in variables:
        is_axis = posixpath.basename(one.names[0]).lower() in ("x", "y", "z")
        is_grid = is_inside(one) and (has_data_outside or is_axis)
        yield "lies in the group of a grid or mesh" if is_grid else None


def _model_grid(variables: Sequence[Declared]) -> set[str]:
    """The names that belong to the grid of the model that wrote the file."""
    names = {posixpath.basename(one.names[0]) for one in variables}
    patterns = [
        f"{marks}|{others}"
        for marks, others in _MODEL_GRIDS.items()
        if len(list(filter(re.compile(marks).fullmatch, names))) > 1
    ]
    # WRF gives this to each variable, so it also marks an extract.
    if any("stagger" in one.attributes for one in variables):
        patterns.append(_WRF_GRID)
    return {name for name in names if any(re.fullmatch(one, name) for one in patterns)}


def _by_name(variable: Declared, grid: set[str]) -> str | None:
    if _AREA_UNITS.fullmatch(_units(variable)):
        return "has the units of an area"
    names = map(posixpath.basename, variable.names)
    if any(name in grid or _NOT_A_FIELD.fullmatch(_words(name)) for name in names):
        return "is named like part of a grid, a time, a weight or a mask"
    return None


def _units(variable: Declared) -> str:
    return text_of(variable.attributes.get("units", variable.attributes.get("Units"))).strip()


def _words(name: str) -> str:
    """In lower case and joined by underscores: lat_cell for latCell, and lat_2d for LAT2D."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=[0-9])", "_", name)
    return "_".join(re.findall(r"[^\W_]+", parted.lower()))
