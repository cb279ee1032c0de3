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
from sz3_split.options import DATASET, DEVICE, ORIGINAL

if TYPE_CHECKING:
    from sz3_split.results import Verification


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "the container, its URL, or a folder of them")
    shared.add(parser, ORIGINAL, DATASET)
    shared.add_running_options(parser, DEVICE)


def _kind_of_bound(found: Verification) -> str:
    return "logarithmic bound" if found.logscale else "bound"


def _verdict(found: Verification) -> str:
    has_relative = found.max_relative_error is not None
    relative = f" (relative {found.max_relative_error:.6g})" if has_relative else ""
    return (
        f"largest error {found.max_error:.6g}{relative}, PSNR {found.psnr:.2f} dB: the "
        f"{_kind_of_bound(found)} {found.error_bound:.6g} "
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
    if options.json:
        show_json(named(options, dataclasses.asdict(found)))
    elif not options.quiet:
        show(f"{options.input}: all checksums of {counted(found.tiles, 'tile')} match")
        for row in found.arrays or [found]:
            if row.max_error is not None:
                show(f"  {row.name + ': ' if found.arrays else ''}{_verdict(row)}")
            if row.max_error:
                show(f"  {'  ' if found.arrays else ''}{_evidence(row)}")
    if not found:
        reasons = found.warnings or [
            f"{found.violations} values are outside the {_kind_of_bound(found)}"
        ]
        say(f"sz3_split: error: {options.input} does not match {options.original}: {reasons[0]}")


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import verify

    keywords = shared.keywords(options, (DATASET, DEVICE))
    found = run_job(options, verify, (options.input, options.original), keywords, _report)
    return 0 if found else 1
