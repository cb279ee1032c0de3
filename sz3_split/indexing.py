"""NumPy's indexing, over a grid of tiles."""

import functools
import operator
from collections.abc import Iterable, Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape, is_integer, to_host

_ALL = slice(None)


class Selection(NamedTuple):
    """The last three have an entry for each tile that is touched."""

    shape: Shape
    tiles: list[int]
    insides: Iterable[tuple[Any, ...]]
    """The index into the tile."""
    places: Iterable[tuple[Any, ...]]
    """Where that goes in the result."""
    final_shape: Shape | None = None
    """With lists of indices, all the points lie along one axis of `shape`, and so here."""


def select(key: Any, shape: Shape, tile_shape: Shape, steps: Shape) -> Selection:
    """`steps` say how a tile's number grows along each axis."""
    indices = key if isinstance(key, tuple) else (key,)
    if any(map(_is_list, indices)):
        return _select_points(indices, shape, tile_shape, steps)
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


def _is_list(index: Any) -> bool:
    return isinstance(index, list | tuple | range) or getattr(index, "ndim", 0) > 0


def _select_points(
    key: tuple[Any, ...], shape: Shape, tile_shape: Shape, steps: Shape
) -> Selection:
    """Lists are broadcast together, with any integers beside them, and give points."""
    entries = [part for index in key for part in _listed(index)]
    is_point = [not (index is None or index is ... or type(index) is slice) for index in entries]
    spelled = _spelled_out(tuple(entries), len(shape))
    at = [n for n, index in enumerate(spelled) if not (index is None or type(index) is slice)]
    axes = [sum(index is not None for index in spelled[:n]) for n in at]
    lists = [_positions(spelled[n], axis, shape[axis]) for n, axis in zip(at, axes, strict=True)]
    try:
        lists = list(np.broadcast_arrays(*lists))
    except ValueError:
        raise IndexError(
            f"lists of the shapes {[a.shape for a in lists]} do not go together"
        ) from None
    points_shape = lists[0].shape
    cells, within = np.divmod(np.stack(lists, -1).reshape(-1, len(at)), np.take(tile_shape, axes))

    # Without the points' axes, what is left is a basic selection.
    others = [
        [n for axis, n in enumerate(own) if axis not in axes] for own in (shape, tile_shape, steps)
    ]
    rest = select(tuple(i for n, i in enumerate(spelled) if n not in at), *map(tuple, others))
    parts = list(zip(rest.tiles, rest.insides, rest.places, strict=True))
    # NumPy puts the points where their axes were if those stand together, and otherwise first.
    stand_together = sum(map(operator.itemgetter(0), groupby(is_point))) == 1
    position = at[0] if stand_together else 0
    tiles, insides, places = [], [], []
    numbers = cells @ np.take(steps, axes)
    order = np.argsort(numbers, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if order.size else ():
        for tile, inside, place in parts:
            whole = list(inside)
            for n, column in zip(at, within[group].T, strict=True):
                whole.insert(n, column)
            if not stand_together:
                whole.insert(at[0] + 1, ...)
            tiles.append(int(numbers[group[0]]) + tile)
            insides.append(tuple(whole))
            places.append((*place[:position], group, *place[position:]))
    before, after = rest.shape[:position], rest.shape[position:]
    flat, final = (*before, order.size, *after), (*before, *points_shape, *after)
    return Selection(flat, tiles, insides, places, final)


class _Mask(NamedTuple):
    """One axis of an array of flags."""

    length: int
    positions: Array


def _listed(index: Any) -> list[Any]:
    """Flags become a list of positions for each of their axes."""
    if not _is_list(index):
        return [index]
    array = np.asarray(to_host(index))
    if array.dtype == bool:
        return list(map(_Mask, array.shape, array.nonzero()))
    if array.size and not is_integer(array.dtype):
        raise IndexError(f"a list of indices must hold integers or flags, and not {array.dtype}")
    return [array]


def _positions(index: Any, axis: int, length: int) -> Array:
    if isinstance(index, _Mask):
        if index.length != length:
            raise IndexError(f"{index.length} flags were given for axis {axis} with size {length}")
        return index.positions
    if not isinstance(index, np.ndarray):
        return np.array(_position(index, axis, length))
    for end in (index.min(), index.max()) if index.size else ():
        _position(end, axis, length)
    return index.astype(np.int64) % max(length, 1)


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
        raise IndexError("only integers, lists of them, slices, ... and None are valid") from None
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
