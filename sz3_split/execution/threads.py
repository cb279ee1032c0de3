"""Starts threads and processes, of which the system may allow fewer than the user asks for."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sz3_split.errors import Error
from sz3_split.options import THREADS


@contextmanager
def starting(what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, OSError) as error:
        raise Error(
            f"the system refused another {what} ({error}); give fewer {THREADS}, or raise the "
            "limits on memory, processes and open files"
        ) from error


def start_thread(target: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    with starting("thread"):
        thread.start()
    return thread
