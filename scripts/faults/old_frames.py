"""Wraps release 1's spline streams in frames for the fuzzer, since no encoder writes them now."""

import struct
import sys
from pathlib import Path

import numpy as np

from sz3_split.choices import TYPE_NAMES

from reference.frame import checksum
from support.spline_samples import LARGEST, hard_cases, streams_of_version_1


def number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + number(value // 128)


def frame_of(values: np.ndarray, stream: bytes) -> bytes:
    dtype = values.dtype
    head = b"\x89SZF" + struct.pack("<5Bd", 1, TYPE_NAMES.index(dtype.name), 2, 1, values.ndim, 0)
    kind = b"\0"
    if dtype.kind == "i":
        kind = b"\1" + np.array([0, LARGEST[dtype.str[1:]] - 1], dtype).tobytes()
    body = head + b"".join(map(number, values.shape)) + kind + stream
    return body + checksum(body)


if __name__ == "__main__":
    folder, cases = Path(sys.argv[1]), hard_cases()
    folder.mkdir(exist_ok=True)
    for name, (stream, _) in streams_of_version_1().items():
        (folder / f"{name}.frame").write_bytes(frame_of(cases[name].values, stream.tobytes()))
