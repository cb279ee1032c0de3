"""From a volume to a container."""

import copy
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sz3_split.arrays import Bytes, as_bytes, join
from sz3_split.container import records
from sz3_split.container.header import LARGEST_HEADER, Header, seed_of
from sz3_split.container.index import Index
from sz3_split.container.reader import Container
from sz3_split.errors import DamageError, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.detection import Hints, misnamed_container
from sz3_split.formats.fortran import file_size
from sz3_split.formats.source import Source
from sz3_split.jobs import bounds
from sz3_split.jobs.advice import SeenRange, packing_notes
from sz3_split.jobs.devices import choose_device, describe, working_on
from sz3_split.jobs.plausibility import check_reading
from sz3_split.jobs.reading import Reading, SourceJob, TileJob, opened_source
from sz3_split.jobs.request import Request
from sz3_split.jobs.summary import summarize
from sz3_split.jobs.verify import compare
from sz3_split.plan import Plan
from sz3_split.results import Summary
from sz3_split.storage import streams
from sz3_split.storage.destination import (
    Destination,
    identity_of,
    opened_destination,
    refuse_overwriting,
)
from sz3_split.storage.files import InputFile, Sink
from sz3_split.storage.journal import NOT_HASHED, Entry, hash_of
from sz3_split.storage.runs import Extent, Runs, starts_of
from sz3_split.tiles.coder import TileCoder

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


class CompressJob(TileJob[Entry]):
    appends = True
    _transfer: "FileTransfer | None" = None
    _seen: SeenRange | None = None

    def __init__(self, source: Source, plan: Plan, coder: TileCoder, seed: int, sink: Sink) -> None:
        super().__init__(source, plan)
        self._coder, self._seed, self.sink = coder, seed, sink
        self.holds_gil |= coder.holds_gil
        self.uses_gpu = coder.device == "gpu"
        self.batch = coder.batch_size(plan)
        # Reading keeps pace with a GPU only if it never waits for a batch to end.
        self.batches_loaded += coder.keeps_tiles_on_gpu

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        own, card = copy.copy(self), self.source.card
        own._seen = SeenRange()
        with working_on(self._coder.device, local_rank if card is None else card) as own._transfer:
            yield own

    def remarks(self) -> set[str]:
        return describe(self._transfer)

    def conclusion(self) -> SeenRange | None:
        return self._seen

    def read(self, items: Sequence[int]) -> Bytes:
        data = None
        if self._transfer and self._coder.keeps_tiles_on_gpu:
            data = self.source.read_to_gpu(list(map(self.plan.box, items)), self._transfer)
        return self.read_tiles(items) if data is None else data

    def compute(self, items: Sequence[int], data: Bytes) -> Result[Entry]:
        tiles, _ = self.split_tiles(items, data)
        assert self._seen
        coded = self._coder.encode_with_gaps(tiles, records.OVERHEAD)
        self._seen.add(SeenRange(coded.ranges[:, 0].min().item(), coded.ranges[:, 1].max().item()))
        sizes, transfer = records.OVERHEAD + coded.sizes, self._transfer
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

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        with working_on(self._coder.device, local_rank):
            yield self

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
        self._offsets = np.empty(header.plan.tile_count, np.int64)
        self._marks = np.empty(header.plan.tile_count, np.uint32)
        self.seen = SeenRange()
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
        index = Index(self._offsets, self._marks).pack(self.seed)
        return [Extent.at(self.end, join([index, as_bytes(self._header.packed)]))]

    @property
    def size(self) -> int:
        return self.end + Index.size(self._offsets.size) + len(self._header.packed)

    def resume(self, reading: Reading, coder: TileCoder) -> int:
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
            range(self.placed),
            lambda source: _AuditJob(source, reading.plan, coder, self.seed, partial),
            record,
            lambda tile: (Entry(*rows[tile].tolist()), int(self._offsets[tile])),
        )
        return self.placed - len(self._unsound)

    def write(self, reading: Reading, coder: TileCoder) -> None:
        count, sink = self._offsets.size, self._destination.sink(durable=True)
        opening = [Extent.at(0, as_bytes(self._header.packed))]
        first = min(self._unsound, default=self.placed)
        for stretch, source in reading.passes(range(first, count)):
            again = sorted(tile for tile in self._unsound if tile in stretch)
            new = range(max(self.placed, stretch.start), stretch.stop)
            ledger = Ledger(
                "compressing",
                itertools.chain(again, new),
                len(again) + len(new),
                self.record,
                opening,
                self.footer,
                self._destination.flush_journal,
                self.seen.add,
                others_done=stretch.stop - len(again) - len(new),
                others_to_come=count - stretch.stop,
            )
            reading.executor.run(CompressJob(source, reading.plan, coder, self.seed, sink), ledger)
            opening = []


