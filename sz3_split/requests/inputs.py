"""Turns what `compress` is given into the volumes of a container, each with its request."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from sz3_split.container.header import Origin
from sz3_split.errors import UsageError
from sz3_split.formats import foreign
from sz3_split.formats.detection import Hints, open_original, open_source
from sz3_split.formats.field_values import why_no_field
from sz3_split.formats.inventory import NO_NUMBERS
from sz3_split.formats.labelled import Labelled
from sz3_split.formats.memory import memory_source
from sz3_split.formats.source import Source, layout_of
from sz3_split.formats.table import OTHER, format_of
from sz3_split.gpu.card import card_holding
from sz3_split.options import TILE
from sz3_split.report import Report
from sz3_split.requests.collection import Collection, PlannedVolume
from sz3_split.requests.mappings import (
    Labels,
    as_labelled,
    is_xarray,
    labelled_arrays,
    require_no_labels,
)
from sz3_split.requests.plausibility import check_reading
from sz3_split.requests.rules import Rules
from sz3_split.requests.tiling import Tiles
from sz3_split.requests.whole_files import NoValuesInFileError, of_whole_file, packing_notes
from sz3_split.requests.wildcards import (
    Surveyor,
    choice_for,
    exact_notes,
    idle_bound_warning,
    idle_rule_warnings,
    left_exact,
    variables_of,
)
from sz3_split.settings import Description, Layout
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import FrameFolder
from sz3_split.storage.paths import is_tree

_MAPPING = "the mapping"


@contextmanager
def opened_source(src: Any, hints: Hints, original_of: Layout | None = None) -> Iterator[Source]:
    """`src` is a path as a string, or an array. A container's layout describes a raw original."""
    if not isinstance(src, str):
        yield _array_source(src, hints)
    elif original_of:
        framing = len(original_of.prefix) + len(original_of.suffix)
        expected = Hints(original_of.shape, original_of.dtype, header_size=framing)
        with streams.opened_input(src, expected.longest_stream) as file:
            yield open_original(file, original_of, hints.dataset)
    else:
        with streams.opened_input(src, hints.longest_stream) as file:
            yield open_source(file, hints)


def _array_source(array: Any, hints: Hints) -> Source:
    """A DataArray brings its coordinates along."""
    if is_xarray(array, "DataArray", "Variable"):
        layout_of("the array", array.shape, array.dtype)
    if is_xarray(array, "DataArray"):
        from sz3_split.formats.xarray_objects import of_data_array

        source, *source.companions = (
            _labelled_source(values, description | {"path": path})
            for path, (values, description) in of_data_array(array).items()
        )
    else:
        source = _labelled_source(*(array if isinstance(array, Labelled) else as_labelled(array)))
    hints.check_array(source.layout)
    return source


def _labelled_source(array: Any, description: Description) -> Source:
    if (card := card_holding(array)) is None:
        return memory_source(array).labelled(description)
    from sz3_split.formats.gpu_memory import GpuSource

    return GpuSource(array, card).labelled(description)


@contextmanager
def opened_collection(src: Any, rules: Rules, hints: Hints, labels: Labels) -> Iterator[Collection]:
    """`src` is the path of a file or of a folder of frames, an array, or a mapping of arrays."""
    if not isinstance(src, str):
        yield of_arrays(array_sources(src, rules, hints, labels), rules, hints)
        return
    require_no_labels(labels, "src is a path")
    is_folder = is_tree(src)
    if rules.rules or is_folder:
        hints.require_none()
    if is_folder:
        yield of_whole_file(FrameFolder(src), rules)
        return
    with streams.opened_input(src, hints.longest_stream) as file:
        yield _of_file(file, rules, hints)


def _of_file(file: InputFile, rules: Rules, hints: Hints) -> Collection:
    if rules.rules or _is_stored_whole(file, rules, hints):
        with suppress(NoValuesInFileError):
            has_one_bound = not (rules.rules or rules.keeps_bytes)
            collection = of_whole_file(file, rules, hints.dtype, finds_main=has_one_bound)
            if rules.has_lossy_default and not any(v.request.is_lossy for v in collection.volumes):
                collection.report.warn(idle_bound_warning(file.name))
            return collection
    return _of_source(open_source(file, hints), rules, hints)


def _is_stored_whole(file: InputFile, rules: Rules, hints: Hints) -> bool:
    """Otherwise one array is taken from the file."""
    if hints.shape or hints.header_size or hints.dataset:
        return False
    if (format := format_of(file)) is OTHER:
        return rules.keeps_bytes and hints == Hints() and not foreign.is_named_raw(file.name)
    return rules.keeps_bytes or not format.is_one_array


def _of_source(source: Source, rules: Rules, hints: Hints) -> Collection:
    report = Report()
    report.note(*packing_notes(source), *source.notes)
    report.warn(*source.warnings)
    request = rules.for_raw_volume(report) if source.is_described_by_user else rules.default
    assert request
    axes, tiling = len(source.layout.shape), request.tiling
    if isinstance(tiling, Tiles) and (lengths := len(tiling.lengths)) != axes:
        raise UsageError(f"{TILE} has {lengths} lengths, and {source.name} has {axes} axes")
    volumes = [PlannedVolume.of(source, request, report)]
    check_reading(source, hints, request)
    volumes += [PlannedVolume.of(other, rules.exact, report) for other in source.companions]
    return Collection(source.name, volumes, report)


def array_sources(src: Any, rules: Rules, hints: Hints, labels: Labels) -> Source | list[Source]:
    """The source of an array, or one for each array of a mapping."""
    rules.require_bound("an array")
    if not isinstance(src, Mapping):
        require_no_labels(labels, "src is one array")
        if rules.rules:
            raise UsageError("variables needs a file or a mapping of arrays, and src is one array")
        return _array_source(src, hints)
    arrays, sources = labelled_arrays(src, labels), []
    rules.require_matches([[path] for path in arrays], _MAPPING)
    for path, array in arrays.items():
        try:
            sources.append(_array_source(array, hints))
        except UsageError as error:
            raise UsageError(f"for {path}: {error}") from None
    if len({source.card for source in sources} - {None}) > 1:
        raise UsageError("the arrays lie on several GPUs; give each card's in a call of its own")
    return sources


def of_arrays(
    sources: Source | list[Source], rules: Rules, hints: Hints, surveyor: Surveyor = why_no_field
) -> Collection:
    """From what `array_sources` gives."""
    if isinstance(sources, Source):
        return _of_source(sources, rules, hints)
    volumes, report, variables = [], Report(), variables_of(sources)
    for source, variable in zip(sources, variables, strict=True):
        # The call's bound is a wildcard, since identifiers and grids may lie beside the fields.
        is_text = variable.why_exact == NO_NUMBERS
        choice = None if is_text else choice_for(variable, rules, surveyor=surveyor)
        report.left_exact += left_exact(variable, choice, rules)
        volumes.append(PlannedVolume.of(source, choice.request if choice else rules.exact, report))
        notes = (*packing_notes(source), *source.notes)
        report.note(*(f"{source.layout.name}: {note}" for note in notes))
    report.note(*exact_notes(report.left_exact))
    report.warn(*idle_rule_warnings(rules, variables))
    return Collection(_MAPPING, volumes, report, Origin("mapping"))
