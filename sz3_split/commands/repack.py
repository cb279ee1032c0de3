"""Writes an HDF5 or NetCDF file or a Zarr store again, with our codec on the chosen variables.

Workers make the chunks, and spool them in the partial output. One process copies all else to a new
file, and puts the chunks into that.
"""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import xxhash

from sz3_split.commands.compress import identity_for
from sz3_split.container.header import Header
from sz3_split.core.binding.planes import plane_axes_of
from sz3_split.errors import DamageError, Error, StorageError, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.formats.attributes import StoredDataset
from sz3_split.formats.repacking import (
    ABSOLUTE_BOUND,
    ASKED,
    BOUND,
    FILL_VALUES,
    KEEP_VALUES,
    LOGARITHMIC_BOUND,
    LOSSY_SHAPE,
    MODE,
    Dataspace,
)
from sz3_split.formats.table import ZARR, format_asked_by, format_of
from sz3_split.passes import targets
from sz3_split.passes.frame_checking import compare_frames
from sz3_split.passes.frame_packing import FramePacker
from sz3_split.passes.packing import Spool
from sz3_split.passes.reading import Reading, temporary_scratch
from sz3_split.passes.settling import SourceValues, settle
from sz3_split.passes.summary import (
    array_summary,
    nothing_done,
    summarize,
    warn_of_second_loss,
    warn_of_wide_bound,
)
from sz3_split.passes.verdicts import VERIFIED, mismatch, require_match
from sz3_split.plan import Plan
from sz3_split.requests.collection import Collection, PlannedVolume
from sz3_split.requests.goals import Size, Target
from sz3_split.requests.request import Request
from sz3_split.requests.rules import Rules
from sz3_split.requests.tiling import Layers, OneTile, Tiles, default_plan
from sz3_split.requests.whole_files import of_whole_file
from sz3_split.results import Summary
from sz3_split.settings import Settings
from sz3_split.storage.destination import (
    FINISHED_FILE,
    Destination,
    ExistsError,
    Writing,
    opened_destination,
    refuse_overwriting,
)
from sz3_split.storage.files import InputFile, set_mode, sync
from sz3_split.storage.joined import open_input
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.ranges import Ranges


@dataclasses.dataclass(frozen=True)
class Options:
    rules: Rules
    writing: Writing
    verify: bool = False

    def __post_init__(self) -> None:
        requests = (self.rules.default, *(rule.request for rule in self.rules.rules))
        for request in filter(None, requests):
            if isinstance(request.goal, Size):
                raise UsageError("size is that of a container; give repack a bound or a ratio")
            is_ours = request.compressor in ("spline", "lossless") and request.entropy == "none"
            if not is_ours or isinstance(request.tiling, Layers | OneTile):
                raise UsageError(
                    "the filter runs spline on chunks; leave compressor, entropy, mode and depth "
                    "out of the rules, and give tile for the chunks' shape"
                )


