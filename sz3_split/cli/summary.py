"""Runs a job for a command, and prints its summary from one rank."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from sz3_split.cli.console import duration, progress_display, say, show, show_json, size
from sz3_split.cli.options import communicator
from sz3_split.execution.launcher import launch

if TYPE_CHECKING:
    from sz3_split.results import Summary

Outcome = TypeVar("Outcome")


def run_job(
    options: argparse.Namespace,
    function: Callable[..., Outcome],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    report: Callable[[argparse.Namespace, Outcome], None],
) -> Outcome:
    comm, started = communicator(options), launch()
    if comm is None and started.size > 1 and started.rank == 0:
        say(f"sz3_split: warning: without --mpi, each of the {started.size} processes runs alone")
    with progress_display(options.quiet) as progress:
        outcome = function(*arguments, comm=comm, progress=progress, **keywords)
    if comm is None or comm.rank == 0:
        report(options, outcome)
    return outcome


def region_text(region: tuple[slice, ...]) -> str:
    return " ".join(f"{part.start}:{part.stop}" for part in reversed(region))


def report_summary(options: argparse.Namespace, summary: Summary) -> None:
    # The data itself may be going to standard output.
    piped = {options.output, options.trace} & {"-", "/dev/stdout", "/dev/fd/1"}
    file = sys.stderr if piped else sys.stdout
    if options.json:
        derived = {"ratio": summary.ratio, "throughput": summary.throughput}
        show_json(vars(summary) | derived | {"lost": list(map(region_text, summary.lost))}, file)
    elif not options.quiet:
        sizes = [size(summary.raw_bytes), size(summary.compressed_bytes)]
        before, after = sizes if options.compresses else reversed(sizes)
        kind = "logarithmic " * summary.logscale
        bound = "" if summary.error_bound is None else f", {kind}bound {summary.error_bound:.6g}"
        tiles = f"{summary.tiles} tile{'s' * (summary.tiles > 1)}"
        resumed = f" ({summary.resumed_tiles} resumed)" * bool(summary.resumed_tiles)
        for line in (
            f"{options.output}: {before} -> {after}, ratio {summary.ratio:.2f}, "
            f"{summary.throughput / 1e6:.1f} MB/s in {duration(summary.seconds)}",
            f"  {summary.dtype}, {summary.compressor}{bound}, {tiles}{resumed}, "
            f"on {summary.ran_on}",
            f"  reading {duration(summary.read_seconds)}, computing "
            f"{duration(summary.compute_seconds)}, writing {duration(summary.write_seconds)}",
            *(f"  note: {note}" for note in summary.notes),
        ):
            show(line, file)
    for warning in summary.warnings:
        say(f"sz3_split: warning: {warning}")
    for region in summary.lost:
        say(f"sz3_split: lost region {region_text(region)}")
    if summary.lost:
        say(f"sz3_split: error: {len(summary.lost)} of {summary.tiles} tiles were lost")
