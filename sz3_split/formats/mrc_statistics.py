"""The statistics in an MRC file's header, which must be those of the values that the file holds."""

import math

import numpy as np

from sz3_split.arrays import DType, as_bytes
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile, Sink
from sz3_split.storage.runs import Extent

_HEADER_BYTES, _STEP_BYTES = 1024, 2 << 20
# The header's words dmin, dmax, dmean and rms.
_WORDS = [19, 20, 21, 54]
_MACHINE_STAMP, _BIG_ENDIAN = 212, 0x11


def refresh_statistics(file: InputFile, sink: Sink, layout: Layout, start: int) -> None:
    """For the values at `start`. A statistic that the header marks as unknown stays so."""
    header, dtype = file.read(0, _HEADER_BYTES), layout.file_dtype
    if header.size < _HEADER_BYTES or not layout.nbytes:
        return
    is_big = layout.big_endian if dtype.itemsize > 1 else header[_MACHINE_STAMP] == _BIG_ENDIAN
    words = header.view(">f4" if is_big else "<f4")
    least, greatest, mean, deviation = stated = words[_WORDS]
    # IMOD takes bytes as unsigned, and its statistics then show that.
    if dtype == np.int8 and greatest > np.iinfo(np.int8).max:
        dtype = np.dtype(np.uint8)
    is_known = [least <= greatest, least <= greatest, mean >= min(least, greatest), deviation >= 0]
    with np.errstate(all="ignore"):
        found = np.array(_statistics(file, dtype, start, layout.nbytes), np.float32)
    words[_WORDS] = np.where(np.isfinite(found) & is_known, found, stated)
    sink.write(Extent.at(0, as_bytes(words)))


def _statistics(file: InputFile, dtype: DType, start: int, nbytes: int) -> list[float]:
    """Of complex values only the standard deviation is a number."""
    parts = []
    for at in range(0, nbytes, _STEP_BYTES):
        stored = file.read(start + at, min(_STEP_BYTES, nbytes - at)).view(dtype)
        values = stored.astype(np.promote_types(dtype, np.float64))
        parts.append((values.size, values.min(), values.max(), values.mean(), values.var()))
    sizes, lows, highs, means, variances = map(np.array, zip(*parts, strict=True))
    mean = np.average(means, weights=sizes)
    deviation = math.sqrt(np.average(variances + np.abs(means - mean) ** 2, weights=sizes))
    return [*([math.nan] * 3 if dtype.kind == "c" else [lows.min(), highs.max(), mean]), deviation]
