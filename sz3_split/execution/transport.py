"""How messages reach a member."""

import contextlib
import threading
from abc import ABC, abstractmethod
from collections import deque


class Transport(ABC):
    """One member's end. Only `post` may be called from other threads."""

    def __init__(self, member: int) -> None:
        self.member = member
        # Not a SimpleQueue: before Python 3.13, its timed wait can miss its deadline and never end.
        self._mailbox: deque[object] = deque()
        # `receive` sleeps on this lock, and `post` releases it.
        self._bell = threading.Lock()

    def post(self, event: object) -> None:
        """Put something in this member's own mailbox."""
        self._mailbox.append(event)
        with contextlib.suppress(RuntimeError):
            self._bell.release()

    def send(self, to: int, message: object) -> None:
        """Never blocks."""
        if to == self.member:
            self.post(message)
        else:
            self._send(to, message)

    @abstractmethod
    def _send(self, to: int, message: object) -> None: ...

    def receive(self, timeout: float, *, has_room: bool = True) -> object | None:
        """Sleeps for at most `timeout`. Without room, large messages may be left at the sender."""
        if timeout and not self._mailbox:
            self._bell.acquire(timeout=timeout)
        return self._mailbox.popleft() if self._mailbox else None

    @property
    def unsent_bytes(self) -> int:
        return 0

    @property
    def needs_attention(self) -> bool:
        """Whether a transfer is under way that only moves while this member calls `receive`."""
        return False