class Repacking:
    """One file's work. Its variables are numbered as in the container that it would make."""

    def __init__(self, file: InputFile, options: Options, *, is_one_of_many: bool = False) -> None:
        if not (original := format_of(file).for_repacking(file)):
            raise UsageError(
                f"{file.name} is not HDF5, NetCDF or Zarr, so it cannot have a filter; use compress"
            )
        self._file, self._original, self._options = file, original, options
        self._writing = dataclasses.replace(options.writing, makes_store=format_of(file) is ZARR)
        self._is_alone = not is_one_of_many
        self._collection = of_whole_file(
            file, options.rules, is_one_of_many=is_one_of_many, original=original
        )
        _, *arrays = enumerate(self._collection.volumes)
        asked = {number: volume for number, volume in arrays if volume.is_asked_for}
        self._paths = {n: original.stored_path(one.source.layout) for n, one in asked.items()}
        spaces = zip(asked, original.dataspaces(list(self._paths.values())), strict=True)
        self._spaces = {n: space for n, space in spaces if self._gets_filter(n, space)}
        self._chosen = {number: asked[number] for number in self._spaces}

    def _gets_filter(self, number: int, space: Dataspace) -> bool:
        volume, name = self._collection.volumes[number], self._collection.name_of(number)
        if not volume.request.is_lossy:
            return bool(space.shape) and not space.has_our_filter
        if not space.shape:
            raise UsageError(f"{name} is a scalar, which has no chunks; leave its rule out")
        if not space.earlier or _records(space.earlier.attributes, volume.request):
            return True
        problem = (
            f"{name} was repacked with another bound, which its attributes record; give that one "
            "to compress the steps that were appended"
        )
        if volume.is_by_name:
            raise UsageError(problem)
        self._collection.report.warn(problem)
        return False

    def is_done_in(self, executor: Executor, path: str, *, verify: bool) -> bool:
        """Whether that file records just what is asked for, and with `verify` also keeps to it."""
        try:
            if not self._is_recorded_in(path):
                return False
            if verify:
                reading = Reading.of(executor, self._collection, temporary_scratch(executor))
                header = self._settled(reading)
                with closing(open_input(path)) as written:
                    self._verify(written, header, self._packers(header), reading)
        except (StorageError, DamageError):
            return False
        return True

    def _is_recorded_in(self, path: str) -> bool:
        original = self._original
        found = {name: one.attributes for name, one in original.filtered_type.all_in(path).items()}
        # A variable that had the filter in the original keeps it, and its attributes, in a copy.
        inherited = original.inherited()
        for number, volume in self._chosen.items():
            own, request = found.pop(self._paths[number], None), volume.request
            kept = StoredDataset(volume.source.layout).attributes.keys() & ASKED
            if own is None or not (
                _records(own, request) if request.is_lossy else kept == own.keys() & ASKED
            ):
                return False
        return all(n in inherited and inherited[n].attributes == own for n, own in found.items())

    def run(self, executor: Executor, dst: str, *, resumable: bool = True) -> Summary:
        collection, writing, verify = self._collection, self._writing, self._options.verify
        inputs, report = [*collection.paths, *collection.linked_paths], collection.report
        refuse_overwriting(dst, inputs)
        if (asked := format_asked_by(dst)).has_variables and (asked is ZARR) != writing.makes_store:
            raise UsageError(
                f"repack keeps the format of {self._file.name}, and {dst} names another; to "
                "convert it, compress it and then decompress it to that name"
            )
        if writing.resume and writing.is_blocked_by(dst):
            # HDF5 may record times, so the bytes of a second run need not be those of the first.
            if not self.is_done_in(executor, dst, verify=True):
                raise ExistsError.of(dst)
            return nothing_done(executor, self._file.size, dst)
        with opened_destination(dst, inputs, writing, report, resumable=resumable) as destination:
            destination.begin(identity_for(collection) | {"command": "repack"})
            reading = Reading.of(executor, collection, destination.scratch)
            header = self._settled(reading)
            packers, path = self._packers(header), destination.scratch(FINISHED_FILE)
            # Nothing but verifying would notice if an earlier run's file had been damaged since.
            if not (verify and os.path.exists(path)):
                self._write(executor, destination, packers)
            ran_on = executor.description
            keeps_findings = verify and resumable and bool(packers)
            with closing(open_input(path, destination.name)) as written:
                resuming = (destination, self._seed_of(written)) if keeps_findings else None
                written.drop_from_cache()
            if verify:
                try:
                    self._verify(written, header, packers, reading, resuming)
                except (DamageError, StorageError):
                    destination.discard(FINISHED_FILE)
                    raise
            self._file.check_unchanged()
            with self._copying(destination.name):
                sizes = {n: packer.dataset.stored_bytes(path) for n, packer in packers.items()}
            destination.commit_finished(path, durable=True)

        self._report_on(header, packers)
        rows = [array_summary(one, sizes.get(n, 0)) for n, one in enumerate(header.volumes)]
        report.warn(*targets.misses(header, collection, rows, written.size))
        volumes = [header.volumes[number] for number in packers]
        return summarize(
            executor,
            report,
            volumes[0] if len(volumes) == 1 else None,
            [rows[number] for number in packers],
            uses_gpu=_uses_gpu(packers),
            tiles=sum(volume.plan.tile_count for volume in volumes),
            raw_bytes=self._file.size,
            compressed_bytes=written.size,
            ran_on=ran_on,
        )

    def _settled(self, reading: Reading) -> Header:
        """Its tiles are the chunks."""
        collection, volumes = self._collection, list(self._collection.volumes)
        for number, space in self._spaces.items():
            volume, tiling = volumes[number], volumes[number].request.tiling
            own, coding = (
                dataclasses.replace(volume.source.layout, shape=space.shape),
                volume.coding,
            )
            if space.earlier:
                chunk = space.earlier.chunk_shape
            elif isinstance(tiling, Tiles) and tiling.fits(own):
                chunk = tiling.plan(own, coding, collection.report).tile_shape
            else:
                chunk = space.chunk_shape or default_plan(space.step, coding).tile_shape
            # The array may grow, so its planes are those of a chunk.
            coding = dataclasses.replace(coding, plane_axes=plane_axes_of(chunk))
            volumes[number] = dataclasses.replace(
                volume, coding=coding, plan=Plan(volume.plan.shape, chunk)
            )
        in_chunks = Collection(collection.name, volumes, collection.report, collection.origin)
        return settle(in_chunks, SourceValues(reading))

    def _packers(self, header: Header) -> dict[int, FramePacker]:
        """A variable whose bound has come to 0 stays as it is."""
        packers = {}
        for number, planned in self._chosen.items():
            settings, chunk_shape = (
                header.volumes[number].settings,
                header.volumes[number].plan.tile_shape,
            )
            if settings.bound or not planned.request.is_lossy:
                space = self._spaces[number]
                attributes = _attributes(planned, settings, space) if settings.bound else {}
                dataset = self._original.filtered(
                    self._paths[number], chunk_shape, attributes, space.earlier
                )
                coder = TileCoder(settings, planned.engine.device)
                packers[number] = FramePacker(dataset, space.shape, coder)
        return packers

    def _write(
        self, executor: Executor, destination: Destination, packers: Mapping[int, FramePacker]
    ) -> None:
        """Leaves the finished file beside the partial one, which holds its chunks."""
        arrays = [(self._chosen[number].source, packer) for number, packer in packers.items()]
        # What cannot be copied is found before the chunks are made.
        path = destination.scratch("file")
        with self._copying(destination.name):
            self._original.write(path, [packer.dataset for packer in packers.values()])
            set_mode(path, os.stat(destination.partial).st_mode)
        spool = Spool(
            destination, arrays, 0, 0, stamp=self._file.version.stamp, uses_gpu=_uses_gpu(packers)
        )
        spool.fill(executor)
        destination.require_room(destination.reopen().size)
        with self._copying(destination.name):
            spool.insert_into([path])
            sync(path)
            os.rename(path, destination.scratch(FINISHED_FILE))

    def _report_on(self, header: Header, packers: Mapping[int, FramePacker]) -> None:
        report, name = self._collection.report, self._file.name
        if packers:
            report.note(self._original.filtered_type.HOW_TO_READ)
        elif self._is_alone:
            report.warn(f"no variable of {name} gets the filter, so the output is only a copy")
        if not self._original.keeps_format:
            report.note(f"{name} is {header.origin.kind}, and became NetCDF-4")
        for number, packer in packers.items():
            warn_of_wide_bound(self._collection, header, number, Ranges(packer.span))
            if packer.dataset.attributes and not packer.dataset.earlier:
                warn_of_second_loss(self._collection, number)

    def _seed_of(self, written: InputFile) -> int:
        """Findings hold only for these very bytes, and while the input is untouched."""
        hasher = xxhash.xxh3_64(seed=self._file.version.stamp)
        for piece in written.pieces():
            hasher.update(piece.data)
        return hasher.intdigest()

    def _verify(
        self,
        written: InputFile,
        header: Header,
        packers: dict[int, FramePacker],
        reading: Reading,
        resuming: tuple[Destination, int] | None = None,
    ) -> None:
        """Through the format's library and our codec, as any reader would."""
        filtered = [packer.dataset for packer in packers.values()]
        if difference := self._original.difference(written.path, filtered):
            raise mismatch(f"that the copy differs in {difference}", self._collection, written.name)
        if not packers:
            self._collection.report.note(VERIFIED)
            return
        outcome = compare_frames(written, header, packers, reading, resuming)
        require_match(outcome, self._collection, written.name)

    @contextmanager
    def _copying(self, name: str) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except (OSError, RuntimeError, ValueError, KeyError) as error:
            raise StorageError(f"cannot copy {self._file.name} to {name}: {error}") from error


