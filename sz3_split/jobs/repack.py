"""Writes an HDF5 or NetCDF file again, with our filter on the chosen variables.

Workers make the chunks, and spool them in the partial output. One process copies all else to a new
file, and puts the chunks into that.
"""

import dataclasses
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, Protocol

from sz3_split.arrays import Bytes
from sz3_split.container.header import Header
from sz3_split.container.volume import Volume
from sz3_split.errors import DamageError, Error, StorageError, UsageError
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Result
from sz3_split.formats.attributes import StoredDataset
from sz3_split.formats.detection import format_of
from sz3_split.formats.hdf5_copy import Hdf5Original
from sz3_split.formats.hdf5_filtered import (
    ABSOLUTE_BOUND,
    ASKED,
    BOUND,
    FILL_VALUES,
    KEEP_VALUES,
    LOGARITHMIC_BOUND,
    MODE,
    Dataspace,
    Filtered,
    recorded_bounds,
)
from sz3_split.formats.hdf5_input import Datasets
from sz3_split.formats.hdf5_links import explained, open_file
from sz3_split.formats.netcdf3_conversion import Netcdf3Original
from sz3_split.formats.source import Source
from sz3_split.jobs import bounds, targets
from sz3_split.jobs.checking import judge, settings_to_judge_by
from sz3_split.jobs.compress import VERIFIED, identity_for, reading_of, require_match
from sz3_split.jobs.devices import choose_device
from sz3_split.jobs.frame_packing import FramePacker
from sz3_split.jobs.members import Member, of_whole_file
from sz3_split.jobs.packing import Spool, in_blocks
from sz3_split.jobs.reading import Reading, Stretch, TileJob, temporary_scratch
from sz3_split.jobs.request import Request
from sz3_split.jobs.rules import Rules
from sz3_split.jobs.sampling import visit_by
from sz3_split.jobs.summary import array_summary, nothing_done, summarize
from sz3_split.plan import Plan
from sz3_split.results import Summary, Verification
from sz3_split.settings import Layout, Settings
from sz3_split.storage.destination import (
    FINISHED,
    ExistsError,
    Writing,
    opened_destination,
    refuse_overwriting,
)
from sz3_split.storage.files import InputFile
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.judge import measure
from sz3_split.tiles.quality import Quality

_HOW_TO_READ = (
    "readers need the filter: import sz3_split.hdf5, or set HDF5_PLUGIN_PATH to what "
    "sz3_split config --plugin-path prints"
)


class Original(Protocol):
    def stored_path(self, layout: Layout) -> str:
        """Of a variable's dataset in the output."""

    def dataspaces(self, paths: list[str]) -> list[Dataspace]: ...

    def write(self, path: str, filtered: list[Filtered]) -> None:
        """A new file with all but the chunks of these."""

    def difference(self, path: str, filtered: list[Filtered]) -> str | None:
        """The first thing that differs in that file, beside the values of these."""


FORMATS: dict[str, Any] = {"HDF5": Hdf5Original, "NetCDF-3": Netcdf3Original}


@dataclasses.dataclass(frozen=True)
class Options:
    rules: Rules
    writing: Writing
    verify: bool = False

    def __post_init__(self) -> None:
        requests = (self.rules.default, *(rule.request for rule in self.rules.rules))
        for request in filter(None, requests):
            if request.error_mode == "size":
                raise UsageError("size is that of a container; give repack a bound or a ratio")
            is_ours = request.compressor in ("spline", "lossless") and request.entropy == "none"
            if not is_ours or request.mode != "layer" or request.depth:
                raise UsageError(
                    "the filter runs spline on chunks; leave compressor, entropy, mode and depth "
                    "out of the rules, and give tile for the chunks' shape"
                )


