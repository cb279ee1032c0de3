"""Turns a bound in any error mode into the absolute one that the codecs keep."""

from collections.abc import Sequence

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.library import OutlierError
from sz3_split.errors import UsageError
from sz3_split.execution.job import Result
from sz3_split.formats.source import Source
from sz3_split.jobs.reading import Reading, TileJob
from sz3_split.jobs.request import Request
from sz3_split.plan import Plan
from sz3_split.settings import Settings


class _RangeJob(TileJob[Array]):
    def __init__(self, source: Source, plan: Plan, settings: Settings) -> None:
        super().__init__(source, plan)
        self._settings = settings

    def compute(self, items: Sequence[int], data: Bytes) -> Result[Array]:
        tiles, _ = self.split_tiles(items, data)
        return Result([core.find_extremes(self._settings, [tile]) for tile in tiles])


def find_extremes(reading: Reading, request: Request, settings: Settings) -> Array:
    """The whole volume's few least and greatest values, or none if the error mode needs none."""
    extremes = np.empty(0, settings.dtype)

    def record(tile: int, found: Array) -> None:
        nonlocal extremes
        if found.size:
            extremes = core.find_extremes(settings, [np.append(extremes, found)])

    if request.needs_range:
        plan = reading.plan
        tiles = range(plan.tile_count)
        reading.run("finding the range", tiles, lambda s: _RangeJob(s, plan, settings), record)
    return extremes


def absolute_settings(request: Request, settings: Settings, extremes: Array, name: str) -> Settings:
    """`settings` still have the bound as the user gave it. `name` is the volume's."""
    try:
        return core.with_absolute_bound(
            settings, request.error_mode, request.allow_outliers, extremes
        )
    except OutlierError as error:
        raise outlier_refusal(error, settings.fills, name, request.error_mode) from None


def outlier_refusal(error: OutlierError, fills: Array, name: str, error_mode: str) -> UsageError:
    """`fills` are the declared fill values, in the array's type."""
    part = fills.real.dtype
    value = np.frombuffer(error.bits.to_bytes(part.itemsize, "little"), part)[0]
    if missed := missed_fill(value.item(), fills, name):
        return UsageError(f"{missed}, or --allow-outliers if that value is real")
    return UsageError(
        f"{name} holds {value!s}, far from all other values, which would wreck the range for "
        f"--error-mode {error_mode}; if it marks missing data give --fill-value {value!s}, and if "
        "it is real give --allow-outliers"
    )


def missed_fill(value: int | float, fills: Array, name: str) -> str | None:
    """A message, if `value` and a fill value differ only in that one has passed through float32."""
    for fill in fills.tolist() if fills.dtype == np.float64 else ():
        if core.differ_by_rounding(value, fill):
            return (
                f"the fill value {fill!r} matches nothing at the end of the range of {name}, which "
                f"holds {value!r}, the same but for float32's rounding; give --fill-value {value!r}"
            )
    return None
