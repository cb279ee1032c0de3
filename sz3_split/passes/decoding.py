"""Decodes volumes of a container, or regions of them, into their places in an output."""

import dataclasses
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes, to_host
from sz3_split.container.reader import Location, TileStore, salvage_hint
from sz3_split.container.salvage import DamagedContainer
from sz3_split.container.volume import Volume
from sz3_split.errors import DamageError, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.target import Placing
from sz3_split.options import DEVICE
from sz3_split.passes.jobs import ArrayJob, Chain
from sz3_split.passes.output import Output
from sz3_split.plan import Box, Region
from sz3_split.report import Report
from sz3_split.rows import Rows
from sz3_split.storage.destination import Destination
from sz3_split.storage.files import InputFile, OutputBuffer
from sz3_split.storage.journal import NOT_HASHED, Entry, entry_columns, hash_of
from sz3_split.storage.runs import Extent
from sz3_split.tiles.coder import choose_device
from sz3_split.tiles.plain import reader_for
from sz3_split.tiles.reader import TileReader


def readers_for(
    container: TileStore, volumes: Sequence[Volume], asked: str | None, card: int | None
) -> list[TileReader]:
    header, name = container.header, container.file.name
    skeleton = header.volumes[0] if header.origin.is_whole_file else None
    arrays = [volume for volume in volumes if volume is not skeleton]
    if asked == "gpu" and arrays and not any(volume.settings.runs_on_gpu for volume in arrays):
        raise UsageError(
            f"{DEVICE('gpu')} has nothing to run for {name}: "
            f"it holds {arrays[0].settings.compressor} streams, which only the CPU decodes; "
            "leave that option out"
        )
    readers = []
    for volume in volumes:
        device = "cpu" if volume is skeleton else choose_device(asked, volume.settings, card)
        readers.append(reader_for(container, volume, device))
        readers[-1].coder.load()
    return readers


class RegionWriter(NamedTuple):
    """Puts the part of each tile that lies in a region into its place."""

    reader: TileReader
    region: Region
    placement: Placing

    def part(self, tile: int) -> Box:
        """In the region's own array."""
        box = self.reader.plan.box(tile)
        return box if self._is_whole else self.region.part(box)

    def extent(self, tile: int, values: Array) -> Extent:
        """From all the tile's values."""
        inside = self.region.inside(self.reader.plan.box(tile))
        return self.placement.extent(self.part(tile), values[inside or ...])

    def extents(self, tiles: Sequence[int], payloads: Sequence[Bytes]) -> list[Extent]:
        return list(map(self.placement.extent, map(self.part, tiles), self._parts(tiles, payloads)))

    def fill(self, tiles: Sequence[int], payloads: Sequence[Bytes], out: Array) -> None:
        """`out` is the region's own array, on the host."""
        views = [self.part(tile).of(out) for tile in tiles]
        if self._is_whole:
            self.reader.decode_into(tiles, payloads, views)
            return
        for view, values in zip(views, self._parts(tiles, payloads), strict=True):
            view[...] = values

    @property
    def _is_whole(self) -> bool:
        return self.placement.shape == self.reader.plan.shape

    def _parts(self, tiles: Sequence[int], payloads: Sequence[Bytes]) -> list[Array]:
        if self._is_whole:
            return self.reader.decode(tiles, payloads)
        insides = [self.region.inside(self.reader.plan.box(tile)) for tile in tiles]
        return self.reader.pick(tiles, payloads, insides)


class _DecodeJob(ArrayJob[Location]):
    """Its notes are entries of the journal, if there is one. That of a lost tile has the size 0."""

    def __init__(self, writer: RegionWriter, output: Output, salvages: bool) -> None:
        reader = writer.reader
        super().__init__(reader.plan, reader.coder, reader)
        self._reader, self._writer, self._salvages = reader, writer, salvages
        self._journal_seed = output.destination.journal.log.seed if output.destination else None
        self._buffer = output.sink if isinstance(output.sink, OutputBuffer) else None
        self.card, self.batch = output.card, 1 if salvages else self.batch

    def read(self, items: Sequence[Location]) -> Bytes:
        return self._reader.read(items, self.transfer)

    def compute(self, items: Sequence[Location], data: Bytes) -> Result:
        tiles = [location.tile for location in items]
        if self._salvages:
            if (values := self._reader.salvage(items[0], data)) is None:
                filler = self._writer.extent(tiles[0], self._reader.filler(tiles[0]))
                return Result(Entry(tiles[0], 0, 0, 0).sealed(self._journal_seed or 0), filler)
            return self._result(tiles, [self._writer.extent(tiles[0], values)])
        try:
            payloads = self._reader.payloads(items, data, self.transfer)
            if self._buffer and self._buffer.volume is not None and not self.uses_gpu:
                self._writer.fill(tiles, payloads, self._buffer.volume)
                return Result(b"")
            return self._result(tiles, self._writer.extents(tiles, payloads))
        except DamageError as error:
            raise DamageError(f"{error}; {salvage_hint()}") from None

    def _result(self, tiles: list[int], extents: list[Extent]) -> Result:
        entries = b""
        if (seed := self._journal_seed) is not None:
            for tile, (_, data) in zip(tiles, extents, strict=True):
                entries += Entry(tile, data.size, NOT_HASHED, hash_of(data)).sealed(seed)
        # The writer uses another stream.
        with self.transfer.card.finishing() if self.transfer else nullcontext():
            return Result(entries, Extent.joined(extents))


