"""Turns a bound in any error mode into the absolute one that the codecs keep."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.container.header import Header
from sz3_split.container.volume import Volume
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.library import default_float_mode
from sz3_split.execution.job import Result
from sz3_split.jobs.members import Collection, Member
from sz3_split.jobs.reading import Reading, Stretch, TileJob
from sz3_split.settings import Settings
from sz3_split.tiles.coder import TileCoder


class _RangeJob(TileJob[tuple[int, Array]]):
    """The first note of a batch has the extremes of all its tiles."""

    def __init__(self, stretch: Stretch, coder: TileCoder) -> None:
        super().__init__(stretch.source, stretch.plan)
        self._number, self._coder = stretch.number, coder
        self.uses_gpu = coder.keeps_tiles_on_gpu
        self.batch = coder.batch_size(stretch.plan) if self.uses_gpu else 1

    def read(self, items: Sequence[int]) -> Bytes:
        return (self.read_tiles_to_gpu if self.uses_gpu else self.read_tiles)(items)

    def compute(self, items: Sequence[int], data: Bytes) -> Result[tuple[int, Array]]:
        found = self._coder.find_extremes(self.split_tiles(items, data)[0])
        return Result([(self._number, found[:0] if i else found) for i in range(len(items))])


def merged_extremes(settings: Settings, found: Sequence[Array]) -> Array:
    joined = np.concatenate([np.empty(0, settings.dtype), *found])
    return core.find_extremes(settings, [joined]) if joined.size else joined


def find_extremes(reading: Reading, coders: Sequence[TileCoder]) -> dict[int, Array]:
    """Each input's few least and greatest values."""
    extremes = {number: np.empty(0, coders[number].settings.dtype) for number in reading.inputs}

    def record(tile: int, found: tuple[int, Array]) -> None:
        number, values = found
        if values.size:
            extremes[number] = merged_extremes(coders[number].settings, [extremes[number], values])

    reading.run("finding the range", lambda s: _RangeJob(s, coders[s.number]), record)
    return extremes


def needing_range(collection: Collection) -> list[int]:
    """The members whose bounds depend on their values."""
    return [
        number
        for number, member in enumerate(collection.members)
        if member.request.needs_range
        or (member.heeds_packing and not _is_short(member) and not member.request.has_target)
    ]


def with_absolute_bounds(
    header: Header, collection: Collection, extremes: Mapping[int, Array]
) -> Header:
    """`header` still has the bounds as the user gave them.

    It leaves those with a target to `targets`, which needs to know the others.
    """
    volumes = list(header.volumes)
    for number, (volume, member) in enumerate(zip(volumes, collection.members, strict=True)):
        if not volume.request or member.request.has_target:
            continue
        request = member.request
        found = extremes.get(number, np.empty(0, volume.settings.dtype))
        settings = core.with_absolute_bound(
            volume.settings, request.error_mode, request.allow_outliers, found
        )
        if member.heeds_packing:
            settings = _in_stored_units(settings, member, found)
        volumes[number] = dataclasses.replace(volume, settings=settings)
    return dataclasses.replace(header, volumes=tuple(volumes))


def as_asked(header: Header) -> Header:
    """Undoes `with_absolute_bounds`, and the choice of a bound for a target."""

    def undone(volume: Volume) -> Volume:
        settings = dataclasses.replace(volume.settings, bound=volume.asked[1], rms_bound=None)
        return dataclasses.replace(volume, settings=settings)

    return dataclasses.replace(header, volumes=tuple(map(undone, header.volumes)))


def _is_short(member: Member) -> bool:
    """Then the type's range says enough of the values' size, and saves a pass over them."""
    return member.source.meaning.dtype.name in ("int8", "uint8", "int16", "uint16")


def _in_stored_units(settings: Settings, member: Member, extremes: Array) -> Settings:
    """So that the bound holds between what a reader unpacks from the original and from ours."""
    scale, offset = member.source.meaning.scale, member.source.meaning.offset
    with default_float_mode(), np.errstate(all="ignore"):
        # Readers unpack in the attributes' type. Each of two values is rounded up to three times.
        in_float32 = any(float(np.float32(n)) == n for n in (scale, offset) if n not in (0, 1))
        rounding = 2.0**-21 if in_float32 or settings.dtype.name == "float32" else 2.0**-50
        sizes = [abs(end) for end in extremes.tolist() if end == end]
        largest = 256.0**settings.dtype.itemsize if _is_short(member) else max(sizes, default=0)
        slack = rounding if settings.logscale else rounding * (largest + abs(offset / scale))
        is_in_units = member.request.error_mode == "abs" and not settings.logscale
        bound = (
            min(settings.bound / abs(scale), sys.float_info.max) if is_in_units else settings.bound
        )
        rms_bound = settings.rms_bound and settings.rms_bound - slack
        if not bound > slack or (rms_bound is not None and rms_bound <= 0):
            return dataclasses.replace(settings, bound=0.0, rms_bound=None)
        bound = bound - slack if member.is_physical else min(bound - slack, settings.bound)
        return dataclasses.replace(settings, bound=bound, rms_bound=rms_bound)
