"""Prints the summary of `compress`, `decompress` or `repack`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sz3_split.cli.console import duration, say, show, show_json, size
from sz3_split.errors import counted

if TYPE_CHECKING:
    from sz3_split.results import Summary


_MOST_NOTES = 20


def _pairs(regions: Sequence[tuple[slice, ...]]) -> list[list[tuple[int, int]]]:
    return [[(part.start, part.stop) for part in region] for region in regions]


def array_lines(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """A table, from the fields of each array's summary."""
    cells = [
        (
            row["name"],
            f"{' x '.join(map(str, row['shape'][::-1])) or 'one'} {row['dtype']}",
            row["compressor"],
            f"{row['error_mode']}={row['requested_bound']:g}" if row["error_bound"] else "exact",
            f"{size(row['raw_bytes'])} -> {size(row['compressed_bytes'])}",
            f"ratio {row['raw_bytes'] / max(row['compressed_bytes'], 1):.2f}",
        )
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [f"  {'  '.join(map(str.ljust, line, widths)).rstrip()}" for line in cells]


def report_summary(options: argparse.Namespace, summary: Summary) -> None:
    from sz3_split.plan import merged, region_text
    from sz3_split.storage.streams import is_standard_output

    piped = any(map(is_standard_output, filter(None, (options.output, options.trace))))
    file = sys.stderr if piped else sys.stdout
    if options.json:
        derived = {"ratio": summary.ratio, "throughput": summary.throughput}
        rows = [vars(row) | {"lost": _pairs(row.lost)} for row in summary.arrays]
        show_json(vars(summary) | derived | {"lost": _pairs(summary.lost), "arrays": rows}, file)
    elif not options.quiet:
        sizes = [size(summary.raw_bytes), size(summary.compressed_bytes)]
        before, after = sizes if options.compresses else reversed(sizes)
        lossy = [row for row in summary.arrays if row.error_bound]
        kind = "logarithmic " * summary.logscale
        bound = "" if summary.error_bound is None else f", {kind}bound {summary.error_bound:.6g}"
        if any(row.error_mode == "abs" and row.requested_bound != row.error_bound for row in lossy):
            bound += " in stored units" * bool(bound)
        tiles = counted(summary.tiles, "tile")
        resumed = f" ({summary.resumed_tiles} resumed)" * bool(summary.resumed_tiles)
        # A region is cut from whole tiles, so the two sizes are not of the same values.
        ratio = "" if getattr(options, "region", None) else f" ratio {summary.ratio:.2f},"
        files = f"{summary.files} files, " * (summary.files != 1)
        what = summary.dtype or f"{files}{counted(len(lossy), 'lossy array')}"
        has_rows = len(summary.arrays) > 1 or not summary.dtype or getattr(options, "var", None)
        unshown = len(summary.notes) - _MOST_NOTES
        notes = [*summary.notes[:_MOST_NOTES], *[f"--json lists {unshown} more"] * (unshown > 0)]
        for line in (
            f"{options.output}: {before} -> {after},{ratio} "
            f"{summary.throughput / 1e6:.1f} MB/s in {duration(summary.seconds)}",
            f"  {what}, {summary.compressor}{bound}, {tiles}{resumed}, on {summary.ran_on}"
            if summary.compressor
            else "  nothing to do",
            *(array_lines([vars(row) for row in lossy]) if has_rows else ()),
            f"  reading {duration(summary.read_seconds)}, computing "
            f"{duration(summary.compute_seconds)}, writing {duration(summary.write_seconds)}",
            *(f"  note: {note}" for note in notes),
        ):
            show(line, file)
    for warning in summary.warnings:
        say(f"sz3_split: warning: {warning}")
    for row in summary.arrays:
        for region in merged(row.lost):
            of = f" of {row.name}" * (len(summary.arrays) > 1)
            say(f"sz3_split: lost region {region_text(region)}{of}")
    if summary.lost:
        say(f"sz3_split: error: {len(summary.lost)} of {summary.tiles} tiles were lost")
