"""The settings that SZ3 3.2.1 puts before a stream, and 3.1.8 after it."""

import math
import struct
from dataclasses import dataclass

from sz3_split.arrays import Shape

# How much of each end of a stream `parse` needs.
REACH = 168

_MAGIC_3_2_1 = b"\x10\xf3\x42\xf3\x00\x01\x02\x03"
_LORENZO, _LOSSLESS = 0, 4
_COMMON = struct.Struct("<QBBd")
_REST_3_2_1 = struct.Struct("<B3xBBiiiB")
_REST_3_1 = struct.Struct("<d4BBBiBBiiiiB")


@dataclass(frozen=True)
class Config:
    has_count: bool
    """Version 3.2 repeats the number of values within the stream."""
    frame: slice
    """The zstd frame within the stream."""
    dims: Shape
    count: int
    algorithm: int
    bound: float
    predictors: tuple[int, ...]
    interpolation: tuple[int, ...]
    """The method, the direction and the block size."""
    blocks: tuple[int, ...]
    """The number of quantisation bins, the block size, the stride and the predicted axes."""

    @property
    def is_lossless(self) -> bool:
        return self.algorithm == _LOSSLESS or self.bound == 0

    @property
    def is_lorenzo(self) -> bool:
        return self.algorithm == _LORENZO

    def pack_for_3_1(self, predictors: tuple[int, ...]) -> bytes:
        axes = struct.pack(f"<B{len(self.dims)}Q", len(self.dims), *self.dims)
        common = _COMMON.pack(self.count, self.algorithm, 0, self.bound)
        # Zstd and Huffman coding are on, and OpenMP is off.
        rest = _REST_3_1.pack(0, *predictors, *self.interpolation, 1, 1, *self.blocks, 0)
        return axes + common + rest


def parse(start: bytes, end: bytes) -> Config | None:
    """From both ends of a stream. None if it is neither version."""
    try:
        config = _parse_3_2_1(start) if start.startswith(_MAGIC_3_2_1) else _parse_3_1(end)
    except (struct.error, IndexError):
        return None
    sound = 1 <= len(config.dims) <= 4 and 0 < config.count == math.prod(config.dims)
    return config if sound and 0 <= config.bound < math.inf else None


def _parse_3_2_1(start: bytes) -> Config:
    axes, bits = start[8], start[9]
    position = 10 + -(-axes * bits // 8)
    packed = int.from_bytes(start[10:position], "little")
    dims = tuple(packed // 2 ** (axis * bits) % 2**bits for axis in range(axes))
    count, algorithm, _, bound = _COMMON.unpack_from(start, position)
    flags, method, direction, *blocks = _REST_3_2_1.unpack_from(start, position + _COMMON.size)
    predictors = tuple(int(bit) for bit in f"{flags:08b}"[:4])
    interpolation = method, direction, 32
    frame = slice(REACH, None)
    return Config(True, frame, dims, count, algorithm, bound, predictors, interpolation, (*blocks,))


def _parse_3_1(end: bytes) -> Config:
    length = int.from_bytes(end[-4:], "little")
    packed = end[-4 - length : -4]
    dims = struct.unpack_from(f"<{packed[0]}Q", packed, 1)
    position = 1 + 8 * len(dims)
    count, algorithm, _, bound = _COMMON.unpack_from(packed, position)
    rest = _REST_3_1.unpack(packed[position + _COMMON.size :])
    frame = slice(8, -4 - length)
    return Config(False, frame, dims, count, algorithm, bound, rest[1:5], rest[5:8], rest[10:14])
