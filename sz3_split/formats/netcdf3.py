"""NetCDF-3: the classic, 64-bit offset and 64-bit data formats. Their values lie uncompressed."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sz3_split.arrays import DType, Shape
from sz3_split.errors import StorageError
from sz3_split.formats import fields, inventory
from sz3_split.formats.attributes import describe, describe_all, meaning_of
from sz3_split.formats.inventory import Cutout, Inventory, UnsuitableError, Variable
from sz3_split.formats.labelled import Remainder
from sz3_split.formats.meaning import NETCDF_DEFAULT_FILLS, is_usable_fill
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source, layout_of
from sz3_split.settings import Description, Layout
from sz3_split.storage.files import InputFile, Readable
from sz3_split.storage.places import Place
from sz3_split.storage.runs import Runs

MAGICS = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_TYPES = dict(
    enumerate(("i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"), 1)
)
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12

_Item = TypeVar("_Item")


class Declaration(NamedTuple):
    dimensions: list[str]
    shape: Shape
    dtype: DType
    attributes: dict[str, Any]
    place: Place

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Schema(NamedTuple):
    """All that a file's header says."""

    variables: dict[str, Declaration]
    attributes: dict[str, Any]
    unlimited: list[str]
    dimensions: dict[str, int]


class _Parser:
    def __init__(self, file: Readable) -> None:
        self._file, self._position, self._start = file, 0, b""
        version = MAGICS.index(self._take(4))
        self._offset_width, self._count_width = (4, 8, 8)[version], (4, 4, 8)[version]

    def _take(self, size: int) -> bytes:
        """And skips the padding to a multiple of four."""
        if size > self._file.size - self._position:
            raise ValueError("its header is cut short")
        if (end := self._position + size) > len(self._start):
            self._start = self._file.read(0, max(2 * end, 1 << 16)).tobytes()
        data = self._start[self._position : end]
        self._position += size + -size % 4
        return data

    def _number(self, width: int = 0) -> int:
        return int.from_bytes(self._take(width or self._count_width), "big")

    def _list(self, tag: int, item: Callable[[], _Item]) -> dict[str, _Item]:
        found, count = self._number(4), self._number()
        if count and found != tag:
            raise ValueError("its header is malformed")
        names = (self._take(self._number()).decode(errors="surrogateescape") for _ in range(count))
        return {name: item() for name in names}

    def _attribute(self) -> Any:
        dtype = np.dtype(_TYPES[self._number(4)])
        data = self._take(self._number() * dtype.itemsize)
        if dtype.kind == "S":
            return np.bytes_(data)
        return np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))

    def _variable(self) -> tuple[list[int], dict[str, Any], DType, int]:
        axes = [self._number() for _ in range(self._number())]
        attributes = self._list(_ATTRIBUTES, self._attribute)
        dtype = np.dtype(_TYPES[self._number(4)])
        self._number()  # The stated size, which overflows for a large variable.
        return axes, attributes, dtype, self._number(self._offset_width)

    def parse(self) -> Schema:
        records = self._number()
        dimensions = list(self._list(_DIMENSIONS, self._number).items())
        attributes = self._list(_ATTRIBUTES, self._attribute)
        found = self._list(_VARIABLES, self._variable)

        # A record holds a slab of each variable along the unlimited dimension, whose length is 0.
        slabs = {
            name: math.prod(dimensions[axis][1] for axis in axes[1:]) * dtype.itemsize
            for name, (axes, _, dtype, _) in found.items()
            if axes and dimensions[axes[0]][1] == 0
        }
        period = sum(size + -size % 4 * (len(slabs) > 1) for size in slabs.values())
        if period and records == 256**self._count_width - 1:  # The writer was streaming.
            records = (self._file.size - min(found[name][3] for name in slabs)) // period

        variables = {}
        for name, (axes, own, dtype, start) in found.items():
            shape = tuple(dimensions[axis][1] or records for axis in axes)
            nbytes = math.prod(shape) * dtype.itemsize
            is_interleaved = name in slabs and len(slabs) > 1 and records > 1
            runs = Runs.single(start, slabs[name] if is_interleaved else nbytes)
            place = Place.of(runs, period * is_interleaved)
            if nbytes and not place.fits(nbytes, self._file.size):
                raise ValueError(f"it is cut short, before the end of {name}")
            names = [dimensions[axis][0] for axis in axes]
            variables[name] = Declaration(names, shape, dtype, own, place)
        unlimited = [name for name, length in dimensions if not length]
        lengths = {name: length or records for name, length in dimensions}
        return Schema(variables, attributes, unlimited, lengths)


