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
from sz3_split.options import (
    COMPRESSOR,
    DATASET,
    DEPTH,
    ERROR_BOUND,
    FORCE,
    LOGSCALE,
    MODE,
    OF_JOBS,
    OF_RAW_FILES,
    REGION,
    SALVAGE,
)

_PARTS = (DATASET, REGION, SALVAGE)
_OF_OLD_FILES = (ERROR_BOUND, COMPRESSOR, LOGSCALE, MODE, DEPTH)


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "a container, its URL, a folder of them, or - for standard input")
    shared.add_output(
        parser,
        "the file (default: FILE without .szsplit), or - for standard output; an array is raw, "
        "unless the extension is that of .npy, HDF5 or Zarr",
        _output_name,
    )
    shared.add(parser, *_PARTS)
    shared.add_running_options(parser, *OF_JOBS)
    old = parser.add_argument_group("needed only for a file of the C++ tool")
    shared.add(old, *OF_RAW_FILES)
    shared.add(old, *_OF_OLD_FILES, default=None, help=None)


def _output_name(path: str, options: argparse.Namespace) -> str:
    if options.dataset or options.region:
        raise UsageError(
            "--dataset and --region give only a part, which must not pass for the original; "
            "name a file with -o"
        )
    if not (path.endswith(choices.ENDING) or options.shape) and os.path.isfile(options.input):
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

    keywords = shared.keywords(options, (*_PARTS, *OF_JOBS, *OF_RAW_FILES, *_OF_OLD_FILES, FORCE))
    summary = run_job(
        options, decompress, (options.input, options.output), keywords, report_summary
    )
    return 1 if summary.lost else 0