def compress(
    executor: Executor,
    src: Any,
    dst: str,
    request: Request,
    hints: Hints,
    *,
    resume: bool,
    verify: bool,
    trace: str | None = None,
) -> Summary:
    with opened_source(src, hints) as source:
        if trace:
            refuse_overwriting(trace, source.paths)
        settings = request.settings_for(source)
        check_reading(source, hints, settings)
        plan, warnings = request.plan_for(source, settings)
        warnings += [*source.warnings, *misnamed_container(dst)]
        notes = [*packing_notes(source), *source.notes]
        header = Header(request.layout_for(source), settings, plan)
        _check_limits(header, source.name)
        device = choose_device(request.device, settings, source.card)
        TileCoder(settings, device).load()

        resumable = resume or (isinstance(src, str) and not streams.is_stream(src))
        with opened_destination(
            dst, source.paths, resume=resume, resumable=resumable
        ) as destination:
            destination.begin(_identity(source, header, request))
            reading = Reading(executor, source, plan, destination.scratch)
            header = _with_absolute_bound(header, request, reading)

            assembly, coder = Assembly(header, destination), TileCoder(header.settings, device)
            resumed = assembly.resume(reading, coder) if destination.resumes else 0
            assembly.write(reading, coder)
            ran_on = executor.description
            if verify:
                _verify(destination, reading)
                notes.append("read back and checked against the input")
            source.check_unchanged()
            destination.commit(assembly.size, durable=True)

    if not resumed:
        warnings += assembly.seen.warnings(header.settings, source.name)
    if reading.unpacks:
        notes.append("the input's chunks do not fit the tiles, and passed through a scratch file")
    if request.mode == "direct" and executor.workers_offered > 1:
        warnings.append("--mode direct is one piece of work, so only one worker was busy")
    return summarize(
        executor,
        header.layout,
        header.settings,
        plan,
        device,
        raw_bytes=file_size(source.layout),
        compressed_bytes=assembly.size,
        resumed_tiles=resumed,
        ran_on=ran_on,
        notes=(*notes, *destination.notes),
        warnings=tuple(warnings),
    )


def _identity(source: Source, header: Header, request: Request) -> dict[str, Any]:
    settings = header.settings
    options = [f"-e {request.number!r}", f"--error-mode {request.error_mode}"]
    options += [f"--compressor {settings.compressor}", f"--depth {header.plan.depth}"]
    options += ["--logscale"] * bool(request.logscale) + ["--entropy rans"] * settings.entropy
    options += [f"--fill-value {fill!s}" for fill in settings.fills]
    return identity_of(source.file, " ".join(options)) | {"input's layout": seed_of(header.packed)}


def _check_limits(header: Header, name: str) -> None:
    if broken := header.broken_limit():
        raise UsageError(f"a container of {name} would have {broken}")
    # The error mode adds a few bytes later.
    if len(header.packed) > LARGEST_HEADER - 64:
        raise UsageError(f"the attributes of {name} pass the header's {LARGEST_HEADER} bytes")


def _with_absolute_bound(header: Header, request: Request, reading: Reading) -> Header:
    if request.error_mode == "abs":
        return header
    extremes = bounds.find_extremes(reading, request, header.settings)
    settings = bounds.absolute_settings(request, header.settings, extremes, reading.source.name)
    asked = request.error_mode, request.number
    return dataclasses.replace(header, settings=settings, request=asked)


def _verify(destination: Destination, reading: Reading) -> None:
    written = destination.reopen()
    written.drop_from_cache()
    outcome = compare(Container(written), reading)
    if not outcome.bound_holds:
        reading.source.check_unchanged()
        misses = f"{outcome.violations} values of {reading.source.name} outside the bound"
        found = f"that {outcome.warnings[0]}" if outcome.warnings else misses
        raise DamageError(f"--verify found {found}, so {destination.name} was not written")
