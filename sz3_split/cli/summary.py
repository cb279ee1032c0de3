"""Prints the summary of `compress` or `decompress`."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from sz3_split.cli.console import duration, say, show, show_json, size

if TYPE_CHECKING:
    from sz3_split.results import Summary


def report_summary(options: argparse.Namespace, summary: Summary) -> None:
    from sz3_split.plan import merged, region_text
    from sz3_split.storage.streams import is_standard_output

    piped = any(map(is_standard_output, filter(None, (options.output, options.trace))))
    file = sys.stderr if piped else sys.stdout
    if options.json:
        derived = {"ratio": summary.ratio, "throughput": summary.throughput}
        lost = [[(part.start, part.stop) for part in region] for region in summary.lost]
        show_json(vars(summary) | derived | {"lost": lost}, file)
    elif not options.quiet:
        sizes = [size(summary.raw_bytes), size(summary.compressed_bytes)]
        before, after = sizes if options.compresses else reversed(sizes)
        kind = "logarithmic " * summary.logscale
        bound = "" if summary.error_bound is None else f", {kind}bound {summary.error_bound:.6g}"
        tiles = f"{summary.tiles} tile{'s' * (summary.tiles != 1)}"
        resumed = f" ({summary.resumed_tiles} resumed)" * bool(summary.resumed_tiles)
        # A region is cut from whole tiles, so the two sizes are not of the same values.
        ratio = "" if getattr(options, "region", None) else f" ratio {summary.ratio:.2f},"
        for line in (
            f"{options.output}: {before} -> {after},{ratio} "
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
    for region in merged(summary.lost):
        say(f"sz3_split: lost region {region_text(region)}")
    if summary.lost:
        say(f"sz3_split: error: {len(summary.lost)} of {summary.tiles} tiles were lost")
