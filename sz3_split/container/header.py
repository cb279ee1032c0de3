"""The header, which opens a container and is repeated at its end."""

import bisect
import json
import math
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import xxhash

from sz3_split.container.volume import NUMBER, NewerFormatError, Tag, Volume, as_json, parse_volume
from sz3_split.errors import DamageError, UsageError, some_of
from sz3_split.formats.table import FORMATS, Format
from sz3_split.options import DATASET
from sz3_split.settings import MOST_FILL_VALUES, MOST_KEEP_VALUES

MAGIC = b"\x89SZS\r\n\x1a\n"
VERSION = 3

LARGEST_HEADER = 32 << 20
LARGEST_VOLUME = 1 << 52
LARGEST_TILE = 1 << 40
MOST_TILES = 1 << 28

# These, the closing checksum and the limit on a header's size hold in every version.
LEAD = struct.Struct("<8sQH")


class Origin(NamedTuple):
    """What the volumes were made from."""

    kind: str = "array"
    """One "array" and after it its coordinates; a "mapping" of arrays; or a file's format."""
    sizes: tuple[int, ...] = ()
    """Of a whole file, or of each file in a folder of frames."""
    names: tuple[str, ...] = ()
    """Of the files in a folder of frames."""

    @property
    def is_whole_file(self) -> bool:
        """Then the first volume is all the bytes that belong to no other volume."""
        return self.kind in FORMATS

    @property
    def format(self) -> Format:
        """Of a whole file."""
        return FORMATS[self.kind]


@dataclass(frozen=True)
class Header:
    volumes: tuple[Volume, ...]
    """Their tiles are numbered in one sequence."""
    origin: Origin = Origin()  # noqa: RUF009  # It cannot change.
    version: int = VERSION

    @property
    def keeps_range(self) -> bool:
        """Whether it promises that no value leaves the range of the original's values."""
        return self.version >= 2

    @property
    def keeps_mean(self) -> bool:
        """Whether it promises that a mean moves by at most 0.1% of the mean magnitude."""
        return self.version >= 3

    @cached_property
    def arrays(self) -> tuple[Volume, ...]:
        """All volumes but those of a skeleton."""
        volumes = self.volumes[self.origin.is_whole_file :]
        return tuple(volume for volume in volumes if not volume.is_in_skeleton)

    @property
    def skeleton(self) -> tuple[Volume, ...]:
        """Of a whole file: its bytes that belong to no array, and then any numbers among those."""
        return (self.volumes[0], *(volume for volume in self.volumes if volume.is_in_skeleton))

    @property
    def main(self) -> Volume | None:
        """The array that stands for the whole container, if any does."""
        if self.origin.kind == "array" or len(self.arrays) == 1:
            return self.arrays[0]
        return next((one for one in self.arrays if one.layout.dataset.get("main")), None)

    @cached_property
    def tile_count(self) -> int:
        return self.volumes[-1].plan.tiles.stop

    def number_of(self, tile: int) -> int:
        """Of the volume that has this tile."""
        return bisect.bisect(self.volumes, tile, key=lambda volume: volume.plan.first) - 1

    def describe(self, tile: int) -> str:
        volume = self.volumes[self.number_of(tile)]
        return volume.plan.describe(tile, volume.layout.transposed) + self.naming(volume)

    def naming(self, volume: Volume) -> str:
        """Words to follow a tile's description, where there is a choice."""
        return f" of {volume.name}" if len(self.volumes) > 1 or self.origin.is_whole_file else ""

    def choose(self, dataset: str | None, name: str) -> Volume:
        """The array that `--dataset` names, or else the main or only one. `name` is the file's."""
        if not dataset and (main := self.main):
            return main
        if found := next((one for one in self.arrays if dataset and one.has_name(dataset)), None):
            return found
        problem = f"has no array {dataset}" if dataset else "does not hold exactly one array"
        listed = some_of([volume.name for volume in self.arrays]) or "there is none"
        if self.origin.is_whole_file:
            listed += "; its other variables are exact, and lie in its skeleton"
        raise UsageError(f"{name} {problem}; choose one with {DATASET}: {listed}")

    @cached_property
    def packed(self) -> bytes:
        first, *others = self.volumes
        described = [volume.pack({}) for volume in others]
        fields = {Tag.OTHER_VOLUMES: b"".join(NUMBER.pack(len(one)) + one for one in described)}
        if self.origin != Origin():
            fields[Tag.ORIGIN] = as_json({k: v for k, v in self.origin._asdict().items() if v})
        rest = first.pack(fields)
        body = LEAD.pack(MAGIC, LEAD.size + len(rest) + NUMBER.size, self.version) + rest
        return body + NUMBER.pack(xxhash.xxh3_64_intdigest(body))

    def broken_limit(self) -> str | None:
        """Limits far above any real use, which keep a forged header from exhausting a reader."""
        limits = [("tiles", self.tile_count, MOST_TILES)]
        limits.append(("bytes in the file", sum(self.origin.sizes), LARGEST_VOLUME))
        for volume in self.volumes:
            layout, width = volume.layout, volume.layout.dtype.itemsize
            limits += [
                # An axis of length 0 must not hide the others.
                (
                    "bytes in the volume",
                    math.prod(filter(None, layout.shape)) * width,
                    LARGEST_VOLUME,
                ),
                ("bytes in a tile", math.prod(volume.plan.tile_shape) * width, LARGEST_TILE),
                ("fill values", volume.settings.fills.size, MOST_FILL_VALUES),
                ("values to keep", volume.settings.kept.size, MOST_KEEP_VALUES),
            ]
        broken = (f"{n} {what}, and the limit is {most}" for what, n, most in limits if n > most)
        return next(broken, None)


