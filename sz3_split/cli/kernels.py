"""Compile the GPU's kernels ahead of time, as for an image or a module."""

import argparse

from sz3_split import choices
from sz3_split.cli import options as shared
from sz3_split.cli.console import show
from sz3_split.options import DTYPE


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        action="extend",
        nargs="+",
        type=str.lower,
        help="such as sm_90 or gfx90a, which needs no GPU (default: this machine's cards)",
    )
    parser.add_argument(
        *shared.spellings(*DTYPE.flags),
        dest="types",
        action="extend",
        nargs="+",
        type=str.lower,
        choices=choices.TYPE_NAMES,
        metavar="TYPE",
        help="the types of the arrays (default: all)",
    )


def run(options: argparse.Namespace) -> int:
    from sz3_split.core.binding.parts import compile_kernels
    from sz3_split.gpu.runtime import load_compiler

    load_compiler()
    for target in options.target or [None]:
        for name in options.types or choices.TYPE_NAMES:
            count = compile_kernels(target, name)
            show(f"{count} kernels for {name} on {target or 'this machine'} are in the cache")
    return 0
