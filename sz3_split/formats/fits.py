"""The images and cubes of a FITS file, which lie uncompressed after their headers."""

import functools
import math
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import DType, Shape
from sz3_split.errors import StorageError
from sz3_split.formats import fields
from sz3_split.formats.attributes import describe_all, meaning_of
from sz3_split.formats.images import image_layout, library
from sz3_split.formats.inventory import NO_NUMBERS, Cutout, Inventory, UnsuitableError, Variable
from sz3_split.formats.raw import RawSource
from sz3_split.storage.files import InputFile

_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_ATTRIBUTES = {"BSCALE": "scale_factor", "BZERO": "add_offset", "BUNIT": "units"}


class _Unit(NamedTuple):
    """A header and its data."""

    name: str
    header_start: int
    start: int
    dtype: DType | None = None
    """None unless it is a plain image with some values."""
    shape: Shape = ()
    attributes: Mapping[str, Any] = {}
    is_compressed: bool = False


def take_inventory(file: InputFile) -> Inventory:
    fits = library("astropy.io.fits", file.name)
    try:
        # Real headers break the standard in many small ways, which astropy warns of.
        with (
            warnings.catch_warnings(action="ignore"),
            fits.open(file.path, disable_image_compression=True, memmap=False) as opened,
        ):
            units = [_unit(fits, hdu, number) for number, hdu in enumerate(opened)]
    except Exception:
        return Inventory(is_readable=False)
    paths = _paths(units)
    images = [number for number, unit in enumerate(units) if unit.dtype]
    if images and ["/data"] not in paths:
        paths[images[0]].append("/data")
    reasons = fields.why_exact(list(map(_declared, units, paths)))
    variables = [
        Variable(
            names,
            functools.partial(_cut_out, file, unit, names),
            math.prod(unit.shape) * unit.dtype.itemsize if unit.dtype else 0,
            is_plain=True,
            why_exact=None if unit.is_compressed else reason,
            is_image=True,
            is_main_array=images == [number],
            is_always_unpacked=True,
        )
        for number, (unit, names, reason) in enumerate(zip(units, paths, reasons, strict=True))
    ]
    return Inventory(variables)


def _unit(fits: Any, hdu: Any, number: int) -> _Unit:
    header, place = hdu.header, hdu.fileinfo()
    name = str(hdu.name).strip().replace("/", "_")
    unit = _Unit(name if name.strip(".") else f"HDU{number}", place["hdrLoc"], place["datLoc"])
    is_image = isinstance(hdu, fits.PrimaryHDU | fits.ImageHDU) and not header.get("GROUPS")
    shape = tuple(header[f"NAXIS{axis}"] for axis in range(header.get("NAXIS", 0), 0, -1))
    if not (is_image and shape and all(shape)):
        return unit._replace(is_compressed=header.get("ZIMAGE") is True)
    dtype = np.dtype(_TYPES[header["BITPIX"]])
    attributes = {name: header[key] for key, name in _ATTRIBUTES.items() if key in header}
    if dtype.kind != "f" and "BLANK" in header:
        attributes["_FillValue"] = header["BLANK"]
    return unit._replace(dtype=dtype, shape=shape, attributes=attributes)


def _paths(units: list[_Unit]) -> list[list[str]]:
    """Units that share a name lie in groups with their numbers, so one rule takes them all."""
    counts = Counter(unit.name for unit in units)
    return [
        [f"/{unit.name}" if counts[unit.name] == 1 else f"/{number}/{unit.name}"]
        for number, unit in enumerate(units)
    ]


def _declared(unit: _Unit, names: list[str]) -> fields.Declared:
    # An offset alone is how FITS stores unsigned integers, such as the flags of a quality mask.
    is_scaled = unit.attributes.get("scale_factor", 1) != 1
    attributes = unit.attributes if is_scaled else {}
    return fields.Declared(names, unit.dtype, unit.shape, attributes)


def _cut_out(file: InputFile, unit: _Unit, names: list[str]) -> Cutout:
    if not unit.dtype:
        raise UnsuitableError("it is tile-compressed" if unit.is_compressed else f"it {NO_NUMBERS}")
    layout = image_layout(file, names[0], unit.shape, unit.dtype)
    if unit.start + layout.nbytes > file.size:
        raise StorageError(f"cannot read {file.name} as FITS: it is cut short, within {names[0]}")
    attributes = dict(unit.attributes)
    blank = attributes.pop("_FillValue", None)
    if isinstance(blank, int) and np.iinfo(unit.dtype).min <= blank <= np.iinfo(unit.dtype).max:
        attributes["_FillValue"] = unit.dtype.type(blank)
    layout = layout.described({"attributes": describe_all(attributes), "aliases": names[1:]})
    layout = layout.described({"header_bytes": unit.start - unit.header_start})
    source = RawSource(file, layout, unit.start)
    source.meaning = meaning_of(layout)
    return Cutout.of_plain(source)
