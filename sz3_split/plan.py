"""How a volume is cut into tiles. Shapes are in NumPy's order: the slowest axis comes first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sz3_split.arrays import Shape

DEFAULT_DEPTH = 32
# HDF5 takes about 7 KiB for each chunk that one call touches.
_MOST_CHUNKS_A_BLOCK = 1024
# The codecs see this many axes. The core merges any further ones.
CODED_AXES = 4
# Tiles aim at this many values, which is 8 MiB of float32.
USUAL_TILE_VALUES = 1 << 21
# The most values of a tile in layer mode, by the bytes of the type that the codec works in. SZ3
# needs seven times a tile of float32 noise, and a process must stay under 256 MiB.
LARGEST_TILE_VALUES = {4: 4 << 20, 8: 5 << 19, 16: 5 << 18}


class Box(NamedTuple):
    start: Shape
    shape: Shape

    @classmethod
    def whole(cls, shape: Shape) -> "Box":
        return cls((0,) * len(shape), shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(at, at + length) for at, length in zip(*self, strict=True))

    def of(self, array: Any) -> Any:
        """A view of this part of an array, even of a scalar one."""
        return array[*self.slices, ...]

    def overlap(self, other: "Box") -> "Box":
        start = tuple(map(max, self.start, other.start))
        ends = (min(a.stop, b.stop) for a, b in zip(self.slices, other.slices, strict=True))
        return Box(start, tuple(max(end - at, 0) for at, end in zip(start, ends, strict=True)))

    def within(self, outer: "Box") -> "Box":
        """The same box, counted from the corner of `outer`."""
        return Box(tuple(a - b for a, b in zip(self.start, outer.start, strict=True)), self.shape)

    def transposed(self) -> "Box":
        return Box(self.start[::-1], self.shape[::-1])

    def __str__(self) -> str:
        return region_text(self.slices)


class Region(NamedTuple):
    """Every so many values of a box, from its corner on. They make an array of their own."""

    box: Box
    steps: Shape

    @classmethod
    def of(cls, box: Box) -> "Region":
        return cls(box, (1,) * len(box.shape))

    @property
    def shape(self) -> Shape:
        return self.part(self.box).shape

    def part(self, tile: Box) -> Box:
        """Where those that lie in a tile are in the region's own array."""
        spans = list(zip(tile.overlap(self.box).within(self.box).slices, self.steps, strict=True))
        start = tuple(-(-span.start // step) for span, step in spans)
        stop = tuple(-(-span.stop // step) for span, step in spans)
        return Box(start, tuple(b - a for a, b in zip(start, stop, strict=True)))

    def inside(self, tile: Box) -> tuple[slice, ...]:
        """Where they are in the tile."""
        axes = zip(self.part(tile).slices, self.box.within(tile).start, self.steps, strict=True)
        return tuple(slice(at + own.start * n, at + own.stop * n, n) for own, at, n in axes)

    def tiles(self, plan: "Plan") -> NDArray[np.int64]:
        """Those that hold some of them."""
        tiles = plan.tiles_touching(self.box)
        if any(step > 1 for step in self.steps):
            return tiles[[self.part(plan.box(tile)).size > 0 for tile in tiles.tolist()]]
        return tiles

    def transposed(self) -> "Region":
        return Region(self.box.transposed(), self.steps[::-1])

    def __str__(self) -> str:
        spans = zip(str(self.box).split(), reversed(self.steps), strict=True)
        return " ".join(f"{span}:{step}" if step > 1 else span for span, step in spans)


def region_text(region: tuple[slice, ...]) -> str:
    """The last axis first, as `--region` takes it."""
    return " ".join(f"{part.start}:{part.stop}" for part in reversed(region))


def merged(regions: Sequence[tuple[slice, ...]]) -> list[tuple[slice, ...]]:
    """The same values in fewer regions, where neighbours share a whole face."""
    boxes = [[(part.start, part.stop) for part in region] for region in regions]
    for axis in reversed(range(len(boxes[0]) if boxes else 0)):
        by_face: dict[tuple[tuple[int, int], ...], list[list[tuple[int, int]]]] = {}
        for box in sorted(boxes):
            row = by_face.setdefault((*box[:axis], *box[axis + 1 :]), [])
            if row and row[-1][axis][1] == box[axis][0]:
                row[-1][axis] = row[-1][axis][0], box[axis][1]
            else:
                row.append(box)
        boxes = [box for row in by_face.values() for box in row]
    return [tuple(slice(*span) for span in box) for box in sorted(boxes)]


@dataclass(frozen=True)
class Plan:
    """A regular grid of tiles, numbered in C order. Those at the far edges may be smaller."""

    shape: Shape
    tile_shape: Shape
    first: int = 0
    """The number of its first tile. A container's volumes share one sequence of numbers."""

    @classmethod
    def in_one_piece(cls, shape: Shape) -> "Plan":
        return cls(shape, tuple(max(length, 1) for length in shape))

    @cached_property
    def grid(self) -> Shape:
        return tuple(-(-a // b) for a, b in zip(self.shape, self.tile_shape, strict=True))

    @property
    def tile_count(self) -> int:
        return math.prod(self.grid)

    @property
    def tiles(self) -> range:
        return range(self.first, self.first + self.tile_count)

    @property
    def depth(self) -> int:
        """Of a layer. A scalar is one layer of depth 1."""
        return self.tile_shape[0] if self.shape else 1

    @property
    def layers(self) -> int:
        return math.prod(self.grid[:1])

    @property
    def tiles_per_layer(self) -> int:
        return math.prod(self.grid[1:])

    def box(self, tile: int) -> Box:
        start, shape, tile = [], [], tile - self.first
        for axis in reversed(range(len(self.shape))):
            tile, cell = divmod(tile, self.grid[axis])
            start.append(cell * self.tile_shape[axis])
            shape.append(min(self.tile_shape[axis], self.shape[axis] - start[-1]))
        return Box(tuple(reversed(start)), tuple(reversed(shape)))

    def tile_at(self, cell: Shape) -> int:
        tile = 0
        for index, cells in zip(cell, self.grid, strict=True):
            tile = tile * cells + index
        return self.first + tile

    def tiles_touching(self, box: Box) -> NDArray[np.int64]:
        tiles = np.zeros(1, np.int64)
        for part, length, cells in zip(box.slices, self.tile_shape, self.grid, strict=True):
            touched = np.arange(part.start // length, -(-part.stop // length))
            tiles = np.add.outer(tiles * cells, touched).reshape(-1)
        return self.first + tiles

    def describe(self, tile: int, transposed: bool) -> str:
        box = self.box(tile)
        return f"tile {tile} (region {box.transposed() if transposed else box})"


def plan_blocks(shape: Shape, chunk: Shape, most_values: float = USUAL_TILE_VALUES) -> Plan:
    """Blocks of whole chunks, of up to `most_values` unless one chunk has more."""
    block, room = list(map(min, chunk, shape)), _MOST_CHUNKS_A_BLOCK
    for axis in reversed(range(len(shape))):
        fitting = most_values / max(math.prod(block), 1)
        times = max(int(min(room, fitting, -(-shape[axis] // max(block[axis], 1)))), 1)
        block[axis], room = min(block[axis] * times, shape[axis]), room // times
    return Plan(shape, tuple(max(length, 1) for length in block))


def default_depth(shape: Shape) -> int:
    """32, doubled until a layer is large enough to compress well."""
    depth = DEFAULT_DEPTH
    while 0 < 2 * depth * math.prod(shape[1:]) <= USUAL_TILE_VALUES:
        depth *= 2
    return depth


def plan_layers(shape: Shape, depth: int, work_width: int) -> Plan:
    """Cut layers of `depth` into tiles, for a codec that works on values of `work_width` bytes.

    Thin tiles compress badly and narrow ones mean small reads. So rows are cut first, a tile grows
    before it gets thin, and the fastest axis is cut last.
    """
    if not shape or 0 in shape:
        return Plan.in_one_piece(shape)
    if len(shape) > CODED_AXES:
        plane = usual_layers(shape[1:], work_width)
        room = min(USUAL_TILE_VALUES, LARGEST_TILE_VALUES[work_width]) // math.prod(shape[1:])
        return Plan(shape, (max(min(depth, shape[0], room), 1), *plane.tile_shape))
    largest = LARGEST_TILE_VALUES[work_width]
    tile = [min(depth, shape[0]), *shape[1:]]

    def cut(axis: int, thinnest: int, values: int) -> None:
        if math.prod(tile) > values:
            fitting = values * tile[axis] // math.prod(tile) // 4 * 4
            tile[axis] = min(tile[axis], max(thinnest, fitting))

    if len(shape) == 4:
        cut(1, 8, USUAL_TILE_VALUES)
    if len(shape) >= 3:
        cut(-2, 128, USUAL_TILE_VALUES)
        # Thinner than that only pays if it keeps the rows whole.
        if 64 * math.prod(tile) <= largest * tile[-2]:
            cut(-2, 64, largest)
    if len(shape) >= 2:
        cut(-1, 64, largest)
    cut(0, 4, largest)

    # Where the last piece along an axis would be a sliver, all are evened. ZFP wants fours.
    for axis in range(1, len(shape)):
        if 0 < shape[axis] % tile[axis] < tile[axis] / 3:
            pieces = -(-shape[axis] // tile[axis])
            tile[axis] = -(-shape[axis] // (4 * pieces)) * 4
    return Plan(shape, tuple(tile))


def usual_layers(shape: Shape, work_width: int = 8) -> Plan:
    return plan_layers(shape, default_depth(shape), work_width)


def plan_planes(shape: Shape, plane_axes: Shape, work_width: int) -> Plan:
    """Tiles of whole planes, as many as fit. Only a plane that is too large by itself is cut."""
    tile, largest = list(shape), LARGEST_TILE_VALUES[work_width]
    first = len(shape) + plane_axes[0]
    # Planes predict each other, so a tile of large ones may grow.
    most = max(USUAL_TILE_VALUES, 8 * math.prod(shape[first:]))
    while math.prod(tile) > min(most, largest):
        outer = [axis for axis in range(first) if tile[axis] > 1]
        longest = max(outer or range(len(shape)), key=tile.__getitem__)
        tile[longest] = -(-tile[longest] // 2)
    return Plan(shape, tuple(tile))
