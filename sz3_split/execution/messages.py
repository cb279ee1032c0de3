"""What the members of a team tell each other, in the order in which it happens to a batch."""

import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

from sz3_split.arrays import Bytes
from sz3_split.execution.timeline import Recorder
from sz3_split.storage.runs import Extent

COORDINATOR = 0
# A larger array travels apart from its message, and is not copied into it.
_INLINE_BYTES = 16 << 10


class Assign(NamedTuple):
    """Coordinator to worker: a lot, which is one batch of items or several."""

    items: Sequence[Any]


class Fetch(NamedTuple):
    """Worker to reader."""

    worker: int
    ticket: int
    items: Sequence[Any]


class Loaded(NamedTuple):
    """Reader to worker."""

    ticket: int
    data: Any


class Done(NamedTuple):
    """Worker to coordinator: the notes of its oldest lot."""

    worker: int
    notes: list[Any] | bytes
    seconds: float
    """Spent on computing it."""
    nbytes: int
    """Of its extents."""


class Offsets(NamedTuple):
    """Coordinator to worker: where its oldest lots are to be appended."""

    offsets: list[int]


class Store(NamedTuple):
    """Worker or coordinator to writer."""

    sender: int
    tile: int | None
    extent: Extent


class Stored(NamedTuple):
    """The writer's answer."""

    nbytes: int


class Drain(NamedTuple):
    """Coordinator to all: there is no more work."""


class Drained(NamedTuple):
    """The answer, once all of the member's results are stored."""


class Finish(NamedTuple):
    """Coordinator to all: sync what you wrote."""


class Finished(NamedTuple):
    member: int
    recorder: Recorder
    remarks: set[str]
    conclusion: Any


class Failed(NamedTuple):
    """Any member to the coordinator, at any time."""

    error: BaseException


class Stop(NamedTuple):
    """Coordinator to all, after success and failure alike."""


# A coordinator's time goes into these. A number is pickled much sooner than a class.
_FREQUENT: tuple[Any, ...] = (Assign, Done, Offsets)
_NUMBERS = {kind: number for number, kind in enumerate(_FREQUENT)}


def pack(message: object) -> tuple[bytes, list[memoryview]]:
    """For a transport between processes: the pickle, and the large arrays that it refers to."""
    if (number := _NUMBERS.get(type(message))) is not None:
        return pickle.dumps([number, *message], protocol=5), []  # type: ignore[misc]
    buffers: list[memoryview] = []

    def keep_inline(buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if view.nbytes > _INLINE_BYTES:
            buffers.append(view)
        return view.nbytes <= _INLINE_BYTES

    return pickle.dumps(message, protocol=5, buffer_callback=keep_inline), buffers


def unpack(pickled: memoryview, buffers: Sequence[Bytes] = ()) -> Any:
    message = pickle.loads(pickled, buffers=buffers)
    return _FREQUENT[message[0]]._make(message[1:]) if type(message) is list else message


def travelling(error: BaseException) -> BaseException:
    """The error, or a stand-in if it would not survive pickling."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error
