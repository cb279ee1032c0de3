"""Which rank owns each tile, and the pieces that pass between the blocks and their owners."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, on_gpu
from sz3_split.container.reader import TileStore
from sz3_split.gpu.card import card_holding
from sz3_split.passes.checking import Tally, examine
from sz3_split.passes.insitu.blocks import Blocks
from sz3_split.passes.insitu.mpi import Offer, Ranks, aligned
from sz3_split.passes.jobs import working_on
from sz3_split.passes.verdicts import judge
from sz3_split.plan import Plan
from sz3_split.results import Verification
from sz3_split.tiles.quality import Quality
from sz3_split.tiles.reader import TileReader

# What an owner gathers before it computes. A GPU needs more at once.
TURN_BYTES, GPU_TURN_BYTES = 16 << 20, 64 << 20


def _values_by_tile(plan: Plan) -> Array:
    spans = zip(plan.shape, plan.tile_shape, strict=True)
    lengths = [np.minimum(whole - np.arange(0, whole, n), n) for whole, n in spans]
    return functools.reduce(np.multiply.outer, lengths, np.ones(1, np.int64)).reshape(-1)


class Schedule:
    """Gives each item, a tile or a stripe, the turn in which its owner does it."""

    def __init__(self, owners: Array, sizes: Array, turn_bytes: int) -> None:
        self.owners, order = owners, np.argsort(owners, kind="stable")
        before = np.cumsum(sizes[order]) - sizes[order]
        before -= before[np.searchsorted(owners[order], owners[order])]
        self._turns = np.empty_like(owners)
        self._turns[order] = before // turn_bytes
        self.done_after: list[int] = np.bincount(self._turns).cumsum().tolist()

    def by_turn(self, items: Array) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.done_after]
        for item, turn in zip(items.tolist(), self._turns[items].tolist(), strict=True):
            found[turn].append(item)
        return found

    def owned_by(self, rank: int) -> list[list[int]]:
        return self.by_turn(np.flatnonzero(self.owners == rank))


class Batch(NamedTuple):
    """Tiles of one volume that a rank owns in one turn."""

    number: int
    """Of the volume, among those of the exchange."""
    tiles: list[int]
    arrays: list[Any]


class Exchange:
    """Between the blocks of some volumes and their tiles. An item is a tile's place among those."""

    def __init__(self, ranks: Ranks, volumes: Sequence[Blocks], turn_bytes: int) -> None:
        self._ranks, self._volumes = ranks, volumes
        counts = [blocks.plan.tile_count for blocks in volumes]
        self._numbers = np.repeat(np.arange(len(volumes)), counts)
        self._shifts = [
            b.plan.first - at
            for b, at in zip(volumes, itertools.accumulate([0, *counts]), strict=False)
        ]
        sizes = np.concatenate([_values_by_tile(b.plan) * b.dtype.itemsize for b in volumes])

        # The tiles are lined up by who holds their corners, and cut into equal shares. So a tile
        # mostly stays with a rank that holds some of it, and yet all ranks have the same work.
        ordered = np.array(volumes[0].ranks_in_order())
        holders = np.concatenate([blocks.corner_holders() for blocks in volumes])
        line = np.argsort(np.argsort(ordered)[holders], kind="stable")
        middles, owners = np.cumsum(sizes[line]) - sizes[line] // 2 - 1, np.empty_like(line)
        owners[line] = ordered[middles // max(-(-int(sizes.sum()) // ranks.size), 1)]
        self.schedule = Schedule(owners, sizes, turn_bytes)

        touched = [
            blocks.plan.tiles_touching(blocks.own) - shift
            if blocks.own.size
            else np.empty(0, np.int64)
            for blocks, shift in zip(volumes, self._shifts, strict=True)
        ]
        self._touched = self.schedule.by_turn(np.concatenate(touched))
        self._owned = self.schedule.owned_by(ranks.rank)
        room = max((sum(aligned(sizes[items])) for items in self._owned), default=0)
        self._room = np.empty(int(room), np.uint8)

    def _tile(self, item: int) -> tuple[Blocks, int]:
        number = int(self._numbers[item])
        return self._volumes[number], item + self._shifts[number]

    def _is_local(self, item: int) -> bool:
        """Whether this rank owns the tile and holds all of it, in a form that the core reads."""
        blocks, tile = self._tile(item)
        box = blocks.plan.box(tile)
        is_own = self.schedule.owners[item] == self._ranks.rank
        return bool(is_own and box.overlap(blocks.own) == box and blocks.values.dtype.isnative)

    def _batches(self, turn: int) -> tuple[list[Batch], list[tuple[int, Array]]]:
        """The owned tiles as views of the block or of the room, and the latter's pieces."""
        batches, pieces, room = [], [], self._room
        for number, items in itertools.groupby(self._owned[turn], self._numbers.__getitem__):
            batches.append(batch := Batch(int(number), [], []))
            for item in items:
                blocks, tile = self._tile(item)
                box = blocks.plan.box(tile)
                if self._is_local(item):
                    array = blocks.own_part(tile)
                else:
                    size = box.size * blocks.dtype.itemsize
                    array = room[:size].view(blocks.dtype).reshape(box.shape)
                    room = room[aligned(size) :]
                    pieces += [
                        (rank, part.within(box).of(array)) for rank, part in blocks.pieces(box)
                    ]
                batch.tiles.append(tile)
                batch.arrays.append(array.reshape(()) if blocks.is_scalar else array)
        return batches, pieces

    def _own_pieces(self, turn: int) -> Iterator[tuple[int, Any]]:
        """Views of this rank's blocks, each with the owner of its tile."""
        for item in self._touched[turn]:
            if not self._is_local(item):
                blocks, tile = self._tile(item)
                yield int(self.schedule.owners[item]), blocks.own_part(tile)

    def gather(self, activity: str, consume: Callable[[Batch], object]) -> None:
        """The caller must `agree` afterwards, and likewise after `scatter`."""
        for turn in self._ranks.turns(activity, self.schedule.done_after):
            batches, pieces = self._batches(turn)
            self._ranks.gather(pieces, itertools.starmap(Offer.of, self._own_pieces(turn)))
            for batch in batches:
                self._ranks.work("compute", consume, batch)

    def scatter(self, activity: str, fill: Callable[[Batch], object]) -> None:
        for turn in self._ranks.turns(activity, self.schedule.done_after):
            batches, pieces = self._batches(turn)
            for batch in batches:
                self._ranks.work("compute", fill, batch)
            self._ranks.scatter(pieces, self._own_pieces(turn))


def card_of(volumes: Sequence[Blocks]) -> int | None:
    return next((card_holding(one.values) for one in volumes if on_gpu(one.values)), None)


def exchange_on_device(
    ranks: Ranks, volumes: Sequence[Blocks], uses_gpu: bool, stack: ExitStack
) -> Exchange:
    """Puts this rank on its blocks' card, or on the next of its node, until `stack` closes."""
    card, any_uses_gpu = card_of(volumes), any(ranks.agree(uses_gpu))
    local_rank = ranks.local_rank() if any_uses_gpu else 0
    if card is None and uses_gpu:
        card = local_rank
    ranks.each(lambda: stack.enter_context(working_on(card)))
    return ranks.each(
        lambda: Exchange(ranks, volumes, GPU_TURN_BYTES if any_uses_gpu else TURN_BYTES)
    )


def compare(
    ranks: Ranks, container: TileStore, readers: dict[int, TileReader], exchange: Exchange
) -> Verification:
    """There is a reader for each of the exchange's volumes, by its number in the container."""
    tally = Tally({n: (reader.plan, reader.coder.settings) for n, reader in readers.items()})
    in_order = list(readers.values())

    def consume(batch: Batch) -> None:
        reader, locations = in_order[batch.number], list(map(container.locate, batch.tiles))
        data, settings = reader.read(locations), reader.coder.settings
        tally.record(
            locations, examine(reader, locations, data, batch.arrays, settings, wants_evidence=True)
        )

    exchange.gather("verifying", consume)
    found = ranks.agree(ranks.attempt(tally.qualities))
    merged = {n: functools.reduce(Quality.merged, (one[n] for one in found)) for n in readers}
    return judge(container.header, merged)
