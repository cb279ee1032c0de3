"""Holds the variables of a repacked file against their originals, as its readers see them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from sz3_split.arrays import as_bytes
from sz3_split.container.header import Header
from sz3_split.core.binding.planes import read_bounds
from sz3_split.execution.job import Result
from sz3_split.formats.repacking import Filtered
from sz3_split.formats.source import Source
from sz3_split.passes.checking import measure_all
from sz3_split.passes.frame_packing import FramePacker
from sz3_split.passes.jobs import SourceJob
from sz3_split.passes.packing import in_sequence
from sz3_split.passes.reading import Reading, TileRange
from sz3_split.passes.verdicts import judge, settings_to_judge_by
from sz3_split.plan import Plan, plan_blocks
from sz3_split.results import Verification
from sz3_split.settings import Settings
from sz3_split.storage.destination import Destination
from sz3_split.storage.files import InputFile
from sz3_split.tiles.judge import packed_measures


class _CompareJob(SourceJob[int]):
    """It reads the new file as it computes, since that runs the filter."""

    def __init__(
        self,
        part: TileRange,
        written: Source,
        dataset: Filtered,
        settings: Settings,
        *,
        wants_evidence: bool,
    ) -> None:
        super().__init__(part.source, part.plan)
        self._written, self._dataset, self._settings = written, dataset, settings
        self._wants_evidence = wants_evidence
        self.holds_gil |= written.holds_gil

    def compute(self, items: Sequence[int], data: Any) -> Result:
        box, settings, bounds = self.plan.box(items[0]), self._settings, []
        decoded = self._written.read(box)
        if settings.detail:
            frame = as_bytes(self._dataset.frame_at(self._written, box.start))
            whole = read_bounds(settings, frame, self._dataset.chunk_shape, is_frame=True)
            bounds = [whole[*map(slice, box.shape)].copy()]
        originals = self.tiles_in(items, data)
        return Result(
            packed_measures(
                originals, [decoded], settings, bounds, wants_evidence=self._wants_evidence
            )
        )


def compare_frames(
    written: InputFile,
    header: Header,
    packers: Mapping[int, FramePacker],
    reading: Reading,
    resuming: tuple[Destination, int] | None = None,
    *,
    wants_evidence: bool = False,
) -> Verification:
    """The packers stand for the variables that have the filter, by their numbers in the header."""
    kind = type(next(iter(packers.values())).dataset)
    sources = kind.sources_in(written, [packer.dataset.path for packer in packers.values()])
    found, inputs, settings = dict(zip(packers, sources, strict=True)), {}, {}
    for number, packer in packers.items():
        source = reading.inputs[number][0]
        settings[number] = settings_to_judge_by(header.volumes[number], source)
        # Under `detail`, each chunk has bounds of its own.
        cut = Plan if settings[number].detail else plan_blocks
        inputs[number] = source, cut(packer.shape, packer.chunk_shape)

    def make_job(part: TileRange) -> _CompareJob:
        n = part.number
        return _CompareJob(
            part, found[n], packers[n].dataset, settings[n], wants_evidence=wants_evidence
        )

    reading = dataclasses.replace(reading, inputs=in_sequence(inputs, 0))
    return judge(header, measure_all(reading, settings, make_job, resuming=resuming))
