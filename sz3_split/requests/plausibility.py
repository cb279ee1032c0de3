"""Notices raw values that are read in the wrong type or byte order.

The file's size fits either way, and the bound holds for the nonsense that was read, so nothing
else would keep a forgotten option from destroying the data.
"""

import numpy as np

from sz3_split.arrays import Array, bits_of
from sz3_split.errors import UsageError
from sz3_split.formats.detection import Hints
from sz3_split.formats.source import Source
from sz3_split.options import BYTE_ORDER, DTYPE
from sz3_split.plan import Plan, usual_layers
from sz3_split.requests.goals import Absolute
from sz3_split.requests.request import Request

# The sample is so many stretches of a row, each of so many values.
_STRETCHES, _STRETCH = 32, 256
# Fewer values than this show nothing.
_FEWEST = 64
# In 256ths of the exponents' range: the exponent below which a value is next to 0, and the spreads
# that real data stays under and that nonsense passes.
_TINY, _ALIKE, _SCATTERED = 8, 24, 80
# Few real values lie above this exponent, which is that of 1e10.
_HUGE = 160
# Who gives a smaller bound than this expects tiny values.
_TINY_BOUND = 2.0**-100
# The NaNs that programs write, as int32.
_NAN, _NAN_WITH_SIGN = 0x7FC00000, -0x400000
# Read as float32, an int32 below the first lies under 3e-29, and one below the second under 2.
# Negative ones are NaN, or lie under -1e29 and -4.
_SMALL_INT32, _LARGE_INT32 = 2**28, 2**30


def check_reading(source: Source, hints: Hints, request: Request) -> None:
    # A Fortran record's markers tell its byte order, but not its type.
    order_known = bool(hints.byte_order or source.layout.suffix)
    type_known = hints.dtype is not None
    is_lossy_float = source.layout.dtype.name in ("float32", "float64") and request.is_lossy
    if (order_known and type_known) or not (source.is_described_by_user and is_lossy_float):
        return
    sample, number = _sample(source), request.goal.number
    is_absolute = isinstance(request.goal, Absolute) and not request.logscale
    if not type_known and _holds_int32(source, sample, number if is_absolute else None):
        other_way = "" if order_known else f", or {BYTE_ORDER('big')} for big-endian floats"
        raise UsageError(
            f"read as float32, the values of {source.name} look as integers would; "
            f"give {DTYPE}, even if it is float32{other_way}"
        )
    if order_known or _exponents(sample).size < _FEWEST:
        return
    values = _distinct(sample)
    exponents, swapped = _exponents(values), _exponents(values.byteswap())
    tiny = (exponents < _TINY) & (number > _TINY_BOUND)
    is_nonsense = 2 * tiny.sum() > tiny.size or _spread(exponents) > _SCATTERED
    if is_nonsense and _spread(swapped) < _ALIKE and 2 * (swapped < _TINY).sum() < swapped.size:
        raise UsageError(
            f"the values of {source.name} make sense only with their bytes swapped; "
            f"give {BYTE_ORDER('big')}, or little if they are right as they are"
        )


def _holds_int32(source: Source, sample: Array, absolute_bound: float | None) -> bool:
    if np.count_nonzero(bits_of(sample)) >= _FEWEST:
        return _look_like_int32(_distinct(sample), absolute_bound)
    # A sample shows too little of a sparse volume, so it is read until some part looks like floats.
    shape, verdict = source.layout.shape, False
    layers = usual_layers(shape, 4)
    for tile in layers.tiles:
        values = source.read(layers.box(tile)).reshape(-1)
        if (values := values[bits_of(values) != 0]).size >= _FEWEST:
            few = values[:: values.size // (_STRETCHES * _STRETCH) + 1]
            if not (verdict := _look_like_int32(_distinct(few), absolute_bound)):
                break
    return verdict


def _look_like_int32(values: Array, absolute_bound: float | None) -> bool:
    """`values` are distinct, and were read as float32."""
    numbers = values.view(np.int32).astype(np.int64)
    # Zeros and the usual NaNs say nothing, nor do the type's ends, which mark missing integers.
    is_telling = (numbers != 0) & (numbers != _NAN_WITH_SIGN)
    is_telling &= (numbers > 1 - 2**31) & (numbers < _NAN)
    values, numbers = values[is_telling], numbers[is_telling]
    # Nor do a few markers of floats, such as -1e30.
    if numbers.size < _FEWEST and (values < -1).all():
        return False
    if np.abs(numbers).max() < _SMALL_INT32:
        return absolute_bound is None or absolute_bound > _TINY_BOUND
    exponents = _exponents(values)
    is_scattered = _spread(exponents) > _SCATTERED
    if is_scattered and exponents.size >= _FEWEST and np.quantile(exponents, 0.75) > _HUGE:
        return True
    # Only integers get a bound of 1 or more that would wipe out most of the positive values.
    is_coarse = absolute_bound is not None and absolute_bound >= 1
    is_wiped_out = (numbers > 0).sum() >= _FEWEST and (is_scattered or numbers.max() < _LARGE_INT32)
    return bool(is_coarse and is_wiped_out and numbers.min() > -_LARGE_INT32)


def _distinct(values: Array) -> Array:
    """Each value once, or a fill value would outvote the rest."""
    bits = np.fromiter(set(bits_of(values).tolist()), f"u{values.itemsize}")
    return bits.view(values.dtype)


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
