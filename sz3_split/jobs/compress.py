"""From volumes to a container."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sz3_split.arrays import Bytes, as_bytes
from sz3_split.container import records
from sz3_split.container.header import Header, seed_of
from sz3_split.container.index import Index
from sz3_split.container.reader import Container, Front, find_last_header, read_header_at
from sz3_split.container.volume import Volume
from sz3_split.errors import DamageError, Error
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.detection import misnamed_container
from sz3_split.formats.source import Source
from sz3_split.jobs import bounds, targets
from sz3_split.jobs.advice import SeenRange
from sz3_split.jobs.chain import Chain
from sz3_split.jobs.checking import compare
from sz3_split.jobs.devices import choose_device
from sz3_split.jobs.members import Collection
from sz3_split.jobs.reading import Reading, SourceJob, TileJob
from sz3_split.jobs.sampling import visit_by
from sz3_split.jobs.summary import array_summary, summarize
from sz3_split.plan import Plan
from sz3_split.results import ArraySummary, Summary, Verification
from sz3_split.storage.destination import Destination, Writing, identity_of, opened_destination
from sz3_split.storage.files import InputFile
from sz3_split.storage.journal import NOT_HASHED, Entry, hash_of
from sz3_split.storage.runs import Extent, Runs, starts_of
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.reader import TileReader

VERIFIED = "read back and checked against the input"


class CompressJob(TileJob[Entry]):
    appends = True
    _seen: SeenRange | None = None

    def __init__(self, source: Source, plan: Plan, coder: TileCoder, seed: int) -> None:
        super().__init__(source, plan)
        self._coder, self._seed = coder, seed
        self.holds_gil |= coder.holds_gil
        self.uses_gpu = coder.device == "gpu"
        self.batch = coder.batch_size(plan)
        # Reading keeps pace with a GPU only if it never waits for a batch to end.
        self.batches_loaded += coder.keeps_tiles_on_gpu

    def conclusion(self) -> SeenRange | None:
        return self._seen

    def read(self, items: Sequence[int]) -> Bytes:
        return (self.read_tiles_to_gpu if self._coder.keeps_tiles_on_gpu else self.read_tiles)(
            items
        )

    def compute(self, items: Sequence[int], data: Bytes) -> Result[Entry]:
        tiles, _ = self.split_tiles(items, data)
        coded = self._coder.encode_with_gaps(tiles, records.OVERHEAD)
        self._seen = SeenRange.of(coded.ranges).merged(self._seen or SeenRange())
        sizes, transfer = records.OVERHEAD + coded.sizes, self.transfer
        starts, joined = starts_of(sizes), coded.data[records.TAIL_SIZE : -records.HEAD_SIZE]

        def wrap(index: int) -> Entry:
            record = joined[starts[index] :][: sizes[index]]
            checksum = records.seal(record, items[index], self._seed)
            return Entry(items[index], record.size, hash_of(tiles[index], self._seed), checksum)

        entries = list((transfer.thread_pool.map if transfer else map)(wrap, range(len(items))))
        return Result(entries, Extent(Runs(np.zeros_like(sizes), sizes), joined))


class _AuditJob(SourceJob[tuple[Entry, int], tuple[bool, bool]]):
    """Holds an entry of the journal against the input, and against the record at its offset."""

    def __init__(
        self, source: Source, plan: Plan, coder: TileCoder, seed: int, partial: InputFile
    ) -> None:
        super().__init__(source, plan)
        self._coder, self._seed, self._partial = coder, seed, partial
        self.uses_gpu = coder.device == "gpu"

    def tile_of(self, item: tuple[Entry, int]) -> int:
        return item[0].tile

    def read(self, items: Sequence[tuple[Entry, int]]) -> Bytes:
        ((entry, offset),) = items
        data = self.read_tiles([entry.tile], entry.size)
        self._partial.read_into(Runs.single(offset, entry.size), data[-entry.size :])
        return data

    def compute(self, items: Sequence[tuple[Entry, int]], data: Bytes) -> Result[tuple[bool, bool]]:
        ((entry, _),) = items
        (tile,), record = self.split_tiles([entry.tile], data)
        try:
            records.unwrap(record, entry.tile, self._seed, entry.output_hash % 2**32)
            sound = True
        except DamageError:
            sound = False
        if entry.input_hash == NOT_HASHED:
            (payload,) = self._coder.encode([tile])
            same_input = records.checksum(payload, entry.tile, self._seed) == entry.output_hash
        else:
            same_input = hash_of(tile, self._seed) == entry.input_hash
        return Result([(same_input, sound)])


class Assembly:
    """Gives each record its offset, and at the end makes the footer."""

    def __init__(self, header: Header, destination: Destination) -> None:
        self._header, self._destination = header, destination
        self.seed = seed_of(header.packed)
        self._offsets = np.empty(header.tile_count, np.int64)
        self._marks = np.empty(header.tile_count, np.uint32)
        self._seen: dict[int, SeenRange] = {}
        """By each volume's first tile."""
        self.placed = 0
        self.end = len(header.packed)
        self._unsound: dict[int, Entry] = {}
        """Records that an earlier run placed, and did not get to write."""

    def record(self, tile: int, entry: Entry) -> int:
        if tile >= self.placed:
            self._destination.journal.add(entry)
            self._place(entry)
        elif self._unsound.pop(tile).output_hash != entry.output_hash:
            raise self._destination.refusal("the codec's output changed")
        return int(self._offsets[tile])

    def _place(self, entry: Entry) -> None:
        self._offsets[self.placed] = self.end
        self._marks[self.placed] = entry.output_hash % 2**32
        self.placed += 1
        self.end += entry.size

    def footer(self) -> list[Extent]:
        if self.placed < self._offsets.size or self._unsound:
            return []
        return [Extent.at(self.end, Index(self._offsets, self._marks).footer(self._header.packed))]

    @property
    def size(self) -> int:
        return self.end + Index.size(self._offsets.size) + len(self._header.packed)

    def resume(self, reading: Reading, coders: Sequence[TileCoder]) -> int:
        """Take over what an interrupted run has done. Returns how many records are sound."""
        rows = self._destination.journal.take_entries(self._offsets.size)
        for row in itertools.takewhile(lambda row: row[1], rows):
            self._place(Entry(*row.tolist()))
        self._destination.set_size(self.end)
        partial = self._destination.reopen()

        def record(item: tuple[Entry, int], verdict: tuple[bool, bool]) -> None:
            same_input, sound = verdict
            if not same_input:
                raise self._destination.refusal("the input changed")
            if not sound:
                self._unsound[item[0].tile] = item[0]

        reading.run(
            "checking earlier work",
            lambda s: _AuditJob(s.source, s.plan, coders[s.number], self.seed, partial),
            record,
            lambda tile: (Entry(*rows[tile].tolist()), int(self._offsets[tile])),
            range(self.placed),
        )
        return self.placed - len(self._unsound)

    def write(self, reading: Reading, coders: Sequence[TileCoder]) -> None:
        count, sink = self._offsets.size, self._destination.sink(durable=True)
        opening = [Extent.at(0, as_bytes(self._header.packed))]
        first = min(self._unsound, default=self.placed)
        # With no tile left, one pass still writes the header and the footer.
        for stretches in reading.passes(range(first, count)) if first < count else [[]]:
            stop = stretches[-1].tiles.stop if stretches else count
            again, new = sorted(t for t in self._unsound if t < stop), range(self.placed, stop)
            ledger = Ledger(
                "compressing",
                itertools.chain(again, new),
                len(again) + len(new),
                self.record,
                opening,
                self.footer,
                self._destination.flush_journal,
                self._note_ranges,
                others_done=stop - len(again) - len(new),
                others_to_come=count - stop,
            )
            jobs = [CompressJob(s.source, s.plan, coders[s.number], self.seed) for s in stretches]
            reading.executor.run(Chain(jobs, sink), ledger)
            opening = []

    def _note_ranges(self, found: dict[int, SeenRange]) -> None:
        for first, seen in found.items():
            self._seen[first] = seen.merged(self._seen.get(first, SeenRange()))

    def seen(self, volume: Volume) -> SeenRange:
        return self._seen.get(volume.plan.first, SeenRange()) if volume.plan.tiles else SeenRange()

    def rows(self) -> list[ArraySummary]:
        edges = np.append(self._offsets, self.end)
        return [
            array_summary(volume, int(edges[volume.plan.tiles.stop] - edges[volume.plan.first]))
            for volume in self._header.volumes
        ]


