"""The bound of each plane of a stored array."""

import numpy as np

from sz3_split.arrays import Array
from sz3_split.container.reader import TileStore
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.tiles.reader import TileReader


def bounds_of(container: TileStore, volume: Volume) -> Array:
    """Absolute ones in stored units, in a shape that broadcasts against the array.

    Where tiles cut a plane, the widest of their bounds stands for it.
    """
    settings, plan = volume.settings, volume.plan
    if settings.logscale and settings.bound:
        raise UsageError(f"the bound of {volume.name} is on logarithms, and not absolute")
    if not settings.detail:
        return np.full((1,) * len(plan.shape), settings.bound)
    reader, bounds = (
        TileReader.of(container, volume),
        np.zeros(settings.shape_of_planes(plan.shape)),
    )
    for tile in plan.tiles:
        location, places = container.locate(tile), list(plan.box(tile).slices)
        for axis in settings.plane_axes:
            places[axis] = slice(None)
        own = reader.bounds(tile, reader.read_payload(location))
        bounds[*places] = np.maximum(bounds[*places], np.abs(own))
    return bounds.T if volume.layout.transposed else bounds
