"""The jobs that check a container's records, and hold its values against their sources."""

import bisect
import math
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from sz3_split.arrays import Array, Bytes, Flags
from sz3_split.container.reader import Container, Location, TileStore, salvage_hint
from sz3_split.errors import DamageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.passes.jobs import ArrayJob, Chain, SourceJob
from sz3_split.passes.reading import Reading, TileRange
from sz3_split.passes.verdicts import judge, settings_to_judge_by, unjudged, worst_of
from sz3_split.plan import Plan
from sz3_split.results import Verification
from sz3_split.settings import Settings
from sz3_split.storage.destination import FINDINGS, Destination
from sz3_split.storage.files import explained
from sz3_split.storage.journal import Log, opened_log, sealed
from sz3_split.tiles.evidence import Evidence
from sz3_split.tiles.judge import MEASURES_SIZE, packed_measures, quality_of
from sz3_split.tiles.plain import reader_for
from sz3_split.tiles.quality import Quality
from sz3_split.tiles.reader import TileReader

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer

_MOST_TILES_NAMED = 10
_MEASURES_AT_ONCE = 1024
_LARGE_TILE_BYTES = 16 << 20
_TILE = struct.Struct("<Q")

Finding = bytes | str | None
"""Of one tile: its measures, or how it is damaged, or None if it is sound and was not measured."""


class Tally:
    """Adds up the findings of some volumes, which are given by their numbers."""

    def __init__(self, volumes: Mapping[int, tuple[Plan, Settings]]) -> None:
        self._volumes, self._numbers = volumes, sorted(volumes)
        self._firsts = [volumes[number][0].first for number in self._numbers]
        self._qualities = dict.fromkeys(volumes, Quality())
        self._measures: dict[int, list[bytes]] = defaultdict(list)
        self._evidence: dict[int, Evidence] = {}
        self._damaged: list[int] = []
        self._first_damage = ""
        self._log: Log | None = None

    def record(self, items: Iterable[Any], findings: Iterable[Finding]) -> None:
        """An item is a tile's number or its location."""
        for item, finding in zip(items, findings, strict=True):
            tile = item if isinstance(item, int) else item.tile
            if isinstance(finding, bytes):
                self._add(tile, finding)
                if self._log:
                    self._log.add(sealed(_TILE.pack(tile) + finding, self._log.seed))
            elif finding:
                bisect.insort(self._damaged, tile)
                self._first_damage = finding if tile == self._damaged[0] else self._first_damage

    @contextmanager
    def kept_beside(self, destination: Destination, seed: int) -> Iterator[Flags]:
        """Saves findings for a run that resumes. Yields the tiles that earlier runs have measured.

        `seed` stands for all that is being verified.
        """
        known = np.zeros(max(plan.tiles.stop for plan, _ in self._volumes.values()), np.bool_)
        with opened_log(
            destination.scratch(FINDINGS), seed, _TILE.size + MEASURES_SIZE
        ) as self._log:
            for entry in self._log.sound_entries():
                if not known[tile := _TILE.unpack_from(entry)[0]]:
                    known[tile] = True
                    self._add(tile, entry[_TILE.size :])
            yield known
        # Only an interrupted pass is resumed. After a mismatch, all is read again.
        destination.discard(FINDINGS)

    def flush(self) -> None:
        if self._log:
            with explained("write the findings of the verification"):
                self._log.flush()

    def qualities(self) -> dict[int, Quality]:
        """Raises `DamageError` if any tile was damaged."""
        if self._damaged:
            others = self._damaged[1:]
            named = ", ".join(map(str, others[:_MOST_TILES_NAMED]))
            more = f"; so are {len(others)} more, from tiles {named}" if others else ""
            raise DamageError(f"{self._first_damage}{more}; {salvage_hint()}")
        for number in list(self._measures):
            self._merge(number)
        return {
            n: one._replace(evidence=self._evidence.get(n)) for n, one in self._qualities.items()
        }

    def _add(self, tile: int, measures: bytes) -> None:
        number = self._numbers[bisect.bisect(self._firsts, tile) - 1]
        self._measures[number].append(measures[:MEASURES_SIZE])
        if figures := measures[MEASURES_SIZE:]:
            if number not in self._evidence:
                self._evidence[number] = Evidence(*self._volumes[number])
            self._evidence[number].add(tile, figures)
        if len(self._measures[number]) == _MEASURES_AT_ONCE:
            self._merge(number)

    def _merge(self, number: int) -> None:
        more = quality_of(self._measures.pop(number), self._volumes[number][1])
        self._qualities[number] = self._qualities[number].merged(more)


