"""Turns what `compress` is given into the volumes of a container, each with its request."""

import dataclasses
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sz3_split.container.header import LARGEST_HEADER, Header, Origin
from sz3_split.container.volume import Volume
from sz3_split.errors import StorageError, UsageError, some_of
from sz3_split.formats import foreign
from sz3_split.formats.detection import Hints, format_of, open_source, opened_inventory
from sz3_split.formats.field_values import survey
from sz3_split.formats.fortran import file_size
from sz3_split.formats.inventory import NO_NUMBERS, Cutout, UnsuitableError, Variable
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source
from sz3_split.jobs.advice import packing_notes
from sz3_split.jobs.arguments import shown
from sz3_split.jobs.plausibility import check_reading
from sz3_split.jobs.reading import array_source
from sz3_split.jobs.request import Request
from sz3_split.jobs.rules import Choice, Rules
from sz3_split.jobs.wildcards import (
    Surveyor,
    choice_for,
    exact_notes,
    idle_bound_warning,
    idle_rule_warnings,
    left_exact,
    variables_of,
)
from sz3_split.results import ExactVariable
from sz3_split.settings import Layout
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import JoinedFile
from sz3_split.storage.places import Place, place_around

# From this size on, an exact variable that lies uncompressed gains from being coded in its type.
_SMALLEST_EXACT_ARRAY = 16 << 10
# A small tile is soon decoded for a reader that wants a few bytes, and little is lost with it.
_SKELETON = Request(compressor="lossless", depth=1 << 20, device="cpu")


class _NoValuesInFileError(UsageError):
    """A file's only data variable is empty or lies in other files, so it is taken as an array."""


_MAPPING = "the mapping"
_HAS_OFFSET = "is packed with an add_offset, so no pointwise relative bound holds"


class Member(NamedTuple):
    """One volume of the container that is to be written."""

    source: Source
    request: Request
    is_physical: bool = False
    """Its bound is meant for the unpacked values. Otherwise it may be meant for the stored ones."""
    is_by_name: bool = True
    """The user asked for this array, and not with a wildcard. See `Choice.is_by_name`."""

    @property
    def heeds_packing(self) -> bool:
        """Whether its bound must be turned into stored units, or be checked against that."""
        meaning, request = self.source.meaning, self.request
        has_units = request.is_lossy and request.error_mode == "abs" and not request.logscale
        return meaning.is_packed and meaning.can_unpack and (self.is_physical or has_units)


@dataclass
class Collection:
    """All that goes into one container."""

    name: str
    members: list[Member]
    origin: Origin = Origin()  # noqa: RUF009  # It cannot change.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    linked_paths: list[str] = field(default_factory=list)
    """Of the files that a whole file links to."""
    left_exact: list[ExactVariable] = field(default_factory=list)

    @property
    def file(self) -> InputFile | None:
        return self.members[0].source.file

    @property
    def paths(self) -> list[str]:
        sources = self.members[:1] if self.origin.is_whole_file else self.members
        return list(dict.fromkeys(path for member in sources for path in member.source.paths))

    @property
    def raw_bytes(self) -> int:
        return sum(self.origin.sizes or (file_size(m.source.layout) for m in self.members))

    def name_of(self, number: int) -> str:
        """For a message."""
        is_alone = self.origin.kind == "array"
        return (
            self.name if is_alone else f"{self.members[number].source.layout.name} in {self.name}"
        )

    def make_header(self) -> Header:
        """With each bound still as the user gave it. It adds to the warnings."""
        volumes, first = [], 0
        is_whole = self.origin.is_whole_file
        for number, member in enumerate(self.members):
            source, request, is_physical, _ = member
            if request.is_pointwise and source.meaning.offset:
                raise UsageError(f"{self.name_of(number)} {_HAS_OFFSET}; give an absolute bound")
            settings = request.settings_for(source, is_physical=is_physical)
            plan, warnings = request.plan_for(source, settings)
            self.warnings += [warning for warning in warnings if warning not in self.warnings]
            is_derived = request.error_mode != "abs" or member.heeds_packing
            asked = (request.error_mode, request.number) if is_derived else None
            plan, place = dataclasses.replace(plan, first=first), source.place if is_whole else None
            volumes.append(Volume(request.layout_for(source), settings, plan, asked, place))
            first = plan.tiles.stop
        header = Header(tuple(volumes), self.origin)
        if broken := header.broken_limit():
            raise UsageError(f"a container of {self.name} would have {broken}")
        # The error mode adds a few bytes later.
        if len(header.packed) > LARGEST_HEADER - 64 * len(volumes):
            raise UsageError(
                f"the attributes and places of the arrays in {self.name} pass the header's "
                f"{LARGEST_HEADER} bytes; divide the arrays among several files"
            )
        return header


