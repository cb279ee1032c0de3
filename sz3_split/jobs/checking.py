"""The jobs that check a container's records, and hold its values against their sources."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from sz3_split.arrays import Array, Bytes
from sz3_split.container.header import Header
from sz3_split.container.reader import SALVAGE_HINT, Container, Location
from sz3_split.container.volume import Volume
from sz3_split.errors import DamageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.source import Source
from sz3_split.jobs.chain import ArrayJob, Chain, Loaded
from sz3_split.jobs.reading import Reading, SourceJob, Stretch
from sz3_split.results import Verification
from sz3_split.settings import Settings
from sz3_split.tiles.judge import measure
from sz3_split.tiles.quality import Quality
from sz3_split.tiles.reader import TileReader

_MOST_TILES_NAMED = 10

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


class _Finding(NamedTuple):
    damage: str | None = None
    quality: Quality = Quality()


def _examine(
    reader: TileReader,
    locations: Sequence[Location],
    data: Bytes,
    judge: Callable[[list[int], list[Array]], list[Quality]] | None = None,
    transfer: "FileTransfer | None" = None,
) -> list[_Finding]:
    """`judge` is given the tiles' numbers and their decoded values."""
    tiles = [location.tile for location in locations]
    try:
        payloads = reader.payloads(locations, data, transfer)
        if judge is None:
            return [_Finding()] * len(tiles)
        decoded = reader.decode(tiles, payloads)
    except DamageError as error:
        if len(tiles) == 1:
            return [_Finding(damage=str(error))]
        # One at a time, to find every tile that is damaged.
        pairs = zip(locations, reader.split(locations, data), strict=True)
        return [_examine(reader, [at], record, judge)[0] for at, record in pairs]
    return [_Finding(quality=quality) for quality in judge(tiles, decoded)]


class _ChecksumJob(ArrayJob[Location, _Finding]):
    def __init__(self, reader: TileReader) -> None:
        self._reader, self.plan = reader, reader.plan
        self.batch, self.portable_input = reader.batch_size, reader.file.portable

    def tile_of(self, item: Location) -> int:
        return item.tile

    def read(self, items: Sequence[Location]) -> Bytes:
        return self._reader.read(items)

    def compute(self, items: Sequence[Location], data: Bytes) -> Result[_Finding]:
        return Result(_examine(self._reader, items, data))


class _CompareJob(SourceJob[Location, _Finding]):
    def __init__(self, source: Source, reader: TileReader, settings: Settings) -> None:
        super().__init__(source, reader.plan)
        self._reader, self._settings = reader, settings
        self.holds_gil |= reader.coder.holds_gil
        self.uses_gpu = reader.coder.device == "gpu"
        self.portable_input &= reader.file.portable
        self.batch = reader.batch_size

    def tile_of(self, item: Location) -> int:
        return item.tile

    def read(self, items: Sequence[Location]) -> Bytes:
        read = self.read_tiles_to_gpu if self._reader.coder.keeps_tiles_on_gpu else self.read_tiles
        parts = [
            read([location.tile for location in items]),
            self._reader.read(items, self.transfer),
        ]
        return cast(Bytes, Loaded(parts))

    def compute(self, items: Sequence[Location], data: Bytes) -> Result[_Finding]:
        (values, records), numbers = cast(Loaded, data).parts, [at.tile for at in items]
        originals = dict(zip(numbers, self.split_tiles(numbers, values)[0], strict=True))

        def judge(tiles: list[int], decoded: list[Array]) -> list[Quality]:
            return measure([originals[tile] for tile in tiles], decoded, self._settings)

        return Result(_examine(self._reader, items, records, judge, self.transfer))


class SalvageJob(ArrayJob[Location, bool]):
    """Whether a tile can be recovered."""

    def __init__(self, reader: TileReader) -> None:
        self._reader, self.plan, self.holds_gil = reader, reader.plan, reader.coder.holds_gil
        self.portable_input = reader.file.portable

    def tile_of(self, item: Location) -> int:
        return item.tile

    def read(self, items: Sequence[Location]) -> Bytes:
        return self._reader.read(items)

    def compute(self, items: Sequence[Location], data: Bytes) -> Result[bool]:
        return Result([self._reader.salvage(items[0], data) is not None])


class _Tally:
    def __init__(self, container: Container) -> None:
        self._container = container
        self._damaged: list[int] = []
        self._first_damage = (math.inf, "")
        self.qualities: dict[int, Quality] = collections.defaultdict(Quality)
        """By the volume's number."""

    def record(self, location: Location, finding: _Finding) -> None:
        number = self._container.header.number_of(location.tile)
        self.qualities[number] = self.qualities[number].merged(finding.quality)
        if finding.damage:
            self._damaged.append(location.tile)
            self._first_damage = min(self._first_damage, (location.tile, finding.damage))

    def require_soundness(self) -> None:
        if self._damaged:
            others = sorted(self._damaged)[1:]
            named = ", ".join(map(str, others[:_MOST_TILES_NAMED]))
            more = f"; so are {len(others)} more, from tiles {named}" if others else ""
            raise DamageError(f"{self._first_damage[1]}{more}; {SALVAGE_HINT}")
        self._container.file.check_unchanged()