class Repacking:
    """One file's work. Its variables are numbered as in the container that it would make."""

    def __init__(self, file: InputFile, options: Options, *, is_one_of_many: bool = False) -> None:
        if (format := format_of(file)) not in FORMATS:
            raise UsageError(
                f"{file.name} is neither HDF5 nor NetCDF, so it cannot have a filter; use compress"
            )
        self._file, self._options, self._is_alone = file, options, not is_one_of_many
        self._collection = of_whole_file(file, options.rules, is_one_of_many=is_one_of_many)
        self._original: Original = FORMATS[format](file)
        members = enumerate(self._collection.members)
        self._lossy = {number: member for number, member in members if member.request.is_lossy}
        self._paths = {
            number: self._original.stored_path(member.source.layout)
            for number, member in self._lossy.items()
        }
        spaces = self._original.dataspaces(list(self._paths.values()))
        self._spaces = dict(zip(self._paths, spaces, strict=True))
        for number, member in self._lossy.items():
            if not member.source.layout.shape:
                raise UsageError(
                    f"{self._collection.name_of(number)} is a scalar, which HDF5 cannot filter; "
                    "leave its rule out"
                )

    def is_done_in(self, executor: Executor, path: str, *, verify: bool) -> bool:
        """Whether that file records just what is asked for, and with `verify` also keeps to it."""
        try:
            if not self._is_recorded_in(path):
                return False
            if verify:
                header, scratch = self._collection.make_header(), temporary_scratch(executor)
                reading = reading_of(executor, self._collection, header, scratch)
                header = self._settled(header, reading)
                with closing(InputFile(path)) as written:
                    self._verify(written, header, self._packers(header), reading)
        except (StorageError, DamageError):
            return False
        return True

    def _is_recorded_in(self, path: str) -> bool:
        with explained(path):
            found = recorded_bounds(path)
            # A variable that was lossy in the original keeps its attributes in a copy.
            was_hdf5 = self._collection.origin.kind == "HDF5"
            inherited = recorded_bounds(self._file.path) if was_hdf5 else {}
        for number, member in self._lossy.items():
            if not _records(found.pop(self._paths[number], {}), member.request):
                return False
        return all(inherited.get(other) == bounds for other, bounds in found.items())

    def run(self, executor: Executor, dst: str, *, resumable: bool = True) -> Summary:
        collection, options, file = self._collection, self._options, self._file
        header = collection.make_header()
        inputs = [*collection.paths, *collection.linked_paths]
        refuse_overwriting(dst, inputs)
        if options.writing.resume and options.writing.is_blocked_by(dst):
            # HDF5 may record times, so the bytes of a second run need not be those of the first.
            if not self.is_done_in(executor, dst, verify=True):
                raise ExistsError(dst)
            sizes = {"raw_bytes": file.size, "compressed_bytes": os.path.getsize(dst)}
            return nothing_done(executor, notes=(FINISHED,), **sizes)
        with opened_destination(dst, inputs, options.writing, resumable=resumable) as destination:
            destination.begin(identity_for(collection, header) | {"command": "repack"})
            reading = reading_of(executor, collection, header, destination.scratch)
            header = self._settled(header, reading)
            packers = self._packers(header)
            filtered = [packer.dataset for packer in packers.values()]
            arrays = [(self._lossy[number].source, packer) for number, packer in packers.items()]
            uses_gpu = any(packer.coder.device == "gpu" for packer in packers.values())

            # What cannot be copied is found before the chunks are made.
            path = destination.scratch("file")
            with self._writing(destination.name):
                self._original.write(path, filtered)
            spool = Spool(destination, arrays, 0, 0, uses_gpu=uses_gpu)
            spool.fill(executor)
            ran_on = executor.description or "1 thread"
            destination.require_room(destination.reopen().size)
            with self._writing(destination.name):
                spool.insert_into([path])
                shutil.copymode(destination.partial, path)
                with closing(InputFile(path, destination.name)) as written:
                    os.fsync(written.descriptor())
                    written.drop_from_cache()
            if options.verify:
                self._verify(written, header, packers, reading)
            file.check_unchanged()
            with self._writing(destination.name):
                os.replace(path, destination.partial)
            destination.commit(written.size, durable=True)

        notes = [*collection.notes, *[VERIFIED] * options.verify, *destination.notes]
        notes += [_HOW_TO_READ] * bool(packers)
        notes += [f"{file.name} is NetCDF-3, and became NetCDF-4"] * (header.origin.kind != "HDF5")
        volumes = [header.volumes[number] for number in packers]
        rows = [
            array_summary(volume, packers[number].stored_bytes if number in packers else 0)
            for number, volume in enumerate(header.volumes)
        ]
        warnings = [
            *self._warnings(packers),
            *targets.misses(header, collection, rows, written.size),
        ]
        return summarize(
            executor,
            volumes[0] if len(volumes) == 1 else None,
            [rows[number] for number in packers],
            uses_gpu=uses_gpu,
            tiles=sum(volume.plan.tile_count for volume in volumes),
            raw_bytes=file.size,
            compressed_bytes=written.size,
            left_exact=tuple(collection.left_exact),
            ran_on=ran_on,
            notes=notes,
            warnings=(*collection.warnings, *warnings),
        )

    def _settled(self, header: Header, reading: Reading) -> Header:
        """With chunks for tiles, and absolute bounds."""
        collection, volumes = self._collection, list(header.volumes)
        coders = [TileCoder(volume.settings) for volume in volumes]
        extremes = bounds.find_extremes(reading.only(bounds.needing_range(collection)), coders)
        for number, space in self._spaces.items():
            request, volume = self._lossy[number].request, volumes[number]
            own, settings = dataclasses.replace(volume.layout, shape=space.shape), volume.settings
            chunks = request.chosen_plan(own, settings) or space.chunks(settings.work_width)
            plan = Plan(volume.layout.shape, chunks.tile_shape)
            volumes[number] = dataclasses.replace(volume, plan=plan)
        header = dataclasses.replace(header, volumes=tuple(volumes))
        header = bounds.with_absolute_bounds(header, collection, extremes)
        visits = [visit_by(reading.executor, member.source) for member in collection.members]
        return targets.with_bounds(header, collection, targets.choose(header, collection, visits))

    def _packers(self, header: Header) -> dict[int, FramePacker]:
        """A variable whose bound has come to 0 stays as it is."""
        packers = {}
        for number, member in self._lossy.items():
            volume = header.volumes[number]
            if (settings := volume.settings).bound:
                dataset = Filtered(
                    self._paths[number], volume.plan.tile_shape, _attributes(member, volume)
                )
                coder = TileCoder(settings, choose_device(member.request.device, settings, None))
                packers[number] = FramePacker(dataset, self._spaces[number].shape, coder)
        return packers

    def _warnings(self, packers: Mapping[int, FramePacker]) -> Iterator[str]:
        if not packers and self._is_alone:
            yield f"no variable of {self._file.name} is lossy, so the output is only a copy"
        for number, packer in packers.items():
            name = self._collection.name_of(number)
            yield from packer.seen.warnings(packer.coder.settings, name)
            if BOUND in StoredDataset(self._lossy[number].source.layout).attributes:
                yield f"{name} has been lossy before, and the new error adds to that one"

    def _verify(
        self, written: InputFile, header: Header, packers: dict[int, FramePacker], reading: Reading
    ) -> None:
        """Through HDF5 and the filter, as any reader would."""
        filtered = [packer.dataset for packer in packers.values()]
        with explained(written.name), open_file(written.path) as opened:
            datasets = Datasets(written, opened)
            found = {n: datasets.source(self._paths[n]) for n in packers}
        with explained(written.name):
            difference = self._original.difference(written.path, filtered)
        if difference:
            reasons = (f"the copy differs in {difference}",)
            outcome = Verification(
                tiles=0, error_bound=0, logscale=False, bound_holds=False, warnings=reasons
            )
            require_match(outcome, self._collection, written.name)
        if packers:
            qualities = _measured(reading, header, packers, found)
            require_match(judge(header, qualities), self._collection, written.name)

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except (OSError, RuntimeError, ValueError, KeyError) as error:
            raise StorageError(f"cannot copy {self._file.name} to {name}: {error}") from error


