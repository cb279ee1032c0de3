"""Makes the `Summary` of a finished command."""

import dataclasses
import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from sz3_split.arrays import Array
from sz3_split.choices import AUTO
from sz3_split.container.header import Header
from sz3_split.container.reader import size_without_records
from sz3_split.container.volume import Volume
from sz3_split.execution.local import binding_notes
from sz3_split.execution.timeline import Timeline, now
from sz3_split.formats.attributes import meaning_of
from sz3_split.formats.repacking import BOUND
from sz3_split.options import ERROR_BOUND, ERROR_MODE
from sz3_split.passes import targets
from sz3_split.plan import Box
from sz3_split.report import Report
from sz3_split.requests.collection import Collection
from sz3_split.requests.wildcards import exact_notes
from sz3_split.results import ArraySummary, ExactVariable, Summary
from sz3_split.storage.destination import FINISHED
from sz3_split.tiles.ranges import Ranges

_NO_SINGLE_ARRAY: dict[str, Any] = {"shape": (), "dtype": "", "tile_shape": ()}
_NO_SINGLE_ARRAY |= {"error_bound": None, "logscale": False}


class Runner(Protocol):
    """An executor, or the ranks of a simulation."""

    timeline: Timeline
    description: str
    wants_cores: bool


def array_summary(volume: Volume, stored_bytes: int, lost: Sequence[Box] = ()) -> ArraySummary:
    layout, settings = volume.layout, volume.settings
    return ArraySummary(
        name=volume.name,
        shape=layout.array_shape,
        dtype=layout.dtype.name,
        compressor=settings.compressor,
        error_mode=volume.asked[0],
        requested_bound=volume.asked[1],
        error_bound=settings.bound,
        physical_bound=_physical_bound(volume),
        logscale=settings.logscale,
        detail=settings.detail,
        raw_bytes=layout.nbytes,
        compressed_bytes=stored_bytes,
        lost=tuple((box.transposed() if layout.transposed else box).slices for box in lost),
    )


def _physical_bound(volume: Volume) -> float:
    settings = volume.settings
    if settings.logscale or settings.detail or not settings.bound:
        return settings.bound
    return settings.bound * abs(meaning_of(volume.layout).scale)


def summarize(
    runner: Runner,
    report: Report,
    main: Volume | None,
    arrays: Sequence[ArraySummary],
    *,
    uses_gpu: bool = False,
    ran_on: str = "",
    **rest: Any,
) -> Summary:
    timeline, seconds = runner.timeline, runner.timeline.seconds
    report.note(*timeline.notes, *binding_notes(runner.wants_cores or uses_gpu))
    compressors = {array.compressor for array in arrays if array.error_bound}
    fields: dict[str, Any] = _NO_SINGLE_ARRAY | {
        "compressor": ", ".join(sorted(compressors)) or "lossless",
        "arrays": tuple(arrays),
        "lost": tuple(region for array in arrays for region in array.lost),
        "seconds": now() - timeline.started,
        "read_seconds": seconds["read"],
        "compute_seconds": seconds["compute"],
        "write_seconds": seconds["write"],
        "ran_on": "; ".join(
            [ran_on or runner.description or "1 thread", *sorted(timeline.remarks)]
        ),
        "notes": tuple(report.notes),
        "warnings": tuple(report.warnings),
        "left_exact": tuple(report.left_exact),
    }
    if main:
        layout, tile_shape = main.layout, main.plan.tile_shape
        fields |= {
            "shape": layout.array_shape,
            "dtype": layout.dtype.name,
            "compressor": main.settings.compressor,
            "error_bound": main.settings.bound,
            "logscale": main.settings.logscale,
            "detail": main.settings.detail,
            "tile_shape": tile_shape[::-1] if layout.transposed else tile_shape,
        }
    return Summary(**(fields | rest))


def compression_summary(
    runner: Runner,
    collection: Collection,
    header: Header,
    record_sizes: Array,
    ranges: Sequence[Ranges],
    **rest: Any,
) -> Summary:
    """Of a new container. `ranges` are those of its volumes, or none if they are unknown."""
    rows = [
        array_summary(volume, int(record_sizes[volume.plan.first : volume.plan.tiles.stop].sum()))
        for volume in header.volumes
    ]
    size = size_without_records(header) + int(record_sizes.sum())
    for number, found in enumerate(ranges):
        warn_of_wide_bound(collection, header, number, found)
    for number, volume in enumerate(header.volumes):
        if volume.settings.bound:
            warn_of_second_loss(collection, number)
    collection.report.warn(*targets.misses(header, collection, rows, size))
    rest |= {"raw_bytes": collection.raw_bytes, "compressed_bytes": size}
    return summarize(runner, collection.report, header.main, rows, tiles=header.tile_count, **rest)


def warn_of_second_loss(collection: Collection, number: int) -> None:
    if BOUND in collection.volumes[number].source.layout.dataset.get("attributes", {}):
        name = collection.name_of(number)
        collection.report.warn(f"{name} has been lossy before, and the new error adds to that one")


def warn_of_wide_bound(collection: Collection, header: Header, number: int, found: Ranges) -> None:
    volume, name = header.volumes[number], collection.name_of(number)
    settings, width = volume.settings, found.span.high - found.span.low
    # A bound on the root mean square keeps detail, however loose the other is.
    if settings.logscale or settings.detail or settings.rms_bound is not None:
        return
    advice = f"{ERROR_BOUND(AUTO)} gives each plane a bound that suits it"
    if 0 < width <= settings.bound:
        collection.report.warn(
            f"the bound {settings.bound:.6g} covers the whole range of {name}, {width:.6g}, so no "
            f"detail is kept; with {ERROR_MODE('rel')}, {ERROR_BOUND} is a fraction of the range, "
            f"and {advice}"
        )
    elif covered := found.covered_planes(volume.plan, settings):
        planes = math.prod(settings.shape_of_planes(volume.plan.shape))
        is_cut = any(volume.plan.grid[axis] > 1 for axis in settings.plane_axes)
        collection.report.warn(
            f"the bound {_physical_bound(volume):.6g} covers the whole range of "
            f"{'up to ' * is_cut}{covered} of the {planes} planes of {name}, which keep no detail; "
            f"{advice}"
        )


def nothing_done(runner: Runner, raw_bytes: int, output: str) -> Summary:
    """Of a job whose output an earlier run has finished."""
    sizes: dict[str, Any] = {"raw_bytes": raw_bytes, "compressed_bytes": os.path.getsize(output)}
    report = Report()
    report.note(FINISHED)
    return summarize(runner, report, None, [], compressor="", tiles=0, **sizes)


def combined(runner: Runner, report: Report, parts: Sequence[Summary], **rest: Any) -> Summary:
    """Of several jobs that one runner has done or shared out."""
    counts = ("tiles", "resumed_tiles", "raw_bytes", "compressed_bytes")
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in counts}
    exact = Counter[tuple[str, str]]()
    for name, raw_bytes, reason in (one for part in parts for one in part.left_exact):
        exact[name, reason] += raw_bytes
    report.left_exact = [ExactVariable(name, n, why) for (name, why), n in exact.items()]
    report.note(*exact_notes(report.left_exact))
    for part in parts:
        report.note(*part.notes)
        report.warn(*part.warnings)
    arrays = [array for part in parts for array in part.arrays]
    return dataclasses.replace(summarize(runner, report, None, arrays, **sums), **rest)