class _Claim(NamedTuple):
    """A tile's location in the container, and the hash that the journal has for its output."""

    tile: int
    offset: int
    size: int
    output_hash: int


class _AuditJob(ArrayJob[_Claim]):
    """Its notes are the tiles for which the partial output holds what the journal says."""

    def __init__(self, writer: RegionWriter, partial: InputFile) -> None:
        super().__init__(writer.reader.plan)
        self._writer, self._partial = writer, partial
        self.uses_gpu = writer.reader.coder.device == "gpu"

    def read(self, items: Sequence[_Claim]) -> Bytes:
        runs = self._writer.placement.runs(self._writer.part(items[0].tile))
        data = np.empty(runs.nbytes, np.uint8)
        self._partial.read_into(runs, data)
        return data

    def compute(self, items: Sequence[_Claim], data: Bytes) -> Result:
        ((tile, offset, size, wanted),) = items
        if wanted == NOT_HASHED:
            values = to_host(self._writer.reader.load(Location(tile, offset, size)))
            wanted = hash_of(self._writer.extent(tile, values).data)
        return Result([tile] if hash_of(data) == wanted else [])


class _SalvageJob(ArrayJob[Location]):
    """Its notes are the tiles that cannot be recovered."""

    def __init__(self, reader: TileReader) -> None:
        super().__init__(reader.plan, reader.coder, reader)
        self._reader, self.batch = reader, 1

    def read(self, items: Sequence[Location]) -> Bytes:
        return self._reader.read(items)

    def compute(self, items: Sequence[Location], data: Bytes) -> Result:
        return Result([items[0].tile] if self._reader.salvage(items[0], data) is None else [])


@dataclasses.dataclass
class Decoding:
    """One command's work on a container, and how it went."""

    executor: Executor
    container: TileStore
    report: Report = dataclasses.field(default_factory=Report)
    lost: set[int] = dataclasses.field(default_factory=set)
    resumed: int = 0

    @property
    def salvages(self) -> bool:
        return isinstance(self.container, DamagedContainer)

    def write(self, writers: Sequence[RegionWriter], output: Output) -> None:
        wanted = [one.region.tiles(one.reader.plan) for one in writers]
        tiles = np.concatenate([np.empty(0, np.int64), *wanted])
        destination, to_do = output.destination, tiles
        if destination and self.salvages:
            # No record vouches for the size of what is lost, and a forged header could claim any.
            destination.require_room(output.target.size)
        if destination and destination.resumes:
            to_do = self._still_to_do(writers, tiles, destination)
        self.resumed += tiles.size - to_do.size

        def record(_: object, entries: bytes) -> None:
            if self.salvages:
                numbers, sizes, *_hashes = entry_columns(entries)
                self.lost.update(numbers[sizes == 0].tolist())
            if destination:
                destination.journal.log.add(entries)

        ledger = Ledger("decompressing", self.container.locate_all(to_do), record)
        ledger.opening, ledger.others_done = output.target.framing, tiles.size - to_do.size
        if destination:
            ledger.flush = destination.flush_journal
        jobs = [_DecodeJob(writer, output, self.salvages) for writer in writers]
        self.executor.run(Chain(jobs, output.sink), ledger)

    def find_lost(self, volumes: Sequence[Volume]) -> None:
        """For volumes that `write` does not go through."""
        jobs = [_SalvageJob(TileReader.of(self.container, volume)) for volume in volumes]
        items = [self.container.locate(tile) for volume in volumes for tile in volume.plan.tiles]
        ledger = Ledger("salvaging", items, lambda _, tiles: self.lost.update(tiles))
        self.executor.run(Chain(jobs), ledger)

    def lost_in(self, volume: Volume, region: Region) -> list[Box]:
        tiles = sorted(tile for tile in self.lost if tile in volume.plan.tiles)
        return [volume.plan.box(tile).overlap(region.box) for tile in tiles]

    def _still_to_do(
        self, writers: Sequence[RegionWriter], tiles: Array, destination: Destination
    ) -> Array:
        rows = destination.journal.take_entries(self.container.header.tile_count)
        claimed, sound = tiles[rows[tiles, 1] > 0], np.zeros(len(rows), np.bool_)
        places = np.fromiter((at[1:3] for at in self.container.locate_all(claimed)), (np.int64, 2))
        claims = Rows.of(_Claim, claimed, *places.T, rows[claimed, 3])
        ledger = Ledger("checking earlier work", claims, lambda _, found: sound.put(found, True))
        partial = destination.reopen()
        self.executor.run(Chain([_AuditJob(writer, partial) for writer in writers]), ledger)
        to_do: Array = tiles[~sound[tiles]]
        return to_do
