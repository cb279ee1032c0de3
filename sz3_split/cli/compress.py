"""Compress files, folders or raw volumes. The inputs stay."""

import argparse

from sz3_split import choices
from sz3_split.cli import options as shared
from sz3_split.cli.inputs import container_name
from sz3_split.cli.running import run_job
from sz3_split.cli.summary import report_summary


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "a file or folder, or - for standard input")
    shared.add_output(
        parser,
        "the container (default: FILE.szsplit), or - for standard output",
        lambda path, _: container_name(path),
    )
    shared.add_volume_options(parser)
    coding = parser.add_argument_group("coding")
    shared.add_bound(coding, help="the largest error allowed; without it a file keeps every bit")
    shared.add_ratio(coding)
    shared.add_size(coding)
    coding.add_argument(
        "--compressor",
        **shared.one_of(choices.COMPRESSORS),
        help="default: spline, but sz3 for a raw volume",
    )
    shared.add_rules(coding)
    shared.add_coding_options(coding)
    shared.add_verify(shared.add_job_options(parser))


def run(options: argparse.Namespace) -> int:
    from sz3_split.api import compress

    names = ("byte_order", "dataset", "ratio", "compressor", "verify", *shared.CODING_OPTIONS)
    keywords = shared.coding_keywords(options, names)
    keywords |= shared.raw_keywords(options) | shared.job_keywords(options)
    keywords["error_bound"] = options.errorbound
    keywords["size"] = options.size and " ".join(options.size)
    keywords["variables"] = shared.variables(options)
    run_job(options, compress, (options.input, options.output), keywords, report_summary)
    return 0
