"""The roles that a member can have. None of their methods blocks, except `Worker.compute`."""

import functools
import queue
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sz3_split.arrays import to_host
from sz3_split.execution import messages
from sz3_split.execution.job import Job
from sz3_split.execution.messages import COORDINATOR
from sz3_split.execution.team import Team
from sz3_split.execution.threads import start_thread
from sz3_split.execution.timeline import Recorder, begin
from sz3_split.execution.transport import Transport
from sz3_split.storage.runs import Extent
from sz3_split.storage.waiting import end_waits_on

# What a member keeps of results that are not yet stored, before it pauses.
# Records get less room, since compressing needs most of the memory itself.
_HELD_BYTES, _HELD_RECORD_BYTES = 24 << 20, 14 << 20
_READER_BYTES = 80 << 20
_WRITER_BYTES = 64 << 20


def _bytes_in(data: Any) -> int:
    """Of what `Job.read` gave."""
    return sum(map(_bytes_in, data)) if isinstance(data, list) else int(data.nbytes)


class Call(NamedTuple):
    """Posted by a helper thread, for the member's own thread to run."""

    function: Callable[[], object]


@dataclass
class Context:
    """What the actors of one member share."""

    job: Job[Any]
    team: Team
    transport: Transport
    recorder: Recorder

    def __post_init__(self) -> None:
        self.own_job = self.job
        """For this member's own items: what `Job.working` gave."""

    def job_for(self, member: int) -> Job[Any]:
        return self.own_job if member == self.transport.member else self.job


class Helper:
    """A thread that does one slow thing after another, so that they overlap the computing."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._chores: queue.SimpleQueue[Callable[[], Callable[[], object]] | None]
        self._chores = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._cancelled = threading.Event()

    def submit(self, chore: Callable[[], Callable[[], object]]) -> None:
        """What `chore` returns is then called on the member's thread."""
        if self._thread is None:
            self._thread = start_thread(self._work)
        self._chores.put(chore)

    def close(self) -> None:
        self._cancelled.set()
        self._chores.put(None)
        if self._thread:
            self._thread.join()

    def _work(self) -> None:
        end_waits_on(self._cancelled)
        while (chore := self._chores.get()) and not self._cancelled.is_set():
            try:
                self._transport.post(Call(chore()))
            except BaseException as error:
                self._transport.post(messages.Failed(error))
                return
            del chore


class Reader:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.helper = Helper(context.transport)
        self._wanted: deque[messages.Fetch] = deque()
        self._reading = 0

    def fetch(self, request: messages.Fetch) -> None:
        self._wanted.append(request)

    def advance(self) -> None:
        transport = self._context.transport
        while self._wanted and self._reading < 2 and transport.unsent_bytes < _READER_BYTES:
            self._reading += 1
            self.helper.submit(functools.partial(self._read, self._wanted.popleft()))

    def _read(self, request: messages.Fetch) -> Callable[[], None]:
        job, start = self._context.job_for(request.worker), begin()
        data = job.read(request.items)
        self._context.recorder.record("read", start, job.tile_of(request.items[0]), _bytes_in(data))

        def deliver() -> None:
            self._reading -= 1
            self._context.transport.send(request.worker, messages.Loaded(request.ticket, data))

        return deliver


class Writer:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.helper = Helper(context.transport)
        self._backlog = 0
        self._has_written = False

    @property
    def has_room(self) -> bool:
        return self._backlog < _WRITER_BYTES

    def store(self, request: messages.Store) -> None:
        self._backlog += request.extent.data.size
        self._has_written = True
        self.helper.submit(functools.partial(self._write, request))

    def finish(self, then: Callable[[], None]) -> None:
        def sync() -> Callable[[], None]:
            start = begin()
            assert self._context.job.sink
            self._context.job.sink.finish()
            self._context.recorder.record("write", start)
            return then

        if self._has_written:
            self.helper.submit(sync)
        else:
            then()

    def _write(self, request: messages.Store) -> Callable[[], None]:
        sink, start = self._context.job_for(request.sender).sink, begin()
        sender, nbytes = request.sender, request.extent.data.size
        assert sink
        sink.write(request.extent)
        self._context.recorder.record("write", start, request.tile, nbytes)

        def acknowledge() -> None:
            self._backlog -= nbytes
            self._context.transport.send(sender, messages.Stored(nbytes))

        return acknowledge


