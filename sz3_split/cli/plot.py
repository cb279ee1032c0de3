"""Draw a slice of a container, its error, and the ratio by layer."""

import argparse

from sz3_split.choices import ENDING
from sz3_split.cli import options as shared


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "a container")
    shared.add_output(
        parser,
        "the picture: .png, .svg or .pdf (default: NAME.png for NAME.szsplit)",
        lambda path, _: f"{path.removesuffix(ENDING)}.png",
    )
    parser.add_argument("--original", metavar="FILE", help="the volume that was compressed")
    shared.add_dataset(parser)
    shared.add_region(parser, "the plane or line to draw (default: the middle plane)")


def run(options: argparse.Namespace) -> int:
    from sz3_split.views.plot import plot

    picked = options.dataset, shared.region(options)
    plot(options.input, options.output, options.original, *picked, force=options.force)
    return 0
