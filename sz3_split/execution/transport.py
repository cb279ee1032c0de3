"""How messages reach a member."""

import queue
from abc import ABC, abstractmethod


class Transport(ABC):
    """One member's end. Only `post` may be called from other threads."""

    def __init__(self, member: int) -> None:
        self.member = member
        self._mailbox: queue.SimpleQueue[object] = queue.SimpleQueue()

    def post(self, event: object) -> None:
        """Put something in this member's own mailbox."""
        self._mailbox.put(event)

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
        try:
            return self._mailbox.get(timeout > 0, timeout)
        except queue.Empty:
            return None

    @property
    def unsent_bytes(self) -> int:
        return 0

    @property
    def needs_attention(self) -> bool:
        """Whether a transfer is under way that only moves while this member calls `receive`."""
        return False
