"""Predicts what `compress` would give, from a sample of the volume."""

import functools
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sz3_split.arrays import Array
from sz3_split.container import records
from sz3_split.container.header import Header
from sz3_split.container.reader import size_without_records
from sz3_split.core.binding.planes import read_bounds
from sz3_split.errors import UsageError
from sz3_split.execution.executor import Executor
from sz3_split.formats.detection import Hints
from sz3_split.formats.fortran import file_size
from sz3_split.passes.reading import Reading, temporary_scratch
from sz3_split.passes.sampling import Sample, bounded_plan
from sz3_split.passes.settling import SourceValues, settle
from sz3_split.plan import Plan
from sz3_split.report import Report
from sz3_split.requests.collection import Collection, PlannedVolume
from sz3_split.requests.inputs import opened_source
from sz3_split.requests.request import Request
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.evidence import Evidence
from sz3_split.tiles.judge import MEASURES_SIZE, packed_measures, quality_of
from sz3_split.tiles.quality import Quality

# Below this many bits a value, blocks can be a tenth larger than their tiles, and that is measured.
_BITS_THAT_HIDE_CUTS = 1.5


@dataclass(frozen=True)
class Row:
    compressor: str
    effort: str
    error_mode: str
    error_bound: float
    """As given, in the error mode, which may be ratio or size."""
    absolute_bound: float
    """Under `detail`, the widest in the sample."""
    ratio: float
    compressed_bytes: int
    psnr: float
    compress_seconds: float
    """This and the next are for one core, without reading and writing."""
    decompress_seconds: float
    sampled_share: float


class Trial(NamedTuple):
    size: int = 0
    encoding: float = 0.0
    decoding: float = 0.0
    quality: Quality = Quality()
    widest_bound: float = 0.0
    spread_error: float = 0.0
    gradient_error: float = 0.0

    def merged(self, other: "Trial") -> "Trial":
        return Trial(
            self.size + other.size,
            self.encoding + other.encoding,
            self.decoding + other.decoding,
            self.quality.merged(other.quality),
            max(self.widest_bound, other.widest_bound),
            max(self.spread_error, other.spread_error),
            max(self.gradient_error, other.gradient_error),
        )


def _try(coder: TileCoder, block: Array) -> Trial:
    start = time.thread_time()
    (payload,) = coder.encode([block])
    middle = time.thread_time()
    (decoded,) = coder.decode([payload], [block.shape])
    end = time.thread_time()
    settings = coder.settings
    (found,) = packed_measures([block], [decoded], settings, wants_evidence=True)
    quality = quality_of([found[:MEASURES_SIZE]], settings)
    trial = Trial(payload.size, middle - start, end - middle, quality, settings.bound)
    if settings.detail:
        trial = trial._replace(
            widest_bound=float(abs(read_bounds(settings, payload, block.shape)).max())
        )
    if not settings.bound:
        return trial
    evidence = Evidence(Plan.in_one_piece(block.shape), settings)
    evidence.add(0, found[MEASURES_SIZE:])
    planes = evidence.result(transposed=False)
    return trial._replace(spread_error=planes.spread_error, gradient_error=planes.gradient_error)


def _try_all(coders: Sequence[TileCoder], warm: set[int], block: Array) -> list[Trial]:
    """A thread's first trials would also time the faults of its fresh memory, so they run twice."""
    for _ in range(1 if threading.get_ident() in warm else 2):
        trials = [_try(coder, block) for coder in coders]
    warm.add(threading.get_ident())
    return trials


def estimate(executor: Executor, src: Any, requests: Sequence[Request], hints: Hints) -> list[Row]:
    """The requests differ only in their compressor, their effort, and their bound or target."""
    with opened_source(src, hints) as source:
        if 0 in (shape := source.layout.shape):
            raise UsageError(f"{source.name} has the shape {shape}, and so no values to try")
        volumes = [PlannedVolume.of(source, request, Report()) for request in requests]
        plan = bounded_plan(volumes[0].plan, volumes[0].coding.work_width)
        # A sample would miss the extremes, so a range is that of all values.
        values = SourceValues(Reading(executor, {0: (source, plan)}, temporary_scratch(executor)))
        headers = [settle(Collection(source.name, [one], Report()), values) for one in volumes]
        sample = Sample(plan, functools.partial(values.map_tiles, 0))
        trials = try_sample(sample, [TileCoder(header.volumes[0].settings) for header in headers])
    return [
        _scale_up(trial, sample.share, header)
        for trial, header in zip(trials, headers, strict=True)
    ]


def try_sample(sample: Sample, coders: list[TileCoder]) -> list[Trial]:
    """The sample's total for each coder."""
    holds_gil = any(coder.holds_gil for coder in coders)
    rows = sample.each(functools.partial(_try_all, coders, set()), holds_gil)
    columns = list(zip(*rows, strict=True))
    totals = [functools.reduce(Trial.merged, trials) for trials in columns]
    biased = {
        number: (coders[number], [trial.size for trial in columns[number]])
        for number, total in enumerate(totals)
        if sample.cuts_tiles and 8 * total.size < _BITS_THAT_HIDE_CUTS * sample.values
    }
    for number, factor in zip(biased, sample.cut_factors(list(biased.values())), strict=True):
        totals[number] = totals[number]._replace(size=round(totals[number].size * factor))
    return totals


def scaled_size(trial: Trial, share: float, plan: Plan) -> int:
    """Of all the records, from a trial on that share of the values."""
    return round(trial.size / share) + plan.tile_count * records.OVERHEAD


def _scale_up(trial: Trial, share: float, header: Header) -> Row:
    (volume,) = header.volumes
    size = scaled_size(trial, share, volume.plan) + size_without_records(header)
    return Row(
        volume.settings.compressor,
        volume.settings.effort,
        *volume.asked,
        trial.widest_bound,
        file_size(volume.layout) / size,
        size,
        trial.quality.psnr,
        trial.encoding / share,
        trial.decoding / share,
        share,
    )
