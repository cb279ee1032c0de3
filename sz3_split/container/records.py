"""A record holds one tile: a head that checks itself, the payload, and a tail that checks that.

The tail repeats the payload's size, so that a record can be found without its head.
"""

import struct
from typing import NamedTuple

import xxhash

from sz3_split.arrays import Bytes, as_bytes
from sz3_split.errors import DamageError

MARKER = b"\x89TIL"
_FIELDS = struct.Struct("<4sQQ")
_TAIL = struct.Struct("<IQ")
HEAD_SIZE = _FIELDS.size + 4
TAIL_SIZE = _TAIL.size
OVERHEAD = HEAD_SIZE + TAIL_SIZE


class Head(NamedTuple):
    tile: int
    payload_size: int

    def pack(self, seed: int) -> bytes:
        fields = _FIELDS.pack(MARKER, *self)
        return fields + struct.pack("<I", xxhash.xxh3_64_intdigest(fields, seed) % 2**32)


class Tail(NamedTuple):
    payload_size: int
    """Modulo 2^32."""
    checksum: int


def read_head(data: bytes, seed: int) -> Head | None:
    """The head that `data` starts with, if it is a sound one."""
    if len(data) < HEAD_SIZE:
        return None
    head = Head(*_FIELDS.unpack_from(data)[1:])
    return head if head.pack(seed) == data[:HEAD_SIZE] else None


def read_tail(record: Bytes) -> Tail:
    return Tail(*_TAIL.unpack(record[-TAIL_SIZE:].tobytes()))


def largest_payload(tile_bytes: int) -> int:
    """No payload is larger, because a tile that codes badly is stored losslessly."""
    return tile_bytes + tile_bytes // 1024 + 256


def checksum(payload: Bytes, tile: int, seed: int) -> int:
    return xxhash.xxh3_64_intdigest(payload.data, (seed + tile) % 2**64)


def seal(record: Bytes, tile: int, seed: int) -> int:
    """Write the head and the tail around the payload in `record`. Returns the checksum."""
    payload = record[HEAD_SIZE:-TAIL_SIZE]
    tail = Tail(payload.size % 2**32, checksum(payload, tile, seed))
    record[:HEAD_SIZE] = as_bytes(Head(tile, payload.size).pack(seed))
    record[-TAIL_SIZE:] = as_bytes(_TAIL.pack(*tail))
    return tail.checksum


def sound_payload(record: Bytes, tile: int, seed: int, mark: int | None) -> Bytes:
    """The payload, whatever has become of the sizes around it. `mark` is from the index."""
    payload = record[HEAD_SIZE:-TAIL_SIZE]
    if not payload.size or checksum(payload, tile, seed) != read_tail(record).checksum:
        raise DamageError("its checksum does not match")
    if mark not in (None, read_tail(record).checksum % 2**32):
        raise DamageError("its record belongs to another container")
    return payload


def unwrap(record: Bytes, tile: int, seed: int, mark: int | None) -> Bytes:
    size = record.size - OVERHEAD
    if read_head(record[:HEAD_SIZE].tobytes(), seed) != (tile, size):
        raise DamageError("the head of its record is wrong")
    if read_tail(record).payload_size != size % 2**32:
        raise DamageError("the tail of its record is wrong")
    return sound_payload(record, tile, seed, mark)