def read_schema(file: Readable) -> Schema:
    try:
        return _Parser(file).parse()
    except (ValueError, LookupError, OverflowError) as error:
        reason = error if isinstance(error, ValueError) else "its header is malformed"
        raise StorageError(f"cannot read {file.name} as NetCDF-3: {reason}") from error


def source_of(file: InputFile, name: str, declared: Declaration) -> RawSource:
    """Characters are read as bytes."""
    attributes, dtype = declared.attributes, declared.dtype
    description: Description = {"path": f"/{name}", "attributes": describe_all(attributes)}
    description |= {"dimensions": declared.dimensions, "scales": True}
    if dtype.kind == "S":
        dtype, description["chars"] = np.dtype(np.uint8), True
    else:
        usable = is_usable_fill(attributes, dtype) and attributes["_FillValue"].size
        fill = attributes["_FillValue"][0] if usable else NETCDF_DEFAULT_FILLS[dtype.name]
        description["fill"] = describe(dtype.type(fill))
    layout = layout_of(f"{name} in {file.name}", declared.shape, dtype)
    layout = layout.described(description | {"netcdf": True})
    source = RawSource(file, layout, declared.place)
    source.meaning = meaning_of(layout)
    return source


def cut_out(file: InputFile, name: str, declared: Declaration) -> Cutout:
    if declared.dtype.kind == "S" or not declared.nbytes:
        raise UnsuitableError("it holds no numbers")
    return Cutout.of_plain(source_of(file, name, declared))


def take_inventory(file: InputFile) -> Inventory:
    schema = read_schema(file)
    declared = [
        fields.Declared(
            [f"/{name}"],
            one.dtype,
            one.shape,
            one.attributes,
            one.dimensions,
            is_unlimited=any(axis in schema.unlimited for axis in one.dimensions),
            is_scale=one.dimensions[:1] == [name],
        )
        for name, one in schema.variables.items()
    ]
    reasons, axes = fields.why_exact(declared, [schema.attributes]), fields.time_axes(declared)
    variables = [
        Variable(
            [f"/{name}"],
            functools.partial(cut_out, file, name, one),
            nbytes=0 if reason == inventory.NO_NUMBERS else one.nbytes,
            is_plain=True,
            why_exact=reason,
            is_scalar=not one.shape,
            time_axis=axis,
        )
        for (name, one), reason, axis in zip(schema.variables.items(), reasons, axes, strict=True)
    ]
    return Inventory(variables)


def remainder_of(skeleton: InputFile, arrays: Sequence[Layout]) -> Remainder:
    schema, taken = read_schema(skeleton), {layout.name for layout in arrays}
    others = (item for item in schema.variables.items() if f"/{item[0]}" not in taken)
    variables: list[Source] = [source_of(skeleton, *item) for item in others]
    return Remainder(variables, {"/": describe_all(schema.attributes)})


def open_netcdf3(file: InputFile, wanted: str | None) -> Source:
    """One variable, with its coordinates and the file's attributes."""
    declared, attributes, *_ = read_schema(file)
    names = [(wanted or "").lstrip("/")]
    if names[0] not in declared:
        names = [take_inventory(file).choose(wanted, file.name).names[0][1:]]
    if declared[names[0]].dtype.kind == "S":
        raise UnsuitableError(f"{names[0]} in {file.name} holds text, not numbers")
    for name in names:
        own = declared[name]
        axes = [a for a in own.dimensions if a in declared and declared[a].dimensions[:1] == [a]]
        related = dict.fromkeys([*axes, *inventory.named_by(own.attributes, inventory.LOCATING)])
        names += [other for other in related if other in declared and other not in names]

    source, *source.companions = (source_of(file, name, declared[name]) for name in names)
    if attributes:
        source.layout.dataset["file_attributes"] = describe_all(attributes)
    others = [f"/{name}" for name in declared if name not in names]
    source.notes = inventory.left_out_note([f"/{n}" for n in names], {"other datasets": others})
    return source
