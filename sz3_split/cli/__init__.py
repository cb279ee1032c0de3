"""The command line: a thin layer over the Python functions, with one module per command.

Nothing heavy is imported before a command runs.
"""

import argparse
import gc
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import NoReturn

from sz3_split import __version__
from sz3_split.cli import (
    compress,
    config,
    decompress,
    estimate,
    info,
    kernels,
    plot,
    repack,
    report,
    verify,
)
from sz3_split.cli.console import explain, fill_closed_streams, say, settle_streams
from sz3_split.cli.inputs import run_on_each
from sz3_split.cli.parser import Parser
from sz3_split.errors import UsageError
from sz3_split.execution.launcher import launch
from sz3_split.execution.signals import STOPPING
from sz3_split.options import spelling_flags

_COMMANDS = (compress, decompress, repack, verify, info, estimate, plot, report, config, kernels)
# For the options of gzip and zstd that have another form here.
_HABITS = {
    "-c": "give -o - for standard output",
    "-k": "inputs are always kept",
    "-r": "a folder needs no option",
    "--rm": "inputs are never deleted",
}


class _Signal(KeyboardInterrupt):
    """No `Exception`, so that code which retries or skips a failed step cannot swallow it."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number

    def __str__(self) -> str:
        return f"stopped by {signal.Signals(self.number).name}"


def _stop(number: int, _: object) -> NoReturn:
    # A second signal must not cut short the cleaning up.
    for stopping in STOPPING:
        signal.signal(stopping, lambda *_: None)
    raise _Signal(number)


@spelling_flags()
def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="sz3_split",
        description="Error-bounded compression of arrays too large for memory.",
        epilog="sz3_split COMMAND -h shows examples, and --help lists all of a command's options.",
    )
    parser.add_argument("--version", action="version", version=f"sz3_split {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, usage="%(prog)s OPTION..."
        )
        module.add_options(command)
        command.set_defaults(run=module.run)
    first = arguments[0] if arguments else ""
    if first not in (*commands.choices, "-h", "--help", "--version"):
        found = f"{first} is no command" if first else "the command is missing"
        raise UsageError(
            f"{found}; begin with one of {', '.join(commands.choices)} (see sz3_split -h)"
        )

    end = arguments.index("--") if "--" in arguments else len(arguments)
    options, rest = parser.parse_known_args(arguments[:end])
    # The program's own parser would point to a help that does not list the command's options.
    _take_inputs(commands.choices[first], options, rest, arguments[end + 1 :])
    return options


def _take_inputs(
    command: Parser, options: argparse.Namespace, rest: list[str], after_dashes: Sequence[str]
) -> None:
    """`rest` are the words that no option has taken."""
    takes_inputs = "input" in options
    for place, word in enumerate(rest):
        if not takes_inputs or (word.startswith("-") and word != "-"):
            advice = f"; {_HABITS[word]}" if word in _HABITS else ""
            command.error(f"unrecognized arguments: {' '.join(rest[place:])}{advice}")
    if not takes_inputs:
        return
    by_option = [] if options.input is None else [options.input]
    options.inputs = list(dict.fromkeys([*by_option, *rest, *options.inputs, *after_dashes]))
    if not options.inputs and options.swallowed:
        option, word = options.swallowed
        command.error(f"{option} has taken {word} as a value; put the input before the options")
    if not options.inputs:
        command.error("the input is missing; name a file, or - for standard input")


@spelling_flags()
def perform(options: argparse.Namespace) -> int:
    """Warnings wait for the end, so that a failure gives one message."""
    status: int = run_on_each(options) if options.inputs else options.run(options)
    for warning in (
        dict.fromkeys(options.warnings) if _speaks(getattr(options, "mpi", False)) else ()
    ):
        say(f"sz3_split: warning: {warning}")
    return status


def _speaks(uses_mpi: bool) -> bool:
    """The ranks of one job all fail alike, and only the first says why."""
    if not uses_mpi:
        return True
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.COMM_WORLD.size > 1:
        return bool(mpi.COMM_WORLD.rank == 0)
    return launch().speaks


@spelling_flags()
def run(arguments: Sequence[str]) -> int:
    """Run a command, report any failure in one line, and return the exit status."""
    try:
        options = parse(arguments)
        from sz3_split.core.binding.library import keep_freed_memory

        keep_freed_memory()
        return perform(options)
    except (Exception, _Signal) as error:
        if os.environ.get("SZ3_SPLIT_TRACEBACK"):
            raise
        if _speaks("--mpi" in arguments):
            say(f"sz3_split: error: {explain(error)}")
        if isinstance(error, _Signal):
            return 128 + error.number
        return 2 if isinstance(error, UsageError) else 1


def main() -> NoReturn:
    fill_closed_streams()
    # We do no linear algebra, and its idle threads would spin, and rule out a fork.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Importing makes many objects and no garbage, and the work itself makes few of either.
    gc.set_threshold(100_000)
    for stopping in STOPPING:
        signal.signal(stopping, _stop)
    status = run(sys.argv[1:])
    for stopping in STOPPING:
        signal.signal(stopping, signal.SIG_IGN)
    settle_streams()
    if status and not _speaks("--mpi" in sys.argv):
        _wait_for_the_speaker()
    gc.freeze()  # Spares the collections of the interpreter's exit.
    sys.exit(status)


def _wait_for_the_speaker() -> None:
    """A launcher may kill all ranks when the first fails, perhaps before rank 0 has said why."""
    if "mpi4py.MPI" not in sys.modules or sys.modules["mpi4py.MPI"].COMM_WORLD.size == 1:
        time.sleep(1)