def examine(
    reader: TileReader,
    locations: Sequence[Location],
    data: Bytes,
    originals: Sequence[Array] = (),
    settings: Settings | None = None,
    transfer: "FileTransfer | None" = None,
    *,
    wants_evidence: bool = False,
) -> Sequence[Finding]:
    """Checks the records in `data`. With `settings`, it measures their tiles too."""
    try:
        payloads = reader.payloads(locations, data, transfer)
        if settings is None:
            return [None] * len(locations)
        tiles = [location.tile for location in locations]
        decoded = reader.decode(tiles, payloads)
        bounds = list(map(reader.bounds, tiles, payloads)) if settings.detail else []
    except DamageError as error:
        if len(locations) == 1:
            return [str(error)]
        # One at a time, to find every tile that is damaged.
        records = reader.split(locations, data)
        return [
            examine(reader, [at], records[i], originals[i : i + 1], settings)[0]
            for i, at in enumerate(locations)
        ]
    return packed_measures(originals, decoded, settings, bounds, wants_evidence=wants_evidence)


class _ChecksumJob(ArrayJob[Location]):
    def __init__(self, reader: TileReader) -> None:
        super().__init__(reader.plan, reader=reader)
        self._reader = reader

    def read(self, items: Sequence[Location]) -> Bytes:
        return self._reader.read(items)

    def compute(self, items: Sequence[Location], data: Bytes) -> Result:
        return Result(list(examine(self._reader, items, data)))


class _CompareJob(SourceJob[Location]):
    def __init__(
        self, part: TileRange, reader: TileReader, settings: Settings, *, wants_evidence: bool
    ) -> None:
        super().__init__(part.source, reader.plan, reader.coder, reader)
        self._reader, self._settings, self._wants_evidence = reader, settings, wants_evidence
        # SZ3 takes five times a tile to decode it, which leaves no room to read a large one ahead.
        tile_bytes = math.prod(reader.plan.tile_shape) * settings.dtype.itemsize
        if settings.compressor == "sz3" and tile_bytes > _LARGE_TILE_BYTES:
            self.batches_loaded = 1

    def read(self, items: Sequence[Location]) -> list[Any]:
        return [super().read(items), self._reader.read(items, self.transfer)]

    def compute(self, items: Sequence[Location], data: list[Any]) -> Result:
        originals = self.tiles_in(items, data[0])
        found = examine(
            self._reader,
            items,
            data[1],
            originals,
            self._settings,
            self.transfer,
            wants_evidence=self._wants_evidence,
        )
        return Result(list(found))


def measure_all(
    reading: Reading,
    settings: Mapping[int, Settings],
    make_job: Callable[[TileRange], ArrayJob[Any]],
    items_for: Callable[[Array], Sequence[Any]] | None = None,
    resuming: tuple[Destination, int] | None = None,
) -> dict[int, Quality]:
    """Runs a job whose notes are findings. `resuming` is what `Tally.kept_beside` takes."""
    tally = Tally({n: (plan, settings[n]) for n, (_, plan) in reading.inputs.items()})
    ledger = Ledger[Any]("verifying", record=tally.record, flush=tally.flush)
    if resuming is None:
        reading.run(ledger, make_job, items_for)
    else:
        with tally.kept_beside(*resuming) as known:
            unknown = range(int(np.append(known, False).argmin()), known.size)
            reading.run(ledger, make_job, items_for, wanted=unknown, skipped=known)
    return tally.qualities()


def compare(
    store: TileStore,
    reading: Reading,
    readers: Mapping[int, TileReader],
    resuming: tuple[Destination, int] | None = None,
    *,
    wants_evidence: bool = False,
) -> Verification:
    """There is a reader for each input, and tiles are compared where it decodes them."""
    volumes = store.header.volumes
    settings = {n: settings_to_judge_by(volumes[n], one) for n, (one, _) in reading.inputs.items()}

    def make_job(part: TileRange) -> _CompareJob:
        return _CompareJob(
            part, readers[part.number], settings[part.number], wants_evidence=wants_evidence
        )

    qualities = measure_all(reading, settings, make_job, store.locate_all, resuming)
    store.file.check_unchanged()
    return judge(store.header, qualities)


def compare_written(
    destination: Destination, reading: Reading, devices: Sequence[str], *, resumable: bool
) -> Verification:
    """Of a container that a job has just written, as the disk gives it back."""
    written = destination.reopen()
    written.drop_from_cache()
    container = Container(written)
    pairs = enumerate(zip(container.header.volumes, devices, strict=True))
    readers = {number: TileReader.of(container, *pair) for number, pair in pairs}
    seed = container.parsed.seed ^ container.index.fingerprint
    return compare(container, reading, readers, (destination, seed) if resumable else None)


def check_records(executor: Executor, store: TileStore, numbers: Iterable[int]) -> Verification:
    """The checksums of these volumes."""
    volumes, tally = [store.header.volumes[number] for number in numbers], Tally({})
    tiles = np.concatenate([np.arange(v.plan.first, v.plan.tiles.stop) for v in volumes])
    jobs = [_ChecksumJob(reader_for(store, volume)) for volume in volumes]
    executor.run(Chain(jobs), Ledger("verifying", store.locate_all(tiles), tally.record))
    tally.qualities()
    store.file.check_unchanged()
    return worst_of(list(map(unjudged, volumes)))
