"""Which rank holds which block of an array."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape, on_gpu, to_host
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.device import HOST
from sz3_split.errors import UsageError
from sz3_split.gpu.backends import current_gpu
from sz3_split.passes.insitu.mpi import Offer, Ranks
from sz3_split.passes.sampling import TileTasks
from sz3_split.passes.settling import merged_extremes
from sz3_split.plan import Box, Plan, usual_layers
from sz3_split.requests.arguments import shown
from sz3_split.settings import Coding, Layout
from sz3_split.tiles.coder import Engine

AUTO_OFFSET = "auto"


def given_for(given: Any, path: str) -> Any:
    """From `shape` or `offset`, which may be a mapping by name."""
    if not isinstance(given, Mapping):
        return given
    return next((one for name, one in given.items() if f"/{name}".replace("//", "/") == path), None)


def axes_for(keyword: str, given: Any, path: str, block: Any) -> Shape:
    """A number for each axis. A scalar needs none."""
    given = given_for(given, path) if block.ndim else ()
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


class Placed(NamedTuple):
    """This rank's block of one array."""

    values: Any
    offset: Shape
    whole_shape: Shape | None = None
    """If it follows from the blocks."""


def place_blocks(ranks: Ranks, blocks: Mapping[str, Any], offset: Any) -> dict[str, Placed]:
    """With an `AUTO_OFFSET`, blocks follow each other along the first axis in the ranks' order."""

    def is_stacked(path: str) -> bool:
        given = given_for(offset, path)
        return isinstance(given, str) and given == AUTO_OFFSET and blocks[path].ndim > 0

    stacked = {path: tuple(block.shape) for path, block in blocks.items() if is_stacked(path)}
    require_same(ranks, {"the arrays whose offsets follow": sorted(stacked)})
    shapes: list[dict[str, Shape]] = ranks.agree(stacked) if stacked else []

    def placed(path: str, block: Any) -> Placed:
        if path not in stacked:
            return Placed(block, axes_for("offset", offset, path, block))
        counts, (_, *row) = [theirs[path][0] for theirs in shapes], shapes[0][path]
        if list(block.shape[1:]) != row:
            raise UsageError(
                f"the block of {path} has the shape {block.shape} on rank {ranks.rank}, and "
                f"{shapes[0][path]} on rank 0; only their first lengths may differ"
            )
        return Placed(block, (sum(counts[: ranks.rank]), *(0 for _ in row)), (sum(counts), *row))

    return ranks.each(lambda: {path: placed(path, block) for path, block in blocks.items()})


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

    def __init__(self, ranks: Ranks, layout: Layout, plan: Plan, block: Placed) -> None:
        values, offset, _ = block
        self.is_scalar, self._given = not plan.shape, values
        if self.is_scalar:
            # A scalar is coded as one value along one axis, which rank 0 holds for all.
            values, offset = values[None][: int(ranks.rank == 0)], (0,)
            plan = Plan((1,), (1,), plan.first)
        self.plan, self.dtype = plan, layout.dtype
        self.values, self.own = values, Box(offset, values.shape)
        if layout.transposed:
            self.values, self.own = values.T, self.own.transposed()
        self._boxes: list[Box] = ranks.agree(self.own)
        ranks.each(lambda: self._check_extent(layout.name))
        self._starts, sizes = (
            np.array(column, np.int64) for column in zip(*self._boxes, strict=True)
        )
        self._ends = self._starts + sizes
        ranks.each(lambda: self._check_cover(layout.name, ranks.rank))

    def share_scalar(self, ranks: Ranks) -> None:
        """After rank 0 has read it."""
        if self.is_scalar:
            self._given[...] = ranks.first(lambda: to_host(self._given))[()]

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

    def find_extremes(self, coding: Coding) -> Array:
        """Of this rank's block."""
        values, found = self.values, []
        # In pieces, since the core may copy what it is given.
        plan = usual_layers(values.shape, coding.work_width)
        for tile in plan.tiles:
            piece = plan.box(tile).of(values).astype(self.dtype, copy=False)
            found.append(
                core.find_extremes(coding, [piece], current_gpu() if on_gpu(piece) else HOST)
            )
        return merged_extremes(coding, found)

    def map_tiles(self, ranks: Ranks, tasks: TileTasks) -> list[Any]:
        """The ranks take the tasks in turns, and all get every result."""
        boxes = [tasks.plan.box(tile) for tile, _ in tasks.items]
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
        found = ranks.agree([ranks.attempt(tasks.items[i][1], tile) for i, tile in own.items()])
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


class BlockValues:
    """The `Values` of the ranks' blocks. All ranks must call each method together."""

    def __init__(self, ranks: Ranks, volumes: Sequence[Blocks]) -> None:
        self._ranks, self._volumes = ranks, volumes

    def find_extremes(self, engines: Mapping[int, Engine]) -> Mapping[int, Array]:
        codings = {number: engine.settings for number, engine in engines.items()}
        own = self._ranks.attempt(
            lambda: {n: self._volumes[n].find_extremes(coding) for n, coding in codings.items()}
        )
        found = self._ranks.agree(own)
        return {
            n: merged_extremes(coding, [one[n] for one in found]) for n, coding in codings.items()
        }

    def map_tiles(self, number: int, tasks: TileTasks) -> list[Any]:
        return self._volumes[number].map_tiles(self._ranks, tasks)
