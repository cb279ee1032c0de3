"""NumPy's basic indexing, over a grid of tiles."""

import functools
import operator
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

from sz3_split.arrays import Shape

_ALL = slice(None)


class Selection(NamedTuple):
    """The last three have an entry for each tile that is touched."""

    shape: Shape
    tiles: list[int]
    insides: Iterable[tuple[Any, ...]]
    """The index into the tile."""
    places: Iterable[tuple[slice, ...]]
    """Where that goes in the result."""


def select(key: Any, shape: Shape, tile_shape: Shape, steps: Shape) -> Selection:
    """`steps` say how a tile's number grows along each axis."""
    result_shape: list[int] = []
    tiles = [0]
    insides: list[Sequence[Any]] = []
    places: list[Sequence[slice]] = []
    axis = 0
    for index in _spelled_out(key, len(shape)):
        if index is None:
            result_shape.append(1)
            insides.append([None])
            places.append([_ALL])
            continue
        if type(index) is slice:
            wanted = range(*index.indices(shape[axis]))
            cells, parts, targets = _cut(wanted, tile_shape[axis])
            result_shape.append(len(wanted))
            insides.append(parts)
            places.append(targets)
        else:
            cell, at = divmod(_position(index, axis, shape[axis]), tile_shape[axis])
            cells = [cell]
            insides.append([at])
        step = steps[axis]
        tiles = [tile + cell * step for tile in tiles for cell in cells]
        axis += 1
    return Selection(tuple(result_shape), tiles, product(*insides), product(*places))


def _spelled_out(key: Any, axes: int) -> list[Any]:
    """One entry for each axis, and the Nones."""
    indices = list(key) if isinstance(key, tuple) else [key]
    used, ellipsis = 0, None
    for position, index in enumerate(indices):
        if index is Ellipsis:
            if ellipsis is not None:
                raise IndexError("an index can only have one ellipsis")
            ellipsis = position
        elif index is not None:
            used += 1
    if used > axes:
        raise IndexError(f"{used} indices were given, and the array has {axes} axes")
    if ellipsis is None:
        ellipsis = len(indices)
    indices[ellipsis : ellipsis + 1] = [_ALL] * (axes - used)
    return indices


def _position(index: Any, axis: int, length: int) -> int:
    try:
        # To NumPy a bool is a mask, not a number.
        position = operator.index(None if isinstance(index, bool) else index)  # type: ignore[arg-type]
    except TypeError:
        raise IndexError(
            "only integers, slices, ... and None are valid here; slice first, and index the result"
        ) from None
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {length}")
    return position % length


@functools.lru_cache(maxsize=64)  # Successive slices mostly differ along one axis.
def _cut(wanted: range, size: int) -> tuple[list[int], list[slice], list[slice]]:
    """The cells of `size` that hold some of `wanted`, their slices of it, and of the result."""
    cells, parts, targets = [], [], []
    done, at, step, total = 0, wanted.start, wanted.step, len(wanted)
    while done < total:
        cell, first = divmod(at, size)
        count = (size - 1 - first if step > 0 else -first) // step + 1
        if count > total - done:
            count = total - done
        stop = first + count * step
        cells.append(cell)
        parts.append(slice(first, stop if stop >= 0 else None, step))
        targets.append(slice(done, done + count))
        done += count
        at += count * step
    return cells, parts, targets