@contextmanager
def opened_collection(src: Any, rules: Rules, hints: Hints) -> Iterator[Collection]:
    """`src` is the path of a file or of a folder of frames, an array, or a mapping of arrays."""
    if not isinstance(src, str):
        yield of_arrays(array_sources(src, rules, hints), rules, hints)
        return
    is_folder = os.path.isdir(src)
    if rules.rules or is_folder:
        hints.require_none()
    if is_folder:
        yield of_whole_file(JoinedFile(src), rules)
        return
    with streams.opened_input(src, hints.longest_stream) as file:
        yield _of_file(file, rules, hints)


def _of_file(file: InputFile, rules: Rules, hints: Hints) -> Collection:
    if rules.rules or _is_stored_whole(file, rules, hints):
        with suppress(_NoValuesInFileError):
            has_one_bound = not (rules.rules or rules.keeps_bytes)
            collection = of_whole_file(file, rules, hints, finds_main=has_one_bound)
            if rules.has_lossy_default and not any(m.request.is_lossy for m in collection.members):
                collection.warnings.append(idle_bound_warning(file.name))
            return collection
    return _of_source(open_source(file, hints), rules, hints)


def _is_stored_whole(file: InputFile, rules: Rules, hints: Hints) -> bool:
    """Otherwise one array is taken from the file."""
    if hints.shape or hints.header_size or hints.dataset:
        return False
    match format_of(file):
        case "npy":
            return rules.keeps_bytes
        case "other":
            return rules.keeps_bytes and hints == Hints() and not foreign.is_named_raw(file.name)
    return True


def _of_source(source: Source, rules: Rules, hints: Hints) -> Collection:
    assert rules.default
    request, hint = rules.for_raw_volume() if source.is_described_by_user else (rules.default, [])
    if (tile := request.tile) and len(tile) != (axes := len(source.layout.shape)):
        raise UsageError(f"--tile has {len(tile)} lengths, and {source.name} has {axes} axes")
    check_reading(source, hints, request.settings_for(source), request.error_mode)
    members = [Member(source, request), *(Member(s, rules.exact) for s in source.companions)]
    notes = [*packing_notes(source), *source.notes, *hint]
    return Collection(source.name, members, notes=notes, warnings=source.warnings)


def named_arrays(arrays: Mapping[Any, Any]) -> dict[str, Any]:
    """By path, in sorted order, so that the order of a mapping changes no byte."""
    if hasattr(arrays, "attrs"):
        raise UsageError(
            f"a {type(arrays).__name__} would lose its attributes and coordinates; give its "
            "file's path with variables, or a dict of arrays"
        )
    found = {}
    for name, array in arrays.items():
        path = "/" + name.lstrip("/") if isinstance(name, str) else "/"
        if path == "/" or "\0" in path or posixpath.normpath(path) != path or path in found:
            raise UsageError(
                f'an array is named {shown(name)}; give each a name of its own, such as "T" or '
                '"fields/T"'
            )
        found[path] = array
    if not found:
        raise UsageError("the mapping holds no arrays")
    for path in found:
        if groups := [other for other in found if other.startswith(f"{path}/")]:
            raise UsageError(f"{path} names an array, and also the group of {groups[0]}")
    return dict(sorted(found.items()))


def paths_by_volume(header: Header, paths: Iterable[str], name: str) -> dict[int, str]:
    """Which of a mapping's paths names each volume, by its number. `name` is the container's."""
    found: dict[int, str] = {}
    for path in paths:
        volume = header.choose(path, name)
        if (first := found.setdefault(header.volumes.index(volume), path)) != path:
            raise UsageError(
                f"the mapping names {volume.name} twice, as {first} and as {path}; leave one out"
            )
    return found


