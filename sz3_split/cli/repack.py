"""Copy an HDF5 or NetCDF file, with our filter on the chosen variables."""

import argparse

from sz3_split.cli import options as shared
from sz3_split.cli.running import run_job
from sz3_split.cli.summary import report_summary


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "the HDF5 or NetCDF file, or a folder")
    shared.add_output(parser, "the new HDF5 or NetCDF-4 file, or a folder for a folder")
    shared.add_force(parser)
    coding = parser.add_argument_group("coding")
    shared.add_rules(coding)
    shared.add_bound(coding, help="the bound of the variables that no --var matches")
    shared.add_ratio(coding)
    shared.add_fill_value(coding)
    shared.add_bound_options(coding)
    shared.add_tile(coding, "a chunk's shape")
    shared.add_verify(shared.add_job_options(parser))
    parser.set_defaults(compresses=True)


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import repack

    names = ("ratio", "tile", "verify", "force", *shared.BOUND_OPTIONS)
    keywords = {name: getattr(options, name) for name in names} | shared.job_keywords(options)
    keywords |= {"error_bound": options.errorbound, "variables": shared.variables(options)}
    run_job(options, repack, (options.input, options.output), keywords, report_summary)
    return 0
