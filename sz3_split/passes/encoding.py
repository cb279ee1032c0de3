"""Writes the records of a container, and takes over those of an interrupted run."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, as_bytes
from sz3_split.container import records
from sz3_split.container.header import Header, seed_of
from sz3_split.container.index import Index
from sz3_split.container.reader import size_without_records
from sz3_split.errors import DamageError
from sz3_split.execution.job import Ledger, Result
from sz3_split.passes.jobs import Chain, SourceJob
from sz3_split.passes.reading import Reading, TileRange
from sz3_split.requests.collection import Collection
from sz3_split.rows import Rows
from sz3_split.storage.destination import FINDINGS, Destination
from sz3_split.storage.files import InputFile
from sz3_split.storage.journal import NOT_HASHED, Entry, entry_columns, hash_of
from sz3_split.storage.runs import Extent, starts_of
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.ranges import Ranges
from sz3_split.tiles.writer import seal_tiles


def coders_for(collection: Collection, header: Header) -> list[TileCoder]:
    pairs = zip(header.volumes, collection.volumes, strict=True)
    return [TileCoder(volume.settings, planned.engine.device) for volume, planned in pairs]


class EncodeJob(SourceJob[int]):
    """Its notes are entries of the journal."""

    appends = True
    _ranges: Ranges | None = None

    def __init__(
        self, part: TileRange, coder: TileCoder, seed: int, journal_seed: int, hashes_input: bool
    ) -> None:
        super().__init__(part.source, part.plan, coder)
        self._coder, self._seed, self._journal_seed = coder, seed, journal_seed
        self._hashes_input = hashes_input

    def conclusion(self) -> Ranges | None:
        return self._ranges

    def compute(self, items: Sequence[int], data: Any) -> Result:
        tiles, entries = self.tiles_in(items, data), []
        sealed = seal_tiles(self._coder, items, tiles, self._seed, self.transfer)
        self._ranges = (self._ranges or Ranges()).add(sealed.ranges)
        for tile, values, record, checksum in zip(items, tiles, *sealed[1:3], strict=True):
            input_hash = hash_of(values, self._seed) if self._hashes_input else NOT_HASHED
            entries.append(
                Entry(tile, record.size, input_hash, checksum).sealed(self._journal_seed)
            )
        return Result(b"".join(entries), Extent.at(0, sealed.data))


class _Claim(NamedTuple):
    """An entry of the journal, and where its record should lie."""

    tile: int
    size: int
    input_hash: int
    output_hash: int
    offset: int


_SOUND, _MENDED = "sound", "mended"


class _AuditJob(SourceJob[_Claim]):
    """Holds each claim against the input and the output, and writes a missing record again.

    A note is `_SOUND`, `_MENDED`, or why the job cannot be resumed.
    """

    def __init__(self, part: TileRange, coder: TileCoder, seed: int, partial: InputFile) -> None:
        super().__init__(part.source, part.plan, coder)
        self._coder, self._seed, self._partial = coder, seed, partial
        # A hash is taken on the host, and one claim at a time has at most one extent.
        self.batch, self.reads_at_once, self.wants_tiles_on_gpu = 1, False, False

    def read(self, items: Sequence[_Claim]) -> list[Any]:
        return [super().read(items), self._partial.read(items[0].offset, items[0].size)]

    def compute(self, items: Sequence[_Claim], data: list[Any]) -> Result:
        (claim,), tiles = items, self.tiles_in(items, data[0])
        is_hashed = claim.input_hash != NOT_HASHED
        if is_hashed and hash_of(tiles[0], self._seed) != claim.input_hash:
            return Result(["the input changed"])
        try:
            records.unwrap(data[1], claim.tile, self._seed, claim.output_hash % 2**32)
            is_sound = True
        except DamageError:
            is_sound = False
        if is_hashed and is_sound:
            return Result([_SOUND])
        sealed = seal_tiles(self._coder, [claim.tile], tiles, self._seed)
        if sealed.checksums != [claim.output_hash]:
            return Result(["the codec's output changed" if is_hashed else "the input changed"])
        return (
            Result([_SOUND])
            if is_sound
            else Result([_MENDED], Extent.at(claim.offset, sealed.data))
        )


class Assembly:
    """A container in the making."""

    def __init__(self, header: Header, destination: Destination) -> None:
        self._header, self._destination = header, destination
        self._seed = seed_of(header.packed)
        # Both hold the records that have their places: those of earlier runs, and then this one's.
        self._earlier = np.empty((len(Entry._fields), 0), np.uint64)
        self._entries = bytearray()
        self._ranges: dict[int, Ranges] = defaultdict(Ranges)
        """By each volume's first tile."""

    @property
    def _placed(self) -> Array:
        """A row for each field of `Entry`."""
        return np.hstack([self._earlier, entry_columns(self._entries)])

    @property
    def record_sizes(self) -> Array:
        sizes: Array = self._placed[1].astype(np.int64)
        return sizes

    @property
    def size(self) -> int:
        return size_without_records(self._header) + int(self.record_sizes.sum())

    @property
    def ranges(self) -> list[Ranges]:
        """Of each volume's values, as far as this run has coded them."""
        volumes = self._header.volumes
        return [self._ranges[one.plan.first] if one.plan.tiles else Ranges() for one in volumes]

    def resume(self, reading: Reading, coders: Sequence[TileCoder]) -> int:
        """Take over what an interrupted run has done. Returns how many records were sound."""
        destination, notes = self._destination, dict.fromkeys((_SOUND, _MENDED), 0)
        rows = destination.journal.take_entries(self._header.tile_count)
        self._earlier = rows[: int(np.append(rows[:, 1], np.uint64(0)).argmin())].T
        offsets = len(self._header.packed) + starts_of(self.record_sizes)
        # Findings lapse before any record is written again, since that one was never read back.
        if offsets.size < self._header.tile_count:
            destination.discard(FINDINGS)
        destination.set_size(self._end())
        partial = destination.reopen()

        def record(_: object, verdicts: list[str]) -> None:
            for verdict in verdicts:
                if verdict not in notes:
                    raise destination.refusal(verdict)
                if verdict == _MENDED and not notes[_MENDED]:
                    destination.discard(FINDINGS)
                notes[verdict] += 1

        reading.run(
            Ledger("checking earlier work", record=record),
            lambda part: _AuditJob(part, coders[part.number], self._seed, partial),
            lambda tiles: Rows.of(_Claim, *self._earlier[:, tiles], offsets[tiles]),
            wanted=range(offsets.size),
            sink=destination.sink(durable=True),
        )
        return notes[_SOUND]

    def write(self, reading: Reading, coders: Sequence[TileCoder], *, resumable: bool) -> None:
        """A job that may be resumed hashes its input. Otherwise resuming must code it again."""
        first, count = self._earlier.shape[1], self._header.tile_count
        seeds, sink = (
            (self._seed, self._destination.journal.log.seed),
            self._destination.sink(durable=True),
        )
        opening = [Extent.at(0, as_bytes(self._header.packed))]
        # With no tile left, one pass still writes the header and the footer.
        for parts in reading.passes(range(first, count)) if first < count else [[]]:
            tiles = range(first, first := parts[-1].tiles.stop if parts else count)
            jobs = [EncodeJob(part, coders[part.number], *seeds, resumable) for part in parts]
            reading.executor.run(Chain(jobs, sink), self.ledger(tiles, opening))
            opening = []

    def ledger(self, tiles: range, opening: Sequence[Extent] = ()) -> Ledger[int]:
        """For the tiles that come next."""
        return Ledger(
            "compressing",
            tiles,
            self._record,
            append_at=self._end(),
            opening=opening,
            closing=self._footer if tiles.stop == self._header.tile_count else tuple,
            flush=self._destination.flush_journal,
            conclude=self._note_ranges,
            others_done=tiles.start,
            others_to_come=self._header.tile_count - tiles.stop,
        )

    def _record(self, _: object, entries: bytes) -> None:
        self._destination.journal.log.add(entries)
        self._entries += entries

    def _end(self) -> int:
        return len(self._header.packed) + int(self.record_sizes.sum())

    def _footer(self) -> list[Extent]:
        index = Index.of(self._header.packed, self.record_sizes, self._placed[3])
        return [Extent.at(self._end(), index.footer(self._header.packed))]

    def _note_ranges(self, found: dict[int, Ranges]) -> None:
        for first, ranges in found.items():
            self._ranges[first].add(ranges)
