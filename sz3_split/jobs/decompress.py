"""From a container, or a region of it, to a file or an array."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from sz3_split.arrays import Array, Bytes, is_integer, parts_of, to_host
from sz3_split.container import records
from sz3_split.container.reader import SALVAGE_HINT, Container, Location, looks_like_container
from sz3_split.container.salvage import Wreck, has_sound_frame
from sz3_split.errors import DamageError, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Job, Ledger, Result
from sz3_split.formats.target import Placement
from sz3_split.gpu.card import card_holding
from sz3_split.jobs.arguments import region_box
from sz3_split.jobs.devices import choose_device, describe, working_on
from sz3_split.jobs.old_flags import OldFlags
from sz3_split.jobs.output import Output, opened_output
from sz3_split.jobs.summary import summarize
from sz3_split.plan import Box, Plan
from sz3_split.results import Summary
from sz3_split.storage import streams
from sz3_split.storage.destination import Destination, identity_of
from sz3_split.storage.files import InputFile, OutputFile
from sz3_split.storage.journal import NOT_HASHED, Entry, hash_of
from sz3_split.storage.runs import Extent
from sz3_split.tiles.reader import TileReader

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


class _Cut(NamedTuple):
    """Where the part of each tile that lies in the region goes."""

    plan: Plan
    region: Box
    placement: Placement

    def part(self, tile: int) -> Box:
        """Counted from the region's corner."""
        return self.plan.box(tile).overlap(self.region).within(self.region)

    def extent(self, tile: int, values: Array) -> Extent:
        box = self.plan.box(tile)
        return self.placement.extent(
            self.part(tile), box.overlap(self.region).within(box).of(values)
        )


class _DecompressJob(Job[Location, Entry | None]):
    """The note is None for a tile that is lost."""

    _transfer: "FileTransfer | None" = None

    def __init__(self, reader: TileReader, cut: _Cut, output: Output, salvage: bool) -> None:
        self._reader, self._cut, self._salvage = reader, cut, salvage
        self._journaled = output.destination is not None
        self.sink, self._card = output.sink, output.card
        self.holds_gil, self.uses_gpu = reader.coder.holds_gil, reader.coder.device == "gpu"
        self.batch = 1 if salvage else reader.coder.batch_size(reader.plan)

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        own, card = copy.copy(self), local_rank if self._card is None else self._card
        with working_on(self._reader.coder.device, card) as own._transfer:
            if own._transfer and isinstance(self.sink, OutputFile):
                own.sink = own._transfer.sink_for(self.sink)
            yield own

    def remarks(self) -> set[str]:
        return describe(self._transfer)

    def tile_of(self, item: Location) -> int:
        return item.tile

    def read(self, items: Sequence[Location]) -> Bytes:
        return self._reader.read(items)

    def compute(self, items: Sequence[Location], data: Bytes) -> Result[Entry | None]:
        if self._salvage:
            return self._salvaged(items[0], data)
        try:
            payloads = list(map(self._reader.payload, items, self._reader.split(items, data)))
            return self._decoded([location.tile for location in items], payloads)
        except DamageError as error:
            raise DamageError(f"{error}; {SALVAGE_HINT}") from None

    def _decoded(self, tiles: list[int], payloads: list[Bytes]) -> Result[Entry | None]:
        extents = list(map(self._cut.extent, tiles, self._reader.decode(tiles, payloads)))
        entries: list[Entry | None] = [
            Entry(tile, data.size, NOT_HASHED, hash_of(data) if self._journaled else NOT_HASHED)
            for tile, (_, data) in zip(tiles, extents, strict=True)
        ]
        # The writer uses another stream.
        with self._transfer.card.finishing() if self._transfer else nullcontext():
            return Result(entries, Extent.joined(extents))

    def _salvaged(self, location: Location, record: Bytes) -> Result[Entry | None]:
        tile, settings = location.tile, self._reader.coder.settings
        try:
            payload = records.sound_payload(record, tile, self._reader.seed, location.mark)
            return self._decoded([tile], [payload])
        except DamageError:
            filler = next(iter(settings.fills), 0) if is_integer(settings.dtype) else np.nan
            values = np.empty(self._reader.plan.box(tile).shape, settings.dtype)
            for part in parts_of(values):
                part[...] = filler
            values = values.view(self._reader.dtype)
            return Result([None], self._cut.extent(tile, values))


class _AuditJob(Job[tuple[Entry, Location], bool]):
    """Whether the partial output holds what an entry of the journal says."""

    def __init__(self, reader: TileReader, cut: _Cut, partial: InputFile) -> None:
        self._reader, self._cut, self._partial = reader, cut, partial

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        with working_on(self._reader.coder.device, local_rank):
            yield self

    def tile_of(self, item: tuple[Entry, Location]) -> int:
        return item[0].tile

    def read(self, items: Sequence[tuple[Entry, Location]]) -> Bytes:
        runs = self._cut.placement.runs(self._cut.part(self.tile_of(items[0])))
        data = np.empty(runs.nbytes, np.uint8)
        self._partial.read_into(runs, data)
        return data

    def compute(self, items: Sequence[tuple[Entry, Location]], data: Bytes) -> Result[bool]:
        ((entry, location),) = items
        wanted = entry.output_hash
        if wanted == NOT_HASHED:
            values = to_host(self._reader.load(location))
            wanted = hash_of(self._cut.extent(entry.tile, values).data)
        return Result([hash_of(data) == wanted])


