"""What the user asks of the HDF5 filter or a Zarr codec, which see one chunk at a time."""

import dataclasses
import math
import numbers
from dataclasses import dataclass
from typing import Any

from sz3_split.choices import ERROR_MODES
from sz3_split.core.binding import hdf5
from sz3_split.errors import UsageError
from sz3_split.jobs.arguments import check_choice, listed_numbers, shown
from sz3_split.jobs.request import Request
from sz3_split.settings import MOST_FILL_VALUES, MOST_KEEP_VALUES, SIGN_KEEPERS

# The store's own fill value takes the last place.
_MOST_FILLS = MOST_FILL_VALUES - 1
_MOST_KEPT = MOST_KEEP_VALUES - len(SIGN_KEEPERS)


@dataclass(frozen=True, kw_only=True)
class ChunkOptions:
    """Once made, its fields hold plain values that JSON can store, and lists are tuples."""

    error_bound: float
    error_mode: str = "abs"
    logscale: bool = False
    fill_value: Any = None
    keep_value: Any = None
    write_once: bool = False
    effort: str = "default"

    def __post_init__(self) -> None:
        for name in ("logscale", "write_once"):
            if getattr(self, name) not in (False, True):
                raise UsageError(f"{name} is {shown(getattr(self, name))}; give True or False")
            object.__setattr__(self, name, bool(getattr(self, name)))
        object.__setattr__(self, "fill_value", _finite_fills(self.fill_value))
        object.__setattr__(self, "keep_value", listed_numbers(self.keep_value))
        if (count := len(set(self.keep_value))) > _MOST_KEPT:
            raise UsageError(f"keep_value has {count} values, and the limit is {_MOST_KEPT}")
        check_choice("--error-mode", self.error_mode, ERROR_MODES)
        request = self.request()
        if request.needs_range:
            raise UsageError(
                f"the error mode {self.error_mode} needs the whole array's range, and a chunk does "
                "not know that; give an absolute bound, such as 1e-3 * (max - min), or use pwrel"
            )
        object.__setattr__(self, "error_bound", request.number)

    def request(self, *more_fills: float, is_signed: bool = False) -> Request:
        """For a chunk's frame. An attribute may make readers take signed integers as unsigned."""
        return Request(
            self.error_bound,
            self.error_mode,
            "spline",
            logscale=self.logscale,
            fill_values=(*self.fill_value, *more_fills),
            effort=self.effort,
            keep_values=(*self.keep_value, *(SIGN_KEEPERS if is_signed else ())),
        )

    def configuration(self) -> dict[str, Any]:
        """For a Zarr store. A reader refuses keys that it lacks, so unused ones are left out."""
        unused = [("keep_value", ()), ("effort", "default")]
        return dict(item for item in dataclasses.asdict(self).items() if item not in unused)

    def hdf5_parameters(self) -> tuple[int, ...]:
        """The cd_values with which to create a dataset."""
        for fill in self.fill_value:
            if float(fill) != fill:
                raise UsageError(
                    f"fill_value is {fill}, which the filter's float64 parameters cannot hold; "
                    "make it the dataset's own fill value"
                )
        if lost := [value for value in self.keep_value if float(value) != value]:
            raise UsageError(
                f"keep_value is {lost[0]}, which the filter's float64 parameters cannot hold"
            )
        return hdf5.parameters(
            self.error_bound,
            self.fill_value,
            tuple(dict.fromkeys(self.keep_value)),
            write_once=self.write_once,
            pointwise=self.error_mode == "pwrel",
            logscale=self.logscale,
            high_effort=self.effort == "high",
        )


def _finite_fills(given: Any) -> tuple[float, ...]:
    """NaN and Inf return exactly without being named."""
    fills = listed_numbers(given)
    for fill in fills:
        if not isinstance(fill, numbers.Real) or (isinstance(fill, int) and abs(fill) >> 1023):
            raise UsageError(f"fill_value is {shown(fill)}; give a real number, or several")
    if len(fills) > _MOST_FILLS:
        raise UsageError(f"fill_value has {len(fills)} values, and the limit is {_MOST_FILLS}")
    return tuple(filter(math.isfinite, fills))
