"""Checks a container's checksums, and its values against the original."""

import dataclasses
from typing import Any

import numpy as np

from sz3_split.commands.originals import OtherFileError, opened_originals
from sz3_split.commands.picking import pick
from sz3_split.container.header import MAGIC
from sz3_split.container.reader import Container
from sz3_split.errors import UsageError
from sz3_split.execution.executor import Executor
from sz3_split.formats.attributes import meaning_of
from sz3_split.formats.source import Source
from sz3_split.formats.table import HDF5, ZARR, format_of
from sz3_split.options import DEVICE, ORIGINAL
from sz3_split.passes.checking import check_records, compare
from sz3_split.passes.decoding import readers_for
from sz3_split.passes.reading import Reading, temporary_scratch
from sz3_split.passes.verdicts import with_exact_rows
from sz3_split.results import Verification
from sz3_split.settings import Layout
from sz3_split.storage.files import InputFile
from sz3_split.storage.remote import opened_container_file


def verify(
    executor: Executor, src: Any, original: Any, dataset: str | None, device: str | None
) -> Verification:
    with opened_container_file(src) as file:
        if is_repacked(file):
            if original is None:
                raise UsageError(f"{file.name} is no container; if it is repacked, give {ORIGINAL}")
            from sz3_split.commands.verify_repacked import verify_repacked

            return verify_repacked(executor, file, original, dataset)
        container, dataset = pick(Container(file), dataset)
        header, everything = container.header, range(len(container.header.volumes))
        if original is None:
            if device == "gpu":
                raise UsageError(
                    f"without {ORIGINAL} nothing is decoded; leave out {DEVICE('gpu')}"
                )
            chosen = (
                [header.volumes.index(header.choose(dataset, file.name))] if dataset else everything
            )
            return check_records(executor, container, chosen)

        try:
            with opened_originals(container, original, dataset) as sources:
                inputs = {n: (source, header.volumes[n].plan) for n, source in sources.items()}
                card = next((s.card for s in sources.values() if s.card is not None), None)
                readers = readers_for(container, [header.volumes[n] for n in sources], device, card)
                reading = Reading(executor, inputs, temporary_scratch(executor))
                outcome = compare(
                    container,
                    reading,
                    dict(zip(sources, readers, strict=True)),
                    wants_evidence=True,
                )
                next(iter(sources.values())).check_unchanged()
        except OtherFileError as error:
            sound = check_records(executor, container, everything)
            return dataclasses.replace(sound, bound_holds=False, warnings=(str(error),))
        if not dataset and (others := [number for number in everything if number not in sources]):
            check_records(executor, container, others)

    for number, source in sources.items():
        if difference := _other_difference(header.volumes[number].layout, source):
            return dataclasses.replace(outcome, bound_holds=False, warnings=(difference,))
    if header.origin.is_whole_file and 0 in sources:
        names = {volume.name for volume in header.skeleton}
        holds = all(row for row in outcome.arrays or [outcome] if row.name in names)
        return with_exact_rows(outcome, sources[0].variables, holds=holds)
    return outcome


def is_repacked(file: InputFile) -> bool:
    """Whether it could be, as any HDF5 file or Zarr store could."""
    return (
        file.is_local
        and bytes(file.read(0, len(MAGIC))) != MAGIC
        and format_of(file) in (HDF5, ZARR)
    )


def _other_difference(kept: Layout, original: Source) -> str | None:
    """One that makes the same values another file, or other physical values."""
    found, wanted, stored = original.layout, original.meaning, meaning_of(kept)
    framing = found.prefix, found.suffix
    if any(framing) and framing != (kept.prefix, kept.suffix):
        return f"the header bytes of {original.name} are not those in the container"
    packed_alike = np.array_equal(
        [wanted.scale, wanted.offset], [stored.scale, stored.offset], equal_nan=True
    )
    if kept.dataset and found.dataset and not packed_alike:
        return f"the scale_factor or add_offset of {original.name} is not that in the container"
    return None
