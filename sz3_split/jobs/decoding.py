"""Decodes volumes of a container, or regions of them, into their places in an output."""

import dataclasses
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from sz3_split.arrays import Array, Bytes, to_host
from sz3_split.container.reader import SALVAGE_HINT, Container, Location
from sz3_split.container.salvage import Wreck
from sz3_split.container.volume import Volume
from sz3_split.errors import DamageError, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Ledger, Result
from sz3_split.formats.target import Placement
from sz3_split.jobs.chain import ArrayJob, Chain
from sz3_split.jobs.devices import choose_device
from sz3_split.jobs.output import Output
from sz3_split.plan import Box, Region
from sz3_split.storage.destination import Destination
from sz3_split.storage.files import InputFile
from sz3_split.storage.journal import NOT_HASHED, Entry, hash_of
from sz3_split.storage.runs import Extent
from sz3_split.tiles.reader import TileReader


def readers_for(
    container: Container | Wreck, volumes: Sequence[Volume], asked: str | None, card: int | None
) -> list[TileReader]:
    header, name = container.header, container.file.name
    skeleton = header.volumes[0] if header.origin.is_whole_file else None
    arrays = [volume for volume in volumes if volume is not skeleton]
    if asked == "gpu" and arrays and not any(volume.settings.runs_on_gpu for volume in arrays):
        raise UsageError(
            f"--device gpu has nothing to run for {name}: "
            f"it holds {arrays[0].settings.compressor} streams with no rANS stage"
        )
    readers = []
    for volume in volumes:
        device = "cpu" if volume is skeleton else choose_device(asked, volume.settings, card)
        readers.append(TileReader.of(container.file, container.front, volume, device))
        readers[-1].coder.load()
    return readers


class Cut(NamedTuple):
    """Where the part of each tile that lies in the region goes."""

    reader: TileReader
    region: Region
    placement: Placement

    def part(self, tile: int) -> Box:
        """In the region's own array."""
        return self.region.part(self.reader.plan.box(tile))

    def inside(self, tile: int) -> tuple[slice, ...]:
        return self.region.inside(self.reader.plan.box(tile))

    def extent(self, tile: int, values: Array) -> Extent:
        """From all the tile's values."""
        return self.placement.extent(self.part(tile), values[self.inside(tile) or ...])

    def decode(self, tiles: Sequence[int], payloads: Sequence[Bytes]) -> list[Extent]:
        picked = self.reader.pick(tiles, payloads, list(map(self.inside, tiles)))
        return list(map(self.placement.extent, map(self.part, tiles), picked))


class _DecompressJob(ArrayJob[Location, Entry | None]):
    """The note is None for a tile that is lost."""

    def __init__(self, cut: Cut, output: Output, salvage: bool) -> None:
        reader = cut.reader
        self._reader, self._cut, self._salvage = reader, cut, salvage
        self._journaled = output.destination is not None
        self.plan, self.card = reader.plan, output.card
        self.holds_gil, self.uses_gpu = reader.coder.holds_gil, reader.coder.device == "gpu"
        self.batch = 1 if salvage else reader.batch_size
        self.portable_input = reader.file.portable

    def tile_of(self, item: Location) -> int:
        return item.tile

    def read(self, items: Sequence[Location]) -> Bytes:
        return self._reader.read(items, self.transfer)

    def compute(self, items: Sequence[Location], data: Bytes) -> Result[Entry | None]:
        tiles = [location.tile for location in items]
        if self._salvage:
            if (values := self._reader.salvage(items[0], data)) is None:
                return Result([None], self._cut.extent(tiles[0], self._reader.filler(tiles[0])))
            return self._placed(tiles, [self._cut.extent(tiles[0], values)])
        try:
            payloads = self._reader.payloads(items, data, self.transfer)
            return self._placed(tiles, self._cut.decode(tiles, payloads))
        except DamageError as error:
            raise DamageError(f"{error}; {SALVAGE_HINT}") from None

    def _placed(self, tiles: list[int], extents: list[Extent]) -> Result[Entry | None]:
        entries: list[Entry | None] = [
            Entry(tile, data.size, NOT_HASHED, hash_of(data) if self._journaled else NOT_HASHED)
            for tile, (_, data) in zip(tiles, extents, strict=True)
        ]
        # The writer uses another stream.
        with self.transfer.card.finishing() if self.transfer else nullcontext():
            return Result(entries, Extent.joined(extents))


class _AuditJob(ArrayJob[tuple[Entry, Location], bool]):
    """Whether the partial output holds what an entry of the journal says."""

    def __init__(self, cut: Cut, partial: InputFile) -> None:
        self._cut, self._partial = cut, partial
        self.plan, self.uses_gpu = cut.reader.plan, cut.reader.coder.device == "gpu"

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
            values = to_host(self._cut.reader.load(location))
            wanted = hash_of(self._cut.extent(entry.tile, values).data)
        return Result([hash_of(data) == wanted])


@dataclasses.dataclass
class Decoding:
    """One command's work on a container, and how it went."""

    executor: Executor
    container: Container | Wreck
    lost: set[int] = dataclasses.field(default_factory=set)
    resumed: int = 0

    @property
    def salvages(self) -> bool:
        return isinstance(self.container, Wreck)

    def write(self, cuts: Sequence[Cut], output: Output) -> None:
        tiles = np.concatenate([cut.region.tiles(cut.reader.plan) for cut in cuts])
        destination, to_do = output.destination, tiles
        if destination and self.salvages:
            # No record vouches for the size of what is lost, and a forged header could claim any.
            destination.require_room(output.target.size)
        if destination and destination.resumes:
            to_do = self._still_to_do(cuts, tiles, destination)
        self.resumed += tiles.size - to_do.size

        def record(location: Location, entry: Entry | None) -> None:
            if entry is None:
                self.lost.add(location.tile)
            elif destination:
                destination.journal.add(entry)

        locations = map(self.container.locate, map(int, to_do))
        ledger = Ledger("decompressing", locations, to_do.size, record)
        ledger.opening, ledger.others_done = output.target.framing, tiles.size - to_do.size
        if destination:
            ledger.flush = destination.flush_journal
        jobs = [_DecompressJob(cut, output, self.salvages) for cut in cuts]
        self.executor.run(Chain(jobs, output.sink), ledger)

    def lost_in(self, volume: Volume, region: Region) -> list[Box]:
        tiles = sorted(tile for tile in self.lost if tile in volume.plan.tiles)
        return [volume.plan.box(tile).overlap(region.box) for tile in tiles]

    def _still_to_do(self, cuts: Sequence[Cut], tiles: Array, destination: Destination) -> Array:
        rows = destination.journal.take_entries(self.container.header.tile_count)
        claimed = tiles[rows[tiles, 1] > 0]
        sound = np.zeros(len(rows), np.bool_)

        def record(item: tuple[Entry, Location], holds: bool) -> None:
            sound[item[0].tile] = holds

        locate, partial = self.container.locate, destination.reopen()
        entries = ((Entry(*rows[tile].tolist()), locate(int(tile))) for tile in claimed)
        ledger = Ledger("checking earlier work", entries, claimed.size, record)
        self.executor.run(Chain([_AuditJob(cut, partial) for cut in cuts]), ledger)
        to_do: Array = tiles[~sound[tiles]]
        return to_do
