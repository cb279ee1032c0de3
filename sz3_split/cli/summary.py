"""Prints the summary of `compress`, `decompress` or `repack`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sz3_split.cli.console import duration, say, show, show_json, size
from sz3_split.errors import counted

if TYPE_CHECKING:
    from sz3_split.results import ArraySummary, Summary


_MOST_NOTES = 20


def _pairs(regions: Sequence[tuple[slice, ...]]) -> list[list[tuple[int, int]]]:
    return [[(part.start, part.stop) for part in region] for region in regions]


def named(options: argparse.Namespace, fields: dict[str, Any]) -> dict[str, Any]:
    """The result of one of several inputs says whose it is."""
    return {"input": options.input} | fields if len(options.inputs) > 1 else fields


def _bound_text(row: Mapping[str, Any], digits: int = 4) -> str:
    if not row["error_bound"]:
        return "exact"
    if row["detail"]:
        return f"bound {row['error_bound']:g} of the detail"
    kind = "logarithmic bound" if row["logscale"] else "bound"
    return f"{kind} {row['physical_bound']:.{digits}g}"


def plane_text(place: Sequence[int | None]) -> str:
    """As `--region` takes it."""
    return " ".join(":" if at is None else str(at) for at in reversed(place))


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.1 else f"{share:.0%}"


def table_lines(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'  '.join(map(str.ljust, row, widths)).rstrip()}" for row in rows]


def array_lines(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """A table, from the fields of each array's summary."""
    cells = [
        (
            row["name"],
            f"{' x '.join(map(str, row['shape'][::-1])) or 'one'} {row['dtype']}",
            row["compressor"],
            f"{row['error_mode']}={row['requested_bound']:g}" if row["error_bound"] else "",
            _bound_text(row),
            f"{size(row['raw_bytes'])} -> {size(row['compressed_bytes'])}",
            f"ratio {row['raw_bytes'] / max(row['compressed_bytes'], 1):.2f}",
        )
        for row in rows
    ]
    return table_lines(cells)


def _has_rules(options: argparse.Namespace) -> bool:
    return any(getattr(options, name, None) for name in ("variables", "rules"))


def _summary_lines(options: argparse.Namespace, summary: Summary) -> Iterator[str]:
    sizes = [size(summary.raw_bytes), size(summary.compressed_bytes)]
    before, after = reversed(sizes) if options.command == "decompress" else sizes
    if not summary.compressor:
        yield f"{options.output}: nothing to do"
    else:
        # A region is cut from whole tiles, so the two sizes are not of the same values.
        ratio = "" if getattr(options, "region", None) else f" ratio {summary.ratio:.2f},"
        yield (
            f"{options.output}: {before} -> {after},{ratio} "
            f"{summary.throughput / 1e6:.1f} MB/s in {duration(summary.seconds)}"
        )
        lossy = [row for row in summary.arrays if row.error_bound]
        yield f"  {', '.join(_job_facts(summary, lossy))}"
        if len(summary.arrays) > 1 or not summary.dtype or _has_rules(options):
            yield from array_lines([vars(row) for row in lossy])
        yield (
            f"  reading {duration(summary.read_seconds)}, computing "
            f"{duration(summary.compute_seconds)}, writing {duration(summary.write_seconds)}"
        )
    for note in summary.notes[:_MOST_NOTES]:
        yield f"  note: {note}"
    if (unshown := len(summary.notes) - _MOST_NOTES) > 0:
        yield f"  note: --json lists {unshown} more"


def _job_facts(summary: Summary, lossy: Sequence[ArraySummary]) -> Iterator[str]:
    if summary.files != 1:
        yield f"{summary.files} files"
    if summary.dtype or lossy:
        yield summary.dtype or counted(len(lossy), "lossy array")
        yield summary.compressor
    if lossy and summary.error_bound:
        yield _bound_text(vars(lossy[0]), digits=6)
    # A file of the C++ tool has a type, but records no bound.
    elif not lossy and (summary.arrays or not summary.dtype):
        yield "every value exact"
    resumed = f" ({summary.resumed_tiles} resumed)" if summary.resumed_tiles else ""
    yield counted(summary.tiles, "tile") + resumed
    yield f"on {summary.ran_on}"


def report_summary(options: argparse.Namespace, summary: Summary) -> None:
    from sz3_split.plan import merged, region_text
    from sz3_split.storage.streams import is_standard_output

    piped = any(map(is_standard_output, filter(None, (options.output, options.trace))))
    file = sys.stderr if piped else sys.stdout
    if options.json:
        derived = {"ratio": summary.ratio, "throughput": summary.throughput}
        rows = [vars(row) | {"lost": _pairs(row.lost)} for row in summary.arrays]
        fields = vars(summary) | derived | {"lost": _pairs(summary.lost), "arrays": rows}
        show_json(named(options, fields), file)
    elif not options.quiet:
        for line in _summary_lines(options, summary):
            show(line, file)
    for warning in summary.warnings:
        say(f"sz3_split: warning: {warning}")
    for row in summary.arrays:
        for region in merged(row.lost):
            of = f" of {row.name}" if len(summary.arrays) > 1 else ""
            say(f"sz3_split: lost region {region_text(region)}{of}")
    if summary.lost:
        say(f"sz3_split: error: {len(summary.lost)} of {summary.tiles} tiles were lost")
