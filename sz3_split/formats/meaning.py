"""What a variable's attributes say of its values, as the netCDF conventions and CF define them.

Readers disagree: netCDF4 applies a valid range and a default fill, and xarray neither. So a value
counts as missing here if any reader may take it so. Missing values return exactly and no other
value becomes one, which leaves every reader with the cells that it had.
"""

import cmath
import contextlib
import dataclasses
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sz3_split.arrays import Array, DType, is_integer, with_other_signedness
from sz3_split.choices import TYPE_NAMES
from sz3_split.core.binding.library import default_float_mode
from sz3_split.settings import Coding

Number = int | float
AnyCoding = TypeVar("AnyCoding", bound=Coding)

PACKING = ("_Unsigned", "scale_factor", "add_offset")
LIMITS = ("valid_min", "valid_max", "valid_range")
ATTRIBUTES = (*PACKING, *LIMITS, "_FillValue", "missing_value")

NETCDF_DEFAULT_FILLS: dict[str, Number] = {
    **dict.fromkeys(("float32", "float64"), 9.969209968386869e36),
    "int8": -127,
    "int16": -32767,
    "int32": 1 - 2**31,
    "int64": 2 - 2**63,
    "uint8": 255,
    "uint16": 65535,
    "uint32": 2**32 - 1,
    "uint64": 2**64 - 2,
}


