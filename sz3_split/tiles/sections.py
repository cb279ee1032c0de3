"""The parts of a payload, each but the last preceded by its length."""

from sz3_split.arrays import Array, Bytes, DType, as_bytes
from sz3_split.errors import DamageError


def number(value: int) -> Bytes:
    """Seven bits a byte, lowest first; the top bit says that more follow."""
    digits = bytearray()
    while value >= 0x80:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return as_bytes(digits)


def section(data: Bytes) -> list[Bytes]:
    return [number(data.size), data]


class SectionReader:
    def __init__(self, data: Bytes) -> None:
        self.rest = data

    def take(self, size: int) -> Bytes:
        if size > self.rest.size:
            raise DamageError("its payload is cut short")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def values(self, count: int, dtype: DType) -> Array:
        return self.take(count * dtype.itemsize).copy().view(dtype)

    def number(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            digit = self.take(1).item()
            value |= (digit & 0x7F) << shift
            if digit < 0x80:
                return value
        raise DamageError("its payload holds an endless number")

    def section(self) -> Bytes:
        return self.take(self.number())
