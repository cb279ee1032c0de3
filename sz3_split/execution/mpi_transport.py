"""Messages between ranks. A rank that waits sleeps, because MPI's own waits spin."""

import struct
import time
from collections import deque
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from sz3_split.arrays import Bytes
from sz3_split.buffers import empty
from sz3_split.execution import messages
from sz3_split.execution.transport import Transport

# The tags. A control message holds the number of its large arrays, their sizes, and the pickle. The
# arrays follow as bulk messages.
_CONTROL, _BULK = 1, 2
_NO_BUFFERS = bytes(8)
# Some MPIs fail on a message of 2 GiB.
LARGEST_MESSAGE = 1 << 30
_RECEIVING_BYTES = 32 << 20
_SHORTEST_SLEEP, _SLEEP_IN_TRANSFER, _LONGEST_SLEEP = 2e-5, 2e-4, 2e-3


def sleep_until(request: MPI.Request) -> None:
    pause = _SHORTEST_SLEEP
    while not request.Test():
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_SLEEP)


def _pieces(buffer: memoryview) -> list[memoryview]:
    return [buffer[at : at + LARGEST_MESSAGE] for at in range(0, buffer.nbytes, LARGEST_MESSAGE)]


class _Announced(NamedTuple):
    """A message whose large arrays are still with the sender."""

    source: int
    pickled: memoryview
    sizes: tuple[int, ...]


class _Arriving(NamedTuple):
    pickled: memoryview
    buffers: list[Bytes]
    requests: list[MPI.Request]


class _Leaving(NamedTuple):
    nbytes: int
    requests: list[MPI.Request]


class MpiTransport(Transport):
    """For one job. `close` is collective, and leaves no message behind for the next."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        super().__init__(comm.rank)
        self._comm = comm
        self._status = MPI.Status()
        self._sent_to = [0] * comm.size
        self._received = 0
        self._announced: deque[_Announced] = deque()
        self._arriving: list[_Arriving] = []
        self._leaving: list[_Leaving] = []
        self._pause = _SHORTEST_SLEEP

    @property
    def unsent_bytes(self) -> int:
        return sum(leaving.nbytes for leaving in self._leaving)

    @property
    def needs_attention(self) -> bool:
        return bool(self._arriving or self._leaving)

    def _send(self, to: int, message: object) -> None:
        pickled, buffers = messages.pack(message)
        self._sent_to[to] += 1
        self._pause = _SHORTEST_SLEEP
        if buffers:
            self._send_large(to, pickled, buffers)
        elif not (request := self._comm.Isend(_NO_BUFFERS + pickled, to, _CONTROL)).Test():
            self._leaving.append(_Leaving(0, [request]))

    def _send_large(self, to: int, pickled: bytes, buffers: list[memoryview]) -> None:
        sizes = [buffer.nbytes for buffer in buffers]
        control = struct.pack(f"<{len(sizes) + 1}Q", len(sizes), *sizes) + pickled
        requests = [self._comm.Isend(control, to, _CONTROL)]
        for buffer in buffers:
            requests += [self._comm.Isend(piece, to, _BULK) for piece in _pieces(buffer)]
        self._leaving.append(_Leaving(sum(sizes), requests))

    def receive(self, timeout: float, *, has_room: bool = True) -> object | None:
        """May also return None early, when a transfer has ended."""
        if self._mailbox:
            return self._mailbox.popleft()
        deadline = time.monotonic() + timeout
        while True:
            moved = not self._mailbox and self._poll(has_room)
            if moved:
                self._pause = _SHORTEST_SLEEP
            idle = not moved and time.monotonic() < deadline
            event = super().receive(self._pause if idle else 0)
            if event is not None or not idle:
                return event
            longest = _SLEEP_IN_TRANSFER if self.needs_attention else _LONGEST_SLEEP
            self._pause = min(2 * self._pause, longest)

    def close(self) -> None:
        """Take and drop whatever is on its way, which after a failure can be anything."""
        sent = np.array(self._sent_to, np.int64)
        totals = np.empty_like(sent)
        counting = self._comm.Iallreduce(sent, totals)
        while not counting.Test():
            self.receive(_SLEEP_IN_TRANSFER)
        while self._received < totals[self.member] or self._announced or self.needs_attention:
            self.receive(_SLEEP_IN_TRANSFER)

    def _poll(self, has_room: bool) -> bool:
        """Move every transfer on. True if one began or ended."""
        moved = self._take_control_messages()
        while (
            self._announced
            and has_room
            and sum(b.size for a in self._arriving for b in a.buffers) < _RECEIVING_BYTES
        ):
            self._accept(self._announced.popleft())
        under_way = len(self._arriving) + len(self._leaving)
        self._arriving = [arriving for arriving in self._arriving if not self._arrived(arriving)]
        self._leaving = [each for each in self._leaving if not MPI.Request.Testall(each.requests)]
        return moved or under_way > len(self._arriving) + len(self._leaving)

    def _take_control_messages(self) -> bool:
        before = self._received
        # A probe may miss what its own call has just brought in.
        while (message := self._probe() or self._probe()) is not None:
            control = bytearray(self._status.Get_count(MPI.BYTE))
            message.Recv(control)
            self._received += 1
            (count,) = struct.unpack_from("<Q", control)
            pickled = memoryview(control)[8 * (count + 1) :]
            if count:
                sizes = struct.unpack_from(f"<{count}Q", control, 8)
                self._announced.append(_Announced(self._status.Get_source(), pickled, sizes))
            else:
                self._mailbox.append(messages.unpack(pickled))
        return self._received > before

    def _probe(self) -> MPI.Message | None:
        return self._comm.Improbe(MPI.ANY_SOURCE, _CONTROL, self._status)

    def _accept(self, announced: _Announced) -> None:
        buffers = [empty((size,), np.dtype(np.uint8)) for size in announced.sizes]
        pieces = [piece for buffer in buffers for piece in _pieces(buffer.data)]
        requests = [self._comm.Irecv(piece, announced.source, _BULK) for piece in pieces]
        self._arriving.append(_Arriving(announced.pickled, buffers, requests))

    def _arrived(self, arriving: _Arriving) -> bool:
        if not MPI.Request.Testall(arriving.requests):
            return False
        self.post(messages.unpack(arriving.pickled, arriving.buffers))
        return True
