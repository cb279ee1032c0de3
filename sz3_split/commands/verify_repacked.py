"""Holds a repacked file against its original, by the bounds that it records."""

import dataclasses
import math
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from sz3_split.commands.originals import require_two_files
from sz3_split.core.binding.planes import plane_axes_of
from sz3_split.errors import UsageError
from sz3_split.execution.executor import Executor
from sz3_split.formats.hdf5.netcdf import variable_path
from sz3_split.formats.repacking import (
    ABSOLUTE_BOUND,
    BOUND,
    FILL_VALUES,
    KEEP_VALUES,
    LOGARITHMIC_BOUND,
    MODE,
    Filtered,
)
from sz3_split.formats.table import ZARR, format_of
from sz3_split.options import DATASET, ORIGINAL
from sz3_split.passes.frame_checking import compare_frames
from sz3_split.passes.frame_packing import FramePacker
from sz3_split.passes.reading import Reading, temporary_scratch
from sz3_split.passes.verdicts import with_exact_rows
from sz3_split.plan import Plan
from sz3_split.requests.collection import PlannedVolume
from sz3_split.requests.rules import Rules, pattern_for
from sz3_split.requests.whole_files import of_whole_file
from sz3_split.results import Verification
from sz3_split.settings import Settings
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import open_input
from sz3_split.tiles.coder import TileCoder


def verify_repacked(
    executor: Executor, written: InputFile, path: Any, dataset: str | None
) -> Verification:
    if not isinstance(path, str) or dataset:
        raise UsageError(
            f"{written.name} is no container; if it is a repacked file, give its original file as "
            f"{ORIGINAL}, and no {DATASET}"
        )
    with closing(open_input(path)) as file:
        require_two_files(written.path, file.path)
        if not (original := format_of(file).for_repacking(file)):
            raise UsageError(f"{file.name} is not HDF5, NetCDF or Zarr, so repack cannot take it")
        if (format_of(written) is ZARR) != (format_of(file) is ZARR):
            raise UsageError(f"repack keeps the format, so {written.name} is not of {file.name}")
        inherited, found = original.inherited(), original.filtered_type.all_in(written.path)
        datasets = {n: one for n, one in found.items() if not _is_copy(one, inherited.get(n))}
        difference = original.difference(written.path, list(datasets.values()))
        if difference or not datasets:
            reason = f"the copy differs in {difference}"
            if not datasets:
                reason = (
                    f"it holds nothing that repack compressed, and {difference} is stored "
                    "otherwise; if decompress wrote it, verify its container instead"
                )
            reasons = (reason,) if difference else ()
            return Verification(
                tiles=0, error_bound=0.0, logscale=False, bound_holds=not reasons, warnings=reasons
            )

        rules = {
            pattern_for(variable_path(name)): _rule(one.attributes)
            for name, one in datasets.items()
        }
        collection = of_whole_file(file, Rules.of(rules), original=original)
        settings, packers = [one.coding.settled(0.0) for one in collection.volumes], {}
        for number, volume in list(enumerate(collection.volumes))[1:]:
            if own := datasets.pop(original.stored_path(volume.source.layout), None):
                (space,) = original.dataspaces([own.path])
                collection.volumes[number] = dataclasses.replace(
                    volume, plan=Plan(volume.plan.shape, own.chunk_shape)
                )
                settings[number] = _promised(volume, own)
                packers[number] = FramePacker(own, space.shape, TileCoder(settings[number]))
        if datasets:
            raise UsageError(f"{next(iter(datasets))} of {file.name} cannot be read as an array")
        reading = Reading.of(executor, collection, temporary_scratch(executor))
        outcome = compare_frames(
            written, collection.header(settings), packers, reading, wants_evidence=True
        )
        file.check_unchanged()
        copied = (one.source for n, one in enumerate(collection.volumes) if n not in packers)
        skeleton, *others = copied
        arrays = (one.layout.name for one in others if not one.layout.dataset.get("in_skeleton"))
        paths = [*skeleton.variables, *arrays]
        return with_exact_rows(outcome, paths, holds=True)


def _is_copy(dataset: Filtered, in_original: Filtered | None) -> bool:
    """Whether the original had the filter already, and repack has left the variable alone."""
    return in_original is not None and in_original.attributes == dataset.attributes


def _rule(attributes: Mapping[str, Any]) -> dict[str, Any]:
    if MODE not in attributes:
        return {"compressor": "lossless"}
    mode, (number,) = attributes[MODE][0].decode(), attributes[BOUND]
    if LOGARITHMIC_BOUND in attributes:
        mode, (number,) = "logscale", attributes[LOGARITHMIC_BOUND]
    elif ABSOLUTE_BOUND in attributes:
        mode, (number,) = "abs", attributes[ABSOLUTE_BOUND]
    rule: dict[str, Any] = {"logscale": True} if mode == "logscale" else {"error_mode": mode}
    for keyword, name in (("keep_value", KEEP_VALUES), ("fill_value", FILL_VALUES)):
        words = attributes[name][0].split() if name in attributes else ()
        rule[keyword] = [
            int(word) if word.lstrip(b"-").isdigit() else float(word) for word in words
        ]
    return {"error_bound": number, **rule}


def _promised(volume: PlannedVolume, dataset: Filtered) -> Settings:
    """In stored units. The rounding of the attribute must not count against a value."""
    goal, bound = volume.request.goal, volume.request.goal.number
    if goal.takes_logarithms:
        bound = math.log1p(bound)
    elif not (volume.coding.logscale or volume.coding.detail) and volume.heeds_packing:
        bound = bound / abs(volume.source.meaning.scale) * (1 + 2.0**-50)
    coding = dataclasses.replace(volume.coding, plane_axes=plane_axes_of(dataset.chunk_shape))
    return coding.settled(bound)
