"""Which rank holds which block, which owns each tile, and the pieces that pass between them."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape, on_gpu
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.jobs.arguments import shown
from sz3_split.jobs.insitu.mpi import Offer, Ranks, aligned
from sz3_split.jobs.sampling import Errands
from sz3_split.plan import Box, Plan

# What an owner gathers before it computes. A GPU needs more at once.
TURN_BYTES, GPU_TURN_BYTES = 16 << 20, 64 << 20


def axes_for(keyword: str, given: Any, path: str, block: Any) -> Shape:
    """From `shape` or `offset`: a number for each axis, or a mapping of names to such."""
    if isinstance(given, Mapping):
        given = next(
            (one for name, one in given.items() if f"/{name}".replace("//", "/") == path), None
        )
    try:
        numbers = tuple(map(operator.index, given if np.ndim(given) else [given]))
    except (TypeError, ValueError):
        numbers = (-1,)
    if len(numbers) != block.ndim or min(numbers, default=0) < 0:
        raise UsageError(
            f"{keyword} is {shown(given)}, and the block of {path} has the shape {block.shape}; "
            "give a whole number, 0 or more, for each axis, on every rank"
        )
    return numbers


def require_array(block: Any, path: str) -> None:
    if not (isinstance(block, np.ndarray) or on_gpu(block)):
        raise UsageError(
            f"with offset, {path} must be a NumPy, CuPy or PyTorch array, and it is a "
            f"{type(block).__name__}; a rank that holds nothing gives an empty array"
        )


def require_same(ranks: Ranks, facts: dict[str, Any]) -> None:
    """`facts` are named as a message should name them."""
    first = ranks.first(lambda: facts)

    def compare() -> None:
        for what, value in first.items():
            if facts.get(what) != value:
                raise UsageError(
                    f"the ranks differ in {what}: {value} on rank 0, and {facts.get(what)} "
                    f"on rank {ranks.rank}"
                )

    ranks.each(compare)


class Blocks:
    """All ranks' blocks of one volume, and this rank's values. Its axes are the volume's."""

    def __init__(self, ranks: Ranks, volume: Volume, values: Any, offset: Shape) -> None:
        self.plan, self.dtype = volume.plan, volume.layout.dtype
        self.values, self.own = values, Box(offset, values.shape)
        if volume.layout.transposed:
            self.values, self.own = values.T, self.own.transposed()
        self._boxes: list[Box] = ranks.agree(self.own)
        ranks.each(lambda: self._check_extent(volume.name))
        self._starts, sizes = (
            np.array(column, np.int64) for column in zip(*self._boxes, strict=True)
        )
        self._ends = self._starts + sizes
        ranks.each(lambda: self._check_cover(volume.name, ranks.rank))

    def _check_extent(self, name: str) -> None:
        if self.own.size and self.own.overlap(Box.whole(self.plan.shape)) != self.own:
            raise UsageError(
                f"the block of {name} at {self.own.start} has the shape {self.own.shape}, and "
                f"passes the whole array's {self.plan.shape}; give offset with the slowest axis "
                "first, and leave ghost cells out with a view"
            )

    def _check_cover(self, name: str, rank: int) -> None:
        for other, part in self.pieces(self.own):
            if other != rank:
                raise UsageError(
                    f"the blocks of {name} on ranks {rank} and {other} overlap, in {part.shape} "
                    f"values at {part.start}; check offset, and leave ghost cells out with a view"
                )
        held, whole = sum(box.size for box in self._boxes), math.prod(self.plan.shape)
        if held < whole:
            raise UsageError(
                f"the blocks of {name} leave a gap: they hold {held} of the {whole} values of the "
                f"shape {self.plan.shape}"
            )

    def pieces(self, box: Box) -> list[tuple[int, Box]]:
        """The ranks that hold some of it, and what they hold."""
        start, end = np.array(box.start), np.add(box.start, box.shape)
        meets = (np.maximum(self._starts, start) < np.minimum(self._ends, end)).all(axis=1)
        return [(rank, self._boxes[rank].overlap(box)) for rank in np.flatnonzero(meets).tolist()]

    def own_part(self, tile: int) -> Any:
        return self.plan.box(tile).overlap(self.own).within(self.own).of(self.values)

    def visit(self, ranks: Ranks, errands: Errands) -> list[Any]:
        """The ranks take the errands in turns, and all get every result."""
        boxes = [errands.plan.box(tile) for tile, _ in errands.items]
        own = {
            index: np.empty(boxes[index].shape, self.dtype)
            for index in range(ranks.rank, len(boxes), ranks.size)
        }
        wanted = [
            (rank, part.within(boxes[index]).of(array))
            for index, array in own.items()
            for rank, part in self.pieces(boxes[index])
        ]
        offers = (
            Offer.of(index % ranks.size, part.within(self.own).of(self.values))
            for index, box in enumerate(boxes)
            for rank, part in self.pieces(box)
            if rank == ranks.rank
        )
        ranks.gather(wanted, offers)
        found = ranks.agree([ranks.attempt(errands.items[i][1], tile) for i, tile in own.items()])
        return [found[index % ranks.size][index // ranks.size] for index in range(len(boxes))]

    def ranks_in_order(self) -> list[int]:
        """By their blocks' corners, so that neighbours along the fastest axis follow each other."""
        return sorted(
            range(len(self._boxes)), key=lambda r: (not self._boxes[r].size, self._boxes[r].start)
        )

    def corner_holders(self) -> Array:
        """For each tile, the rank that holds its first value."""
        holders = np.zeros(self.plan.grid, np.int64)
        for rank, box in enumerate(self._boxes):
            spans = zip(box.slices, self.plan.tile_shape, strict=True)
            holders[tuple(slice(-(-part.start // n), -(-part.stop // n)) for part, n in spans)] = (
                rank
            )
        return holders.reshape(-1)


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
                batch.arrays.append(array)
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
