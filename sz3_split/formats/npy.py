"""NumPy's .npy files. A Fortran-ordered one is read as its transpose, which is C-ordered."""

import dataclasses
import io
import tokenize

import numpy as np
from numpy.lib import format as npy_format

from sz3_split.arrays import DType, as_bytes
from sz3_split.errors import UsageError
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import layout_of
from sz3_split.formats.target import Placement, Target
from sz3_split.options import DTYPE
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile
from sz3_split.storage.runs import Extent

MAGIC = b"\x93NUMPY"


def open_npy(file: InputFile, expected: DType | None = None) -> RawSource:
    header = io.BytesIO(file.read(0, 1 << 16).tobytes())
    try:
        old = npy_format.read_magic(header) == (1, 0)
        read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, transposed, dtype = read(header)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise UsageError(f"{file.name} has a damaged .npy header: {error}") from error
    # NumPy saves bfloat16 as two bytes of no type, so somebody else has to say what they are.
    if dtype == np.dtype("V2"):
        if expected is None or expected.name != "bfloat16":
            raise UsageError(
                f"{file.name} holds values of 2 bytes and no type; if they are bfloat16, give "
                + DTYPE("bfloat16")
            )
        dtype = expected
    layout = layout_of(file.name, shape[::-1] if transposed else shape, dtype)
    if (needed := header.tell() + layout.nbytes) != file.size:
        raise UsageError(f"{file.name} has {file.size} bytes, but its .npy header says {needed}")
    return RawSource(file, dataclasses.replace(layout, transposed=transposed), header.tell())


def npy_target(layout: Layout) -> Target:
    notes: tuple[str, ...] = ()
    if layout.dtype.name == "bfloat16":
        layout = dataclasses.replace(layout, big_endian=False)
        notes = (".npy has no name for bfloat16; load it, and take .view(ml_dtypes.bfloat16)",)
    header = io.BytesIO()
    description = {
        "descr": layout.file_dtype.str,
        "fortran_order": layout.transposed,
        "shape": layout.array_shape,
    }
    npy_format.write_array_header_1_0(header, description)
    base = header.tell()
    framing = [Extent.at(0, as_bytes(header.getvalue()))]
    placement = Placement(layout.shape, layout.file_dtype, base)
    return Target(".npy", [placement], framing, base + layout.nbytes, notes)
