"""Restore containers, or a part of one. The containers stay."""

import argparse
import os
from contextlib import closing

from sz3_split import choices
from sz3_split.cli import options as shared
from sz3_split.cli.inputs import original_name
from sz3_split.cli.running import run_job
from sz3_split.cli.summary import report_summary
from sz3_split.errors import UsageError


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "a container, its URL, a folder of them, or - for standard input")
    shared.add_output(
        parser,
        "the file (default: FILE without .szsplit), or - for standard output; an array is raw, "
        "unless the extension is that of .npy or HDF5",
        _output_name,
    )
    shared.add_dataset(parser)
    shared.add_region(parser, "only these ranges, or with A:B:N every Nth value")
    parser.add_argument(
        "--salvage", action="store_true", help="recover every sound tile of a damaged file"
    )
    shared.add_job_options(parser)
    old = parser.add_argument_group("needed only for a file of the C++ tool")
    shared.add_raw_options(old)
    shared.add_bound(old)
    old.add_argument("--compressor", **shared.one_of(choices.COMPRESSORS))
    old.add_argument("--logscale", action="store_true")
    old.add_argument("--mode", **shared.one_of(choices.MODES))
    old.add_argument("--depth", type=int, metavar="N")


def _output_name(path: str, options: argparse.Namespace) -> str:
    if options.dataset or options.region:
        raise UsageError(
            "--dataset and --region give only a part, which must not pass for the original; "
            "name a file with -o"
        )
    is_old = shared.raw_keywords(options).get("shape")
    if not (path.endswith(choices.ENDING) or is_old) and os.path.isfile(options.input):
        _require_container(options.input)
    return original_name(path)


def _require_container(path: str) -> None:
    from sz3_split.container.reader import looks_like_container
    from sz3_split.storage.files import InputFile

    with closing(InputFile(path)) as file:
        if looks_like_container(file):
            return
    if os.path.exists(path + choices.ENDING):
        advice = f"did you mean {path}{choices.ENDING}?"
    else:
        advice = "give a file that compress wrote, or for one of the C++ tool, -o and its old flags"
    raise UsageError(f"{path} is not an sz3_split container; {advice}")


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import decompress

    keywords = shared.raw_keywords(options) | shared.job_keywords(options)
    keywords |= {
        name: getattr(options, name)
        for name in ("dataset", "salvage", "compressor", "logscale", "mode", "depth")
    }
    keywords["error_bound"] = options.errorbound
    keywords["region"] = shared.region(options)
    summary = run_job(
        options, decompress, (options.input, options.output), keywords, report_summary
    )
    return 1 if summary.lost else 0