def _unjudged(volume: Volume) -> Verification:
    settings = volume.settings
    return Verification(
        tiles=volume.plan.tile_count, error_bound=settings.bound, logscale=settings.logscale
    )


def _broken_promises(header: Header, settings: Settings, quality: Quality) -> Iterator[str]:
    """Those about an array as a whole, and not about each value."""
    if header.keeps_range and quality.leaves_range:
        yield "some values lie outside the range of the original's"
    if settings.rms_bound is not None and quality.rms > settings.rms_bound * (1 + 2.0**-32):
        yield "the PSNR is below the one that was asked for"
    if header.keeps_mean and quality.moves_mean:
        yield f"the mean moved by {quality.mean_error:+.3g}, over 0.1% of the mean magnitude"


def judge(header: Header, qualities: Mapping[int, Quality]) -> Verification:
    """From what was measured of some volumes, which are given by their numbers."""
    rows = []
    for number, quality in qualities.items():
        volume, settings = header.volumes[number], header.volumes[number].settings
        reasons = list(_broken_promises(header, settings, quality))
        row = dataclasses.replace(
            _unjudged(volume),
            bound_holds=quality.violations == 0 and not reasons,
            warnings=() if quality.violations else tuple(reasons),
            violations=quality.violations,
            max_error=quality.max_error,
            max_relative_error=quality.max_relative_error if settings.logscale else None,
            psnr=quality.psnr,
            mean_error=quality.mean_error,
            mean_magnitude=quality.mean_magnitude,
            rmse=quality.rms,
            signs_changed=quality.signs_changed,
            zeros_lost=quality.zeros_lost,
            name=volume.name,
        )
        rows.append(row)
    return rows[0] if len(rows) == 1 else worst_of(rows)


def worst_of(rows: Sequence[Verification]) -> Verification:
    loosest = max(rows, key=lambda row: row.error_bound)
    joint = dataclasses.replace(loosest, tiles=sum(row.tiles for row in rows), name="", arrays=())
    if loosest.bound_holds is None:
        return joint
    reasons = (
        f"in {row.name}, {reason}"
        for row in rows
        if not row
        for reason in row.warnings or [f"{row.violations} values are outside the bound"]
    )
    most_moved = max(rows, key=lambda row: abs(row.mean_error or 0))
    relative = (row.max_relative_error for row in rows if row.max_relative_error is not None)
    return dataclasses.replace(
        joint,
        bound_holds=all(rows),
        violations=sum(row.violations or 0 for row in rows),
        max_error=max(row.max_error or 0 for row in rows),
        max_relative_error=max(relative, default=None),
        psnr=min(math.inf if row.psnr is None else row.psnr for row in rows),
        mean_error=most_moved.mean_error,
        mean_magnitude=most_moved.mean_magnitude,
        rmse=max(row.rmse or 0 for row in rows),
        signs_changed=sum(row.signs_changed or 0 for row in rows),
        zeros_lost=sum(row.zeros_lost or 0 for row in rows),
        warnings=tuple(reasons),
        arrays=tuple(rows),
    )


def compare(
    container: Container, reading: Reading, readers: Mapping[int, TileReader]
) -> Verification:
    """There is a reader for each input, and tiles are compared where it decodes them."""
    volumes, tally = container.header.volumes, _Tally(container)

    def make_job(stretch: Stretch) -> _CompareJob:
        volume, (original, _) = volumes[stretch.number], reading.inputs[stretch.number]
        settings = settings_to_judge_by(volume, original)
        return _CompareJob(stretch.source, readers[stretch.number], settings)

    reading.run("verifying", make_job, tally.record, container.locate)
    tally.require_soundness()
    return judge(container.header, {number: tally.qualities[number] for number in reading.inputs})


def check_records(executor: Executor, container: Container, numbers: Iterable[int]) -> Verification:
    """The checksums of these volumes."""
    volumes, tally = [container.header.volumes[number] for number in numbers], _Tally(container)
    tiles = itertools.chain.from_iterable(volume.plan.tiles for volume in volumes)
    count = sum(volume.plan.tile_count for volume in volumes)
    jobs = [_ChecksumJob(TileReader.of(container.file, container.front, v)) for v in volumes]
    executor.run(
        Chain(jobs), Ledger("verifying", map(container.locate, tiles), count, tally.record)
    )
    tally.require_soundness()
    return worst_of(list(map(_unjudged, volumes)))


def settings_to_judge_by(volume: Volume, original: Source) -> Settings:
    """The container's bound and the original's meaning, which an older container may not know."""
    settings, meaning = volume.settings, original.meaning
    if not original.layout.dataset:
        return settings
    fills = meaning.held([*meaning.fills, *settings.fills.view(meaning.dtype).tolist()])
    return dataclasses.replace(meaning, fills=fills).applied_to(settings)