@dataclass(frozen=True)
class Meaning:
    """Its fill values and valid range are numbers of `dtype`, before unpacking."""

    stored_dtype: DType
    dtype: DType
    """The stored type, or with `_Unsigned` that of the other signedness."""
    fills: tuple[Number, ...] = ()
    """Only the finite ones, since NaN and Inf are always missing."""
    valid_range: tuple[Number, ...] = ()
    """The least and the greatest valid value, or nothing if all are valid."""
    scale: float = 1.0
    offset: float = 0.0
    kept: tuple[Number, ...] = ()
    """Values that the format itself needs to be kept, as `keep_value` would."""

    @classmethod
    def of(
        cls,
        stored_dtype: DType,
        attributes: Mapping[str, Any],
        storage_fill: Any = None,
        *,
        netcdf: bool = False,
    ) -> "Meaning":
        """`storage_fill` is what the file's library gives for a value that was never written."""
        unsigned = text_of(attributes.get("_Unsigned"))
        is_flipped = stored_dtype.kind == "i" and unsigned.lower() == "true"
        dtype = with_other_signedness(stored_dtype) if is_flipped else stored_dtype
        scale, offset = (
            next(iter(_reals(attributes.get(name))), default)
            for name, default in (("scale_factor", 1), ("add_offset", 0))
        )
        bare = cls(stored_dtype, dtype, scale=float(scale), offset=float(offset))

        fills = [*_numbers(attributes.get("_FillValue")), *_numbers(storage_fill)]
        fills += _numbers(attributes.get("missing_value"))
        # Bytes have a default only in fill mode, where it is the storage's fill value.
        if netcdf and dtype.itemsize > 1 and not is_usable_fill(attributes, stored_dtype):
            fills += _numbers(NETCDF_DEFAULT_FILLS.get(stored_dtype.name))

        lows, highs = bare._limits(attributes)
        # Only netCDF4 heeds "True", and only xarray "false". They agree while the top bit is 0.
        if (is_flipped and unsigned != "true") or (stored_dtype.kind, unsigned) == ("u", "false"):
            highs.append(np.iinfo(dtype).max // 2)
        valid_range = _narrowest_range(_part_type(dtype), lows, highs)
        return cls(stored_dtype, dtype, bare.held(fills), valid_range, bare.scale, bare.offset)

    @property
    def is_packed(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def can_unpack(self) -> bool:
        return bool(self.scale) and math.isfinite(self.scale) and math.isfinite(self.offset)

    def applied_to(self, coding: AnyCoding) -> AnyCoding:
        with default_float_mode():
            fills = np.array(self.fills, self.dtype)
            valid = np.array(self.valid_range, _part_type(self.dtype))
        origin = -self.offset / self.scale if self.scale else 0.0
        return dataclasses.replace(
            coding,
            dtype=self.dtype,
            fill_bytes=fills.tobytes(),
            valid_bytes=valid.tobytes(),
            packed_origin=origin if math.isfinite(origin) else 0.0,
        )

    def unpack(self, values: Array) -> Array:
        """Numbers of `dtype`, in physical units."""
        return values.astype(np.float64) * self.scale + self.offset

    def can_hold(self, value: object) -> bool:
        """Whether it is a number of the type as it is stored, or as it is meant."""
        return _can_hold(self.stored_dtype, value) or _can_hold(self.dtype, value)

    def held(self, values: Iterable[Number]) -> tuple[Number, ...]:
        """Those that are finite and can be held, each once, as numbers of `dtype`."""
        usable = [self._as_meant(v) for v in values if self.can_hold(v) and cmath.isfinite(v)]
        with default_float_mode():
            return tuple(dict.fromkeys(np.array(usable, self.dtype).tolist()))

    def nearest(self, values: Iterable[Number], *, are_unpacked: bool) -> Array:
        """The nearest real numbers of `dtype`, in rising order, of those within its range."""
        part = _part_type(self.dtype)
        with default_float_mode():
            if are_unpacked and self.is_packed:
                values = [(value - self.offset) / self.scale for value in values]
            finite = filter(math.isfinite, values)
            held = [
                value
                for value in (map(round, finite) if is_integer(part) else finite)
                if _can_hold(part, value)
            ]
            # Adding 0 turns -0.0 into 0.0.
            return np.array(sorted({value + 0 for value in np.array(held, part).tolist()}), part)

    def as_stored(self, values: Iterable[Number]) -> Array:
        """Numbers of `dtype`, as an attribute must hold them."""
        return np.array(list(values), self.dtype).view(self.stored_dtype)

    def declarations(
        self, fills: Iterable[Number], attributes: Mapping[str, Any], *, netcdf: bool
    ) -> dict[str, Array]:
        """The attributes to set, so that readers take these further `fills` as missing too."""
        listed = self.held(_numbers(attributes.get("missing_value")))
        declared = (*self.held(_numbers(attributes.get("_FillValue"))), *listed)
        new = [fill for fill in self.held(fills) if fill not in declared]
        changes = {}
        # In netCDF, a new _FillValue would turn the default fill into a valid value.
        if new and "_FillValue" not in attributes and not netcdf:
            changes["_FillValue"] = self.as_stored([new.pop(0)])
        if new:
            changes["missing_value"] = self.as_stored([*listed, *new])
        return changes

    def _as_meant(self, value: Number) -> Number:
        """Under `_Unsigned`, the -1 of an attribute stands for 65535."""
        if self.dtype != self.stored_dtype and _can_hold(self.stored_dtype, value):
            return int(np.array(value, self.stored_dtype).view(self.dtype))
        return value

    def _limits(self, attributes: Mapping[str, Any]) -> tuple[list[Number], list[Number]]:
        """Every lower and every upper limit that is stated."""
        pairs = [(_reals(attributes.get("valid_min"))[:1], _reals(attributes.get("valid_max"))[:1])]
        if len(ends := _reals(attributes.get("valid_range"))) == 2:
            pairs.append((ends[:1], ends[1:]))
        lows: list[Number] = []
        highs: list[Number] = []
        for pair in pairs:
            in_stored_units = not (self.is_packed and self.scale) or any(
                self.can_hold(end) for end in pair[0] + pair[1]
            )
            if in_stored_units:
                low, high = ([self._as_meant(end) for end in side] for side in pair)
            else:
                # Limits that no stored value could equal were meant for the unpacked ones.
                low, high = (
                    [(end - self.offset) / self.scale for end in side]
                    for side in (pair if self.scale > 0 else pair[::-1])
                )
            lows += low
            highs += high
        return lows, highs


def _part_type(dtype: DType) -> DType:
    """That of a complex value's real part, and otherwise the type itself."""
    return np.empty(0, dtype).real.dtype


def _narrowest_range(dtype: DType, lows: list[Number], highs: list[Number]) -> tuple[Number, ...]:
    """The values of `dtype` within all the limits, unless those are all of its values."""
    if not lows + highs:
        return ()
    least: Number
    most: Number
    if is_integer(dtype):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        most = float(np.nextafter(dtype.type(math.inf), dtype.type(0)))
        least = -most
    # A NaN is never greater or less, and so limits nothing.
    low, high = min(max([least, *lows]), most), max(min([most, *highs]), least)
    if (low, high) == (least, most):
        return ()
    if is_integer(dtype):
        return math.ceil(low), math.floor(high)
    with default_float_mode(), np.errstate(all="ignore"):
        first, last = dtype.type(low), dtype.type(high)
        return (
            float(np.nextafter(first, dtype.type(most)) if float(first) < low else first),
            float(np.nextafter(last, dtype.type(least)) if float(last) > high else last),
        )


def is_usable_fill(attributes: Mapping[str, Any], dtype: DType) -> bool:
    """netCDF4 passes over a `_FillValue` of another type, and takes the default instead."""
    return (
        "_FillValue" in attributes and np.asarray(attributes["_FillValue"]).dtype.name == dtype.name
    )


def text_of(attribute: Any) -> str:
    items = np.asarray(attribute).reshape(-1).tolist()
    texts = (item.decode(errors="replace") if isinstance(item, bytes) else item for item in items)
    return " ".join(text for text in texts if isinstance(text, str))


def _numbers(attribute: Any) -> list[Number]:
    """Of one number, a list, or text such as "-999, 1.e20f"."""
    values = np.asarray(attribute).reshape(-1)
    if values.dtype.type is np.longdouble:
        values = values.astype(np.float64)
    numbers: list[Number] = values.tolist() if values.dtype.name in TYPE_NAMES else []
    for word in re.split(r"[\s,;]+", text_of(attribute)):
        with contextlib.suppress(ValueError):
            numbers.append(int(word) if word.lstrip("+-").isdecimal() else float(word.rstrip("f")))
    return numbers


def _reals(attribute: Any) -> list[Number]:
    """A complex number can be a fill value, but no limit, scale or offset."""
    return [number for number in _numbers(attribute) if isinstance(number, int | float)]


def _can_hold(dtype: DType, value: object) -> bool:
    if isinstance(value, complex) and dtype.kind == "c":
        return _can_hold(dtype, value.real) and _can_hold(dtype, value.imag)
    if not isinstance(value, int | float):
        return False
    if is_integer(dtype):
        return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
    with np.errstate(over="ignore"):
        return not abs(value) < math.inf or (
            abs(value) < 2**1024 and np.isfinite(dtype.type(float(value)))
        )
