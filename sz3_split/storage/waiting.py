"""Waits that end when their job stops, so that a stalled server cannot hold up a signal."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from sz3_split.errors import InterruptedJobError

Result = TypeVar("Result")

_SECONDS_BETWEEN_LOOKS = 0.05
_this_thread = threading.local()


def end_waits_on(stopped: threading.Event) -> None:
    """Make this thread's waits raise once `stopped` is set."""
    _this_thread.stopped = stopped


def pause(seconds: float) -> None:
    if getattr(_this_thread, "stopped", threading.Event()).wait(seconds):
        raise InterruptedJobError("the job has stopped")


def wait_for(request: Callable[[], Result]) -> Result:
    """Run `request` on a thread of its own, which is left to end by itself if the job stops."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(request())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(_SECONDS_BETWEEN_LOOKS)
        pause(0)
    return outcome.result()
