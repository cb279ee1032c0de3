"""The header, which opens a container and is repeated at its end."""

import enum
import json
import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xxhash

from sz3_split.arrays import dtype_named, with_other_signedness
from sz3_split.choices import ERROR_MODES, TYPE_NAMES
from sz3_split.codec_table import CODECS
from sz3_split.errors import DamageError, Error
from sz3_split.plan import Plan
from sz3_split.settings import MOST_AXES, MOST_FILL_VALUES, Layout, Settings

MAGIC = b"\x89SZS\r\n\x1a\n"
VERSION = 2

LARGEST_HEADER = 32 << 20
LARGEST_VOLUME = 1 << 52
LARGEST_TILE = 1 << 40
MOST_TILES = 1 << 28

# These, the closing checksum and the limit on a header's size hold in every version.
LEAD = struct.Struct("<8sQH")
# Type, compressor, its stream's version, axes, flags, bound.
_FIXED = struct.Struct("<BBBBHd")
_FIELD = struct.Struct("<HQ")
_REQUEST = struct.Struct("<Bd")
_DOUBLE = struct.Struct("<d")
_NUMBER = _CHECKSUM = struct.Struct("<Q")


class _Flag(enum.IntFlag):
    LOGSCALE = 1
    ENTROPY = 2
    BIG_ENDIAN = 4
    TRANSPOSED = 8
    OTHER_SIGNEDNESS = 16


class _Tag(enum.IntEnum):
    """A reader must understand an odd tag, and may skip an even one."""

    PREFIX = 1
    FILL_VALUES = 2
    SUFFIX = 3
    DATASET = 4
    SUBRECORD = 5
    REQUEST = 6
    RMS_BOUND = 8
    VALID_RANGE = 10


class NewerFormatError(Error):
    """The container is sound, but a later release wrote it."""

    def __init__(self, feature: str) -> None:
        super().__init__(f"it uses {feature}, which this release does not know; upgrade sz3_split")


@dataclass(frozen=True)
class Header:
    layout: Layout
    settings: Settings
    plan: Plan
    request: tuple[str, float] | None = None
    """The error mode and its number, where the bound was derived from them."""
    version: int = VERSION

    @property
    def keeps_range(self) -> bool:
        """Whether it promises that no value leaves the range of the original's values."""
        return self.version >= 2

    @cached_property
    def packed(self) -> bytes:
        layout, settings = self.layout, self.settings
        flags = (
            _Flag.LOGSCALE * settings.logscale
            | _Flag.ENTROPY * settings.entropy
            | _Flag.BIG_ENDIAN * layout.big_endian
            | _Flag.TRANSPOSED * layout.transposed
            | _Flag.OTHER_SIGNEDNESS * (settings.dtype != layout.dtype)
        )
        fields = {
            _Tag.PREFIX: layout.prefix,
            _Tag.FILL_VALUES: settings.fill_bytes,
            _Tag.SUFFIX: layout.suffix,
        }
        if layout.dataset:
            fields[_Tag.DATASET] = json.dumps(layout.dataset, separators=(",", ":")).encode()
        if layout.subrecord:
            fields[_Tag.SUBRECORD] = _NUMBER.pack(layout.subrecord)
        if self.request:
            mode, number = self.request
            fields[_Tag.REQUEST] = _REQUEST.pack(ERROR_MODES.index(mode), number)
        if settings.rms_bound is not None:
            fields[_Tag.RMS_BOUND] = _DOUBLE.pack(settings.rms_bound)
        fields[_Tag.VALID_RANGE] = settings.valid_bytes

        axes = len(layout.shape)
        fixed = _FIXED.pack(
            TYPE_NAMES.index(layout.dtype.name),
            settings.codec.id,
            settings.codec.version,
            axes,
            flags,
            settings.bound,
        )
        parts = [fixed, struct.pack(f"<{2 * axes}Q", *layout.shape, *self.plan.tile_shape)]
        parts += [_FIELD.pack(tag, len(data)) + data for tag, data in fields.items() if data]
        length = LEAD.size + sum(map(len, parts)) + _CHECKSUM.size
        body = b"".join([LEAD.pack(MAGIC, length, self.version), *parts])
        return body + _CHECKSUM.pack(xxhash.xxh3_64_intdigest(body))

    def broken_limit(self) -> str | None:
        """Limits far above any real use, which keep a forged header from exhausting a reader."""
        tile_bytes = math.prod(self.plan.tile_shape) * self.layout.dtype.itemsize
        # An axis of length 0 must not hide the others.
        volume_bytes = math.prod(filter(None, self.layout.shape)) * self.layout.dtype.itemsize
        for what, amount, limit in (
            ("bytes in the volume", volume_bytes, LARGEST_VOLUME),
            ("bytes in a tile", tile_bytes, LARGEST_TILE),
            ("tiles", self.plan.tile_count, MOST_TILES),
            ("fill values", self.settings.fills.size, MOST_FILL_VALUES),
        ):
            if amount > limit:
                return f"{amount} {what}, and the limit is {limit}"
        return None


