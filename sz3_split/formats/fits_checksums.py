"""Renews the DATASUM and CHECKSUM of a FITS header, and leaves all its other bytes alone.

Appendix J of the FITS standard 4.0 defines both.
"""

import re
from collections.abc import Iterable

import numpy as np

from sz3_split.arrays import Bytes, as_bytes
from sz3_split.errors import DamageError
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile, Sink
from sz3_split.storage.runs import Extent

_BLOCK_BYTES, _CARD_BYTES, _ALL_ONES = 2880, 80, 2**32 - 1
_VALUE = re.compile(rb"\s*'[^']*'( *)")
_PUNCTUATION = b":;<=>?@[\\]^_`"


def refresh_checksums(file: InputFile, sink: Sink, layout: Layout, start: int) -> None:
    """For the values at `start`."""
    size = layout.dataset.get("header_bytes")
    if not (type(size) is int and 0 < size <= start and size % _BLOCK_BYTES == 0):
        raise DamageError(f"the container does not say where the header of {layout.name} is")
    header = bytearray(file.read(start - size, size))
    if _card_at(header, b"DATASUM") is None and _card_at(header, b"CHECKSUM") is None:
        return
    padded = min(layout.nbytes + -layout.nbytes % _BLOCK_BYTES, file.size - start)
    data_sum = _sum_of(file.pieces(start, padded))
    _set_value(header, b"DATASUM", b"%-8d" % data_sum)
    _set_value(header, b"CHECKSUM", b"0" * 16)
    total = _sum_of([as_bytes(header)], data_sum)
    _set_value(header, b"CHECKSUM", _encoded(_ALL_ONES - total))
    sink.write(Extent.at(start - size, as_bytes(header)))


def _card_at(header: bytearray, keyword: bytes) -> int | None:
    wanted = keyword.ljust(8) + b"= "
    starts = range(0, len(header), _CARD_BYTES)
    return next((at for at in starts if header.startswith(wanted, at)), None)


def _set_value(header: bytearray, keyword: bytes, text: bytes) -> None:
    """The comment stays in its place, if the new text leaves room."""
    if (at := _card_at(header, keyword)) is None:
        return
    field = slice(at + 10, at + _CARD_BYTES)
    old, new = bytes(header[field]), b"'%s'" % text
    found = _VALUE.match(old)
    comment = old[found.end() :] if found else b""
    new = (new + b" ").ljust(len(old) - len(comment)) if not found or found[1] else new
    header[field] = (new + comment).ljust(len(old))[: len(old)]


def _sum_of(pieces: Iterable[Bytes], total: int = 0) -> int:
    """Of big-endian words, in ones' complement."""
    for piece in pieces:
        words = np.pad(piece, (0, -piece.size % 4)) if piece.size % 4 else piece
        total += int(words.view(">u4").sum(dtype=np.uint64))
    return (total - 1) % _ALL_ONES + 1 if total else 0


def _encoded(value: int) -> bytes:
    """Sixteen letters and digits, which add `value` to the sum that sixteen zeros give."""
    columns = []
    for byte in value.to_bytes(4, "big"):
        quarter, rest = divmod(byte, 4)
        column = [ord("0") + quarter + rest, *[ord("0") + quarter] * 3]
        for first in (0, 2):
            while column[first] in _PUNCTUATION or column[first + 1] in _PUNCTUATION:
                column[first] += 1
                column[first + 1] -= 1
        columns.append(column)
    text = bytes(np.transpose(columns).reshape(-1).tolist())
    # The value starts one byte before a word does.
    return text[-1:] + text[:-1]
