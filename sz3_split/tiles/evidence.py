"""How the errors of each plane compare with that plane's own spread, gradients and mean."""

import copy
import math

import numpy as np

from sz3_split.arrays import Array, Shape
from sz3_split.plan import Plan
from sz3_split.results import PlaneErrors
from sz3_split.settings import Coding

# The figures of a plane, or of a tile's part of one. All but the mean add up.
FIGURES = np.dtype(
    [(name, "f8") for name in ("count", "mean", "spread", "magnitudes", "errors", "error_squares")]
    + [("slopes", "f8", 2), ("slope_errors", "f8", 2)]
)
_MOST_LEVELS = 512
_DEVIATIONS_TO_A_MARKER = 20


def figures_of(sums: Array, least: Array) -> Array:
    """From the core's sums, which count from the least value of each part."""
    figures = np.zeros(sums.shape, FIGURES)
    for name in ("count", "magnitudes", "errors", "error_squares", "slopes", "slope_errors"):
        figures[name] = sums[name]
    with np.errstate(all="ignore"):
        above = sums["sum"] / np.maximum(sums["count"], 1)
        figures["mean"] = least[:, None] + above
        spread = np.maximum(sums["squares"] - above * sums["sum"], 0)
    figures["spread"] = np.where(sums["low"] < sums["high"], spread, 0)
    return figures


class Evidence:
    """Takes the figures of an array's tiles in any order, and keeps what its worst planes show."""

    def __init__(self, plan: Plan, coding: Coding) -> None:
        self._plan, self._coding = plan, coding
        self._pieces = math.prod(plan.grid[axis] for axis in coding.plane_axes)
        self._unfinished: dict[Shape, dict[int, Array]] = {}
        lengths = coding.shape_of_planes(plan.shape)
        self._level_axis = max((a for a, length in enumerate(lengths) if length > 1), default=None)
        self._levels = 1 if self._level_axis is None else lengths[self._level_axis]
        self._by_level = np.zeros((2, min(self._levels, _MOST_LEVELS)))
        # Of equal errors, the first plane's counts.
        self._worst: tuple[float, Shape] = (math.inf, ())
        self._mean_error = 0.0

    def add(self, tile: int, packed: bytes) -> None:
        box, axes = self._plan.box(tile), self._coding.plane_axes
        corner = tuple(0 if a - len(box.start) in axes else at for a, at in enumerate(box.start))
        shape = self._coding.shape_of_planes(box.shape)
        self._take(corner, {tile: np.frombuffer(packed, FIGURES).reshape(-1, *shape)})

    def merged(self, other: "Evidence") -> "Evidence":
        """With that of other tiles of the same array."""
        both = copy.deepcopy(self)
        both._by_level = np.maximum(self._by_level, other._by_level)
        both._worst = min(self._worst, other._worst)
        both._mean_error = max(self._mean_error, other._mean_error)
        for corner, pieces in other._unfinished.items():
            both._take(corner, pieces)
        return both

    def _take(self, corner: Shape, more: dict[int, Array]) -> None:
        """Planes are judged once all the tiles that cut them have come."""
        pieces = self._unfinished.setdefault(corner, {})
        pieces |= more
        if len(pieces) == self._pieces:
            del self._unfinished[corner]
            with np.errstate(all="ignore"):
                self._judge(corner, np.stack([pieces[number] for number in sorted(pieces)]))

    def result(self, *, transposed: bool) -> PlaneErrors:
        axes, corner = self._coding.plane_axes, self._worst[1]
        place = tuple(None if a - len(corner) in axes else at for a, at in enumerate(corner))
        level_axis = self._level_axis
        if transposed and level_axis is not None:
            level_axis = len(corner) - 1 - level_axis
        spread, gradient = (tuple(row.tolist()) for row in self._by_level)
        return PlaneErrors(
            worst_plane=place[::-1] if transposed else place,
            spread_error=max(spread),
            gradient_error=max(gradient),
            mean_error=self._mean_error,
            level_axis=level_axis,
            spread_by_level=spread,
            gradient_by_level=gradient,
        )

    def _judge(self, corner: Shape, pieces: Array) -> None:
        """Its axes are those of the pieces, the parts of a value, and the planes."""

        def total(name: str) -> Array:
            return np.sum(pieces[name], axis=0)  # type: ignore[no-any-return]

        pieces = _without_pieces_of_markers(pieces)
        counts, means = pieces["count"], np.where(pieces["count"] > 0, pieces["mean"], 0)
        mean = (counts * means).sum(axis=0) / np.maximum(total("count"), 1)
        between = (counts * (means - mean) ** 2).sum(axis=0) if len(pieces) > 1 else 0
        spread = np.sqrt(_share(total("error_squares"), total("spread") + between)).max(axis=0)
        gradient = np.sqrt(_share(total("slope_errors"), total("slopes"))).max(axis=(0, -1))
        moved = _share(np.abs(total("errors")), total("magnitudes")).max()
        self._mean_error = max(self._mean_error, float(moved))
        place = np.add(corner, np.unravel_index(spread.argmax(), spread.shape)).astype(int)
        self._worst = min(self._worst, (-float(spread.max()), tuple(place.tolist())))

        axis = self._level_axis
        levels = (
            np.zeros(spread.shape, int)
            if axis is None
            else np.indices(spread.shape)[axis] + corner[axis]
        )
        for row, errors in zip(self._by_level, (spread, gradient), strict=True):
            np.maximum.at(row, levels.ravel() * row.size // self._levels, errors.ravel())


def _without_pieces_of_markers(pieces: Array) -> Array:
    """A tile that holds nothing but a marker cannot tell it from a value. The other tiles can."""
    varies = pieces["spread"] > 0
    counts = np.where(varies, pieces["count"], 0)
    means = np.where(varies, pieces["mean"], 0)
    mean = (counts * means).sum(axis=0) / counts.sum(axis=0)
    variance = (pieces["spread"] + counts * (means - mean) ** 2).sum(axis=0) / counts.sum(axis=0)
    is_far = np.abs(pieces["mean"] - mean) > _DEVIATIONS_TO_A_MARKER * np.sqrt(variance)
    return np.where(
        is_far & ~varies & (pieces["error_squares"] == 0), np.zeros((), FIGURES), pieces
    )


def _share(errors: Array, sizes: Array) -> Array:
    """It is infinite where sums have overflowed, or where only the errors vary."""
    shares: Array = np.where(errors == 0, 0, errors / sizes)
    return np.where(np.isnan(shares) | (np.isinf(sizes) & (errors > 0)), np.inf, shares)
