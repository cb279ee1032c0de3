"""Copy an HDF5 or NetCDF file, with our filter on the chosen variables."""

import argparse
import os

from sz3_split.cli import options as shared
from sz3_split.cli.running import run_job
from sz3_split.cli.summary import report_summary


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "an HDF5 or NetCDF file, or a folder")
    shared.add_output(parser, "the new file (default: NAME.repacked.nc for NAME.nc)", _output_name)
    coding = parser.add_argument_group("coding")
    shared.add_rules(coding)
    shared.add_bound(coding, help="the bound of the variables that no --var matches")
    shared.add_ratio(coding)
    shared.add_fill_value(coding)
    shared.add_bound_options(coding)
    shared.add_tile(coding, "a chunk's shape")
    shared.add_verify(shared.add_job_options(parser))


def _output_name(path: str, _: argparse.Namespace) -> str:
    stem, extension = (path, "") if os.path.isdir(path) else os.path.splitext(path)
    return f"{stem}.repacked{extension}"


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import repack

    names = ("ratio", "verify", *shared.BOUND_OPTIONS)
    keywords = shared.coding_keywords(options, names) | shared.job_keywords(options)
    keywords |= {"error_bound": options.errorbound, "variables": shared.variables(options)}
    run_job(options, repack, (options.input, options.output), keywords, report_summary)
    return 0