class _Books:
    def __init__(self, cut: _Cut, destination: Destination | None) -> None:
        self._cut, self._destination = cut, destination
        self.lost: list[int] = []
        self.tiles = cut.plan.tiles_touching(cut.region)
        self.to_do = self.tiles

    def record(self, location: Location, entry: Entry | None) -> None:
        if entry is None:
            self.lost.append(location.tile)
        elif self._destination:
            self._destination.journal.add(entry)

    def resume(
        self, executor: Executor, reader: TileReader, locate: Callable[[int], Location]
    ) -> None:
        assert self._destination
        rows = self._destination.journal.take_entries(self._cut.plan.tile_count)
        claimed = self.tiles[rows[self.tiles, 1] > 0]
        sound = np.zeros(len(rows), np.bool_)

        def record(item: tuple[Entry, Location], holds: bool) -> None:
            sound[item[0].tile] = holds

        entries = ((Entry(*rows[tile].tolist()), locate(int(tile))) for tile in claimed)
        ledger = Ledger("checking earlier work", entries, claimed.size, record)
        executor.run(_AuditJob(reader, self._cut, self._destination.reopen()), ledger)
        self.to_do = self.tiles[~sound[self.tiles]]


@dataclasses.dataclass(frozen=True)
class Options:
    region: Sequence[slice] | None = None
    """In the order of the user's array."""
    salvage: bool = False
    resume: bool = False
    device: str | None = None
    old_flags: OldFlags = dataclasses.field(default_factory=OldFlags)
    force: bool = False


def decompress(executor: Executor, src: str, dst: Any, options: Options) -> tuple[Summary, Any]:
    """`dst` is a path, an array to fill, or None for a new one. Also returns that array."""
    with streams.opened_input(src) as file:
        if not (options.salvage or looks_like_container(file)):
            from sz3_split.jobs.legacy import decompress_legacy

            if options.region or options.device == "gpu":
                raise UsageError(
                    f"{file.name} is not an sz3_split container, and --region and "
                    "--device do not work on files of the C++ tool"
                )
            return decompress_legacy(
                executor, file, dst, options.old_flags, options.resume, options.force
            )
        container = Wreck(file) if options.salvage else Container(file)
        return _decompress(executor, container, dst, options, resumable=not streams.is_stream(src))


def _decompress(
    executor: Executor, container: Container | Wreck, dst: Any, options: Options, resumable: bool
) -> tuple[Summary, Any]:
    file, header = container.file, container.header
    warnings = options.old_flags.check(header, file.name)
    device = choose_device(options.device, header.settings, card_holding(dst))
    reader = TileReader.of(file, container.front, device)
    reader.require_use_of_device()
    reader.coder.load()
    region = region_box(options.region, header.layout)
    layout = header.layout
    if region.shape != layout.shape:
        layout = dataclasses.replace(
            layout, shape=region.shape, prefix=b"", suffix=b"", subrecord=0
        )

    fingerprint = container.index and container.index.fingerprint
    run = identity_of(file, f"--region {region.transposed() if layout.transposed else region}")
    run["container"] = [container.front.seed, fingerprint]
    fills = header.settings.fills.tolist()
    with opened_output(
        dst,
        file,
        layout,
        fills,
        run,
        force=options.force,
        resume=options.resume,
        resumable=resumable,
    ) as output:
        if options.salvage and output.destination:
            # No record vouches for the size of what is lost, and a forged header could claim any.
            output.destination.require_room(output.target.size)
        cut = _Cut(header.plan, region, output.target.placement)
        books = _Books(cut, output.destination)
        if output.destination and output.destination.resumes:
            books.resume(executor, reader, container.locate)
        resumed = books.tiles.size - books.to_do.size
        locations = map(container.locate, map(int, books.to_do))
        ledger = Ledger("decompressing", locations, books.to_do.size, books.record)
        ledger.opening, ledger.others_done = output.target.framing, resumed
        if output.destination:
            ledger.flush = output.destination.flush_journal
        executor.run(_DecompressJob(reader, cut, output, options.salvage), ledger)
        file.check_unchanged()

    if options.salvage and not books.lost and not has_sound_frame(file):
        warnings.append(f"{file.name} is damaged, though no tile was lost; replace it")
    lost = [header.plan.box(tile).overlap(region) for tile in sorted(books.lost)]
    whole = books.tiles.size == header.plan.tile_count
    summary = summarize(
        executor,
        layout,
        header.settings,
        header.plan,
        device,
        tiles=books.tiles.size,
        raw_bytes=output.target.size,
        compressed_bytes=file.size if whole else _record_bytes(container, books.tiles),
        resumed_tiles=resumed,
        notes=tuple(output.notes),
        warnings=(*warnings, *output.warnings),
        lost=tuple((box.transposed() if layout.transposed else box).slices for box in lost),
    )
    return summary, output.array


def _record_bytes(container: Container | Wreck, tiles: Array) -> int:
    return container.front.size + sum(container.locate(int(tile)).size for tile in tiles)
