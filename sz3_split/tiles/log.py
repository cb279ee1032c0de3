"""The logarithms of a tile's magnitudes. Signs are kept beside them, and zeros in the mask."""

import numpy as np

from sz3_split.arrays import Array, DType, Flags
from sz3_split.codecs.interface import Field
from sz3_split.core.binding import logarithm
from sz3_split.tiles.guard import LOG_MARGIN
from sz3_split.tiles.mask import survey


def take_logarithms(tile: Array, holes: Flags | None, bound: float) -> tuple[Field, float, float]:
    """Returns the field to code, and the least and greatest logarithm."""
    floats = tile if tile.dtype.kind == "f" else tile.astype(np.float64)
    magnitudes = np.abs(floats if holes is None else floats[~holes])
    _, least, greatest = survey(magnitudes, magnitudes[:0])
    del magnitudes
    low, high = logarithm.scalar_log(least), logarithm.scalar_log(greatest)

    # Rounding the logarithms and rounding the results take their share of the bound. Half is always
    # enough for the second: rounding to the nearest at most doubles an error.
    reach = max(-low, high, 1)
    narrow = reach * 2.0**-17 <= bound
    rounding = reach * 2.0 ** (-23 if narrow else -52) + 2 * LOG_MARGIN
    if tile.dtype.kind == "f":
        limits = np.finfo(tile.dtype)
        rounding += max(float(limits.eps), float(limits.smallest_subnormal) / least)
    else:
        rounding += 1 / least
    work_bound = min(max(bound - rounding, bound / 2), reach)
    return (
        Field(logarithm.log(floats, np.float32 if narrow else np.float64), work_bound, holes),
        low,
        high,
    )


def undo_logarithms(logarithms: Array, negative: Flags | None, dtype: DType) -> Array:
    tile = logarithm.exp(logarithms, dtype if dtype.kind == "f" else np.float64)
    if dtype.kind != "f":
        # The limit of a 64-bit type is no float64.
        largest = min(np.iinfo(dtype).max, np.nextafter(np.iinfo(dtype).max + 1.0, 0).item())
        tile = np.clip(np.rint(tile, out=tile), 1, largest, out=tile).astype(dtype)
    if negative is not None:
        np.negative(tile, out=tile, where=negative)
    return tile
