"""The exceptions that sz3_split raises. Each message is complete enough to show to a user."""

from collections.abc import Sequence
from typing import Any

_MOST_NAMES_SHOWN = 8


def some_of(names: Sequence[str]) -> str:
    """For a message, which must stay short."""
    more = len(names) - _MOST_NAMES_SHOWN
    listed = ", ".join(names[:_MOST_NAMES_SHOWN])
    return f"{listed} and {more} more" if more > 0 else listed


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


class Error(Exception):
    """A job could not be done. The base of every exception raised here."""


class UsageError(Error, ValueError):
    """The arguments contradict each other or the input."""


class DamageError(Error):
    """A container or stream is damaged, cut short or not one of ours."""


class StorageError(Error, OSError):
    """A file could not be read or written, or changed while in use."""


class DeviceError(Error):
    """The GPU, or software that it needs, is missing or failed."""


class InterruptedJobError(Error):
    """A lost process or a doubt about the input ended the job. It can be resumed."""


class FolderError(Error):
    """Some files of a folder failed. The others are done, and `outcome` is theirs."""

    def __init__(self, failures: list[str], outcome: Any) -> None:
        super().__init__(failures, outcome)
        self.failures, self.outcome = failures, outcome

    def __str__(self) -> str:
        return f"{len(self.failures)} of the folder's files failed: {some_of(self.failures)}"
