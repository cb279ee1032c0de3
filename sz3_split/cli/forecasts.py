"""The part of `estimate` for files of many variables, and for folders."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sz3_split.cli.console import duration, say, show, show_json, size
from sz3_split.cli.rule_files import rules_text
from sz3_split.cli.summary import named, percent, table_lines
from sz3_split.errors import UsageError, counted
from sz3_split.options import ALLOW_OUTLIERS, DATASET, FILL_VALUE, LOGSCALE, SIZE

if TYPE_CHECKING:
    from sz3_split.commands.estimate_files import Forecast, VariableForecast
    from sz3_split.requests.rules import Rules


def rules_of(
    options: argparse.Namespace,
    variables: Any,
    common: Mapping[str, Any],
    asked: Sequence[Mapping[str, Any]],
) -> Rules:
    """`asked` are the bounds and targets that were given."""
    from sz3_split.requests.rules import Rules
    from sz3_split.storage.destination import Writing

    if len(asked) > 1:
        raise UsageError(
            f"all variables of {options.input} take one bound; to try several, give {DATASET}"
        )
    if options.write_rules is not None:
        if len(options.inputs) > 1:
            raise UsageError("--write-rules takes one file or folder")
        for option in (LOGSCALE, SIZE, FILL_VALUE, ALLOW_OUTLIERS):
            if getattr(options, option.name):
                raise UsageError(f"a rule cannot hold {option}; leave out that or --write-rules")
        Writing(options.force).require_free(options.write_rules)
    codec = {"compressor": options.compressor, "effort": options.effort or "default"}
    return Rules.of(variables, **common, **codec, **(asked[0] if asked else {}))


def _cells(row: VariableForecast) -> list[str]:
    kind = (
        "logarithmic "
        if row.logscale
        else "up to "
        if row.rule.startswith(("auto", "detail"))
        else ""
    )
    packed = "" if row.compressed_bytes is None else f" -> {size(row.compressed_bytes)}"
    errors = [percent(row.spread_error), percent(row.gradient_error)] if row.rule else ["", ""]
    bound = f"{kind}{row.bound:.3g}" if row.rule else ""
    return [row.name, row.rule or "exact", bound, size(row.raw_bytes) + packed, *errors, row.reason]


def report(options: argparse.Namespace, forecast: Forecast) -> None:
    from sz3_split.commands.estimate_files import OTHER_BYTES
    from sz3_split.storage.destination import Writing, written_whole

    cells = {row.name: _cells(row) for row in forecast.variables}
    if options.write_rules is not None:
        remarks = {
            name: f"bound {bound}; {sizes}; error {spread} of the spread, {gradients} of gradients"
            for name, _, bound, sizes, spread, gradients, _ in cells.values()
        }
        rows = [row for row in forecast.variables if row.name != OTHER_BYTES]
        text = rules_text(dataclasses.replace(forecast, variables=rows), remarks)
        with written_whole(options.write_rules, [options.input], Writing(options.force)) as file:
            file.write(text.encode(errors="backslashreplace"))
    if options.json:
        show_json(named(options, dataclasses.asdict(forecast)))
    else:
        head = ["variable", "rule", "bound", "size", "error / spread", "gradients", "because it"]
        for line in table_lines([head, *cells.values()]):
            show(line)
        files = f", from {forecast.sampled_files} of {counted(forecast.files, 'file')}"
        show(
            f"{options.input}: {size(forecast.raw_bytes)} -> {size(forecast.compressed_bytes)}, "
            f"ratio {forecast.raw_bytes / max(forecast.compressed_bytes, 1):.2f}, in "
            f"{duration(forecast.compress_seconds)} on one core without I/O"
            f"{files * (forecast.files > 1)}"
        )
    for warning in forecast.warnings:
        say(f"sz3_split: warning: {warning}")
