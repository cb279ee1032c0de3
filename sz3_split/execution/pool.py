"""Worker processes, for a codec that holds the GIL. Each is joined to the parent by a socket.

They never import the user's main module, so they work from a notebook or an unguarded script.
"""

import contextlib
import functools
import os
import queue
import signal
import socket
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from sz3_split import options
from sz3_split.arrays import Bytes
from sz3_split.core.binding.library import keep_freed_memory
from sz3_split.errors import InterruptedJobError
from sz3_split.execution import messages
from sz3_split.execution.actors import Context
from sz3_split.execution.job import Job
from sz3_split.execution.member import Member
from sz3_split.execution.team import Team
from sz3_split.execution.threads import start_thread, starting
from sz3_split.execution.timeline import Recorder
from sz3_split.execution.transport import Transport

_COUNT = struct.Struct("<Q")


def _send_message(connection: socket.socket, message: object) -> None:
    pickled, buffers = messages.pack(message)
    sizes = [len(pickled), *(buffer.nbytes for buffer in buffers)]
    connection.sendall(struct.pack(f"<{len(sizes) + 1}Q", len(sizes), *sizes) + pickled)
    for buffer in buffers:
        connection.sendall(buffer)


def _receive_message(connection: socket.socket) -> Any:
    def take(size: int) -> Bytes:
        data = np.empty(size, np.uint8)
        view = data.data
        while view.nbytes:
            received = connection.recv_into(view, 0, socket.MSG_WAITALL)
            if not received:
                raise EOFError
            view = view[received:]
        return data

    (count,) = _COUNT.unpack(take(_COUNT.size).data)
    pickled, *buffers = map(take, take(count * _COUNT.size).view("<u8").tolist())
    return messages.unpack(pickled.data, buffers)


class _Link:
    """One end of a socket, with a thread each way, so that neither end ever waits for the other."""

    def __init__(
        self, connection: socket.socket, post: Callable[[object], None], lost: Callable[[], object]
    ) -> None:
        self._connection, self._post, self._lost = connection, post, lost
        self.outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._threads = [start_thread(self._write)]
        try:
            self._threads.append(start_thread(self._read))
        except BaseException:
            self.join()
            raise

    def join(self) -> None:
        self.outbox.put(None)
        for thread in self._threads:
            thread.join()

    def _write(self) -> None:
        try:
            while (message := self.outbox.get()) is not None:
                _send_message(self._connection, message)
                del message
        except OSError:
            pass  # The reading thread reports it.
        except BaseException as error:
            self._post(messages.Failed(error))

    def _read(self) -> None:
        try:
            while True:
                self._post(_receive_message(self._connection))
        except (EOFError, OSError):
            self._lost()
        except BaseException as error:
            self._post(messages.Failed(error))


class _ChildTransport(Transport):
    def __init__(self, member: int, connection: socket.socket) -> None:
        super().__init__(member)
        # A worker must not outlive its parent.
        self.link = _Link(connection, self.post, lambda: os._exit(1))

    def _send(self, to: int, message: object) -> None:
        self.link.outbox.put(message)


def serve(descriptor: int) -> NoReturn:
    """The life of a worker process, which the parent ends."""
    try:
        # Ctrl-C reaches the whole process group, and is the parent's to handle.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        keep_freed_memory()
        connection = socket.socket(fileno=descriptor)
        member, job, team, tracing, options.spells_flags = _receive_message(connection)
        transport = _ChildTransport(member, connection)
        Member(Context(job, team, transport, Recorder(tracing))).run()
        threading.Event().wait()
    finally:
        os._exit(1)


def _can_fork() -> bool:
    """A fork starts a worker much sooner, but threads, MPI and CUDA do not survive it."""
    if not os.path.isdir("/proc/self/task") or len(os.listdir("/proc/self/task")) > 1:
        return False
    return not any(name in sys.modules for name in ("mpi4py.MPI", "cupy", "torch"))


def _start_worker(theirs: socket.socket, ours: list[socket.socket], fork: bool) -> int:
    if fork:
        if process := os.fork():
            return process
        for connection in ours:
            connection.close()
        serve(theirs.fileno())
    # The copy in the child must differ from the original, or it would be closed at the exec.
    descriptor = 3 if theirs.fileno() != 3 else 4
    # Imports pass over any entry that is not text, such as a Path.
    folders = [str(entry) for entry in sys.path if isinstance(entry, str)]
    program = f"import sys; sys.path = {folders!a}; import {__name__} as p; p.serve({descriptor})"
    return os.posix_spawn(
        sys.executable,
        [sys.executable, "-c", program],
        os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), descriptor)],
        setsigdef=[signal.SIGTERM],
        setsigmask=[signal.SIGINT],
    )


class Pool(Transport):
    """The parent's end. As a context manager, it starts the workers and leaves none behind."""

    def __init__(self, job: Job[Any], team: Team, tracing: bool) -> None:
        super().__init__(messages.COORDINATOR)
        self._job, self._team, self._tracing = job, team, tracing
        self._processes: list[int] = []
        self._connections: list[socket.socket] = []
        self._links: list[_Link] = []

    def __enter__(self) -> "Pool":
        fork = _can_fork()
        try:
            for _ in self._team.workers:
                with starting("process"):
                    ours, theirs = socket.socketpair()
                    self._connections.append(ours)
                    with theirs:
                        self._processes.append(_start_worker(theirs, self._connections, fork))
            # Threads come only now, after the last fork.
            for member, connection in zip(self._team.workers, self._connections, strict=True):
                lost = functools.partial(self._lose, self._processes[member - 1])
                self._links.append(_Link(connection, self.post, lost))
                self.send(
                    member, (member, self._job, self._team, self._tracing, options.spells_flags)
                )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        for link in self._links:
            link.join()
        for connection in self._connections:
            connection.close()
        for process in self._processes:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(process, 0)

    def _send(self, to: int, message: object) -> None:
        self._links[to - 1].outbox.put(message)

    def _lose(self, process: int) -> None:
        how = "ended"
        with contextlib.suppress(ChildProcessError):
            # Not reaped yet, so that its number cannot pass to another process before the kill.
            status = os.waitid(os.P_PID, process, os.WEXITED | os.WNOWAIT)
            if status and status.si_code != os.CLD_EXITED:
                names = {each.value: each.name for each in signal.Signals}
                how = f"was killed by {names.get(status.si_status, 'a signal')}"
        self.post(messages.Failed(InterruptedJobError(f"worker process {process} {how}")))
