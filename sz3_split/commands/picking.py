"""Lets `--dataset` pick any variable of a whole file, also one that stayed in the skeleton."""

from sz3_split.container.reader import TileStore
from sz3_split.errors import UsageError
from sz3_split.formats.inventory import UnsuitableError
from sz3_split.tiles.decoded import Skeleton
from sz3_split.tiles.plain import SourceStore


def pick(container: TileStore, dataset: str | None) -> tuple[TileStore, str | None]:
    """What holds this variable as an array, and its name there.

    Both come back as they are if there is no such variable, for `Header.choose` to refuse.
    """
    header, name = container.header, container.file.name
    has_variables = header.origin.is_whole_file and header.origin.format.has_variables
    if not (dataset and has_variables) or any(one.has_name(dataset) for one in header.arrays):
        return container, dataset
    skeleton = Skeleton(container).as_file()
    try:
        layouts = [volume.layout for volume in header.arrays]
        found = header.origin.format.find_in_skeleton(skeleton, layouts, dataset)
    except UnsuitableError as error:
        raise UsageError(
            f"cannot take {dataset} alone from {name}, because {error}; decompress the whole file"
        ) from None
    if found is None:
        return container, dataset
    if isinstance(found, int):
        return container, header.arrays[found].name
    return SourceStore(found, container.file), found.layout.name
