"""Predict sizes, errors and times from a sample: for each variable, or for several codecs."""

from __future__ import annotations

import argparse
import importlib.util
from typing import TYPE_CHECKING, Any

from sz3_split import choices
from sz3_split.cli import forecasts, values
from sz3_split.cli import options as shared
from sz3_split.cli.console import duration, show, show_json, size
from sz3_split.cli.parser import several
from sz3_split.cli.running import run_job
from sz3_split.options import (
    COMPRESSOR,
    EFFORT,
    ERROR_BOUND,
    FORCE,
    OF_INPUTS,
    OF_RULES,
    RATIO,
    SIZE,
    VARIABLES,
)

if TYPE_CHECKING:
    from sz3_split.commands.estimate import Row
    from sz3_split.commands.estimate_files import Forecast
    from sz3_split.execution.executor import Executor

_LIBRARIES = {"sz3": "pysz", "zfp": "zfpy"}
_COMMON = [option for option in OF_RULES if option not in (ERROR_BOUND, RATIO, COMPRESSOR, EFFORT)]


def bounds(text: str) -> list[float | str]:
    return [values.bound(part) for part in text.split(",")]


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "a volume, a file or a folder")
    shared.add_input_options(parser)
    coding = parser.add_argument_group("coding")
    shared.add(coding, ERROR_BOUND, help="the bounds to try", **several(bounds, repeats=True))
    shared.add(coding, RATIO, **several(values.ratio, repeats=True))
    shared.add(coding, SIZE, repeats=True)
    shared.add(coding, COMPRESSOR, help="default: spline, and sz3 and zfp where they are installed")
    shared.add(
        coding, EFFORT, default=None, help="default: all three, unless --compressor is given"
    )
    shared.add(coding, *_COMMON, VARIABLES)
    coding.add_argument(
        "--write-rules", metavar="FILE", help="save each variable's rule, for --rules"
    )
    shared.add(coding, FORCE)
    shared.add_running_options(parser)


def _codecs(options: argparse.Namespace) -> list[tuple[str, str]]:
    """The compressors to try, each with an effort."""
    if options.compressor or options.effort:
        return [(options.compressor or "spline", options.effort or "default")]
    installed = [name for name, module in _LIBRARIES.items() if importlib.util.find_spec(module)]
    return [(name, "default") for name in installed] + [("spline", e) for e in choices.EFFORT_CODES]


def _estimate(options: argparse.Namespace, **running: Any) -> list[Row] | Forecast:
    from sz3_split.commands.estimate import estimate
    from sz3_split.commands.estimate_files import estimate_files, has_many_variables
    from sz3_split.commands.running import run
    from sz3_split.requests.arguments import make_hints
    from sz3_split.requests.request import Request

    hints, common = (
        make_hints(**shared.keywords(options, OF_INPUTS)),
        shared.keywords(options, _COMMON),
    )
    asked: list[dict[str, Any]] = [
        {"error_bound": bound} for part in options.error_bound or () for bound in part
    ]
    asked += [{mode: n} for mode in choices.TARGET_MODES for n in getattr(options, mode) or ()]
    variables = shared.keywords(options, [VARIABLES])["variables"]

    def command(executor: Executor) -> list[Row] | Forecast:
        is_described = hints.dataset or hints.shape
        if (
            variables
            or options.write_rules
            or (not is_described and has_many_variables(options.input))
        ):
            hints.require_none()
            return estimate_files(
                executor,
                options.input,
                forecasts.rules_of(options, variables, common, asked),
                hints.dtype,
            )
        requests = [
            Request.of(**common, **own, compressor=name, effort=effort)
            for own in asked or [{}]
            for name, effort in _codecs(options)
        ]
        return estimate(executor, options.input, requests, hints)

    return run(command, [options.input], **running)


def _bound_of(row: Row) -> float:
    """As -e would take it."""
    return row.absolute_bound if row.error_mode in choices.TARGET_MODES else row.error_bound


def _report(options: argparse.Namespace, rows: list[Row] | Forecast) -> None:
    if not isinstance(rows, list):
        forecasts.report(options, rows)
        return
    if options.json:
        show_json([vars(row) for row in rows])
        return
    table = [("bound", "compressor", "effort", "ratio", "size", "PSNR", "compress", "decompress")]
    table += [
        (
            f"{_bound_of(row):g}",
            row.compressor,
            row.effort if row.compressor == "spline" else "",
            f"{row.ratio:.2f}",
            size(row.compressed_bytes),
            f"{row.psnr:.1f} dB",
            duration(row.compress_seconds),
            duration(row.decompress_seconds),
        )
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    if len(options.inputs) > 1:
        show(f"{options.input}:")
    for line in table:
        show("  ".join(map(str.rjust, line, widths)))
    if not options.quiet:
        show(
            f"From {rows[0].sampled_share:.1%} of the values. Times are for one core, without I/O."
        )


def run(options: argparse.Namespace) -> int:
    run_job(options, _estimate, (options,), {}, _report)
    return 0
