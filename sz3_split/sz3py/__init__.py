"""The Python binding of the C++ sz3_split, so that its programs keep working.

New programs should use `sz3_split.compress` and `sz3_split.decompress`.
"""

import os
import sys
from collections.abc import Sequence

from sz3_split import cli

__all__ = ["compress", "decompress", "safeMPIFinalize"]


def __dir__() -> list[str]:
    return __all__


def compress(arguments: Sequence[object]) -> int:
    """Takes the command line, as in `["compress", "-i", ...]`. Returns 0, or raises."""
    return _run("compress", arguments)


def decompress(arguments: Sequence[object]) -> int:
    """Takes the command line, as in `["decompress", "-i", ...]`. Returns the exit status."""
    return _run("decompress", arguments)


def safeMPIFinalize() -> None:
    """Finalise MPI, unless it was never started or is finalised already."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        mpi.Finalize()


def _run(command: str, arguments: Sequence[object]) -> int:
    words = [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in arguments]
    # As in C, what stands before the options only names the program.
    while words and not words[0].startswith("-"):
        del words[0]
    try:
        options = cli.parse([command, *words])
    except SystemExit:
        return 0  # --help has been printed.
    # As in the other functions for Python, the caller decides how its cores are used.
    if options.threads is None:
        options.threads = 1
    return cli.perform(options)
