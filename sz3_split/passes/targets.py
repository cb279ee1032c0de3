"""Chooses the bounds that reach a ratio or a size, by coding a sample at several."""

import functools
import math
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from sz3_split.arrays import Array, is_integer, parts_of
from sz3_split.container import records
from sz3_split.container.header import Header
from sz3_split.container.reader import size_without_records
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.options import ERROR_BOUND, LOGSCALE
from sz3_split.passes.sampling import Sample, TileMap, bounded_plan, coded_size
from sz3_split.requests.collection import Collection
from sz3_split.requests.goals import Ratio, Size, Target
from sz3_split.results import ArraySummary
from sz3_split.settings import Settings
from sz3_split.tiles.coder import TileCoder

# A job should end between its target and this many times its ratio.
_BAND = 1.15
# A search ends within this factor under its limit. With a sample, that limit is this much lower.
_WINDOW, _SAMPLING_MARGIN = 1.04, 1.04
# A sample leads roughly to the bound. There, one with so many times its blocks corrects it.
_ROUGH_WINDOW, _DENSITY = 1.5, 3
_MOST_ROUNDS = 24
# Below this many bits a value, a looser bound saves a share of the size, and not whole bits.
_FEW_BITS = 2.5
# For a bound on logarithms: where a search starts, and a bound that covers every float.
_FIRST_ON_LOGARITHMS, _LOOSEST_ON_LOGARITHMS = 0.01, 1500.0
_MOST_VALUES_LOOKED_AT = 1 << 12


def choose(header: Header, collection: Collection, maps: Sequence[TileMap]) -> dict[int, float]:
    """The bound of each volume that has a target. Those of the others in `header` are settled."""
    sharing, total = _shared_target(collection)
    volumes, chosen = header.volumes, {}

    def spend(number: int, limit: float | None) -> float:
        """The size of its records, at a bound that keeps them under the limit if there is one."""
        volume = volumes[number]
        if not volume.plan.tile_count:
            return 0
        plan = bounded_plan(volume.plan, volume.settings.work_width)
        sizes = _Sizes(volume, Sample(plan, maps[number]))
        if limit is None:
            return sizes.at(volume.settings.bound)
        chosen[number] = sizes.bound_for(limit)
        return sizes.at(chosen[number] or 0.0)

    left = total - size_without_records(header)
    for number, planned in enumerate(collection.volumes):
        if number not in sharing and isinstance(goal := planned.request.goal, Target):
            left -= spend(number, volumes[number].layout.nbytes / goal.number)
        elif number not in sharing and sharing:
            left -= spend(number, None)
    # All aim at one ratio. The small ones go first, and the large make up for what those miss.
    waiting = sorted(sharing, key=lambda number: volumes[number].layout.nbytes)
    for place, number in enumerate(waiting):
        raw_bytes = [volumes[other].layout.nbytes for other in waiting[place:]]
        left -= spend(number, left * raw_bytes[0] / max(sum(raw_bytes), 1))
    return {number: _reported(chosen[number], collection, number) for number in sorted(chosen)}


def _reported(bound: float | None, collection: Collection, number: int) -> float:
    """`bound` is None if none reaches the target."""
    planned, name = collection.volumes[number], collection.name_of(number)
    if bound is None:
        problem = f"no bound reaches {planned.request.goal} for {name}"
        if planned.is_by_name:
            raise UsageError(f"{problem}; ask for less, or give {ERROR_BOUND}")
        collection.report.warn(f"{planned.source.layout.name} is exact: {problem}")
    else:
        what = _as_option(bound, collection, number) if bound else "to lose nothing"
        collection.report.note(f"{planned.request.goal} chose {what} for {name}")
    return bound or 0.0


