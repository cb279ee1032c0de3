"""Says from what was measured whether a container keeps its promises."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sz3_split.container.header import Header
from sz3_split.container.volume import Volume
from sz3_split.errors import DamageError
from sz3_split.formats.source import Source
from sz3_split.options import VERIFY
from sz3_split.requests.collection import Collection
from sz3_split.results import PlaneErrors, Verification
from sz3_split.settings import Settings
from sz3_split.tiles.quality import Quality

VERIFIED = "read back and checked against the input"


def unjudged(volume: Volume) -> Verification:
    settings = volume.settings
    return Verification(
        tiles=volume.plan.tile_count,
        error_bound=settings.bound,
        logscale=settings.logscale,
        detail=settings.detail,
    )


def _broken_promises(header: Header, settings: Settings, quality: Quality) -> Iterator[str]:
    """Those about an array as a whole, and not about each value."""
    if header.keeps_range and quality.leaves_range:
        yield "some values lie outside the range of the original's"
    if settings.rms_bound is not None and quality.rms > settings.rms_bound * (1 + 2.0**-32):
        yield "the PSNR is below the one that was asked for"
    if header.keeps_mean and quality.moves_mean:
        yield f"the mean moved by {quality.mean_error:+.3g}, over 0.1% of the mean magnitude"


def judge(header: Header, qualities: Mapping[int, Quality]) -> Verification:
    """From what was measured of some volumes, which are given by their numbers."""
    rows, variables = [], []
    for number, quality in qualities.items():
        volume, settings = header.volumes[number], header.volumes[number].settings
        reasons = list(_broken_promises(header, settings, quality))
        row = dataclasses.replace(
            unjudged(volume),
            bound_holds=quality.violations == 0 and not reasons,
            warnings=() if quality.violations else tuple(reasons),
            violations=quality.violations,
            max_error=quality.max_error,
            max_relative_error=quality.max_relative_error if settings.logscale else None,
            psnr=quality.psnr,
            mean_error=quality.mean_error,
            mean_magnitude=quality.mean_magnitude,
            rmse=quality.rms,
            signs_changed=quality.signs_changed,
            zeros_lost=quality.zeros_lost,
            min_shift=quality.shifts_of_extremes[0],
            max_shift=quality.shifts_of_extremes[1],
            planes=quality.evidence.result(transposed=volume.layout.transposed)
            if quality.evidence
            else None,
            name=volume.name,
        )
        rows.append(row)
        if not (volume.is_in_skeleton or (number == 0 and header.origin.is_whole_file)):
            variables.append(row)
    joint = rows[0] if len(rows) == 1 else worst_of(rows)
    return dataclasses.replace(joint, variables=_worst_first(variables))


def with_exact_rows(outcome: Verification, paths: Iterable[str], *, holds: bool) -> Verification:
    """For the variables that were compared as bytes, with all else that is no array."""
    exact = Verification(tiles=0, error_bound=0.0, logscale=False, bound_holds=holds)
    rows = (dataclasses.replace(exact, name=path) for path in paths)
    return dataclasses.replace(outcome, variables=_worst_first([*outcome.variables, *rows]))


def _worst_first(rows: Iterable[Verification]) -> tuple[Verification, ...]:
    return tuple(
        sorted(rows, key=lambda row: (bool(row), -row.planes.spread_error if row.planes else 1))
    )


def across_files(files: Sequence[Verification]) -> Verification:
    """Of a folder. Each file's row has its name."""
    by_name = defaultdict(list)
    for file in files:
        for row in file.variables:
            planes = row.planes and dataclasses.replace(row.planes, file=file.name)
            by_name[row.name].append(dataclasses.replace(row, planes=planes))
    variables = (
        dataclasses.replace(worst_of(rows), name=name, arrays=(), warnings=())
        for name, rows in by_name.items()
    )
    joint = worst_of([dataclasses.replace(file, arrays=(), variables=()) for file in files])
    return dataclasses.replace(joint, variables=_worst_first(variables))


def _worst_planes(rows: Sequence[Verification]) -> PlaneErrors | None:
    if not (found := [row.planes for row in rows if row.planes]):
        return None
    return dataclasses.replace(
        max(found, key=lambda one: one.spread_error),
        gradient_error=max(one.gradient_error for one in found),
        mean_error=max(one.mean_error for one in found),
    )


def worst_of(rows: Sequence[Verification]) -> Verification:
    loosest = max(rows, key=lambda row: row.error_bound)
    joint = dataclasses.replace(loosest, tiles=sum(row.tiles for row in rows), name="", arrays=())
    if loosest.bound_holds is None:
        return joint
    reasons = (
        f"in {row.name}, {reason}"
        for row in rows
        if not row
        for reason in row.warnings or [f"{row.violations} values are outside the bound"]
    )
    most_moved = max(rows, key=lambda row: abs(row.mean_error or 0))
    relative = (row.max_relative_error for row in rows if row.max_relative_error is not None)
    return dataclasses.replace(
        joint,
        bound_holds=all(rows),
        violations=sum(row.violations or 0 for row in rows),
        max_error=max(row.max_error or 0 for row in rows),
        max_relative_error=max(relative, default=None),
        psnr=min(math.inf if row.psnr is None else row.psnr for row in rows),
        mean_error=most_moved.mean_error,
        mean_magnitude=most_moved.mean_magnitude,
        rmse=max(row.rmse or 0 for row in rows),
        signs_changed=sum(row.signs_changed or 0 for row in rows),
        zeros_lost=sum(row.zeros_lost or 0 for row in rows),
        min_shift=max((row.min_shift or 0 for row in rows), key=abs),
        max_shift=max((row.max_shift or 0 for row in rows), key=abs),
        planes=_worst_planes(rows),
        warnings=tuple(reasons),
        arrays=tuple(rows),
    )


def require_match(outcome: Verification, collection: Collection, output: str) -> None:
    """For a job that verifies what it has written."""
    if not outcome.bound_holds:
        misses = f"{outcome.violations} values of {collection.name} outside the bound"
        raise mismatch(
            f"that {outcome.warnings[0]}" if outcome.warnings else misses, collection, output
        )
    collection.report.note(VERIFIED)


def mismatch(found: str, collection: Collection, output: str) -> DamageError:
    """An input that has changed is the likelier cause, and raises its own error."""
    collection.volumes[0].source.check_unchanged()
    return DamageError(f"{VERIFY} found {found}, so {output} was not written")


def settings_to_judge_by(volume: Volume, original: Source) -> Settings:
    """The container's bound and the original's meaning, which an older container may not know."""
    settings, meaning = volume.settings, original.meaning
    if not original.layout.dataset:
        return settings
    fills = meaning.held([*meaning.fills, *settings.fills.view(meaning.dtype).tolist()])
    return dataclasses.replace(meaning, fills=fills).applied_to(settings)