def compress(
    executor: Executor,
    collection: Collection,
    dst: str,
    writing: Writing,
    *,
    verify: bool,
    resumable: bool = True,
) -> Summary:
    members, header = collection.members, collection.make_header()
    warnings, notes = [*misnamed_container(dst)], collection.notes
    for coder in coders_for(header, collection):
        coder.load()

    with opened_destination(dst, collection.paths, writing, resumable=resumable) as destination:
        destination.require_own(lambda file: has_settings_of(file, header))
        destination.begin(identity_for(collection, header))
        reading = reading_of(executor, collection, header, destination.scratch)
        extremes = bounds.find_extremes(
            reading.only(bounds.needing_range(collection)), coders_for(header, collection)
        )
        header = bounds.with_absolute_bounds(header, collection, extremes)
        visits = [visit_by(executor, member.source) for member in members]
        header = targets.with_bounds(header, collection, targets.choose(header, collection, visits))

        assembly, coders = Assembly(header, destination), coders_for(header, collection)
        resumed = assembly.resume(reading, coders) if destination.resumes else 0
        assembly.write(reading, coders)
        ran_on = executor.description
        if verify:
            written = destination.reopen()
            written.drop_from_cache()
            container = Container(written)
            readers = {
                number: TileReader.of(written, container.front, volume, coders[number].device)
                for number, volume in enumerate(container.header.volumes)
            }
            outcome = compare(container, reading, readers)
            require_match(outcome, collection, destination.name)
            notes.append(VERIFIED)
        members[0].source.check_unchanged()
        destination.commit(assembly.size, durable=True)

    if not resumed:
        warnings += range_warnings(header, collection, list(map(assembly.seen, header.volumes)))
    warnings += targets.misses(header, collection, assembly.rows(), assembly.size)
    if reading.unpacks:
        notes.append("the input's chunks do not fit the tiles, and passed through a scratch file")
    if members[0].request.mode == "direct" and executor.workers_offered > 1:
        warnings.append("--mode direct is one piece of work, so only one worker was busy")
    return summarize(
        executor,
        header.main,
        assembly.rows(),
        uses_gpu=any(coder.device == "gpu" for coder in coders),
        tiles=header.tile_count,
        raw_bytes=collection.raw_bytes,
        compressed_bytes=assembly.size,
        resumed_tiles=resumed,
        left_exact=tuple(collection.left_exact),
        ran_on=ran_on,
        notes=(*notes, *destination.notes),
        warnings=(*collection.warnings, *warnings),
    )


