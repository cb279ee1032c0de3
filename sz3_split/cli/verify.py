"""Check every checksum of a container, and its values against the original."""

from __future__ import annotations

import argparse
import dataclasses
from typing import TYPE_CHECKING

from sz3_split.cli import options as shared
from sz3_split.cli.console import say, show, show_json
from sz3_split.cli.running import communicator, decided_by_first_rank, run_job
from sz3_split.cli.summary import named, percent, plane_text, table_lines
from sz3_split.errors import UsageError, counted
from sz3_split.options import DATASET, DEVICE, FORCE, ORIGINAL
from sz3_split.storage.paths import is_tree

if TYPE_CHECKING:
    from sz3_split.results import Verification


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "the container, its URL, a repacked file, or a folder of them")
    shared.add(parser, ORIGINAL, DATASET)
    parser.add_argument(
        "--report", metavar="FILE.html", help="with --original, write the evidence as one page"
    )
    shared.add(parser, FORCE)
    shared.add_running_options(parser, DEVICE)


def _kind_of_bound(found: Verification) -> str:
    if found.detail:
        return "bound on the detail"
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


def _table(found: Verification) -> list[list[str]]:
    head = "variable,bound,holds,largest error,PSNR,worst plane,error / spread,gradients,mean"
    rows = [[*head.split(","), "least", "greatest"]]
    for row in found.variables:
        kind = " of the detail" * row.detail + " on the logarithm" * row.logscale
        cells = [row.name, f"{row.error_bound:.4g}{kind}" if row.error_bound else "exact"]
        cells.append("yes" if row else "NO")
        if planes := row.planes:
            cells += [f"{row.max_error:.4g}", f"{row.psnr:.1f} dB"]
            cells.append(plane_text(planes.worst_plane) + f" in {planes.file}" * bool(planes.file))
            cells += map(percent, (planes.spread_error, planes.gradient_error, planes.mean_error))
            cells += [f"{row.min_shift:+.3g}", f"{row.max_shift:+.3g}"]
        rows.append(cells + [""] * (len(rows[0]) - len(cells)))
    return rows


def _report(options: argparse.Namespace, found: Verification) -> None:
    if options.json:
        show_json(named(options, dataclasses.asdict(found)))
    elif not options.quiet:
        from sz3_split.storage.trees import Tree

        is_folder = is_tree(options.input)
        # Only this count can show that a copy of a folder lacks whole files.
        files = f" in {counted(len(Tree.of(options.input).files), 'file')}" if is_folder else ""
        show(f"{options.input}: all checksums of {counted(found.tiles, 'tile')}{files} match")
        for row in [] if is_folder and found.planes else found.arrays or [found]:
            if row.max_error is not None:
                show(f"  {row.name + ': ' if found.arrays else ''}{_verdict(row)}")
            if row.max_error:
                show(f"  {'  ' if found.arrays else ''}{_evidence(row)}")
        for line in table_lines(_table(found)) if found.planes else ():
            show(line)
    if options.report is not None:
        from sz3_split.views.evidence_page import write_page

        write_page(
            options.report,
            options.input,
            options.original,
            found,
            _table(found),
            force=options.force,
        )
    if not found:
        reasons = found.warnings or [
            f"{found.violations} values are outside the {_kind_of_bound(found)}"
        ]
        say(f"sz3_split: error: {options.input} does not match {options.original}: {reasons[0]}")


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import verify

    if options.report is not None:
        from sz3_split.views.evidence_page import check_page

        if options.original is None or len(options.inputs) > 1:
            raise UsageError(f"--report needs one input, and its {ORIGINAL}")
        decided_by_first_rank(
            communicator(options), lambda: check_page(options.report, force=options.force)
        )
    keywords = shared.keywords(options, (DATASET, DEVICE))
    found = run_job(options, verify, (options.input, options.original), keywords, _report)
    return 0 if found else 1
