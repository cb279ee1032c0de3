"""All that the commands print. Results go to standard output, and the rest to standard error."""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from sz3_split.errors import Error

_SECONDS_BETWEEN_LOG_LINES = 30
_SECONDS_BETWEEN_REDRAWS = 0.1
# Most runs end sooner than it would take to load and draw a bar.
_SECONDS_BEFORE_BAR = 0.2


def fill_closed_streams() -> None:
    """Otherwise the next file to be opened would take a standard stream's number."""
    for number, wrong_way in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_RDONLY)):
        try:
            os.fstat(number)
        except OSError:
            # Opened the wrong way, so that data sent there fails and is not lost in silence.
            os.set_inheritable(os.open(os.devnull, wrong_way), True)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115


def settle_streams() -> None:
    """Drops what could not be written. Python would try again as it exits, and fail."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(text: str) -> str:
    """Names and attributes come from files, and must not reach a terminal as control codes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def show(line: str, file: TextIO | None = None) -> None:
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"
    # A reader that has gone, such as head, is no failure of the job.
    with suppress(BrokenPipeError):
        # One write, so that a launcher cannot split the line.
        file.write(printable(line).encode(encoding, "backslashreplace").decode(encoding) + "\n")
        file.flush()


def say(line: str) -> None:
    with suppress(OSError):
        show(line, sys.stderr)


def show_json(value: Any, file: TextIO | None = None) -> None:
    import json

    def strict(item: Any) -> Any:
        if isinstance(item, Mapping):
            return {key: strict(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [strict(each) for each in item]
        # JSON has no infinity.
        return None if isinstance(item, float) and not math.isfinite(item) else item

    show(json.dumps(strict(value)), file)


def show_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        show(f"{name:<{width}}  {value}")


def explain(error: BaseException) -> str:
    if isinstance(error, Error | KeyboardInterrupt):
        return "; ".join([" ".join(str(error).splitlines()), *getattr(error, "__notes__", ())])
    if isinstance(error, MemoryError):
        return (
            "out of memory; each of the --threads needs several times a tile's size, and "
            "--mode direct makes one tile"
        )
    if isinstance(error, OSError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}; SZ3_SPLIT_TRACEBACK=1 shows where"


def size(nbytes: float) -> str:
    power = min(int(math.log(max(nbytes, 1), 1024)), 5)
    if not power:
        return f"{nbytes:.0f} B"
    return f"{nbytes / 1024**power:.4g} {' KMGTP'[power]}iB"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.2f} s" if seconds >= 0.095 else f"{seconds:.3f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_display(quiet: bool) -> Iterator[Callable[[str, int, int], None] | None]:
    """A bar on a terminal, and a line now and then in a log."""
    if quiet:
        yield None
    elif sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        bar = _Bar()
        try:
            yield bar.update
        finally:
            bar.close()
    else:
        yield _Log().update


class _Log:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due = self._started + _SECONDS_BETWEEN_LOG_LINES

    def update(self, activity: str, done: int, total: int) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _SECONDS_BETWEEN_LOG_LINES
            share, spent = done / max(total, 1), duration(now - self._started)
            unit = "files" if activity.endswith("files") else "tiles"
            say(f"sz3_split: {activity}: {done} of {total} {unit} ({share:.0%}) after {spent}")


class _Bar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _SECONDS_BEFORE_BAR
        self._bar: Any = None
        self._activity = ""

    def update(self, activity: str, done: int, total: int) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + _SECONDS_BETWEEN_REDRAWS
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            # Drawn from here and not by a thread, which would have to win the GIL from SZ3.
            self._bar = Progress(console=Console(stderr=True), auto_refresh=False, transient=True)
            self._task = self._bar.add_task(activity)
            self._bar.start()
        if activity != self._activity:
            self._activity = activity
            self._bar.reset(self._task, description=activity, completed=done, total=total)
        self._bar.update(self._task, completed=done, total=total, refresh=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
