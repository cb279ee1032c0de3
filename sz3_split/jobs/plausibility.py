"""Notices raw floats that are read in the wrong type or byte order.

The file's size fits either way, and the bound holds for the nonsense that was read, so nothing
else would keep a forgotten option from destroying the data.
"""

import numpy as np

from sz3_split.arrays import Array, bits_of
from sz3_split.errors import UsageError
from sz3_split.formats.detection import Hints
from sz3_split.formats.source import Source
from sz3_split.plan import Plan
from sz3_split.settings import Settings

# The sample is so many stretches of a row, each of so many values.
_STRETCHES, _STRETCH = 32, 256
# In 256ths of the exponents' range: the exponent below which a value is next to 0, and the spreads
# that real data stays under and that nonsense passes.
_TINY, _ALIKE, _SCATTERED = 8, 24, 80


def check_reading(source: Source, hints: Hints, settings: Settings) -> None:
    # A Fortran record's markers tell its byte order, but not its type.
    order_known = bool(hints.byte_order or source.layout.suffix)
    type_known = hints.dtype is not None
    is_lossy_float = settings.dtype.name in ("float32", "float64") and settings.bound > 0
    if (order_known and type_known) or not (source.is_described_by_user and is_lossy_float):
        return
    values = _sample(source)
    if _exponents(values).size < _STRETCH // 4:
        return
    # Each value once, or a fill value would outvote the rest.
    values = np.fromiter(set(bits_of(values).tolist()), f"u{values.itemsize}").view(values.dtype)
    exponents, swapped = _exponents(values), _exponents(values.byteswap())
    tiny = (exponents < _TINY) & (settings.bound > 2.0**-100)
    is_nonsense = 2 * tiny.sum() > tiny.size or _spread(exponents) > _SCATTERED
    swapped_makes_sense = _spread(swapped) < _ALIKE and 2 * (swapped < _TINY).sum() < swapped.size
    if tiny.all() and not type_known:
        other_way = "" if order_known else ", or --byte-order big for big-endian floats"
        raise UsageError(
            f"read as float32, the values of {source.name} are all next to 0, as integers would "
            f"be; give --data_type, even if it is float32{other_way}"
        )
    if is_nonsense and swapped_makes_sense and not order_known:
        raise UsageError(
            f"the values of {source.name} make sense only with their bytes swapped; "
            "give --byte-order big, or little if they are right as they are"
        )


def _sample(source: Source) -> Array:
    *slower, row = source.layout.shape
    stretches = Plan(source.layout.shape, (*(1 for _ in slower), min(row, _STRETCH)))
    # Steps of the golden ratio reach all rows and columns, where even steps might not.
    chosen = {int(n * 0.6180339887 % 1 * stretches.tile_count) for n in range(_STRETCHES)}
    return np.concatenate([source.read(stretches.box(n)).reshape(-1) for n in chosen])


def _exponents(values: Array) -> Array:
    """Of the values other than 0, NaN and Inf."""
    magnitudes = bits_of(values[np.isfinite(values)]) << 1
    exponents: Array = magnitudes[magnitudes > 0] >> (8 * values.itemsize - 8)
    return exponents


def _spread(exponents: Array) -> int:
    """Of the middle half."""
    ordered = np.sort(exponents)
    return int(ordered[3 * ordered.size // 4] - ordered[ordered.size // 4]) if ordered.size else 256