def misses(
    header: Header, collection: Collection, rows: Sequence[ArraySummary], size: int
) -> Iterator[str]:
    """Warnings, from the sizes that a job has reached."""
    sharing, total = _shared_target(collection)
    groups = [(sharing, total, size, collection.raw_bytes)] if sharing else []
    groups += [
        ([number], row.raw_bytes / row.requested_bound, row.compressed_bytes, row.raw_bytes)
        for number, row in enumerate(rows)
        # One that no bound could bring to its ratio is exact, and has had its warning.
        if row.error_mode == Ratio.mode and number not in sharing and row.error_bound
    ]
    for numbers, limit, reached, raw_bytes in groups:
        lossy = [number for number in numbers if rows[number].error_bound]
        if reached <= limit and (reached * _BAND >= limit or not lossy):
            continue
        own = sum(rows[number].compressed_bytes for number in lossy)
        factor = max(1 + (limit / math.sqrt(_BAND) - reached) / max(own, 1), 0.1)
        bounds = {n: _next_try(header.volumes[n], rows[n], factor) for n in lossy}
        tries = [
            f"{_as_option(bound, collection, n)} for {collection.name_of(n)}"
            for n, bound in bounds.items()
            if bound
        ]
        advice = f"try {', '.join(tries) or f'a bound, with {ERROR_BOUND}'}"
        if lossy and not tries:
            advice = f"{collection.name_of(lossy[0])} has no tighter bound above 0"
        yield (
            f"{collection.volumes[numbers[0]].request.goal} was missed, with {reached} bytes and a "
            f"ratio of {raw_bytes / reached:.2f}; {advice}"
        )


def _shared_target(collection: Collection) -> tuple[list[int], float]:
    """The volumes whose target is the whole container's, and its size in bytes."""
    kinds = (Size, Ratio) if collection.origin.kind == "array" else (Size,)
    goals = (volume.request.goal for volume in collection.volumes)
    sharing = {number: goal for number, goal in enumerate(goals) if isinstance(goal, kinds)}
    for goal in sharing.values():
        is_size = isinstance(goal, Size)
        return list(sharing), goal.number if is_size else collection.raw_bytes / goal.number
    return [], math.inf


def _as_option(bound: float, collection: Collection, number: int) -> str:
    """The bound as the user would give it."""
    planned = collection.volumes[number]
    scale, logscale = abs(planned.source.meaning.scale), planned.request.logscale
    if (planned.is_physical or scale > 1) and not logscale:
        bound *= scale
    option = f"abs={bound:.6g}" if planned.is_physical else ERROR_BOUND(float(f"{bound:.6g}"))
    return f"{option} {LOGSCALE}" if logscale else option


def _height(size: float, volume: Volume) -> float:
    """A measure of a coded size that falls by about 1 each time the bound doubles.

    At many bits a value, doubling saves one bit. At few, it saves about two fifths of them.
    """
    bits = 8 * size / math.prod(volume.layout.shape)
    return bits if bits > _FEW_BITS else _FEW_BITS * (1 + math.log(bits / _FEW_BITS))


def _next_try(volume: Volume, row: ArraySummary, factor: float) -> float:
    """The bound that should multiply the size by this factor."""
    size = row.compressed_bytes
    doublings = _height(size, volume) - _height(size * factor, volume)
    return _moved(row.error_bound, doublings, volume.settings)


def _moved(bound: float, doublings: float, settings: Settings) -> float:
    """Another bound, of three digits: one that is easy to type, and the same with any libm."""
    wanted = bound * 2 ** math.copysign(min(max(abs(doublings), 0.015), 64), doublings)
    moved = float(f"{min(wanted, sys.float_info.max / 2):.3g}")
    least = math.ulp(0)
    if is_integer(settings.dtype) and not settings.logscale:
        least, whole = 1, round(moved)
        moved = max(whole, bound + 1) if doublings > 0 else min(whole, bound - 1)
    # Only from the least bound is there a step to 0.
    return float(max(moved, least if bound > least else 0))


def _look_at(settings: Settings, block: Array) -> tuple[float, float]:
    """The largest size of a value, and a typical difference between two that are not missing."""
    largest, typical = 0.0, 0.0
    for part, own in zip(parts_of(block.view(settings.dtype)), settings.parts, strict=True):
        missing = own.find_missing(part)
        known = part[~missing] if missing.any() else part.reshape(-1)
        if known.size:
            largest = max(largest, abs(float(known.min())), abs(float(known.max())))
        step = known.size // _MOST_VALUES_LOOKED_AT + 1
        ones, others = (side[::step].astype(np.float64) for side in (known[1:], known[:-1]))
        with np.errstate(over="ignore"):
            differences = np.abs(ones - others)[ones != others]
        if differences.size:
            typical = max(typical, float(np.quantile(differences, 0.5, method="lower")))
    return largest, typical


