"""Finds the sources that a container's volumes were made from, for `verify` and `plot`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from sz3_split.container.reader import TileStore
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.formats.detection import Hints
from sz3_split.formats.inventory import UnsuitableError, Variable
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source, TransposedSource, dimensions
from sz3_split.formats.table import OTHER, format_of
from sz3_split.formats.tiff_samples import holds_some_samples
from sz3_split.requests.inputs import opened_source
from sz3_split.requests.mappings import labelled_arrays, paths_by_volume
from sz3_split.requests.whole_files import origin_of
from sz3_split.storage.streams import opened_whole


class OtherFileError(UsageError):
    """The file given as the original of a whole one has another size or format."""


def require_two_files(copy: str, original: str) -> None:
    """A file always matches itself, and a user who is told so may delete it."""
    if os.path.samefile(copy, original):
        raise UsageError(
            f"{copy} is the original itself; give what compress or repack has made of it"
        )


@contextmanager
def opened_originals(
    container: TileStore, original: Any, dataset: str | None
) -> Iterator[dict[int, Source]]:
    """By the volume's number, with their axes in the container's order.

    Of a container with one main array, `dataset` names that array in the original.
    """
    header, name = container.header, container.file.name
    volumes, found = list(header.volumes), {}
    with ExitStack() as stack:

        def add(volume: Volume, src: Any, wanted: str | None) -> Source:
            hints = Hints(dataset=wanted if isinstance(src, str) else None)
            found[volumes.index(volume)] = source = stack.enter_context(
                opened_source(src, hints, volume.layout)
            )
            return source

        if isinstance(original, Mapping):
            arrays = labelled_arrays(original)
            chosen = [header.choose(dataset, name)] if dataset else header.arrays
            for volume in chosen:
                if not any(map(volume.has_name, arrays)):
                    raise UsageError(f"the original has no array {volume.name}, and {name} has")
            paths = filter(chosen[0].has_name, arrays) if dataset else arrays
            for number, path in paths_by_volume(header, paths, name).items():
                add(volumes[number], arrays[path], None)
        elif header.origin.kind == "array":
            named = [volume for volume in volumes if dataset and volume.has_name(dataset)]
            main = add((named or volumes)[0], original, dataset)
            companions = {source.layout.name: source for source in main.companions}
            if not named or named[0] is volumes[0]:
                found |= {
                    n: companions[v.name]
                    for n, v in enumerate(volumes)
                    if n and v.name in companions
                }
        elif dataset or not isinstance(original, str):
            volume = header.choose(dataset, name)
            if header.origin.is_whole_file and isinstance(original, str):
                found = stack.enter_context(
                    _opened_file(container, original, [volumes.index(volume)])
                )
            else:
                add(volume, original, None)
        elif header.origin.is_whole_file:
            found = stack.enter_context(
                _opened_file(container, original, list(range(len(volumes))))
            )
        else:
            for volume in volumes:
                add(volume, original, None)
        yield {n: _aligned(source, volumes[n], name) for n, source in sorted(found.items())}


@contextmanager
def _opened_file(
    container: TileStore, path: str, numbers: list[int]
) -> Iterator[dict[int, Source]]:
    header, found = container.header, dict[int, Source]()
    with opened_whole(path) as file:
        # An earlier release may not have known the format.
        format = OTHER if header.origin.format is OTHER else format_of(file)
        with format.opened_inventory(file, header.volumes[numbers[-1]].layout.dtype) as inventory:
            variables = {variable.names[0]: variable for variable in inventory.variables}
            for number in numbers:
                volume = header.volumes[number]
                if number == 0 and origin_of(file, format, inventory) != header.origin:
                    raise OtherFileError(
                        f"the size, names or format of {file.name} are not the original's"
                    )
                if number == 0 or volume.is_in_skeleton:
                    assert volume.place
                    found[number] = RawSource(file, volume.layout, volume.place)
                    continue
                try:
                    found[number] = _source_for(volume, header.volumes[number - 1], variables)
                except (KeyError, UnsuitableError):
                    raise OtherFileError(f"{file.name} has no array {volume.name}") from None
            if 0 in found:
                found[0].variables = inventory.paths_beside(one.layout for one in header.arrays)
        yield found


def _source_for(volume: Volume, previous: Volume, variables: Mapping[str, Variable]) -> Source:
    """A volume may be one of a variable's two parts, of which the first has its name."""
    if not holds_some_samples(volume.layout):
        return variables[volume.name].cutout.source
    cutout = variables[volume.name if volume.name in variables else previous.name].cutout
    return {part.layout.name: part for part in cutout.parts}[volume.name]


def _aligned(source: Source, volume: Volume, name: str) -> Source:
    wanted, found = volume.layout, source.layout
    if (found.array_shape, found.dtype) != (wanted.array_shape, wanted.dtype):
        raise UsageError(
            f"{source.name} holds {dimensions(found.array_shape)} of {found.dtype}, but "
            f"{name} holds {dimensions(wanted.array_shape)} of {wanted.dtype}"
        )
    return source if found.transposed == wanted.transposed else TransposedSource(source)