def array_sources(src: Any, rules: Rules, hints: Hints) -> Source | list[Source]:
    """The source of an array, or one for each array of a mapping."""
    rules.require_bound("an array")
    if not isinstance(src, Mapping):
        if rules.rules:
            raise UsageError("variables needs a file or a mapping of arrays, and src is one array")
        return array_source(src, hints)
    arrays, sources = named_arrays(src), []
    rules.require_matches([[path] for path in arrays], _MAPPING)
    for path, array in arrays.items():
        try:
            sources.append(source := array_source(array, hints))
        except UsageError as error:
            raise UsageError(f"for {path}: {error}") from None
        named = {"path": path} | source.layout.dataset
        source.layout = dataclasses.replace(source.layout, dataset=named)
    if len({source.card for source in sources} - {None}) > 1:
        raise UsageError("the arrays lie on several GPUs; give each card's in a call of its own")
    return sources


def of_arrays(
    sources: Source | list[Source], rules: Rules, hints: Hints, surveyor: Surveyor = survey
) -> Collection:
    """From what `array_sources` gives."""
    if isinstance(sources, Source):
        return _of_source(sources, rules, hints)
    collection, variables = Collection(_MAPPING, [], Origin("mapping")), variables_of(sources)
    for source, variable in zip(sources, variables, strict=True):
        # The call's bound is a wildcard, since identifiers and grids may lie beside the fields.
        choice = choice_for(variable, rules, surveyor=surveyor)
        collection.left_exact += left_exact(variable, choice, rules)
        collection.members.append(Member(source, choice.request if choice else rules.exact))
        notes = (*packing_notes(source), *source.notes)
        collection.notes += [f"{source.layout.name}: {note}" for note in notes]
    collection.notes += exact_notes(collection.left_exact)
    collection.warnings += idle_rule_warnings(rules, variables)
    return collection


def of_whole_file(
    file: InputFile,
    rules: Rules,
    hints: Hints | None = None,
    *,
    is_one_of_many: bool = False,
    finds_main: bool = False,
) -> Collection:
    """Among many files, a pattern need not match in each.

    With `finds_main`, a file's only data variable is an array that needs no `--dataset`.
    """
    collection, holes = Collection(file.name, []), []
    with opened_inventory(file, hints.dtype if hints else None) as inventory:
        variables = inventory.variables
        if inventory.format in foreign.IMAGE_FORMATS and not variables:
            raise UsageError(
                f"{file.name} is a {inventory.format} file, but no image in it can be read"
            )
        if not is_one_of_many:
            rules.require_matches([variable.names for variable in variables], file.name)
        main = inventory.main if finds_main else None
        numeric = [variable for variable in variables if variable.why_exact != NO_NUMBERS]
        if finds_main and len(variables) == 1 and not (numeric or variables[0].is_image):
            raise _NoValuesInFileError(f"{file.name} holds no numbers")
        for variable in variables:
            is_main = variable is main
            is_all_there_is = variable.is_main_array or (is_main and len(numeric) == 1)
            # A tree's bound is a wildcard, since it may hold images of labels beside the others.
            is_main_array = is_all_there_is and not is_one_of_many
            choice = choice_for(variable, rules, is_main_array=is_main_array)
            collection.left_exact += left_exact(variable, choice, rules)
            if cutout := _add_variable(collection, variable, choice, rules, is_main=is_main):
                holes.append(cutout.holes)
                if is_main:
                    _make_main(collection)
            elif is_main and inventory.linked_files:
                raise _NoValuesInFileError(f"{variable.names[0]} lies outside {file.name}")
        rest = place_around(holes, file.size)
    if rest is None:
        raise StorageError(f"cannot read {file.name}: its arrays overlap, or pass its end")
    is_sized = rules.default is not None and rules.default.error_mode == "size"
    if is_sized and not any(member.request.error_mode == "size" for member in collection.members):
        raise UsageError(
            f"--size has no bound to choose: every variable of {file.name} has a --var rule, or "
            "must stay exact; leave out --size, or a rule"
        )

    collection.members.insert(0, Member(skeleton_source(file, *rest), _SKELETON))
    collection.origin = origin_of(file, inventory.format)
    if inventory.linked_files:
        folder = os.path.dirname(file.path)
        collection.linked_paths = [os.path.join(folder, name) for name in inventory.linked_files]
        # A tree has containers of their own for the files in it.
        apart = [
            n for n in inventory.linked_files if not (is_one_of_many and _is_within(folder, n))
        ]
        if apart:
            collection.warnings.append(
                f"{file.name} has values in other files, which are not stored with it: "
                f"{some_of(apart)}; keep those, since without them the values are lost, and a "
                "virtual dataset reads as fill values"
            )
    if not is_one_of_many:
        collection.warnings += idle_rule_warnings(rules, variables)
        collection.notes += exact_notes(collection.left_exact)
    return collection


