"""Turns a bound in any error mode into the absolute one that the codecs keep."""

import dataclasses
import sys
from collections.abc import Sequence

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.core.binding.library import default_float_mode
from sz3_split.core.binding.logarithm import scalar_exp, scalar_log
from sz3_split.errors import UsageError
from sz3_split.execution.job import Result
from sz3_split.formats.source import Source
from sz3_split.jobs.reading import Reading, TileJob
from sz3_split.jobs.request import Request
from sz3_split.plan import Plan
from sz3_split.settings import Settings

Extremes = list[int | float]
"""The few least and greatest distinct values, in order."""

_KEPT_AT_EACH_END = 5
_WELL_KNOWN_FILLS = {-999, -999.9, -8888, -9998, -9999, -9999.9, -99999, -999999, -32767, -32768}
_WELL_KNOWN_FILLS |= {-(2**31), 1 - 2**31, 9999, 99999, 999999, 32767, 65535, 2**31 - 1, 2**32 - 1}
# Errors that are even over [-e, e] have an RMS of e / sqrt(3). A little less leaves room for luck.
_BOUND_PER_RMS = 1.7
_STRETCH = 4096


def _merge(extremes: Extremes) -> Extremes:
    ordered = sorted(set(extremes))
    return ordered[:_KEPT_AT_EACH_END] + ordered[_KEPT_AT_EACH_END:][-_KEPT_AT_EACH_END:]


def _extremes(tile: Array, settings: Settings) -> Extremes:
    tile, holes = tile.view(settings.dtype), settings.find_missing(tile)
    values = tile[~holes] if holes.any() else tile.reshape(-1)
    if not values.size:
        return []
    # The extremes of stretches are quick to find, and rule out nearly all values.
    starts, kept = np.arange(0, values.size, _STRETCH), _KEPT_AT_EACH_END
    lows, highs = (np.sort(each.reduceat(values, starts)) for each in (np.minimum, np.maximum))
    lows, highs = _distinct(lows), _distinct(highs)
    if min(lows.size, highs.size) >= kept:
        values = values[(values <= lows[kept - 1]) | (values >= highs[-kept])]
    found = _distinct(np.sort(values))
    return [value + 0 for value in (*found[:kept].tolist(), *found[-kept:].tolist())]


def _distinct(ordered: Array) -> Array:
    distinct: Array = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return distinct


class _RangeJob(TileJob[Extremes]):
    def __init__(self, source: Source, plan: Plan, settings: Settings) -> None:
        super().__init__(source, plan)
        self._settings = settings

    def compute(self, items: Sequence[int], data: Bytes) -> Result[Extremes]:
        with default_float_mode():
            tiles, _ = self.split_tiles(items, data)
            return Result([_extremes(tile, self._settings) for tile in tiles])


def find_range(reading: Reading, request: Request, settings: Settings) -> float:
    """Of the whole volume, without its missing values. 0 if the error mode needs none."""
    if not request.needs_range:
        return 0.0
    extremes: Extremes = []

    def record(tile: int, found: Extremes) -> None:
        with default_float_mode():
            extremes[:] = _merge(extremes + found)

    plan = reading.plan
    tiles = range(plan.tile_count)
    reading.run("finding the range", tiles, lambda s: _RangeJob(s, plan, settings), record)
    if not extremes:
        return 0.0
    with default_float_mode():
        if not request.allow_outliers:
            _refuse_undeclared_fill(extremes, reading.source, settings, request.error_mode)
        return float(min(extremes[-1] - extremes[0], sys.float_info.max))


def is_well_known_fill(value: int | float) -> bool:
    return abs(value) >= 2**63 - 2 or round(value, 1) in _WELL_KNOWN_FILLS


def _find_outlier(outside_in: Extremes) -> int | float | None:
    """A value at this end that, alone or with a few like it, lies far from all others."""
    for split in range(1, min(_KEPT_AT_EACH_END, len(outside_in))):
        outer, rest = outside_in[:split], outside_in[split:]
        # The other end may have the same fill value, negated.
        if len(rest) > 2 and rest[-1] == -outer[0]:
            rest.pop()
        gap, core = abs(outer[-1] - rest[0]), abs(rest[-1] - rest[0])
        known = list(filter(is_well_known_fill, outer))
        if known and gap > 5 * core and (split == 1 or core):
            return known[0]
        if 0 not in outer and 0 < 1e4 * core < gap:
            return outer[0]
    return None


def missed_fill(value: int | float, settings: Settings, name: str) -> str | None:
    """A message, if `value` and a fill value differ only in that one has passed through float32."""
    for fill in settings.fills.tolist() if settings.dtype == np.float64 else ():
        with np.errstate(over="ignore"):
            is_rounding = float(np.float32(fill)) == value or float(np.float32(value)) == fill
        if is_rounding and fill != value:
            return (
                f"the fill value {fill!r} matches nothing at the end of the range of {name}, which "
                f"holds {value!r}, the same but for float32's rounding; give --fill-value {value!r}"
            )
    return None


def _refuse_undeclared_fill(
    extremes: Extremes, source: Source, settings: Settings, error_mode: str
) -> None:
    for value in extremes:
        if missed := missed_fill(value, settings, source.name):
            raise UsageError(f"{missed}, or --allow-outliers if that value is real")
    for end in (extremes, extremes[::-1]):
        if (outlier := _find_outlier(end)) is not None:
            shown = str(settings.dtype.type(outlier))
            raise UsageError(
                f"{source.name} holds {shown}, far from all other values, which would wreck the "
                f"range for --error-mode {error_mode}; if it marks missing data give --fill-value "
                f"{shown}, and if it is real give --allow-outliers"
            )


def absolute_settings(request: Request, settings: Settings, value_range: float) -> Settings:
    number, rms_bound = request.number, None
    with default_float_mode():
        if request.error_mode == "rel":
            bound = number * value_range
        elif request.error_mode == "pwrel":
            bound = scalar_log(1 + number)
        elif request.error_mode == "psnr":
            rms = value_range * scalar_exp(-number / 20 * scalar_log(10)) * (1 - 2.0**-30)
            bound, rms_bound = _BOUND_PER_RMS * rms, rms or None
        else:
            bound = number
        return dataclasses.replace(
            settings, bound=min(bound, sys.float_info.max), rms_bound=rms_bound
        )
