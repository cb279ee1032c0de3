"""One array of a container, and its description in the header."""

import enum
import json
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from sz3_split.arrays import dtype_named, with_other_signedness
from sz3_split.choices import (
    EFFORT_CODES,
    EFFORTS_BY_CODE,
    MODE_CODES,
    MODES_BY_CODE,
    TYPE_CODES,
    TYPES_BY_CODE,
)
from sz3_split.codec_table import CODECS
from sz3_split.core.binding.planes import plane_axes_of
from sz3_split.errors import Error
from sz3_split.plan import Plan
from sz3_split.settings import MOST_AXES, Description, Layout, Settings, variable_named
from sz3_split.storage.places import Place

# Type, compressor, its stream's version, axes, flags, bound.
_FIXED = struct.Struct("<BBBBHd")
_FIELD = struct.Struct("<HQ")
_REQUEST = struct.Struct("<Bd")
_DOUBLE = struct.Struct("<d")
NUMBER = struct.Struct("<Q")


class _Flag(enum.IntFlag):
    LOGSCALE = 1
    ENTROPY = 2
    BIG_ENDIAN = 4
    TRANSPOSED = 8
    OTHER_SIGNEDNESS = 16
    DETAIL = 32


class Tag(enum.IntEnum):
    """A reader must understand an odd tag, and may skip an even one."""

    PREFIX = 1
    FILL_VALUES = 2
    SUFFIX = 3
    DATASET = 4
    SUBRECORD = 5
    REQUEST = 6
    PLACE = 7
    RMS_BOUND = 8
    VALID_RANGE = 10
    KEEP_VALUES = 12
    EFFORT = 14
    # Only the first volume's description has these two.
    ORIGIN = 11
    OTHER_VOLUMES = 13


class NewerFormatError(Error):
    """The container is sound, but a later release wrote it."""

    def __init__(self, feature: str) -> None:
        super().__init__(f"it uses {feature}, which this release does not know; upgrade sz3_split")


@dataclass(frozen=True)
class Volume:
    layout: Layout
    settings: Settings
    plan: Plan
    goal: tuple[str, float] | None = None
    """The error mode and its number, where the bound was derived from them."""
    place: Place | None = None
    """In a whole file, if the values lie there as they are."""

    @property
    def name(self) -> str:
        return self.layout.name

    @property
    def is_in_skeleton(self) -> bool:
        """Whether it holds some of a skeleton's bytes, as the numbers that they are."""
        return bool(self.layout.dataset.get("in_skeleton"))

    @property
    def asked(self) -> tuple[str, float]:
        return self.goal or ("abs", self.settings.bound)

    def has_name(self, name: str) -> bool:
        return variable_named(name) in self.layout.names

    def pack(self, more_fields: Mapping[Tag, bytes]) -> bytes:
        layout, settings = self.layout, self.settings
        flags = (
            _Flag.LOGSCALE * settings.logscale
            | _Flag.ENTROPY * settings.entropy
            | _Flag.BIG_ENDIAN * layout.big_endian
            | _Flag.TRANSPOSED * layout.transposed
            | _Flag.OTHER_SIGNEDNESS * (settings.dtype != layout.dtype)
            | _Flag.DETAIL * settings.detail
        )
        fields = {
            Tag.PREFIX: layout.prefix,
            Tag.FILL_VALUES: settings.fill_bytes,
            Tag.SUFFIX: layout.suffix,
            Tag.VALID_RANGE: settings.valid_bytes,
            Tag.KEEP_VALUES: settings.keep_bytes,
            Tag.EFFORT: bytes([effort]) if (effort := EFFORT_CODES[settings.effort]) else b"",
            **more_fields,
        }
        if layout.dataset:
            fields[Tag.DATASET] = as_json(layout.dataset)
        if layout.subrecord:
            fields[Tag.SUBRECORD] = NUMBER.pack(layout.subrecord)
        if self.goal:
            mode, number = self.goal
            fields[Tag.REQUEST] = _REQUEST.pack(MODE_CODES[mode], number)
        if self.place:
            fields[Tag.PLACE] = NUMBER.pack(self.place.period) + self.place.table
        if settings.rms_bound is not None:
            fields[Tag.RMS_BOUND] = _DOUBLE.pack(settings.rms_bound)

        axes, codec = len(layout.shape), settings.codec
        type_code = TYPE_CODES[layout.dtype.name]
        parts = [_FIXED.pack(type_code, codec.id, codec.version, axes, flags, settings.bound)]
        parts.append(struct.pack(f"<{2 * axes}Q", *layout.shape, *self.plan.tile_shape))
        parts += [
            _FIELD.pack(tag, len(data)) + data for tag, data in sorted(fields.items()) if data
        ]
        return b"".join(parts)


