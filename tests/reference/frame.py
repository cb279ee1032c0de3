"""A plain decoder of frames, written from docs/frame-format.md and not from the product."""

import io
import itertools
import math

import numpy as np
from xxhash import xxh3_64_intdigest as xxh3

from reference.container import TYPES, number, tile, unpack

PIECE = 256 << 10


def checksum(data):
    starts = range(0, len(data), PIECE)
    total = sum(xxh3(data[start : start + PIECE], index) for index, start in enumerate(starts))
    return (total % 2**64).to_bytes(8, "little")


def folded(shape):
    if len(shape) > 4:
        shape = [length for length in shape if length != 1]
    return (math.prod(shape[:-3]), *shape[-3:]) if len(shape) > 4 else tuple(shape) or (1,)


def decode(data):
    """Returns the array, and each payload's kind and flags."""
    assert data[-8:] == checksum(data[:-8])
    file = io.BytesIO(data[:-8])
    magic, version, type_code, compressor, stream_version, flags, _ = unpack(file, "4sBBBBBd")
    assert magic == bytes.fromhex("89535A46")
    assert version in (1, 2)
    shape, dtype = [number(file) for _ in range(flags & 63)], np.dtype(TYPES[type_code])
    if flags & 128:
        return np.frombuffer(file.read(), dtype).reshape(shape), []

    volume = np.empty(folded(shape), dtype)
    lengths = volume.shape
    if volume.size > 2**21:
        lengths = [number(file) for _ in range(4)][4 - volume.ndim :]
    corners = list(itertools.product(*map(range, [0] * volume.ndim, volume.shape, lengths)))
    sizes, seen = [*(number(file) for _ in corners[1:]), -1], []
    for corner, size in zip(corners, sizes, strict=True):
        place = volume[tuple(slice(at, at + n) for at, n in zip(corner, lengths, strict=True))]
        place[...], its_flags = tile(
            file.read(size), (compressor, stream_version), place.shape, dtype
        )
        seen.append(its_flags)
    return volume.reshape(shape), seen
