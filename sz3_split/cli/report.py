"""Turn a trace into a page that shows and names the bottleneck."""

import argparse

from sz3_split.cli import options as shared
from sz3_split.cli.console import show


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "what --trace wrote")
    shared.add_output(
        parser,
        "the page: .html or .png (default: NAME.html for NAME.json)",
        lambda path, _: f"{path.removesuffix('.json')}.html",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="do not print the diagnosis")


def run(options: argparse.Namespace) -> int:
    from sz3_split.views.report import report

    sentences = report(options.input, options.output, force=options.force)
    for sentence in () if options.quiet else sentences:
        show(sentence)
    return 0