def _is_within(folder: str, name: str) -> bool:
    """Whether a link leads to a file in this folder or below it, wherever the folder is moved."""
    path = os.path.join(os.path.realpath(folder), name)
    is_downward = not os.path.isabs(name) and os.pardir not in name.split(os.sep)
    return is_downward and os.path.isfile(path) and os.path.realpath(path) == os.path.normpath(path)


def _make_main(collection: Collection) -> None:
    """Marks the last member as the array that a reader gets if it names none."""
    source, request, *_ = member = collection.members[-1]
    described = source.layout.dataset | {"main": True}
    source.layout = dataclasses.replace(source.layout, dataset=described)
    # The bound then means what it does with --dataset.
    collection.members[-1] = member._replace(is_physical=False)
    if request.is_lossy:
        collection.notes += packing_notes(source)


def _add_variable(
    collection: Collection,
    variable: Variable,
    choice: Choice | None,
    rules: Rules,
    *,
    is_main: bool,
) -> Cutout | None:
    """None if it stays in the skeleton."""
    path = variable.names[0]
    if choice and choice.request.is_lossy:
        try:
            cutout = variable.cutout
            request = _fitted(choice, cutout.source)
        except UnsuitableError as error:
            if choice.is_by_name and not is_main:
                raise UsageError(
                    f"{path} in {collection.name} cannot be lossy, because {error}; "
                    f"--var '{path}:lossless' keeps it exact"
                ) from None
            collection.warnings.append(f"{path} in {collection.name} is exact, because {error}")
        else:
            lossy, *exact = cutout.parts or [cutout.source]
            # Most readers of an image apply no scale, so its bound must hold in both units.
            collection.members.append(
                Member(lossy, request, not variable.is_image, choice.is_by_name)
            )
            collection.members += [Member(source, rules.exact) for source in exact]
            if variable.is_image:
                collection.notes += packing_notes(lossy)
            return cutout
    is_asked_for = variable.is_image or is_main or (choice and choice.is_by_name)
    request = choice.request.made_exact() if choice and not choice.request.is_lossy else rules.exact
    # A codec that the user names also takes what the file has compressed in its own way.
    recodes = rules.names_compressor and request.compressor != "lossless"
    gains = variable.is_plain and variable.nbytes >= _SMALLEST_EXACT_ARRAY
    if not (is_asked_for or recodes or gains):
        return None
    try:
        cutout = variable.cutout
    except UnsuitableError:
        return None
    if not is_asked_for and cutout.source.layout.nbytes < _SMALLEST_EXACT_ARRAY:
        return None
    # Chunks and strips are made anew by a library, which need not give the same bytes.
    if rules.keeps_bytes and not cutout.source.place:
        return None
    collection.members.append(Member(cutout.source, request))
    return cutout


def _fitted(choice: Choice, source: Source) -> Request:
    request, meaning = choice.request, source.meaning
    if not meaning.can_unpack:
        raise UnsuitableError("its scale_factor or add_offset is no usable number")
    if request.is_pointwise and meaning.offset:
        raise UnsuitableError(f"it {_HAS_OFFSET}")
    if choice.is_by_name:
        return request
    return dataclasses.replace(
        request, fill_values=tuple(filter(meaning.can_hold, request.fill_values))
    )


def skeleton_source(file: InputFile, place: Place, nbytes: int) -> Source:
    layout = Layout((nbytes,), np.dtype(np.uint8), dataset={"path": "the skeleton"})
    return RawSource(file, layout, place)


def origin_of(file: InputFile, format: str) -> Origin:
    if isinstance(file, JoinedFile):
        return Origin(format, tuple(file.sizes), tuple(file.names))
    return Origin(format, (file.size,))
