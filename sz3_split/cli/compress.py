"""Compress files, folders or raw volumes. The inputs stay."""

import argparse

from sz3_split.cli import options as shared
from sz3_split.cli.inputs import container_name
from sz3_split.cli.running import run_job
from sz3_split.cli.summary import report_summary
from sz3_split.options import DEVICE, FORCE, OF_CODING, OF_INPUTS, OF_JOBS, VARIABLES, VERIFY

_CODING = (*(option for option in OF_CODING if option is not DEVICE), VARIABLES)


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "a file, a folder or a Zarr store, or - for standard input")
    shared.add_output(
        parser,
        "the container (default: FILE.szsplit), or - for standard output",
        lambda path, _: container_name(path),
    )
    shared.add_input_options(parser)
    shared.add(parser.add_argument_group("coding"), *_CODING)
    shared.add_running_options(parser, *OF_JOBS, VERIFY)


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import compress

    keywords = shared.keywords(options, (*OF_INPUTS, *_CODING, *OF_JOBS, VERIFY, FORCE))
    run_job(options, compress, (options.input, options.output), keywords, report_summary)
    return 0
