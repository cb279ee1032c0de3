"""NumPy's basic indexing, over a grid of tiles."""

import operator
from typing import Any

from sz3_split.arrays import Shape

Piece = tuple[int, tuple[int | slice | None, ...], tuple[slice, ...]]
"""A tile, the index into it, and where that goes in the result."""

_ALL = slice(None)


def select(key: Any, shape: Shape, tile_shape: Shape, steps: Shape) -> tuple[Shape, list[Piece]]:
    """The result's shape, and its pieces. `steps` say how a tile's number grows along each axis."""
    result_shape: list[int] = []
    pieces: list[Piece] = [(0, (), ())]
    axis = 0
    for index in _spelled_out(key, len(shape)):
        if index is None:
            result_shape.append(1)
            pieces = [(tile, (*inside, None), (*place, _ALL)) for tile, inside, place in pieces]
            continue
        length, size, step = shape[axis], tile_shape[axis], steps[axis]
        if type(index) is slice:
            wanted = range(*index.indices(length))
            result_shape.append(len(wanted))
            cuts = _cut(wanted, size)
            pieces = [
                (tile + cell * step, (*inside, part), (*place, to))
                for tile, inside, place in pieces
                for cell, part, to in cuts
            ]
        else:
            cell, at = divmod(_position(index, axis, length), size)
            pieces = [(tile + cell * step, (*inside, at), place) for tile, inside, place in pieces]
        axis += 1
    return tuple(result_shape), pieces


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


def _cut(wanted: range, size: int) -> list[tuple[int, slice, slice]]:
    """Each cell of `size` that holds some of `wanted`, their slice of it, and of the result."""
    cuts = []
    done, step, total = 0, wanted.step, len(wanted)
    while done < total:
        cell, first = divmod(wanted[done], size)
        count = min(((size - 1 - first) // step if step > 0 else first // -step) + 1, total - done)
        stop = first + count * step
        cuts.append(
            (cell, slice(first, stop if stop >= 0 else None, step), slice(done, done + count))
        )
        done += count
    return cuts