def seed_of(packed: bytes) -> int:
    """The header's checksum. It seeds all others, which ties the rest of a file to its header."""
    return int.from_bytes(packed[-_CHECKSUM.size :], "little")


def is_sound(packed: bytes) -> bool:
    body = packed[: -_CHECKSUM.size]
    return len(body) >= LEAD.size and xxhash.xxh3_64_intdigest(body) == seed_of(packed)


def unpack_header(packed: bytes) -> Header:
    """Parse a header that `is_sound`."""
    _, _, version = LEAD.unpack_from(packed)
    if not 1 <= version <= VERSION:
        raise NewerFormatError(f"format version {version}")
    try:
        header = _parse(packed[LEAD.size : -_CHECKSUM.size], version)
        broken = header.broken_limit()
    except (struct.error, ValueError, IndexError, RecursionError) as error:
        raise DamageError("its header is malformed") from error
    if broken:
        raise DamageError(f"its header claims {broken}")
    return header


def _parse(body: bytes, version: int) -> Header:
    type_code, compressor_code, stream_version, axes, flags, bound = _FIXED.unpack_from(body)
    if type_code >= len(TYPE_NAMES):
        raise NewerFormatError(f"data type {type_code}")
    if (codec := CODECS.get((compressor_code, stream_version))) is None:
        raise NewerFormatError(f"version {stream_version} of compressor {compressor_code}")
    dtype = dtype_named(TYPE_NAMES[type_code])
    if flags >> len(_Flag):
        raise NewerFormatError(f"the flags {flags:#x}")
    lengths = struct.unpack_from(f"<{2 * axes}Q", body, _FIXED.size)
    shape, tile_shape = lengths[:axes], lengths[axes:]
    tiles_fit = all(
        0 < part <= max(whole, 1) for part, whole in zip(tile_shape, shape, strict=True)
    )
    if not (axes <= MOST_AXES and tiles_fit and 0 <= bound < math.inf):
        raise ValueError("impossible shape or bound")

    fields = _parse_fields(body, _FIXED.size + 16 * axes)
    dataset: Any = json.loads(fields.get(_Tag.DATASET, b"{}"))
    if not isinstance(dataset, dict):
        raise ValueError("the dataset's description is no object")
    request = rms_bound = None
    if _Tag.REQUEST in fields:
        mode, number = _REQUEST.unpack(fields[_Tag.REQUEST])
        request = (ERROR_MODES[mode], number) if mode < len(ERROR_MODES) else None
    if _Tag.RMS_BOUND in fields:
        (rms_bound,) = _DOUBLE.unpack(fields[_Tag.RMS_BOUND])
    (subrecord,) = _NUMBER.unpack(fields.get(_Tag.SUBRECORD, bytes(8)))
    if subrecord and not (subrecord < 2**31 and math.prod(shape) // subrecord < 2**20):
        raise ValueError("impossible Fortran subrecords")
    layout = Layout(
        shape,
        dtype,
        big_endian=bool(flags & _Flag.BIG_ENDIAN),
        transposed=bool(flags & _Flag.TRANSPOSED),
        prefix=fields.get(_Tag.PREFIX, b""),
        suffix=fields.get(_Tag.SUFFIX, b""),
        subrecord=subrecord,
        dataset=dataset,
    )
    settings = Settings(
        with_other_signedness(dtype) if flags & _Flag.OTHER_SIGNEDNESS else dtype,
        codec,
        bound,
        logscale=bool(flags & _Flag.LOGSCALE),
        entropy=bool(flags & _Flag.ENTROPY),
        fill_bytes=fields.get(_Tag.FILL_VALUES, b""),
        rms_bound=rms_bound,
        valid_bytes=fields.get(_Tag.VALID_RANGE, b""),
    )
    if settings.valid_range.size not in (0, 2):
        raise ValueError("the valid range has not two ends")
    return Header(layout, settings, Plan(shape, tile_shape), request, version)


def _parse_fields(body: bytes, position: int) -> dict[int, bytes]:
    fields = {}
    previous_tag = 0
    while position < len(body):
        tag, length = _FIELD.unpack_from(body, position)
        position += _FIELD.size + length
        if position > len(body) or tag <= previous_tag:
            raise ValueError("a field is too long or out of order")
        if tag % 2 and tag not in list(_Tag):
            raise NewerFormatError(f"the header field {tag}")
        fields[tag] = body[position - length : position]
        previous_tag = tag
    return fields
