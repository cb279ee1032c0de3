"""One record of a Fortran sequential file: its length, its bytes, and its length again.

Past 2 GiB, compilers split a record with 4-byte markers into subrecords. The opening marker of each
but the last is negative, and so is the closing marker of each but the first.
"""

import dataclasses
from collections.abc import Iterator
from typing import Literal

from sz3_split.formats.target import SUBRECORD_GAP
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile

_ByteOrder = Literal["little", "big"]
_ORDERS: tuple[_ByteOrder, ...] = ("little", "big")


def _marker(length: int, order: _ByteOrder) -> bytes:
    return length.to_bytes(4, order, signed=True)


def inner_markers(layout: Layout) -> Iterator[tuple[int, bytes]]:
    """The markers between subrecords, each pair with its offset in the file."""
    if not layout.subrecord:
        return
    # The prefix ends with the first marker, whatever the byte order of the values.
    little = layout.prefix.endswith(_marker(-layout.subrecord, "little"))
    order: _ByteOrder = "little" if little else "big"
    for index, done in enumerate(range(layout.subrecord, layout.nbytes, layout.subrecord)):
        rest = layout.nbytes - done
        closing = _marker(-layout.subrecord if index else layout.subrecord, order)
        opening = _marker(-layout.subrecord if rest > layout.subrecord else rest, order)
        yield len(layout.prefix) + done + index * SUBRECORD_GAP, closing + opening


def file_size(layout: Layout) -> int:
    gaps = (layout.nbytes - 1) // layout.subrecord if layout.subrecord else 0
    return len(layout.prefix) + layout.nbytes + gaps * SUBRECORD_GAP + len(layout.suffix)


def find_record(file: InputFile, layout: Layout) -> Layout | None:
    """The layout with its markers, in their byte order, if the file is one record after the prefix.

    The user's `--header_size` may or may not count the first marker.
    """
    skipped = len(layout.prefix)
    for width in (4, 8):
        for base in (skipped + width, skipped):
            for order in _ORDERS if width <= base <= file.size - width else ():
                found = _try_record(file, layout, base, width, order)
                if found and _markers_hold(file, found):
                    return found
    return None


def _try_record(
    file: InputFile, layout: Layout, base: int, width: int, order: _ByteOrder
) -> Layout | None:
    prefix, suffix = file.read(0, base).tobytes(), file.read(file.size - width, width).tobytes()
    first, last = (int.from_bytes(end, order, signed=True) for end in (prefix[-width:], suffix))
    if first == last == layout.nbytes:
        subrecord = 0
    elif width == 4 and layout.nbytes >> 20 < -first < layout.nbytes:
        subrecord = -first
        if -last != (layout.nbytes - 1) % subrecord + 1:
            return None
    else:
        return None
    return dataclasses.replace(
        layout, prefix=prefix, suffix=suffix, subrecord=subrecord, big_endian=order == "big"
    )


def _markers_hold(file: InputFile, layout: Layout) -> bool:
    return file_size(layout) == file.size and all(
        file.read(offset, len(pair)).tobytes() == pair for offset, pair in inner_markers(layout)
    )
