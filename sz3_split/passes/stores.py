"""Writes a container's arrays as a Zarr store: the one that they came from, or a new one."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

from sz3_split.container.volume import Volume
from sz3_split.formats.labelled import Remainder, of_groups
from sz3_split.formats.source import CroppedSource, Source, TransposedSource, blocks_of
from sz3_split.formats.table import ZARR, Packer
from sz3_split.passes.decoding import Decoding
from sz3_split.passes.packing import Spool
from sz3_split.passes.restore import fill_spool
from sz3_split.plan import Region
from sz3_split.storage.destination import Writing, opened_destination
from sz3_split.storage.files import explained, set_mode
from sz3_split.storage.joined import StoreFile
from sz3_split.tiles.decoded import DecodedSource, Skeleton


def restore_store(
    decoding: Decoding, dst: str, identity: dict[str, Any], writing: Writing, *, resumable: bool
) -> int:
    """Returns the bytes written, as the next does."""
    container, header = decoding.container, decoding.container.header
    if decoding.salvages:
        decoding.find_lost(header.volumes)
    arrays = [DecodedSource(container, volume, decoding.lost) for volume in header.arrays]
    lay_out = functools.partial(ZARR.rebuild, Skeleton(container, decoding.lost).as_file())
    return _write(decoding, lay_out, arrays, [], dst, identity, writing, resumable)


def create_store(
    decoding: Decoding,
    parts: Sequence[tuple[Volume, Region]],
    rest: Remainder,
    dst: str,
    identity: dict[str, Any],
    writing: Writing,
    *,
    resumable: bool,
) -> int:
    if decoding.salvages:
        decoding.find_lost([volume for volume, _ in parts])
    arrays = []
    for volume, region in parts:
        source: Source = DecodedSource(decoding.container, volume, decoding.lost)
        if region.shape != volume.layout.shape:
            source = CroppedSource(source, region)
        arrays.append(TransposedSource(source) if volume.layout.transposed else source)
    first = (arrays or rest.variables)[0]
    first.layout = first.layout.described(of_groups(rest.groups))
    return _write(decoding, ZARR.create, arrays, rest.variables, dst, identity, writing, resumable)


def _write(
    decoding: Decoding,
    lay_out: Callable[[str, Sequence[Source]], Sequence[Packer]],
    arrays: Sequence[Source],
    from_skeleton: Sequence[Source],
    dst: str,
    identity: dict[str, Any],
    writing: Writing,
    resumable: bool,
) -> int:
    """`lay_out` writes all but the chunks to a folder."""
    file, writing = decoding.container.file, dataclasses.replace(writing, makes_store=True)
    with opened_destination(
        dst, file.paths, writing, decoding.report, resumable=resumable
    ) as destination:
        destination.begin(identity | {"output's format": "Zarr"})
        folder, every = destination.scratch("store"), [*arrays, *from_skeleton]
        with explained(f"write {dst}"):
            os.mkdir(folder)
            set_mode(folder, os.stat(destination.partial).st_mode)
            packers = list(zip(every, lay_out(folder, every), strict=True))
        spool = Spool(destination, packers[: len(arrays)], 0, 0)
        fill_spool(spool, decoding)
        with explained(f"write {dst}"):
            spool.insert_into([folder])
            # Only this process can read the skeleton.
            for source, packer in packers[len(arrays) :]:
                _copy(source, packer, folder)
        file.check_unchanged()
        size = StoreFile(folder).size
        destination.commit_finished(folder, durable=False)
    return size


def _copy(source: Source, packer: Packer, folder: str) -> None:
    boxes = blocks_of(packer.shape, packer.chunk_shape)
    packer.insert([folder], ((box, packer.pack(source.read(box))) for box in boxes))