def has_settings_of(file: InputFile, header: Header) -> bool:
    """Whether it is a container, perhaps damaged, of a job that began with this header."""
    try:
        packed = read_header_at(file, 0) or find_last_header(file)
        stored = packed and bounds.as_asked(Front.parse(packed, file.name).header).packed
    except Error:
        return False
    return stored == header.packed


def reading_of(
    executor: Executor, collection: Collection, header: Header, scratch: Callable[[str], str]
) -> Reading:
    pairs = zip(collection.members, header.volumes, strict=True)
    return Reading(executor, dict(enumerate((m.source, v.plan) for m, v in pairs)), scratch)


def coders_for(header: Header, collection: Collection) -> list[TileCoder]:
    return [
        TileCoder(v.settings, choose_device(member.request.device, v.settings, member.source.card))
        for v, member in zip(header.volumes, collection.members, strict=True)
    ]


def range_warnings(header: Header, collection: Collection, seen: Sequence[SeenRange]) -> list[str]:
    return [
        warning
        for number, volume in enumerate(header.volumes)
        if volume.settings.bound or len(header.volumes) == 1
        for warning in seen[number].warnings(volume.settings, collection.name_of(number))
    ]


def require_match(outcome: Verification, collection: Collection, output: str) -> None:
    if not outcome.bound_holds:
        collection.members[0].source.check_unchanged()
        misses = f"{outcome.violations} values of {collection.name} outside the bound"
        found = f"that {outcome.warnings[0]}" if outcome.warnings else misses
        raise DamageError(f"--verify found {found}, so {output} was not written")


def identity_for(collection: Collection, header: Header) -> dict[str, Any]:
    """The header's checksum covers all. The first array's options make a better message."""
    number = header.volumes.index(header.arrays[0]) if header.arrays else 0
    request, volume = collection.members[number].request, header.volumes[number]
    settings = volume.settings
    options = [f"-e {request.number!r}", f"--error-mode {request.error_mode}"]
    if request.has_target:
        options = [f"--{request.error_mode} {request.number!r}"]
    options += [f"--compressor {settings.compressor}", f"--depth {volume.plan.depth}"]
    options += ["--logscale"] * bool(request.logscale) + ["--entropy rans"] * settings.entropy
    options += [f"--fill-value {fill!s}" for fill in settings.fills]
    options += [f"--keep-value {value!s}" for value in settings.kept]
    options += ["--effort high"] * settings.high_effort
    rest = "input's layout" if header.origin.kind == "array" else "input's layout or a --var rule"
    allowed = [n for n, member in enumerate(collection.members) if member.request.allow_outliers]
    seed = hash_of(np.array(allowed, np.int64), seed_of(header.packed))
    return identity_of(collection.file, " ".join(options)) | {rest: seed}
