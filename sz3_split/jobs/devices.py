"""Puts a worker on a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from sz3_split.settings import Settings

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


def choose_device(asked: str | None, settings: Settings, array_card: int | None) -> str:
    """Unless asked otherwise, an array on a GPU is coded there if it can be."""
    is_wanted = asked == "gpu" or (asked is None and array_card is not None)
    return "gpu" if is_wanted and settings.runs_on_gpu else "cpu"


@contextmanager
def working_on(device: str, card: int) -> Iterator[FileTransfer | None]:
    """Numbers past the last card start again at the first. Yields None for the CPU."""
    if device == "cpu":
        yield None
        return
    from sz3_split.gpu.card import Card
    from sz3_split.gpu.streaming import make_transfer

    chosen = Card(card)
    with chosen.on_own_stream(), closing(make_transfer(chosen)) as transfer:
        yield transfer


def describe(transfer: FileTransfer | None) -> set[str]:
    if transfer is None:
        return set()
    return {f"GPU, by {path}" for path in transfer.paths or ["copies of pageable memory"]}
