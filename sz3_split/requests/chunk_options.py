"""What the user asks of the HDF5 filter or a Zarr codec, which see one chunk at a time."""

import dataclasses
import math
import numbers
from dataclasses import dataclass
from typing import Any

from sz3_split.choices import MODE_CODES
from sz3_split.core.binding import hdf5
from sz3_split.errors import UsageError
from sz3_split.options import ERROR_MODE, FILL_VALUE, KEEP_VALUE, OF_CHUNKS, WRITE_ONCE
from sz3_split.requests.arguments import checked, shown
from sz3_split.requests.goals import Detail, with_auto_spelled_out
from sz3_split.requests.request import Request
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
        given = with_auto_spelled_out(vars(self))
        for option in (*OF_CHUNKS, WRITE_ONCE):
            object.__setattr__(self, option.name, checked(option, given[option.name]))
        object.__setattr__(self, "fill_value", _finite_fills(self.fill_value))
        if (count := len(set(self.keep_value))) > _MOST_KEPT:
            raise UsageError(f"{KEEP_VALUE} has {count} values, and the limit is {_MOST_KEPT}")
        goal = self.request().goal
        if goal.needs_range:
            raise UsageError(
                f"{ERROR_MODE(self.error_mode)} needs the whole array's range, and a chunk does "
                "not know that; give an absolute bound, such as 1e-3 * (max - min), or use pwrel"
            )
        if isinstance(goal, Detail) and not self.write_once:
            raise UsageError(
                f"a bound on the detail needs {WRITE_ONCE}, since it would change with each write "
                "to a chunk"
            )
        object.__setattr__(self, "error_bound", goal.number)

    def request(self, *more_fills: float, is_signed: bool = False) -> Request:
        """For a chunk's frame. An attribute may make readers take signed integers as unsigned."""
        keywords = {option.name: getattr(self, option.name) for option in OF_CHUNKS}
        keywords["fill_value"] += more_fills
        keywords["keep_value"] += SIGN_KEEPERS if is_signed else ()
        return Request.of(**keywords)

    def configuration(self) -> dict[str, Any]:
        """For a Zarr store. A reader refuses keys that it lacks, so unused ones are left out."""
        unused = [("keep_value", ()), ("effort", "default")]
        return dict(item for item in dataclasses.asdict(self).items() if item not in unused)

    def hdf5_parameters(self) -> tuple[int, ...]:
        """The cd_values with which to create a dataset."""
        for fill in self.fill_value:
            if float(fill) != fill:
                raise UsageError(
                    f"{FILL_VALUE} is {fill}, which the filter's float64 parameters cannot hold; "
                    "make it the dataset's own fill value"
                )
        if lost := [value for value in self.keep_value if float(value) != value]:
            raise UsageError(
                f"{KEEP_VALUE} is {lost[0]}, which the filter's float64 parameters cannot hold"
            )
        return hdf5.parameters(
            self.fill_value,
            tuple(dict.fromkeys(self.keep_value)),
            write_once=self.write_once,
            error_bound=self.error_bound,
            error_mode=MODE_CODES[self.error_mode],
            logscale=self.logscale,
            high_effort=self.effort == "high",
            fast_effort=self.effort == "fast",
        )


def _finite_fills(fills: tuple[float, ...]) -> tuple[float, ...]:
    """NaN and Inf return exactly without being named."""
    for fill in fills:
        if not isinstance(fill, numbers.Real) or (isinstance(fill, int) and abs(fill) >> 1023):
            raise UsageError(f"{FILL_VALUE} is {shown(fill)}; give a real number, or several")
    if len(fills) > _MOST_FILLS:
        raise UsageError(f"{FILL_VALUE} has {len(fills)} values, and the limit is {_MOST_FILLS}")
    return tuple(filter(math.isfinite, fills))
