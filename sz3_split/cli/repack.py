"""Copy an HDF5 or NetCDF file or a Zarr store, with our codec on the chosen variables."""

import argparse
import os

from sz3_split.cli import options as shared
from sz3_split.cli.running import run_job
from sz3_split.cli.summary import report_summary
from sz3_split.options import (
    ALLOW_OUTLIERS,
    FORCE,
    OF_CHUNKS,
    OF_JOBS,
    RATIO,
    TILE,
    VARIABLES,
    VERIFY,
)
from sz3_split.storage.paths import is_tree

_CODING = (VARIABLES, *OF_CHUNKS, RATIO, ALLOW_OUTLIERS)


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "an HDF5 or NetCDF file, a Zarr store, or a folder")
    shared.add_output(parser, "the new file (default: NAME.repacked.nc for NAME.nc)", _output_name)
    coding = parser.add_argument_group("coding")
    shared.add(coding, *_CODING)
    shared.add(coding, TILE, help="a chunk's shape, fastest axis first")
    shared.add_running_options(parser, *OF_JOBS, VERIFY)


def _output_name(path: str, _: argparse.Namespace) -> str:
    stem, extension = (path, "") if is_tree(path) else os.path.splitext(path)
    return f"{stem}.repacked{extension}"


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import repack

    keywords = shared.keywords(options, (*_CODING, TILE, *OF_JOBS, VERIFY, FORCE))
    run_job(options, repack, (options.input, options.output), keywords, report_summary)
    return 0