def _as_asked(request: Request) -> dict[str, Any]:
    mode = "logscale" if request.logscale and not request.has_target else request.error_mode
    lists = {KEEP_VALUES: request.keep_values, FILL_VALUES: request.fill_values}
    # As text, since no one type of attribute holds every number that may be given.
    texts = {name: " ".join(map(str, values)).encode() for name, values in lists.items() if values}
    return {MODE: mode.encode(), BOUND: request.number, **texts}


def _records(attributes: Mapping[str, Any], request: Request) -> bool:
    asked = {name: [value] for name, value in _as_asked(request).items()}
    is_relative = bool(request.logscale) and request.has_target
    own = {name: attributes[name] for name in ASKED if name in attributes}
    return own == asked and (LOGARITHMIC_BOUND in attributes) == is_relative


def _attributes(member: Member, volume: Volume) -> dict[str, Any]:
    """A bound that came from the original's values is given too."""
    request, bound = member.request, volume.settings.bound
    attributes = _as_asked(request)
    if request.logscale and request.has_target:
        attributes[LOGARITHMIC_BOUND] = bound
    elif request.needs_range or request.has_target:
        attributes[ABSOLUTE_BOUND] = bound * abs(member.source.meaning.scale)
    return attributes


class _CompareJob(TileJob[tuple[int, Quality]]):
    def __init__(self, stretch: Stretch, written: Source, settings: Settings) -> None:
        super().__init__(stretch.source, stretch.plan)
        self._number, self._written, self._settings = stretch.number, written, settings
        self.holds_gil = True

    def compute(self, items: Sequence[int], data: Bytes) -> Result[tuple[int, Quality]]:
        (original,), _ = self.split_tiles(items, data)
        decoded = self._written.read(self.plan.box(items[0]))
        (quality,) = measure([original], [decoded], self._settings)
        return Result([(self._number, quality)])


def _measured(
    reading: Reading, header: Header, packers: dict[int, FramePacker], written: dict[int, Source]
) -> dict[int, Quality]:
    inputs = in_blocks({n: (reading.inputs[n][0], packer) for n, packer in packers.items()}, 0)
    qualities = dict.fromkeys(packers, Quality())

    def make_job(stretch: Stretch) -> _CompareJob:
        number = stretch.number
        settings = settings_to_judge_by(header.volumes[number], inputs[number][0])
        return _CompareJob(stretch, written[number], settings)

    def record(block: int, found: tuple[int, Quality]) -> None:
        number, quality = found
        qualities[number] = qualities[number].merged(quality)

    dataclasses.replace(reading, inputs=inputs).run("verifying", make_job, record)
    return qualities