class Outlet:
    """Sends extents to the writers that own their stripes."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._writers = context.team.writers or [context.transport.member]
        self.unstored_bytes = 0

    def store(self, extent: Extent, tile: int | None = None) -> None:
        transport, sink = self._context.transport, self._context.job.sink
        if sink is None or not extent.data.size:
            return
        if list(self._writers) != [transport.member]:
            extent = Extent(extent.runs, to_host(extent.data))
        self.unstored_bytes += extent.data.size
        for owner, share in extent.deal(sink.stripe, len(self._writers)).items():
            transport.send(self._writers[owner], messages.Store(transport.member, tile, share))

    def stored(self, answer: messages.Stored) -> None:
        self.unstored_bytes -= answer.nbytes


class _Batch(NamedTuple):
    ticket: int
    items: Sequence[Any]
    ends_lot: bool


@dataclass
class _Lot:
    """What a worker has made of the lot that it is at."""

    notes: Any = None
    seconds: float = 0.0
    nbytes: int = 0
    to_append: list[tuple[Extent, int]] = field(default_factory=list)
    """Each extent with its first tile."""


class Worker:
    def __init__(self, context: Context, outlet: Outlet) -> None:
        self._context = context
        self._outlet = outlet
        self._member = context.transport.member
        self._readers = context.team.readers or [self._member]
        self._tickets = 0
        self._unread: deque[_Batch] = deque()
        self._fetched: deque[_Batch] = deque()
        self._loaded: dict[int, Any] = {}
        self._lot = _Lot()
        self._unplaced: deque[list[tuple[Extent, int]]] = deque()
        self._unplaced_bytes = 0
        self._room = _HELD_RECORD_BYTES if context.job.appends else _HELD_BYTES

    @property
    def ready(self) -> bool:
        if not (self._fetched and self._fetched[0].ticket in self._loaded):
            return False
        # To pause within a lot for offsets would make the whole team go one after another.
        within_lot = self._lot.notes is not None and self._context.job.appends
        unplaced = 0 if within_lot else self._unplaced_bytes
        return unplaced + self._outlet.unstored_bytes < self._room

    def assign(self, lot: messages.Assign) -> None:
        size, items = self._context.job.batch, list(lot.items)
        for first in range(0, len(items), size):
            ends_lot = first + size >= len(items)
            self._unread.append(_Batch(self._tickets, items[first : first + size], ends_lot))
            self._tickets += 1
        self._fetch()

    def loaded(self, answer: messages.Loaded) -> None:
        self._loaded[answer.ticket] = answer.data

    def compute(self) -> None:
        job, batch, start = self._context.own_job, self._fetched.popleft(), begin()
        data, lot = self._loaded.pop(batch.ticket), self._lot
        notes, extent = job.compute(batch.items, data)
        tile, batch_bytes = job.tile_of(batch.items[0]), _bytes_in(data)
        lot.seconds += self._context.recorder.record("compute", start, tile, batch_bytes)
        del data
        self._fetch()
        lot.notes = notes if lot.notes is None else lot.notes + notes
        if extent:
            lot.nbytes += extent.data.size
            if job.batch > 1:
                # A GPU's batch is larger than the room, and must still overlap the next. Room for
                # several small results carries it over the stalls of a busy disk.
                self._room = max(self._room, 1 + extent.data.size, batch_bytes // 2)
            if job.appends:
                lot.to_append.append((extent, tile))
                self._unplaced_bytes += extent.data.size
            else:
                self._outlet.store(extent, tile)
        if batch.ends_lot:
            self._end_lot()

    def _end_lot(self) -> None:
        lot, self._lot = self._lot, _Lot()
        if lot.to_append:
            self._unplaced.append(lot.to_append)
            if len(lot.to_append) > 1:
                # The next lot must begin while this one waits for its offset.
                self._room = max(self._room, 2 * lot.nbytes)
        done = messages.Done(self._member, lot.notes, lot.seconds, lot.nbytes)
        self._context.transport.send(COORDINATOR, done)

    def place(self, answer: messages.Offsets) -> None:
        for offset in answer.offsets:
            for (_, data), tile in self._unplaced.popleft():
                self._unplaced_bytes -= data.size
                self._outlet.store(Extent.at(offset, data), tile)
                offset += data.size

    def _fetch(self) -> None:
        job = self._context.own_job
        while self._unread and len(self._fetched) < job.batches_loaded:
            batch = self._unread.popleft()
            self._fetched.append(batch)
            reader = self._readers[(self._member + batch.ticket) % len(self._readers)]
            if reader == self._member and job.reads_at_once:
                self._loaded[batch.ticket] = job.read(batch.items)
            else:
                request = messages.Fetch(self._member, batch.ticket, batch.items)
                self._context.transport.send(reader, request)
