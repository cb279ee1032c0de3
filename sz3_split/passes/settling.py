"""Turns each goal into the absolute bounds that a coder keeps. Only this makes a job's header."""

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from sz3_split.arrays import Array
from sz3_split.container.header import Header
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.library import default_float_mode
from sz3_split.execution.job import Ledger, Result
from sz3_split.passes import targets
from sz3_split.passes.jobs import SourceJob
from sz3_split.passes.reading import Reading, TileRange
from sz3_split.passes.sampling import TileTasks, map_tiles
from sz3_split.requests.collection import Collection, PlannedVolume
from sz3_split.requests.goals import Absolute, Target
from sz3_split.settings import Coding, Settings
from sz3_split.tiles.coder import Engine


class Values(Protocol):
    """What settling must know of the volumes, which are given by their numbers."""

    def find_extremes(self, engines: Mapping[int, Engine]) -> Mapping[int, Array]:
        """The few least and greatest values of each."""

    def map_tiles(self, number: int, tasks: TileTasks) -> list[Any]: ...


def settle(collection: Collection, values: Values) -> Header:
    volumes = collection.volumes
    extremes = values.find_extremes({n: v.engine for n, v in enumerate(volumes) if _needs_range(v)})
    settings = [_settings_of(volume, extremes.get(n)) for n, volume in enumerate(volumes)]
    # Targets come last, since a size must make up for what all other volumes take.
    maps = [functools.partial(values.map_tiles, number) for number in range(len(volumes))]
    if any(isinstance(volume.request.goal, Target) for volume in volumes):
        for number, bound in targets.choose(collection.header(settings), collection, maps).items():
            settings[number] = settings[number].settled(bound)
    return collection.header(settings)


def _needs_range(volume: PlannedVolume) -> bool:
    goal = volume.request.goal
    is_packed_widely = volume.heeds_packing and not _is_short(volume.coding)
    return goal.needs_range or (is_packed_widely and not isinstance(goal, Target))


def _is_short(coding: Coding) -> bool:
    """Then the type's range says enough of the values' size, and saves a pass over them."""
    return coding.dtype.name in ("int8", "uint8", "int16", "uint16")


def _settings_of(volume: PlannedVolume, extremes: Array | None) -> Settings:
    """A volume with a target stays exact for now."""
    goal, coding = volume.request.goal, volume.coding
    if isinstance(goal, Target):
        return coding.settled(0.0)
    extremes = np.empty(0, coding.dtype) if extremes is None else extremes
    settings = core.settle(coding, goal.mode, goal.number, goal.allow_outliers, extremes)
    return _in_stored_units(settings, volume, extremes) if volume.heeds_packing else settings


def _in_stored_units(settings: Settings, volume: PlannedVolume, extremes: Array) -> Settings:
    """So that the bound holds between what a reader unpacks from the original and from ours."""
    scale, offset = volume.source.meaning.scale, volume.source.meaning.offset
    with default_float_mode(), np.errstate(all="ignore"):
        # Readers unpack in the attributes' type. Each of two values is rounded up to three times.
        in_float32 = any(float(np.float32(n)) == n for n in (scale, offset) if n not in (0, 1))
        rounding = 2.0**-21 if in_float32 or settings.dtype.name == "float32" else 2.0**-50
        sizes = [abs(end) for end in extremes.tolist() if end == end]
        largest = 256.0**settings.dtype.itemsize if _is_short(settings) else max(sizes, default=0)
        slack = rounding if settings.logscale else rounding * (largest + abs(offset / scale))
        if _is_short(settings) and scale == 1 and offset.is_integer() and abs(offset) < 2**23:
            slack = 0.0  # The sum is exact, as for the unsigned integers of FITS.
        is_in_units = isinstance(volume.request.goal, Absolute) and not settings.logscale
        bound = (
            min(settings.bound / abs(scale), sys.float_info.max) if is_in_units else settings.bound
        )
        rms_bound = settings.rms_bound and settings.rms_bound - slack
        if not bound > slack or (rms_bound is not None and rms_bound <= 0):
            return settings.settled(0.0)
        bound = bound - slack if volume.is_physical else min(bound - slack, settings.bound)
        return settings.settled(bound, rms_bound)


def merged_extremes(coding: Coding, found: Sequence[Array]) -> Array:
    joined = np.concatenate([np.empty(0, coding.dtype), *found])
    return core.find_extremes(coding, [joined]) if joined.size else joined


class _RangeJob(SourceJob[int]):
    """Its one note for a batch is the volume's number, and the extremes of all its tiles."""

    def __init__(self, part: TileRange, engine: Engine) -> None:
        # A GPU that only runs the entropy stage has no part in this.
        self._engine = engine if engine.keeps_tiles_on_gpu else Engine(engine.settings)
        super().__init__(part.source, part.plan, self._engine)
        self._number = part.number

    def compute(self, items: Sequence[int], data: Any) -> Result:
        return Result([(self._number, self._engine.find_extremes(self.tiles_in(items, data)))])


class SourceValues:
    """The `Values` of sources. It reads each only once for its extremes."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._extremes: dict[int, Array] = {}

    def find_extremes(self, engines: Mapping[int, Engine]) -> Mapping[int, Array]:
        unknown, extremes = [n for n in engines if n not in self._extremes], self._extremes
        extremes |= {number: np.empty(0, engines[number].settings.dtype) for number in unknown}

        def record(_: object, notes: list[tuple[int, Array]]) -> None:
            for n, found in notes:
                extremes[n] = merged_extremes(engines[n].settings, [extremes[n], found])

        ledger = Ledger[int]("finding the range", record=record)
        self._reading.only(unknown).run(ledger, lambda part: _RangeJob(part, engines[part.number]))
        return extremes

    def map_tiles(self, number: int, tasks: TileTasks) -> list[Any]:
        return map_tiles(self._reading.executor, self._reading.inputs[number][0], tasks)
