"""A record holds one tile: a head that checks itself, the payload, and the payload's checksum."""

import struct
from typing import NamedTuple

import xxhash

from sz3_split.arrays import Bytes, as_bytes
from sz3_split.errors import DamageError

MARKER = b"\x89TIL"
_FIELDS = struct.Struct("<4sQQ")
HEAD_SIZE = _FIELDS.size + 4
CHECKSUM_SIZE = 8
OVERHEAD = HEAD_SIZE + CHECKSUM_SIZE


class Head(NamedTuple):
    tile: int
    payload_size: int

    def pack(self, seed: int) -> bytes:
        fields = _FIELDS.pack(MARKER, *self)
        return fields + xxhash.xxh3_64_digest(fields, seed)[:3:-1]


def read_head(data: bytes, seed: int) -> Head | None:
    """The head that `data` starts with, if it is a sound one."""
    if len(data) < HEAD_SIZE:
        return None
    head = Head(*_FIELDS.unpack_from(data)[1:])
    return head if head.pack(seed) == data[:HEAD_SIZE] else None


def largest_payload(tile_bytes: int) -> int:
    """No payload is larger, because a tile that codes badly is stored losslessly."""
    return tile_bytes + tile_bytes // 1024 + 256


def _checksum(payload: Bytes, tile: int, seed: int) -> bytes:
    return xxhash.xxh3_64_digest(payload.data, (seed + tile) % 2**64)[::-1]


def wrap(payload: Bytes, tile: int, seed: int) -> list[Bytes]:
    head = Head(tile, payload.size).pack(seed)
    return [as_bytes(head), payload, as_bytes(_checksum(payload, tile, seed))]


def stored_checksum(record: Bytes) -> int:
    return int.from_bytes(record[-CHECKSUM_SIZE:].tobytes(), "little")


def sound_payload(record: Bytes, tile: int, seed: int) -> Bytes:
    """The payload, whatever has become of the head."""
    payload = record[HEAD_SIZE:-CHECKSUM_SIZE]
    if (
        record.size <= OVERHEAD
        or _checksum(payload, tile, seed) != record[-CHECKSUM_SIZE:].tobytes()
    ):
        raise DamageError("its checksum does not match")
    return payload


def unwrap(record: Bytes, tile: int, seed: int) -> Bytes:
    if read_head(record[:HEAD_SIZE].tobytes(), seed) != (tile, record.size - OVERHEAD):
        raise DamageError("the head of its record is wrong")
    return sound_payload(record, tile, seed)
