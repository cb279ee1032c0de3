"""Predicts what `compress` would make of each variable of a file or a folder."""

import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from sz3_split.arrays import DType
from sz3_split.commands.estimate import Trial, scaled_size, try_sample
from sz3_split.commands.folders import Task, matched_tree, run_on_files
from sz3_split.container.header import Header
from sz3_split.container.reader import size_without_records
from sz3_split.errors import FolderError
from sz3_split.execution.executor import Executor
from sz3_split.formats.inventory import Described
from sz3_split.formats.table import format_of
from sz3_split.passes.reading import Reading, temporary_scratch
from sz3_split.passes.sampling import Sample, bounded_plan
from sz3_split.passes.settling import SourceValues, settle
from sz3_split.passes.summary import array_summary
from sz3_split.requests.collection import Collection
from sz3_split.requests.rules import Rules
from sz3_split.requests.whole_files import of_whole_file
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import open_input
from sz3_split.storage.paths import is_store, is_tree
from sz3_split.storage.trees import Tree
from sz3_split.tiles.coder import TileCoder

OTHER_BYTES = "all other bytes"
# So many files stand for those of one series and about one size.
_FILES_OF_A_KIND = 3


@dataclass(frozen=True, kw_only=True)
class VariableForecast:
    name: str
    rule: str = ""
    """As `--var` takes it, if the variable is lossy."""
    reason: str
    """Why it is lossy, or why it is exact."""
    has_one_rule: bool = False
    """Whether it is lossy by this rule in every file."""
    bound: float = 0.0
    """The widest of a plane, in physical units; with `logscale`, on the logarithm."""
    logscale: bool = False
    raw_bytes: int
    compressed_bytes: int | None
    """None if it counts among the other bytes."""
    spread_error: float = 0.0
    """This and the next are those of `PlaneErrors`, in the sample."""
    gradient_error: float = 0.0
    compress_seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Forecast:
    variables: list[VariableForecast]
    rules: list[tuple[str, str]]
    """Those that were given, with the call's own bound as the last."""
    files: int
    sampled_files: int
    raw_bytes: int
    compressed_bytes: int
    compress_seconds: float
    """For one core, without reading and writing."""
    warnings: list[str]


_OfFile = tuple[list[VariableForecast], list[str]]


def _of_file(
    executor: Executor,
    file: InputFile,
    rules: Rules,
    dtype: DType | None = None,
    *,
    is_one_of_many: bool,
) -> _OfFile:
    """Its rows and its warnings."""
    finds_main = not (is_one_of_many or rules.rules or rules.keeps_bytes)
    collection = of_whole_file(
        file, rules, dtype, is_one_of_many=is_one_of_many, finds_main=finds_main
    )
    values = SourceValues(Reading.of(executor, collection, temporary_scratch(executor)))
    header = settle(collection, values)
    with format_of(file).opened_inventory(file, dtype) as inventory:
        variables = {one.names[0]: one.described() for one in inventory.variables}
    rows, rest = (
        [],
        [
            VariableForecast(
                name=OTHER_BYTES,
                reason="",
                raw_bytes=0,
                compressed_bytes=size_without_records(header),
            )
        ],
    )
    for number, volume in enumerate(header.volumes):
        row = _of_volume(collection, header, number, values)
        if number == 0 or volume.is_in_skeleton:
            rest.append(dataclasses.replace(row, name=OTHER_BYTES, reason=""))
        else:
            variable = variables.pop(volume.name, Described([volume.name], 0, None))
            rows.append(dataclasses.replace(row, reason=_reason(collection, rules, variable, row)))
    for name, variable in variables.items():
        row = VariableForecast(
            name=name, reason="", raw_bytes=variable.nbytes, compressed_bytes=None
        )
        rows.append(dataclasses.replace(row, reason=_reason(collection, rules, variable, row)))
    return [*rows, _merged([(row, 1.0) for row in rest])], list(collection.report.warnings)


def _of_volume(
    collection: Collection, header: Header, number: int, values: SourceValues
) -> VariableForecast:
    volume, planned = header.volumes[number], collection.volumes[number]
    settings, trial, share = volume.settings, Trial(), 1.0
    if volume.plan.tiles:
        sample = Sample(
            bounded_plan(volume.plan, settings.work_width),
            functools.partial(values.map_tiles, number),
        )
        (trial,), share = try_sample(sample, [TileCoder(settings)]), sample.share
    bound = array_summary(volume, 0).physical_bound
    if settings.detail:
        bound = trial.widest_bound * abs(planned.source.meaning.scale)
    return VariableForecast(
        name=volume.name,
        rule=planned.request.rule if settings.bound else "",
        reason="",
        has_one_rule=settings.bound > 0,
        bound=bound,
        logscale=settings.logscale,
        raw_bytes=volume.layout.nbytes,
        compressed_bytes=scaled_size(trial, share, volume.plan),
        spread_error=trial.spread_error,
        gradient_error=trial.gradient_error,
        compress_seconds=trial.encoding / share,
    )


