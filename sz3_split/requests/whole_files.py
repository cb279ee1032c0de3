"""Chooses the variables of a file that become arrays. All else is its skeleton."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

from sz3_split.arrays import DType
from sz3_split.container.header import Origin
from sz3_split.errors import StorageError, UsageError, some_of
from sz3_split.formats.attributes import StoredDataset, plain
from sz3_split.formats.inventory import NO_NUMBERS, Cutout, Inventory, UnsuitableError, Variable
from sz3_split.formats.repacking import Original
from sz3_split.formats.source import Source
from sz3_split.formats.table import OTHER, Format, format_of
from sz3_split.options import SIZE, VARIABLES, spelled_rule
from sz3_split.report import Report
from sz3_split.requests import skeletons
from sz3_split.requests.collection import HAS_OFFSET, Collection, PlannedVolume
from sz3_split.requests.goals import Size
from sz3_split.requests.request import Request
from sz3_split.requests.rules import Choice, Rules
from sz3_split.requests.wildcards import choice_for, exact_notes, idle_rule_warnings, left_exact
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import FrameFolder
from sz3_split.storage.places import place_around

# From this size on, an exact variable gains from being coded in its type.
_SMALLEST_EXACT_ARRAY = 16 << 10


class NoValuesInFileError(UsageError):
    """A file's only data variable is empty or lies in other files, so it is taken as an array."""


def of_whole_file(
    file: InputFile,
    rules: Rules,
    expected: DType | None = None,
    *,
    is_one_of_many: bool = False,
    finds_main: bool = False,
    original: Original[Any] | None = None,
) -> Collection:
    """Among many files, a pattern need not match in each.

    With `finds_main`, a file's only data variable is an array that needs no `--dataset`.
    For `repack`, its `original` gives the inventory.
    """
    format, arrays, holes = format_of(file), _Arrays(file, rules), []
    report = arrays.report
    opened = original.opened_inventory() if original else format.opened_inventory(file, expected)
    with opened as inventory:
        variables = inventory.variables
        if format.is_image and inventory.is_readable and not variables:
            raise UsageError(f"{file.name} is a {format.name} file, but no image in it can be read")
        if not is_one_of_many:
            rules.require_matches([variable.names for variable in variables], file.name)
        main = inventory.main if finds_main else None
        numeric = [variable for variable in variables if variable.why_exact != NO_NUMBERS]
        if finds_main and len(variables) == 1 and not (numeric or variables[0].is_image):
            raise NoValuesInFileError(f"{file.name} holds no numbers")
        choices = []
        for variable in variables:
            is_all_there_is = variable.is_main_array or (variable is main and len(numeric) == 1)
            # A tree's bound is a wildcard, since it may hold images of labels beside the others.
            is_main_array = is_all_there_is and not is_one_of_many
            choices.append(choice_for(variable, rules, is_main_array=is_main_array))
            report.left_exact += left_exact(variable, choices[-1], rules)
        is_lossy = any(choice and choice.request.is_lossy for choice in choices)
        for variable, choice in zip(variables, choices, strict=True):
            is_main = variable is main
            if cutout := arrays.add(variable, choice, is_main=is_main, is_file_lossy=is_lossy):
                holes.append(cutout.holes)
            elif is_main and inventory.linked_files:
                raise NoValuesInFileError(f"{variable.names[0]} lies outside {file.name}")
        rest = place_around(holes, file.size)
    if rest is None:
        raise StorageError(f"cannot read {file.name}: its arrays overlap, or pass its end")
    is_sized = rules.default and isinstance(rules.default.goal, Size)
    if is_sized and not any(isinstance(one.request.goal, Size) for one in arrays.volumes):
        raise UsageError(
            f"{SIZE} has no bound to choose: every variable of {file.name} has a rule in "
            f"{VARIABLES}, or must stay exact; leave out {SIZE}, or a rule"
        )
    folder = os.path.dirname(file.path)
    # A tree has containers of their own for the files in it.
    if apart := [
        n for n in inventory.linked_files if not (is_one_of_many and _is_within(folder, n))
    ]:
        report.warn(
            f"{file.name} has values in other files, which are not stored with it: "
            f"{some_of(apart)}; keep those, since without them the values are lost, and a "
            "virtual dataset reads as fill values"
        )
    if not is_one_of_many:
        report.warn(*idle_rule_warnings(rules, variables))
        report.note(*exact_notes(report.left_exact))
    volumes = [skeletons.other_bytes(file, *rest), *arrays.volumes]
    volumes[0].source.variables = inventory.paths_beside(one.source.layout for one in volumes)
    linked = [os.path.join(folder, name) for name in inventory.linked_files]
    return Collection(file.name, volumes, report, origin_of(file, format, inventory), linked)