def seed_of(packed: bytes) -> int:
    """The header's checksum. It seeds all others, which ties the rest of a file to its header."""
    return int.from_bytes(packed[-NUMBER.size :], "little")


def is_sound(packed: bytes) -> bool:
    body = packed[: -NUMBER.size]
    return len(body) >= LEAD.size and xxhash.xxh3_64_intdigest(body) == seed_of(packed)


def unpack_header(packed: bytes) -> Header:
    """Parse a header that `is_sound`."""
    _, _, version = LEAD.unpack_from(packed)
    if not 1 <= version <= VERSION:
        raise NewerFormatError(f"format version {version}")
    try:
        header = _parse(packed[LEAD.size : -NUMBER.size], version)
        if broken := header.broken_limit():
            raise DamageError(f"its header claims {broken}")
        _check_places(header)
    except (struct.error, ValueError, IndexError, RecursionError) as error:
        raise DamageError("its header is malformed") from error
    return header


def _parse(body: bytes, version: int) -> Header:
    first, fields = parse_volume(body, 0)
    volumes, others, position = [first], fields.get(Tag.OTHER_VOLUMES, b""), 0
    while position < len(others):
        (length,) = NUMBER.unpack_from(others, position)
        position += NUMBER.size + length
        if position > len(others):
            raise ValueError("a description is too long")
        described = others[position - length : position]
        volumes.append(parse_volume(described, volumes[-1].plan.tiles.stop)[0])
    return Header(tuple(volumes), _parse_origin(fields.get(Tag.ORIGIN, b"{}")), version)


def _parse_origin(text: bytes) -> Origin:
    match {"kind": "array", "sizes": [], "names": []} | dict(_object_in(text)):
        case {"kind": str(kind), "sizes": list(sizes), "names": list(names)}:
            origin = Origin(kind, tuple(sizes), tuple(names))
        case _:
            raise ValueError("the origin has the wrong types")
    if not (origin.is_whole_file or kind in ("array", "mapping")):
        raise NewerFormatError(f"an original of the kind {kind!r:.40}")
    if not all(type(size) is int and size >= 0 for size in sizes):
        raise ValueError("impossible sizes")
    for name in names:
        if not _is_file_name(name):
            raise DamageError(f"it names the file {name!r:.80}, which is not within a folder")
    if len(sizes) != (len(set(names)) or 1) * origin.is_whole_file or len(names) > len(sizes):
        raise ValueError("each file needs one size, and a name of its own")
    return origin


def _object_in(text: bytes) -> dict[str, object]:
    if not isinstance(found := json.loads(text), dict):
        raise ValueError("no JSON object")
    return found


def _is_file_name(name: object) -> bool:
    if not isinstance(name, str) or name in ("", ".", ".."):
        return False
    return not set(name.encode(errors="surrogateescape")) & set(b"/\0")


def _check_places(header: Header) -> None:
    size, skeleton = sum(header.origin.sizes), header.volumes[0]
    if not all(v.place is None or v.place.fits(v.layout.nbytes, size) for v in header.volumes):
        raise ValueError("an array lies outside its file")
    for part in header.skeleton[1:]:
        place, shape, tile = part.place, part.layout.shape, part.plan.tile_shape
        if not (
            place
            and place.ascends
            and not place.period
            and part.layout.nbytes
            and shape
            and shape[1:] == tile[1:]
        ):
            raise ValueError("a part of the skeleton is out of order")
    if not header.origin.is_whole_file:
        return
    is_bytes = (len(skeleton.layout.shape), skeleton.layout.dtype.name) == (1, "uint8")
    if not (is_bytes and skeleton.place and skeleton.place.ascends):
        raise ValueError("the first volume is no skeleton")
    if not header.origin.format.has_chunks and not all(v.place for v in header.volumes):
        raise ValueError("an array has no place")
