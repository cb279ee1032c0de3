"""Draw a slice of a container, its error, and the ratio by layer."""

import argparse

from sz3_split.choices import ENDING
from sz3_split.cli import options as shared
from sz3_split.options import DATASET, FORCE, ORIGINAL, REGION


def add_options(parser: argparse.ArgumentParser) -> None:
    shared.add_input(parser, "a container")
    shared.add_output(
        parser,
        "the picture: .png, .svg or .pdf (default: NAME.png for NAME.szsplit)",
        lambda path, _: f"{path.removesuffix(ENDING)}.png",
    )
    shared.add(parser, ORIGINAL, DATASET)
    what = (
        "the plane or line, fastest axis first (default: the worst; without --original, the middle)"
    )
    shared.add(parser, REGION, help=what)


def run(options: argparse.Namespace) -> int:
    from sz3_split.views.plot import plot

    picked = shared.keywords(options, (ORIGINAL, DATASET, REGION, FORCE))
    plot(options.input, options.output, **picked)
    return 0