def as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def parse_volume(body: bytes, first_tile: int) -> tuple[Volume, dict[int, bytes]]:
    """Also returns all its fields."""
    type_code, compressor_code, stream_version, axes, flags, bound = _FIXED.unpack_from(body)
    if type_code not in TYPES_BY_CODE:
        raise NewerFormatError(f"data type {type_code}")
    if (codec := CODECS.get((compressor_code, stream_version))) is None:
        raise NewerFormatError(f"version {stream_version} of compressor {compressor_code}")
    dtype = dtype_named(TYPES_BY_CODE[type_code])
    if codec.name == "zstd" and (dtype.name, axes, bound) != ("uint8", 1, 0):
        raise ValueError("Zstandard is only for exact bytes")
    if flags >> len(_Flag):
        raise NewerFormatError(f"the flags {flags:#x}")
    lengths = struct.unpack_from(f"<{2 * axes}Q", body, _FIXED.size)
    shape, tile_shape = lengths[:axes], lengths[axes:]
    fit = (0 < part <= max(whole, 1) for part, whole in zip(tile_shape, shape, strict=True))
    if not (axes <= MOST_AXES and all(fit) and 0 <= bound < math.inf):
        raise ValueError("impossible shape or bound")

    fields = _parse_fields(body, _FIXED.size + 16 * axes)
    dataset: Any = json.loads(fields.get(Tag.DATASET, b"{}"))
    if not (isinstance(dataset, dict) and isinstance(dataset.get("aliases", []), list)):
        raise ValueError("the dataset's description is no object")
    goal = rms_bound = place = None
    if Tag.REQUEST in fields:
        mode, number = _REQUEST.unpack(fields[Tag.REQUEST])
        goal = (MODES_BY_CODE[mode], number) if mode in MODES_BY_CODE else None
    if Tag.RMS_BOUND in fields:
        (rms_bound,) = _DOUBLE.unpack(fields[Tag.RMS_BOUND])
    if Tag.PLACE in fields:
        place = Place(fields[Tag.PLACE][NUMBER.size :], *NUMBER.unpack_from(fields[Tag.PLACE]))
    (subrecord,) = NUMBER.unpack(fields.get(Tag.SUBRECORD, bytes(8)))
    if subrecord and not (subrecord < 2**31 and math.prod(shape) // subrecord < 2**20):
        raise ValueError("impossible Fortran subrecords")
    layout = Layout(
        shape,
        dtype,
        big_endian=bool(flags & _Flag.BIG_ENDIAN),
        transposed=bool(flags & _Flag.TRANSPOSED),
        prefix=fields.get(Tag.PREFIX, b""),
        suffix=fields.get(Tag.SUFFIX, b""),
        subrecord=subrecord,
        dataset=cast(Description, dataset),
    )
    settings = Settings(
        with_other_signedness(dtype) if flags & _Flag.OTHER_SIGNEDNESS else dtype,
        codec,
        bound=bound,
        logscale=bool(flags & _Flag.LOGSCALE),
        entropy=bool(flags & _Flag.ENTROPY),
        fill_bytes=fields.get(Tag.FILL_VALUES, b""),
        rms_bound=rms_bound,
        valid_bytes=fields.get(Tag.VALID_RANGE, b""),
        effort=EFFORTS_BY_CODE.get(int.from_bytes(fields.get(Tag.EFFORT, b"")), "default"),
        keep_bytes=fields.get(Tag.KEEP_VALUES, b""),
        detail=bool(flags & _Flag.DETAIL),
        plane_axes=plane_axes_of(shape),
    )
    if settings.valid_range.size not in (0, 2):
        raise ValueError("the valid range has not two ends")
    return Volume(layout, settings, Plan(shape, tile_shape, first_tile), goal, place), fields


def _parse_fields(body: bytes, position: int) -> dict[int, bytes]:
    fields = {}
    previous_tag = 0
    while position < len(body):
        tag, length = _FIELD.unpack_from(body, position)
        position += _FIELD.size + length
        if position > len(body) or tag <= previous_tag:
            raise ValueError("a field is too long or out of order")
        if tag % 2 and tag not in list(Tag):
            raise NewerFormatError(f"the header field {tag}")
        fields[tag] = body[position - length : position]
        previous_tag = tag
    return fields