def _uses_gpu(packers: Mapping[int, FramePacker]) -> bool:
    return any(packer.coder.device == "gpu" for packer in packers.values())


def _as_asked(request: Request) -> dict[str, Any]:
    goal = request.goal
    mode = "logscale" if request.logscale and not isinstance(goal, Target) else goal.mode
    lists = {KEEP_VALUES: request.keep_value, FILL_VALUES: request.fill_value}
    # As text, since no one type of attribute holds every number that may be given.
    texts = {name: " ".join(map(str, values)).encode() for name, values in lists.items() if values}
    return {MODE: mode.encode(), BOUND: goal.number, **texts}


def _records(attributes: Mapping[str, Any], request: Request) -> bool:
    asked = {name: [value] for name, value in _as_asked(request).items()}
    is_relative = request.logscale and isinstance(request.goal, Target)
    own = {name: attributes[name] for name in ASKED if name in attributes}
    return own == asked and (LOGARITHMIC_BOUND in attributes) == is_relative


def _attributes(volume: PlannedVolume, settings: Settings, space: Dataspace) -> dict[str, Any]:
    """A bound that came from the original's values is given too."""
    request, has_target = volume.request, isinstance(volume.request.goal, Target)
    attributes = _as_asked(request)
    if request.logscale and has_target:
        attributes[LOGARITHMIC_BOUND] = settings.bound
    elif request.goal.needs_range or has_target:
        attributes[ABSOLUTE_BOUND] = settings.bound * abs(volume.source.meaning.scale)
    # The steps that were there before keep their own bound, which may be the wider.
    earlier = space.earlier.attributes if space.earlier else {}
    for name in attributes.keys() & earlier.keys() & {ABSOLUTE_BOUND, LOGARITHMIC_BOUND}:
        attributes[name] = max(attributes[name], *earlier[name])
    if any(space.grows):
        # netCDF's classic model has no integers of 64 bits.
        attributes[LOSSY_SHAPE] = np.array(space.shape, np.float64)
    return attributes