def _reason(
    collection: Collection, rules: Rules, variable: Described, row: VariableForecast
) -> str:
    passed_over = {one.name: one.reason for one in collection.report.left_exact}
    why_exact = None if row.rule else passed_over.get(row.name, variable.why_exact)
    is_no_field = bool(why_exact or variable.why_exact)
    choice = rules.choose(
        variable.names, exact_unless_named=is_no_field, is_main_array=bool(row.rule)
    )
    if row.rule:
        return "is named" if choice and choice.is_by_name and choice.pattern else "is a field"
    if choice and choice.request.is_lossy:
        return "cannot keep its bound with any loss"
    return "is lossless by a rule" if choice and choice.pattern else why_exact or "has no bound"


def _merged(weighted: Sequence[tuple[VariableForecast, float]]) -> VariableForecast:
    """Each row stands for so many of its like."""
    rows = [row for row, _ in weighted]
    sizes = [
        weight * row.compressed_bytes
        for row, weight in weighted
        if row.compressed_bytes is not None
    ]
    return dataclasses.replace(
        max(rows, key=lambda row: row.bound),
        reason=" or ".join(dict.fromkeys(row.reason for row in rows)),
        has_one_rule=all(row.has_one_rule and row.rule == rows[0].rule for row in rows),
        raw_bytes=round(sum(weight * row.raw_bytes for row, weight in weighted)),
        compressed_bytes=round(sum(sizes)) if sizes else None,
        spread_error=max(row.spread_error for row in rows),
        gradient_error=max(row.gradient_error for row in rows),
        compress_seconds=sum(weight * row.compress_seconds for row, weight in weighted),
    )


@dataclass(frozen=True)
class _Estimating(Task[_OfFile]):
    rules: Rules

    def run(self, executor: Executor, name: str) -> _OfFile:
        with closing(open_input(os.path.join(self.src, name))) as file:
            return _of_file(executor, file, self.rules, is_one_of_many=True)


def _representatives(tree: Tree) -> Iterator[tuple[str, float]]:
    """Each with the number of files like it that it stands for."""
    kinds = defaultdict(list)
    for name, size in sorted(tree.files.items()):
        # Files of one series differ in the digits of their names.
        stem = "".join(letter for letter in name if not letter.isdigit())
        kinds[stem, size.bit_length()].append(name)
    for names in kinds.values():
        count = min(len(names), _FILES_OF_A_KIND)
        chosen = [names[(2 * i + 1) * len(names) // (2 * count)] for i in range(count)]
        sizes = [sum(max(tree.files[name], 1) for name in some) for some in (names, chosen)]
        yield from ((name, sizes[0] / sizes[1]) for name in chosen)


def estimate_files(
    executor: Executor, src: str, rules: Rules, dtype: DType | None = None
) -> Forecast:
    found: dict[str, _OfFile | None]
    if is_tree(src):
        tree, report = matched_tree(src, None, rules)
        sizes, weights, warnings = (
            dict(tree.files),
            dict(_representatives(tree)),
            list(report.warnings),
        )
        tree.files = {name: sizes[name] for name in weights}
        found = run_on_files(executor, "sampling files", _Estimating(src, "", rules), tree)
        if tree.failures:
            raise FolderError(tree.failures, None)
    else:
        with closing(open_input(src)) as file:
            found = {src: _of_file(executor, file, rules, dtype, is_one_of_many=False)}
            sizes, weights, warnings = {src: file.size}, {src: 1.0}, []
    by_name = defaultdict(list)
    for name, outcome in found.items():
        assert outcome
        warnings += outcome[1]
        for row in outcome[0]:
            by_name[row.name].append((row, weights[name]))
    variables = sorted(
        map(_merged, by_name.values()),
        key=lambda row: (row.name == OTHER_BYTES, not row.rule, -row.raw_bytes),
    )
    given = [(rule.pattern, rule.request.rule) for rule in rules.rules]
    if rules.default and rules.default.is_lossy and "*" not in dict(given):
        given.append(("*", rules.default.rule))
    return Forecast(
        variables=variables,
        rules=given,
        files=len(sizes),
        sampled_files=len(weights),
        raw_bytes=sum(sizes.values()),
        compressed_bytes=sum(row.compressed_bytes or 0 for row in variables),
        compress_seconds=sum(row.compress_seconds for row in variables),
        warnings=list(dict.fromkeys(warnings)),
    )


def has_many_variables(src: str) -> bool:
    """Whether it is a folder, or a file in which no variable stands for all."""
    if src == "-" or not (os.path.isfile(src) or is_store(src)):
        return is_tree(src)
    with closing(open_input(src)) as file:
        if not ((format := format_of(file)).has_variables or format.is_image):
            return False
        with format.opened_inventory(file) as inventory:
            variables = [one for one in inventory.variables if one.nbytes or not one.is_image]
            return inventory.main is None and len(variables) > 1
