"""Makes the `Summary` of a finished command."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from sz3_split.container.volume import Volume
from sz3_split.execution.local import binding_notes
from sz3_split.execution.timeline import Timeline, now
from sz3_split.formats.attributes import meaning_of
from sz3_split.jobs.wildcards import exact_notes
from sz3_split.plan import Box
from sz3_split.results import ArraySummary, ExactVariable, Summary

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
        raw_bytes=layout.nbytes,
        compressed_bytes=stored_bytes,
        lost=tuple((box.transposed() if layout.transposed else box).slices for box in lost),
    )


def _physical_bound(volume: Volume) -> float:
    settings = volume.settings
    if settings.logscale or not settings.bound:
        return settings.bound
    return settings.bound * abs(meaning_of(volume.layout).scale)


def summarize(
    runner: Runner,
    main: Volume | None,
    arrays: Sequence[ArraySummary],
    *,
    uses_gpu: bool = False,
    ran_on: str = "",
    notes: Sequence[str] = (),
    **rest: Any,
) -> Summary:
    timeline, seconds = runner.timeline, runner.timeline.seconds
    compressors = {array.compressor for array in arrays if array.error_bound}
    fields: dict[str, Any] = _NO_SINGLE_ARRAY | {
        "compressor": ", ".join(sorted(compressors)) or "lossless",
        "arrays": tuple(arrays),
        "lost": tuple(region for array in arrays for region in array.lost),
        "seconds": now() - timeline.started,
        "read_seconds": seconds["read"],
        "compute_seconds": seconds["compute"],
        "write_seconds": seconds["write"],
        "ran_on": "; ".join([ran_on or runner.description, *sorted(timeline.remarks)]),
        "notes": (*notes, *timeline.notes, *binding_notes(runner.wants_cores or uses_gpu)),
    }
    if main:
        layout, tile_shape = main.layout, main.plan.tile_shape
        fields |= {
            "shape": layout.array_shape,
            "dtype": layout.dtype.name,
            "compressor": main.settings.compressor,
            "error_bound": main.settings.bound,
            "logscale": main.settings.logscale,
            "tile_shape": tile_shape[::-1] if layout.transposed else tile_shape,
        }
    return Summary(**(fields | rest))


def nothing_done(runner: Runner, **rest: Any) -> Summary:
    """Of a job whose output an earlier run has finished."""
    return summarize(runner, None, [], compressor="", tiles=0, **rest)


def combined(runner: Runner, parts: Sequence[Summary], **rest: Any) -> Summary:
    """Of several jobs that one runner has done or shared out."""
    counts = ("tiles", "resumed_tiles", "raw_bytes", "compressed_bytes")
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in counts}
    exact = Counter[tuple[str, str]]()
    for name, raw_bytes, reason in (one for part in parts for one in part.left_exact):
        exact[name, reason] += raw_bytes
    sums["left_exact"] = tuple(ExactVariable(name, n, why) for (name, why), n in exact.items())
    notes = [*exact_notes(sums["left_exact"]), *(note for part in parts for note in part.notes)]
    warnings = tuple(warning for part in parts for warning in part.warnings)
    arrays = [array for part in parts for array in part.arrays]
    summary = summarize(runner, None, arrays, notes=notes, warnings=warnings, **sums)
    return dataclasses.replace(summary, notes=tuple(dict.fromkeys(summary.notes)), **rest)
