"""Finds the chunks of an old file, and the planes that each holds."""

import math
import struct
from typing import NamedTuple

from sz3_split.arrays import Shape
from sz3_split.errors import DamageError, UsageError
from sz3_split.legacy import sz3_config
from sz3_split.options import COMPRESSOR, DEPTH, HEADER_SIZE, SHAPE
from sz3_split.plan import Box
from sz3_split.storage.files import InputFile

_LENGTH = struct.Struct("<q")
_SHORTEST_STREAM = 8


class Stream(NamedTuple):
    offset: int
    size: int


class Chunk(NamedTuple):
    number: int
    offset: int
    size: int
    box: Box


def find_streams(file: InputFile, start: int) -> list[Stream]:
    """Layer mode if the lengths lead exactly to the end of the file, and otherwise direct mode."""
    streams, position = [], start
    while position + _LENGTH.size <= file.size:
        (size,) = _LENGTH.unpack(file.read(position, _LENGTH.size).data)
        position += _LENGTH.size
        if not _SHORTEST_STREAM <= size <= file.size - position:
            break
        streams.append(Stream(position, size))
        position += size
        if position == file.size:
            return streams
    # The first stream of a cut file would not pass for the whole of a direct one.
    return [Stream(start, file.size - start)]


def read_sz3_configs(file: InputFile, streams: list[Stream]) -> list[sz3_config.Config]:
    configs = []
    for number, (offset, size) in enumerate(streams):
        reach = max(min(size, sz3_config.REACH), 0)
        ends = (file.read(at, reach).tobytes() for at in (offset, offset + size - reach))
        config = sz3_config.parse(*ends)
        if config is None and number:
            raise DamageError(f"{file.name} is damaged at chunk {number}")
        if config is None:
            raise DamageError(
                f"{file.name} is not an sz3_split container; if the C++ tool wrote it, it is cut "
                f"short or damaged, or needs another {HEADER_SIZE} or {COMPRESSOR}"
            )
        configs.append(config)
    return configs


def planes_by_count(counts: list[int], shape: Shape, name: str) -> list[int]:
    plane = math.prod(shape[1:])
    if sum(counts) != math.prod(shape) or any(count % plane for count in counts):
        raise UsageError(
            f"{name} holds {sum(counts)} values, {counts[0]} in its first chunk, which does not "
            f"fit {SHAPE(shape)}; give the {SHAPE} that it was compressed with"
        )
    return [count // plane for count in counts]


def planes_by_depth(chunks: int, depth: int | None, shape: Shape, name: str) -> list[int]:
    """A ZFP chunk does not record its size."""
    if chunks == 1:
        return [shape[0]]
    depth = depth or 1
    if -(-shape[0] // depth) != chunks:
        raise UsageError(
            f"{name} holds {chunks} chunks, which does not fit {SHAPE(shape)} with "
            f"{DEPTH(depth)}; give the flags that it was compressed with"
        )
    return [min(depth, shape[0] - first) for first in range(0, shape[0], depth)]


def place(streams: list[Stream], planes: list[int], shape: Shape) -> list[Chunk]:
    chunks, first = [], 0
    for number, (stream, depth) in enumerate(zip(streams, planes, strict=True)):
        box = Box((first, *(0 for _ in shape[1:])), (depth, *shape[1:]))
        chunks.append(Chunk(number, *stream, box))
        first += depth
    return chunks
