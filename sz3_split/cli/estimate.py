"""Predict ratio, size, PSNR and time for several bounds and codecs, from a sample."""

from __future__ import annotations

import argparse
import importlib.util
from typing import TYPE_CHECKING, Any

from sz3_split import choices
from sz3_split.cli import options as shared
from sz3_split.cli.console import duration, show, show_json, size
from sz3_split.cli.parser import several
from sz3_split.cli.running import run_job

if TYPE_CHECKING:
    from sz3_split.jobs.estimate import Row

_LIBRARIES = {"sz3": "pysz", "zfp": "zfpy"}


def bounds(text: str) -> list[float]:
    return [shared.real(part) for part in text.split(",")]


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "the volume, or a file with --dataset")
    shared.add_volume_options(parser)
    coding = parser.add_argument_group("coding")
    shared.add_bound(coding, "the bounds to try", **several(bounds, repeats=True))
    shared.add_ratio(coding, **several(shared.ratio, repeats=True))
    shared.add_size(coding, repeats=True)
    coding.add_argument(
        "--compressor",
        **shared.one_of(choices.COMPRESSORS),
        help="default: spline, and sz3 and zfp where they are installed",
    )
    shared.add_coding_options(coding)
    shared.add_running_options(parser)


def _estimate(options: argparse.Namespace, **running: Any) -> list[Row]:
    from sz3_split.jobs.arguments import make_hints
    from sz3_split.jobs.estimate import estimate
    from sz3_split.jobs.rules import make_request
    from sz3_split.jobs.running import run

    raw = shared.raw_keywords(options)
    hints = make_hints(**raw, byte_order=options.byte_order, dataset=options.dataset)
    common = shared.coding_keywords(options, shared.CODING_OPTIONS)
    asked = [{"error_bound": bound} for part in options.errorbound or () for bound in part]
    asked += [{mode: n} for mode in choices.TARGET_MODES for n in getattr(options, mode) or ()]
    installed = [name for name, module in _LIBRARIES.items() if importlib.util.find_spec(module)]
    usual = ["spline"] if options.effort == "high" else [*installed, "spline"]
    requests = [
        make_request({**common, **own, "compressor": name})
        for own in asked or [{}]
        for name in ([options.compressor] if options.compressor else usual)
    ]
    return run(
        lambda executor: estimate(executor, options.input, requests, hints),
        [options.input],
        **running,
    )


def _bound_of(row: Row) -> float:
    """As -e would take it."""
    return row.absolute_bound if row.error_mode in choices.TARGET_MODES else row.error_bound


def _report(options: argparse.Namespace, rows: list[Row]) -> None:
    if options.json:
        show_json([vars(row) for row in rows])
        return
    table = [("bound", "compressor", "ratio", "size", "PSNR", "compress", "decompress")]
    table += [
        (
            f"{_bound_of(row):g}",
            row.compressor,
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