def _is_within(folder: str, name: str) -> bool:
    """Whether a link leads to a file in this folder or below it, wherever the folder is moved."""
    path = os.path.join(os.path.realpath(folder), name)
    is_downward = not os.path.isabs(name) and os.pardir not in name.split(os.sep)
    return is_downward and os.path.isfile(path) and os.path.realpath(path) == os.path.normpath(path)


class _Arrays:
    """Those of one file, as they are chosen."""

    def __init__(self, file: InputFile, rules: Rules) -> None:
        self._file, self._name, self._rules = file, file.name, rules
        self.volumes: list[PlannedVolume] = []
        self.report = Report()

    def add(
        self, variable: Variable, choice: Choice | None, *, is_main: bool, is_file_lossy: bool
    ) -> Cutout | None:
        """None if its bytes stay with the others. A reader that names none gets the main one."""
        cutout = None
        if choice and choice.request.is_lossy:
            cutout = self._add_lossy(variable, choice, is_main)
        cutout = cutout or self._add_exact(variable, choice, is_main, is_file_lossy)
        if cutout and is_main:
            cutout.source.layout = cutout.source.layout.described({"main": True})
        return cutout

    def _add_lossy(self, variable: Variable, choice: Choice, is_main: bool) -> Cutout | None:
        path, report = variable.names[0], self.report
        try:
            cutout = variable.cutout
            request = _fitted(choice, cutout.source)
        except UnsuitableError as error:
            if choice.is_by_name and not is_main:
                raise UsageError(
                    f"{path} in {self._name} cannot be lossy, because {error}; "
                    f"{spelled_rule(path, 'lossless')} keeps it exact"
                ) from None
            report.warn(f"{path} in {self._name} is exact, because {error}")
            return None
        lossy, *exact = cutout.parts or [cutout.source]
        # Most readers of an image apply no scale, so its bound must hold in both units. That of
        # the main array means what it does with --dataset.
        is_physical = variable.is_always_unpacked or not (variable.is_image or is_main)
        if not is_physical:
            report.note(*packing_notes(lossy))
        self.volumes.append(
            PlannedVolume.of(
                lossy, request, report, is_physical=is_physical, is_by_name=choice.is_by_name
            )
        )
        self.volumes += [
            PlannedVolume.of(source, self._rules.exact, report, is_asked_for=False)
            for source in exact
        ]
        return cutout

    def _add_exact(
        self, variable: Variable, choice: Choice | None, is_main: bool, is_file_lossy: bool
    ) -> Cutout | None:
        rules, is_asked_for = self._rules, bool(choice and not choice.request.is_lossy)
        request = choice.request.made_exact() if choice and is_asked_for else rules.exact
        is_wanted = variable.is_image or is_main or (choice and choice.is_by_name)
        # What the file has compressed in its own way may return as other bytes. So that is coded
        # anew only if the file changes anyway, or if the user asks by a rule or a codec.
        names_codec = rules.names_compressor and request.compressor != "lossless"
        may_recode = (
            variable.is_plain or is_file_lossy or names_codec or (choice and choice.pattern)
        )
        if not (is_wanted or (may_recode and variable.nbytes >= _SMALLEST_EXACT_ARRAY)):
            return None
        try:
            cutout = variable.cutout
        except UnsuitableError:
            return None
        # Chunks and strips are made anew by a library, which need not give the same bytes.
        if rules.keeps_bytes and not cutout.source.place:
            volume = skeletons.plain_chunks(self._file, cutout, request)
        else:
            volume = PlannedVolume.of(
                cutout.source, request, self.report, is_asked_for=is_asked_for
            )
        if not volume:
            return None
        self.volumes.append(volume)
        return cutout


def _fitted(choice: Choice, source: Source) -> Request:
    request, meaning = choice.request, source.meaning
    if not meaning.can_unpack:
        raise UnsuitableError("its scale_factor or add_offset is no usable number")
    if request.is_pointwise and meaning.offset:
        raise UnsuitableError(f"it {HAS_OFFSET}")
    if choice.is_by_name:
        return request
    return dataclasses.replace(
        request, fill_value=tuple(filter(meaning.can_hold, request.fill_value))
    )


def packing_notes(source: Source) -> Iterator[str]:
    if source.meaning.is_packed:
        units = plain(StoredDataset(source.layout).attributes.get("units", "in physical units"))
        scale = source.meaning.scale
        yield (
            f"the values are packed, and one stored unit is scale_factor = {scale:g} {units}; an "
            "absolute bound holds both in stored and in physical units, and is tighter in the "
            f"{'physical' if abs(scale) >= 1 else 'stored'} ones"
        )


def origin_of(file: InputFile, format: Format, inventory: Inventory) -> Origin:
    kind = (format if inventory.is_readable else OTHER).name
    if isinstance(file, FrameFolder):
        return Origin(kind, tuple(file.sizes), tuple(file.names))
    return Origin(kind, (file.size,))
