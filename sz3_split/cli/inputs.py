"""Runs a command on each of its inputs, and names the outputs."""

import argparse
import copy
import os
import sys
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from sz3_split.choices import ENDING
from sz3_split.cli.console import explain, say
from sz3_split.cli.running import communicator, decided_by_first_rank
from sz3_split.errors import Error, UsageError, counted
from sz3_split.storage.paths import is_store, is_tree


def container_name(path: str) -> str:
    if path.endswith(ENDING):
        raise UsageError(
            f"{path} is named as a container, and is left alone; if you meant it as the output, "
            "put -o before it"
        )
    return path + ENDING


def original_name(path: str) -> str:
    if not path.endswith(ENDING) or os.path.basename(path) == ENDING:
        raise UsageError(f"{path} does not end in {ENDING}, so name its output with -o")
    return path.removesuffix(ENDING)


def run_on_each(options: argparse.Namespace) -> int:
    """Of several inputs, one that fails does not stop the others."""
    comm, inputs = communicator(options), options.inputs
    decided_by_first_rank(comm, lambda: _check_several(options))

    def run(path: str) -> int:
        own = _with_input(options, path)
        if "output" in options:
            own.output = decided_by_first_rank(comm, lambda: _prepared_output(own))
        status: int = options.run(own)
        options.warnings = own.warnings
        return status

    if len(inputs) == 1:
        return run(inputs[0])
    statuses = [_attempt(run, path, speaks=comm is None or comm.rank == 0) for path in inputs]
    if failed := sum(map(bool, statuses)):
        kind = UsageError if max(statuses) == 2 else Error
        raise kind(f"{failed} of {counted(len(inputs), 'input')} failed")
    return 0


def _with_input(options: argparse.Namespace, path: str) -> argparse.Namespace:
    own = copy.copy(options)
    own.input = path
    return own


def _attempt(run: Callable[[str], int], path: str, *, speaks: bool) -> int:
    try:
        return run(path)
    except Exception as error:
        if os.environ.get("SZ3_SPLIT_TRACEBACK"):
            raise
        message = explain(error)
        if speaks:
            say(f"sz3_split: error: {message if path in message else f'{path}: {message}'}")
        return 2 if isinstance(error, UsageError) else 1


def _check_several(options: argparse.Namespace) -> None:
    if len(inputs := options.inputs) == 1:
        return
    several = f"there are {len(inputs)} inputs"
    for name in ("trace", "original"):
        if getattr(options, name, None):
            raise UsageError(f"--{name} goes with one input, and {several}; run them one by one")
    if "output" not in options:
        return
    if (output := options.output) is not None and not _names_folder(output):
        raise UsageError(f"-o names one file, and {several}; give a folder, such as -o out/")
    # A name that does not fit shows a mistaken command, which must replace nothing.
    for path in inputs:
        if path != "-":
            options.output_name(_plain_path(path), _with_input(options, path))
    if output is None:
        return
    first_by_name: dict[str, str] = {}
    for path in inputs:
        name = os.path.basename(_plain_path(path))
        if (first := first_by_name.setdefault(name, path)) != path:
            raise UsageError(f"{first} and {path} would have one output; give each its own -o")


def _prepared_output(options: argparse.Namespace) -> str:
    """`-o`, or else a name that follows from the input's: beside it, or in the folder of `-o`."""
    path, given = options.input, options.output
    if given is None and path == "-":
        if sys.stdout.isatty():
            raise UsageError("standard output is a terminal; redirect it, or give -o")
        return "-"
    is_alone = len(options.inputs) == 1
    if given is not None and (not _names_folder(given) or (is_alone and _fills_folder(options))):
        return str(given)
    if path == "-":
        raise UsageError(f"standard input has no name to give its output in {given}; name a file")
    output: str = options.output_name(_plain_path(path), options)
    if given is not None:
        from sz3_split.storage.files import explained

        with explained(f"write {given}"):
            os.makedirs(os.path.expanduser(given), exist_ok=True)
        output = os.path.join(given, os.path.basename(output))
    # Without the slash, a folder would be taken for a stack of images that makes one container.
    return os.path.join(output, "") if is_tree(path) else output


def _names_folder(output: str) -> bool:
    """A Zarr store is itself the output, even if the shell has completed its name with a slash."""
    path = os.path.expanduser(output)
    if is_store(path) or output.rstrip(os.sep).endswith(".zarr"):
        return False
    return output.endswith(os.sep) or is_tree(path)


def _fills_folder(options: argparse.Namespace) -> bool:
    """Whether the input gives a folder of files, which `-o` then names."""
    from sz3_split.commands.info import describe

    if is_tree(os.path.expanduser(options.input)):
        return True
    if options.command != "decompress":
        return False
    try:
        return options.input == "-" or bool(describe(options.input)["files"])
    except Error:
        return True  # The job itself says what is wrong, or salvages it.


def _plain_path(path: str) -> str:
    """A path that ends in the input's name. That of a URL lies in the working folder."""
    if "://" in path:
        url = urlsplit(path)
        # Only HTTP escapes its names. The key of an object in a bucket is as it is written.
        decoded = unquote(url.path) if url.scheme in ("http", "https") else url.path
        return os.path.basename(decoded.replace("\0", "%00"))
    stripped = path.rstrip(os.sep)
    return os.path.abspath(path) if os.path.basename(stripped) in ("", ".", "..") else stripped
