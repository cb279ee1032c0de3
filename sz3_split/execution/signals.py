"""Runs the handlers of SIGINT and SIGTERM between steps, where their exceptions do no harm."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import Any

STOPPING = (signal.SIGINT, signal.SIGTERM)

_pending: list[Callable[[], object]] = []


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def deferred() -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Yields a context within which handlers run at once after all."""
    handlers: dict[int, Any] = {}
    is_prompt = False

    def postpone(number: int, frame: FrameType | None) -> None:
        _pending.append(lambda: handlers[number](number, frame))
        if is_prompt:
            deliver()

    @contextmanager
    def promptly() -> Iterator[None]:
        nonlocal is_prompt
        try:
            is_prompt = True
            deliver()
            yield
        finally:
            is_prompt = False

    for number in STOPPING if _on_main_thread() else ():
        if callable(signal.getsignal(number)):
            handlers[number] = signal.signal(number, postpone)
    try:
        yield promptly
    except BaseException:
        # The job has ended anyway, and a second exception would hide why.
        if handlers:
            _pending.clear()
        raise
    finally:
        for stopping, handler in handlers.items():
            signal.signal(stopping, handler)
    deliver()


def deliver() -> None:
    while _pending and _on_main_thread():
        _pending.pop(0)()
