"""Check every checksum of a container, and its values against the original."""

from __future__ import annotations

import argparse
import dataclasses
from typing import TYPE_CHECKING

from sz3_split.cli import options as shared
from sz3_split.cli.console import say, show, show_json
from sz3_split.cli.running import run_job
from sz3_split.cli.summary import named
from sz3_split.errors import counted

if TYPE_CHECKING:
    from sz3_split.results import Verification


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "the container, its URL, or a folder of them")
    parser.add_argument("--original", metavar="FILE", help="the file or folder that was compressed")
    shared.add_dataset(parser)
    shared.add_device(shared.add_running_options(parser))


def _verdict(found: Verification) -> str:
    has_relative = found.max_relative_error is not None
    relative = f" (relative {found.max_relative_error:.6g})" if has_relative else ""
    return (
        f"largest error {found.max_error:.6g}{relative}, PSNR {found.psnr:.2f} dB: the "
        f"{'logarithmic ' * found.logscale}bound {found.error_bound:.6g} "
        f"{'holds' if found.bound_holds else 'is broken'}"
    )


def _evidence(found: Verification) -> str:
    error, magnitude = found.mean_error or 0, found.mean_magnitude
    share = f" ({abs(error) / magnitude:.2%} of the mean magnitude)" if magnitude else ""
    return (
        f"mean error {error:+.3g}{share}, RMSE {found.rmse:.6g}, "
        f"signs changed: {found.signs_changed}, zeros lost: {found.zeros_lost}"
    )


def _report(options: argparse.Namespace, found: Verification) -> None:
    kind = "logarithmic " * found.logscale
    if options.json:
        show_json(named(options, dataclasses.asdict(found)))
    elif not options.quiet:
        show(f"{options.input}: all checksums of {counted(found.tiles, 'tile')} match")
        for row in found.arrays or [found]:
            if row.max_error is not None:
                show(f"  {row.name + ': ' if found.arrays else ''}{_verdict(row)}")
            if row.max_error:
                show(f"  {'  ' * bool(found.arrays)}{_evidence(row)}")
    if not found:
        reasons = found.warnings or [f"{found.violations} values are outside the {kind}bound"]
        say(f"sz3_split: error: {options.input} does not match {options.original}: {reasons[0]}")


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import verify

    keywords = {"dataset": options.dataset, "device": options.device}
    found = run_job(options, verify, (options.input, options.original), keywords, _report)
    return 0 if found else 1
