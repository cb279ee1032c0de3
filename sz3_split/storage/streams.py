"""Pipes and devices, which can only be read or written from start to end."""

import math
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import BinaryIO

from sz3_split.errors import UsageError
from sz3_split.options import DTYPE, SHAPE
from sz3_split.storage.files import InputFile, explained
from sz3_split.storage.joined import FrameFolder, open_input
from sz3_split.storage.paths import is_tree

STANDARD = "-"
_DESCRIPTOR = re.compile(r"/dev/std(in|out|err)|/(dev|proc/self)/fd/\d+")
_BUFFER = 1 << 20


def is_stream(path: str) -> bool:
    # A descriptor may lead to a file, but that is not ours to replace.
    if path == STANDARD or _DESCRIPTOR.fullmatch(path):
        return True
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def is_standard_output(path: str) -> bool:
    try:
        return path == STANDARD or (
            is_stream(path) and os.path.samestat(os.stat(path), os.fstat(1))
        )
    except OSError:
        return False


def is_same_file(written: str, read: str) -> bool:
    """Whether both lead to one regular file, through any link or redirection."""
    try:
        first = os.stat(1 if written == STANDARD else written)
        second = os.stat(0 if read == STANDARD else read)
    except OSError:
        return False
    return stat.S_ISREG(first.st_mode) and os.path.samestat(first, second)


def _open(path: str, mode: str) -> BinaryIO:
    if path == STANDARD:
        return open(0 if mode == "rb" else 1, mode, closefd=False)  # type: ignore[return-value]
    return open(path, mode)  # type: ignore[return-value]


@contextmanager
def opened_input(
    path: str, longest: Callable[[bytes], float] = lambda _: math.inf
) -> Iterator[InputFile]:
    """A stream is first copied to a temporary file. Its first bytes tell how long it may be."""
    if not is_stream(path):
        file = open_input(path)
        try:
            yield file
        finally:
            file.close()
        return
    name = "standard input" if path == STANDARD else path
    with explained(f"make a temporary file for {name}"):
        spool = tempfile.NamedTemporaryFile(prefix="sz3_split.")  # noqa: SIM115
    with spool:
        with explained(f"copy {name} to {spool.name}"), _open(path, "rb") as stream:
            limit = longest(data := stream.read(_BUFFER))
            while data:
                spool.write(data)
                if spool.tell() > limit:
                    raise UsageError(
                        f"{name} goes on past {spool.tell()} bytes, more than the volume can have; "
                        f"raw values need the right {SHAPE} and {DTYPE}"
                    )
                data = stream.read(_BUFFER)
            spool.flush()
        yield InputFile(spool.name, name, origin=path)


def opened_whole(path: str) -> AbstractContextManager[InputFile]:
    """A folder is a stack of images."""
    return closing(FrameFolder(path)) if is_tree(path) else opened_input(path)


def copy_to_stream(source: str, path: str, name: str) -> None:
    with explained(f"write {name}"), open(source, "rb") as file, _open(path, "ab") as stream:
        shutil.copyfileobj(file, stream, _BUFFER)