class _Sizes:
    """Predicts the size of a volume's records at any bound, and errs on the large side."""

    def __init__(self, volume: Volume, sample: Sample) -> None:
        self.volume = volume
        self._factor = _SAMPLING_MARGIN if sample.share < 1 else 1
        self._use(sample)

    def _use(self, sample: Sample) -> None:
        self._sample = sample
        self._known: dict[float, list[int]] = {}

    def _of_blocks(self, bound: float) -> list[int]:
        # A cached method would form a cycle, which keeps the input open until it is collected.
        if bound not in self._known:
            self._known[bound] = self._code_blocks(self._sample, bound)
        return self._known[bound]

    def at(self, bound: float) -> float:
        payloads = sum(self._of_blocks(bound)) / self._sample.share * self._factor
        return payloads + self.volume.plan.tile_count * records.OVERHEAD

    def bound_for(self, limit: float) -> float | None:
        if limit <= self.volume.plan.tile_count * records.OVERHEAD:
            return None
        first, loosest = (
            self._corrected(limit) if self._sample.share < 1 else self._first_and_loosest()
        )
        return _search(self, limit, _WINDOW, first, loosest)

    def _first_and_loosest(self) -> tuple[float, float]:
        """A bound to start from, and one that covers the whole range."""
        settings = self.volume.settings
        if settings.logscale:
            return _FIRST_ON_LOGARITHMS, _LOOSEST_ON_LOGARITHMS
        sizes, steps = zip(*self._sample.each(functools.partial(_look_at, settings)), strict=True)
        loosest = min(2 * max(sizes), sys.float_info.max / 4)
        usual = sorted(filter(None, steps)) or [loosest]
        return _moved(usual[len(usual) // 2], -2, settings) or min(loosest, 1), loosest

    def _near_and_loosest(self, limit: float) -> tuple[float, float]:
        first, loosest = self._first_and_loosest()
        near = _search(self, limit * math.sqrt(_ROUGH_WINDOW), _ROUGH_WINDOW, first, loosest)
        return loosest if near is None else near or first, loosest

    def _corrected(self, limit: float) -> tuple[float, float]:
        """Corrects the predictions near the limit. Returns the bound there, and the loosest."""
        near, loosest = self._near_and_loosest(limit)
        dense = self._sample.denser(_DENSITY)
        sizes = self._code_blocks(dense, near)
        correction = sum(sizes) / dense.share * self._sample.share / sum(self._of_blocks(near))
        if 1 / _ROUGH_WINDOW < correction < _ROUGH_WINDOW:
            self._factor *= correction
        else:
            # The sample is too far off to be of use.
            self._use(dense)
            near, loosest = self._near_and_loosest(limit)
            sizes = self._of_blocks(near)
        if dense.cuts_tiles:
            self._factor *= dense.cut_factors([(self._coder(near), sizes)])[0]
        return near, loosest

    def _coder(self, bound: float) -> TileCoder:
        return TileCoder(self.volume.settings.settled(bound))

    def _code_blocks(self, sample: Sample, bound: float) -> list[int]:
        coder = self._coder(bound)
        return sample.each(functools.partial(coded_size, coder), coder.holds_gil)


def _search(
    sizes: _Sizes, limit: float, window: float, bound: float, loosest: float
) -> float | None:
    """A bound whose size is up to `window` times under the limit, by secants of `_height`."""
    volume, too_tight, enough = sizes.volume, 0.0, math.inf
    aim, latest = _height(limit / math.sqrt(window), volume), None
    for turn in range(_MOST_ROUNDS):
        size = sizes.at(bound)
        if size > limit and bound >= loosest:
            return None
        too_tight, enough = (bound, enough) if size > limit else (too_tight, bound)
        if limit / window <= size <= limit or bound == 0:
            break
        # Tighter bounds that go on fitting suggest that nothing need be lost.
        if turn == 3 and too_tight == 0 and sizes.at(0.0) <= limit:
            return 0.0
        place, height = math.log2(bound), _height(size, volume)
        slope = (latest[1] - height) / (place - latest[0]) if latest else 1
        latest, doublings = (place, height), (height - aim) / min(max(slope, 0.25), 4)
        if turn >= 3 and (too_tight == 0 or enough == math.inf):
            # Ever longer steps cross a stretch where the size hardly changes.
            doublings = math.copysign(max(abs(doublings), 2.0 ** (turn - 5)), doublings)
        tried, bound = bound, _moved(bound, doublings, volume.settings)
        if too_tight and enough < math.inf and (turn >= 8 or not too_tight < bound < enough):
            middle = (math.log2(too_tight) + math.log2(enough)) / 2
            bound = _moved(tried, middle - place, volume.settings)
        if not (too_tight < bound < enough or bound == too_tight == 0):
            break
    return enough if enough < math.inf else None
