"""Gives a whole file back, or a folder of frames.

The skeleton and the arrays that lay uncompressed, also in chunks, go straight to their places.
What lay in short records first goes after the file's end, and is then interleaved. Other arrays are
packed into the format's chunks, and put into a copy of the file by the format's library.
"""

import dataclasses
import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from sz3_split.container.volume import Volume
from sz3_split.errors import DamageError, StorageError, UsageError
from sz3_split.execution.local import LocalExecutor
from sz3_split.formats.target import Placement, Placing, Target
from sz3_split.options import DATASET, SALVAGE
from sz3_split.passes.decoding import Decoding, RegionWriter
from sz3_split.passes.output import Output
from sz3_split.passes.packing import Spool
from sz3_split.plan import Box, Region
from sz3_split.storage import records, streams
from sz3_split.storage.destination import (
    Destination,
    Writing,
    opened_destination,
    refuse_overwriting,
)
from sz3_split.storage.files import explained
from sz3_split.tiles.decoded import DecodedSource, Skeleton
from sz3_split.tiles.reader import TileReader

_COPY_BYTES = 4 << 20


def restore(
    decoding: Decoding,
    readers: Sequence[TileReader],
    dst: str,
    identity: dict[str, Any],
    writing: Writing,
    *,
    resumable: bool,
) -> int:
    """`readers` are those of all volumes. Returns the bytes written."""
    container, header = decoding.container, decoding.container.header
    size, paths = sum(header.origin.sizes), _output_paths(dst, header.origin.names)
    for path in paths:
        refuse_overwriting(path, container.file.paths)
        writing.require_free(path)
    if header.origin.names:
        writing = dataclasses.replace(writing, is_one_of_many=True)
    placements, in_records, end = _placements(decoding, size)
    writers = [
        RegionWriter(reader, Region.of(Box.whole(placement.shape)), placement)
        for reader, placement in zip(readers, placements, strict=True)
        if placement
    ]
    packed = [one for one, placed in zip(header.volumes, placements, strict=True) if not placed]

    with opened_destination(
        paths[0], container.file.paths, writing, decoding.report, resumable=resumable
    ) as destination:
        needs_copy = bool(packed) or len(paths) > 1
        destination.require_own(lambda file: needs_copy or file.size == size)
        destination.begin(identity | {"output's format": "the original's"})
        if needs_copy:
            destination.require_room(size)
        # What lies past the end is an earlier run's spool, which only a copy needs.
        if not (destination.resumes and needs_copy) or destination.reopen().size < end:
            destination.set_size(end)
        target = Target(header.origin.kind, [one.placement for one in writers], [], end)
        sink = destination.sink(durable=False, writers=decoding.executor.workers_offered)
        decoding.write(writers, Output(target, sink, destination))
        written = destination.reopen()
        if in_records:
            records.interleave(written, sink, in_records, size)
            destination.set_size(size)
        for volume in header.arrays:
            # A header must not vouch for values that salvage has made up.
            if (
                volume.settings.bound
                and volume.place
                and decoding.lost.isdisjoint(volume.plan.tiles)
            ):
                start = int(volume.place.runs.offsets[0])
                header.origin.format.update_header(written, sink, volume.layout, start)
        sink.finish()
        first_size = size
        if needs_copy:
            size = _finish(decoding, packed, destination, paths)
            first_size = destination.reopen().size
        container.file.check_unchanged()
        destination.commit(first_size, durable=False)
    return size


def _placements(
    decoding: Decoding, size: int
) -> tuple[list[Placing | None], list[records.SetAside], int]:
    """Where each volume is written unless it is packed, what to interleave then, and the end."""
    container, header = decoding.container, decoding.container.header
    in_chunks = [(volume.layout, volume.plan) for volume in header.volumes if not volume.place]
    chunk_placements: Iterator[Placing | None] = itertools.repeat(None)
    # Which tiles of a damaged skeleton can be trusted is known only after it has been written.
    if in_chunks and not decoding.salvages:
        skeleton, format = Skeleton(container).open(), header.origin.format
        chunk_placements = iter(format.placements(skeleton, in_chunks, container.file.name))
    placements, in_records, end = [], [], size
    for volume in header.volumes:
        place, layout = volume.place, volume.layout
        if place and records.has_short_records(place):
            in_records.append(aside := records.SetAside(place, layout.nbytes, end))
            place, end = aside.first_place, aside.end
        plain = place and Placement(layout.shape, layout.file_dtype, 0, place=place)
        placements.append(plain or next(chunk_placements))
    return placements, in_records, end


def _output_paths(dst: str, names: Sequence[str]) -> list[str]:
    if not names:
        return [dst]
    if streams.is_stream(dst) or os.path.isfile(dst):
        raise UsageError(
            f"the container holds a folder of {len(names)} files, and {dst} is no folder; "
            f"give one, or {DATASET('data')} for the values alone"
        )
    with explained(f"write {dst}"):
        os.makedirs(dst, exist_ok=True)
    return [os.path.join(dst, name) for name in names]


def _finish(
    decoding: Decoding, packed: list[Volume], destination: Destination, paths: list[str]
) -> int:
    """Leaves the first file as the partial one, and names the others. Returns their total size."""
    container, header = decoding.container, decoding.container.header
    if decoding.salvages:
        decoding.find_lost(packed)
    has_holes = not decoding.lost.isdisjoint(header.volumes[0].plan.tiles)
    try:
        sources = [DecodedSource(container, volume, decoding.lost) for volume in packed]
        skeleton = Skeleton(container, decoding.lost).open()
        arrays = header.origin.format.packers(skeleton, sources, container.file.name)
        spool = Spool(destination, arrays, sum(header.origin.sizes), header.tile_count)
        fill_spool(spool, decoding)
        files = _copy_out(destination, header.origin.sizes)
        try:
            spool.insert_into(files)
        except (OSError, RuntimeError, ValueError, KeyError) as error:
            raise StorageError(f"cannot put the chunks into {destination.name}: {error}") from error
    except (DamageError, StorageError) as error:
        if has_holes:
            raise DamageError(
                f"the skeleton in {container.file.name} is too damaged to rebuild the file; "
                f"{SALVAGE} with {DATASET} recovers each array without it"
            ) from error
        raise
    container.file.check_unchanged()
    with explained(f"write {destination.name}"):
        size = sum(map(os.path.getsize, files))
        for file, path in zip(files[1:], paths[1:], strict=True):
            destination.publish(file, path, path)
        os.replace(files[0], destination.partial)
    return size


def fill_spool(spool: Spool, decoding: Decoding) -> None:
    if decoding.container.file.portable or decoding.executor.workers_offered == 1:
        spool.fill(decoding.executor)
    else:
        spool.fill(LocalExecutor(1))
        decoding.report.note("one worker made the chunks, since a file object is not shared")


def _copy_out(destination: Destination, sizes: Sequence[int]) -> list[str]:
    """The partial file stays as it is, so that an interruption loses none of the work in it."""
    partial, start = destination.reopen(), 0
    paths = [destination.scratch(f"file-{number}") for number in range(len(sizes))]
    for path, size in zip(paths, sizes, strict=True):
        with explained(f"write {destination.name}"), open(path, "xb") as file:
            shutil.copymode(destination.partial, path)
            for at in range(0, size, _COPY_BYTES):
                # The room for the chunks is all zeros, and need not be written twice.
                if (data := partial.read(start + at, min(_COPY_BYTES, size - at))).any():
                    file.seek(at)
                    file.write(data.data)
            file.truncate(size)
        start += size
    return paths
