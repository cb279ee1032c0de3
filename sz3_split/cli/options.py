"""Puts the options of sz3_split/options.py on a parser, and turns what it read into keywords."""

import argparse
import re
from collections.abc import Callable, Iterable
from typing import Any

from sz3_split.cli import values
from sz3_split.cli.parser import several
from sz3_split.errors import UsageError
from sz3_split.options import DTYPE, FORCE, MPI, OF_INPUTS, THREADS, VARIABLES, Kind, Option

# How argparse reads each kind of value.
_READING: dict[Kind, dict[str, Any]] = {
    Kind.FLAG: {"action": "store_true"},
    Kind.CHOICE: {"type": str.lower},
    Kind.COUNT: {"type": int, "metavar": "N"},
    Kind.BOUND: {"type": values.bound, "metavar": "E"},
    Kind.NUMBERS: {**several(values.number, repeats=True), "metavar": "V"},
    Kind.SHAPE: {**several(values.dimensions), "metavar": "N"},
    Kind.TEXT: {"metavar": "PATH"},
    Kind.PATH: {"metavar": "FILE"},
    Kind.TYPE: {"type": values.data_type, "metavar": "TYPE"},
    Kind.RATIO: {"type": values.ratio, "metavar": "R"},
    Kind.SIZE: {**several(values.size_word), "metavar": "BYTES"},
    Kind.REGION: {**several(values.ranges), "metavar": "A:B"},
    Kind.RULES: {"type": values.rule, "action": "append", "metavar": "PATTERN:MODE=BOUND"},
}


def spellings(*flags: str) -> list[str]:
    """Each long flag with hyphens and with underscores, after the short ones."""
    found = [flag for flag in flags if not flag.startswith("--")]
    for flag in (flag for flag in flags if flag.startswith("--")):
        words = re.split("[-_]", flag[2:])
        found += [flag, "--" + "-".join(words), "--" + "_".join(words)]
    return list(dict.fromkeys(found))


def add(group: Any, *options: Option, **changes: Any) -> None:
    """`changes` are keywords of `add_argument`, for a command that differs from the table."""
    for option in options:
        reading = {"default": option.default, "help": option.help, **_READING[option.kind]}
        if option.choices:
            reading["choices"] = option.choices
        if "action" in changes:
            reading.pop("type", None)
        group.add_argument(*spellings(*option.flags), dest=option.name, **reading | changes)
        if option is VARIABLES:
            group.add_argument(
                "--rules",
                metavar="FILE",
                help="more rules, from a file as estimate --write-rules makes",
            )
        if option is DTYPE:
            group.add_argument(
                "--float64", action="store_true", help=f"short for {DTYPE('float64')}"
            )


def keywords(parsed: argparse.Namespace, options: Iterable[Option]) -> dict[str, Any]:
    """As the Python functions take these options."""
    return {option.name: _keyword(parsed, option) for option in options}


def _keyword(parsed: argparse.Namespace, option: Option) -> Any:
    given = getattr(parsed, option.name)
    if option is DTYPE and parsed.float64:
        if given not in (None, "float64", "<f8", ">f8"):
            raise UsageError(f"--float64 contradicts {DTYPE(given)}")
        return given or "float64"
    if option is VARIABLES and parsed.rules is not None:
        from sz3_split.cli.rule_files import read_rules

        given = [*(given or ()), *read_rules(parsed.rules).items()]
    if given is None:
        return None
    if option.kind in (Kind.SHAPE, Kind.REGION):
        # The command line has the fastest axis first.
        if not (parts := [part for word in given for part in word][::-1]):
            raise UsageError(f"{option} holds no number; give one for each axis, fastest first")
        return parts
    if option.kind is Kind.RULES:
        rules: dict[str, Any] = {}
        for pattern, own in given:
            if rules.setdefault(pattern, own) != own:
                warning = f"{option(pattern)} is given twice; the first counts"
                parsed.warnings = (*parsed.warnings, warning)
        return rules
    return " ".join(given) if option.kind is Kind.SIZE else given


def add_input(parser: argparse.ArgumentParser, what: str) -> None:
    parser.usage = "%(prog)s FILE... [options]"
    parser.add_argument("-i", "--input", metavar="FILE", help=f"{what}; -i may be left out")


def add_output(
    parser: argparse.ArgumentParser, what: str, name: Callable[[str, argparse.Namespace], str]
) -> None:
    """`name` derives an output's path from the input's."""
    parser.add_argument(
        "-o", "--output", metavar="PATH", help=f"{what}; in a folder, it gets its default name"
    )
    add(parser, FORCE)
    parser.set_defaults(output_name=name)


def add_input_options(parser: argparse.ArgumentParser) -> None:
    title = "the input (.npy, HDF5, NetCDF, Zarr, FITS, TIFF and MRC describe themselves)"
    add(parser.add_argument_group(title), *OF_INPUTS)


def add_running_options(parser: argparse.ArgumentParser, *more: Option) -> None:
    group = parser.add_argument_group("running")
    add(group, THREADS)
    group.add_argument(*MPI.flags, action="store_true", help=MPI.help)
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument("-q", "--quiet", action="store_true", help="no progress and no summary")
    add(group, *more)
