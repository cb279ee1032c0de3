"""Decompress a container, or a region of it."""

import argparse

from sz3_split import choices
from sz3_split.cli import options as shared
from sz3_split.cli.running import run_job
from sz3_split.cli.summary import report_summary


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "the container, its URL, a folder of them, or - for standard input")
    shared.add_output(
        parser,
        "a whole file as it was; an array raw, or by extension .npy or HDF5; - for standard output",
    )
    shared.add_dataset(parser)
    shared.add_region(parser, "only these ranges, or with A:B:N every Nth value")
    parser.add_argument(
        "--salvage", action="store_true", help="recover every sound tile of a damaged file"
    )
    shared.add_force(parser)
    shared.add_job_options(parser)
    old = parser.add_argument_group("needed only for a file of the C++ tool")
    shared.add_raw_options(old)
    shared.add_bound(old)
    old.add_argument("--compressor", **shared.one_of(choices.COMPRESSORS))
    old.add_argument("--logscale", action="store_true")
    old.add_argument("--mode", **shared.one_of(choices.MODES))
    old.add_argument("--depth", type=int, metavar="N")
    parser.set_defaults(compresses=False)


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import decompress

    keywords = shared.raw_keywords(options) | shared.job_keywords(options)
    keywords |= {
        name: getattr(options, name)
        for name in ("dataset", "salvage", "force", "compressor", "logscale", "mode", "depth")
    }
    keywords["error_bound"] = options.errorbound
    keywords["region"] = shared.region(options)
    summary = run_job(
        options, decompress, (options.input, options.output), keywords, report_summary
    )
    return 1 if summary.lost else 0
