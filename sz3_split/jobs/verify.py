"""Checks a container's checksums, and its values against the original."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes
from sz3_split.container.reader import SALVAGE_HINT, Container, Location
from sz3_split.errors import DamageError, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Job, Ledger, Result
from sz3_split.formats.attributes import meaning_of
from sz3_split.formats.detection import Hints
from sz3_split.formats.source import Source, TransposedSource, dimensions
from sz3_split.jobs.reading import Reading, SourceJob, opened_source, temporary_scratch
from sz3_split.results import Verification
from sz3_split.settings import Layout, Settings
from sz3_split.storage import streams
from sz3_split.tiles.quality import Quality, measure
from sz3_split.tiles.reader import TileReader

_MOST_TILES_NAMED = 10


class _Finding(NamedTuple):
    damage: str | None = None
    quality: Quality = Quality()


def _examine(
    reader: TileReader, at: Location, record: Bytes, judge: Callable[[Array], Quality] | None
) -> _Finding:
    try:
        payload = reader.payload(at, record)
        if judge is None:
            return _Finding()
        (decoded,) = reader.decode([at.tile], [payload])
    except DamageError as error:
        return _Finding(damage=str(error))
    return _Finding(quality=judge(decoded))


class _ChecksumJob(Job[Location, _Finding]):
    def __init__(self, reader: TileReader) -> None:
        self._reader = reader
        self.batch = reader.coder.batch_size(reader.plan)

    def tile_of(self, item: Location) -> int:
        return item.tile

    def read(self, items: Sequence[Location]) -> Bytes:
        return self._reader.read(items)

    def compute(self, items: Sequence[Location], data: Bytes) -> Result[_Finding]:
        pairs = zip(items, self._reader.split(items, data), strict=True)
        return Result([_examine(self._reader, at, record, None) for at, record in pairs])


class _CompareJob(SourceJob[Location, _Finding]):
    def __init__(self, source: Source, reader: TileReader, settings: Settings) -> None:
        super().__init__(source, reader.plan)
        self._reader, self._settings = reader, settings
        self.holds_gil |= reader.coder.holds_gil
        self.batch = reader.coder.batch_size(reader.plan)

    def tile_of(self, item: Location) -> int:
        return item.tile

    def read(self, items: Sequence[Location]) -> Bytes:
        size = sum(location.size for location in items)
        data = self.read_tiles([location.tile for location in items], size)
        self._reader.read(items, data[-size:])
        return data

    def compute(self, items: Sequence[Location], data: Bytes) -> Result[_Finding]:
        originals, rest = self.split_tiles([location.tile for location in items], data)
        found = self._reader.split(items, rest)
        judges = (functools.partial(measure, tile, settings=self._settings) for tile in originals)
        return Result(
            [_examine(self._reader, *each) for each in zip(items, found, judges, strict=True)]
        )


class _Tally:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._damaged: list[int] = []
        self._first_damage = (math.inf, "")
        self.quality = Quality()

    def record(self, location: Location, finding: _Finding) -> None:
        self.quality = self.quality.merged(finding.quality)
        if finding.damage:
            self._damaged.append(location.tile)
            self._first_damage = min(self._first_damage, (location.tile, finding.damage))

    def conclude(self) -> Verification:
        if self._damaged:
            others = sorted(self._damaged)[1:]
            named = ", ".join(map(str, others[:_MOST_TILES_NAMED]))
            more = f"; so are {len(others)} more, from tiles {named}" if others else ""
            raise DamageError(f"{self._first_damage[1]}{more}; {SALVAGE_HINT}")
        self._container.file.check_unchanged()
        header = self._container.header
        return Verification(
            tiles=header.plan.tile_count,
            error_bound=header.settings.bound,
            logscale=header.settings.logscale,
        )


def compare(container: Container, reading: Reading) -> Verification:
    reader, tally = TileReader.of(container.file, container.front), _Tally(container)
    reader.coder.load()
    tiles = range(reader.plan.tile_count)
    settings = settings_to_judge_by(container, reading.source)
    reading.run(
        "verifying",
        tiles,
        lambda s: _CompareJob(s, reader, settings),
        tally.record,
        container.locate,
    )
    quality = tally.quality
    rms_holds = settings.rms_bound is None or quality.rms <= settings.rms_bound * (1 + 2.0**-32)
    leaves_range = container.header.keeps_range and quality.leaves_range
    reasons = ("some values lie outside the range of the original's",) * leaves_range
    reasons += ("the PSNR is below the one that was asked for",) * (not rms_holds)
    return dataclasses.replace(
        tally.conclude(),
        bound_holds=quality.violations == 0 and rms_holds and not leaves_range,
        warnings=() if quality.violations else reasons,
        violations=quality.violations,
        max_error=quality.max_error,
        max_relative_error=quality.max_relative_error if settings.logscale else None,
        psnr=quality.psnr,
    )


@contextmanager
def opened_original(container: Container, original: Any, dataset: str | None) -> Iterator[Source]:
    """The source that a container was made from, with its axes in the container's order."""
    with opened_source(original, Hints(dataset=dataset), container.header.layout) as source:
        yield _aligned(source, container)


def settings_to_judge_by(container: Container, original: Source) -> Settings:
    """The container's bound and the original's meaning, which an older container may not know."""
    settings, meaning = container.header.settings, original.meaning
    if not original.layout.dataset:
        return settings
    fills = meaning.held([*meaning.fills, *settings.fills.view(meaning.dtype).tolist()])
    return dataclasses.replace(meaning, fills=fills).applied_to(settings)


def _aligned(source: Source, container: Container) -> Source:
    wanted, found = container.header.layout, source.layout
    if (found.array_shape, found.dtype) != (wanted.array_shape, wanted.dtype):
        raise UsageError(
            f"{source.name} holds {dimensions(found.array_shape)} of {found.dtype}, but "
            f"{container.file.name} holds {dimensions(wanted.array_shape)} of {wanted.dtype}"
        )
    return source if found.transposed == wanted.transposed else TransposedSource(source)


def verify(executor: Executor, src: str, original: Any, dataset: str | None) -> Verification:
    with streams.opened_input(src) as file:
        container = Container(file)
        plan = container.header.plan
        if original is None:
            if dataset:
                raise UsageError("--dataset names an array in --original, which is missing")
            tally, count = _Tally(container), plan.tile_count
            ledger = Ledger("verifying", map(container.locate, range(count)), count, tally.record)
            executor.run(_ChecksumJob(TileReader.of(file, container.front)), ledger)
            return tally.conclude()

        with opened_original(container, original, dataset) as source:
            reading = Reading(executor, source, plan, temporary_scratch(executor))
            outcome = compare(container, reading)
            source.check_unchanged()

    if difference := _other_difference(container.header.layout, source):
        return dataclasses.replace(outcome, bound_holds=False, warnings=(difference,))
    return outcome


def _other_difference(kept: Layout, original: Source) -> str | None:
    """One that makes the same values another file, or other physical values."""
    found, wanted, stored = original.layout, original.meaning, meaning_of(kept)
    framing = found.prefix, found.suffix
    if any(framing) and framing != (kept.prefix, kept.suffix):
        return f"the header bytes of {original.name} are not those in the container"
    packed_alike = np.array_equal(
        [wanted.scale, wanted.offset], [stored.scale, stored.offset], equal_nan=True
    )
    if kept.dataset and found.dataset and not packed_alike:
        return f"the scale_factor or add_offset of {original.name} is not that in the container"
    return None
