"""The ranks of a call: how they agree on failures, and how they exchange pieces of arrays."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
from mpi4py import MPI

from sz3_split.arrays import NO_BYTES, Array, Bytes, as_bytes, on_gpu, to_host
from sz3_split.errors import UsageError, counted
from sz3_split.execution import messages, signals
from sz3_split.execution.member import Progress
from sz3_split.execution.mpi import check_launcher
from sz3_split.execution.timeline import Recorder, Timeline, begin
from sz3_split.gpu.tiles import to_gpu

Value = TypeVar("Value")

# What a rank has under way to or from its block, since many owners may want pieces at once.
_WINDOW_BYTES = 24 << 20
_TURNS_BETWEEN_CHECKS = 16


class Offer(NamedTuple):
    """A piece for a rank. It is fetched only when there is room to send it."""

    peer: int
    nbytes: int
    fetch: Callable[[], Array]

    @classmethod
    def of(cls, peer: int, view: Array) -> "Offer":
        return cls(peer, view.nbytes, lambda: view)

    def copy_to(self, out: Array) -> None:
        out[...] = to_host(self.fetch())

    def dense(self, room: Bytes) -> Array:
        view = to_host(self.fetch())
        if (piece := _dense_place(view, room)) is not view:
            piece[...] = view
        return piece


class Ranks:
    """A rank that fails goes on exchanging, so that none waits for ever, until all `agree`."""

    wants_cores = False

    def __init__(self, comm: MPI.Intracomm, progress: Progress | None) -> None:
        self.comm, self._progress = comm, progress
        self.rank, self.size = comm.rank, comm.size
        self.description = f"{counted(self.size, 'MPI rank')}, in situ"
        self.timeline, self._recorder = Timeline(False, "rank"), Recorder(False)
        self._error: BaseException | None = None
        self.agreed_error: BaseException | None = None
        self._tile_window, self._block_window = _Window(self), _Window(self)

    def attempt(self, function: Callable[..., Value], *arguments: Any) -> Value | None:
        """Does nothing once this rank has failed."""
        try:
            signals.deliver()
            return None if self._error else function(*arguments)
        except BaseException as error:
            self._error = self._error or error
            return None

    def work(self, state: str, function: Callable[..., object], *arguments: Any) -> None:
        """An attempt whose time counts as reading, computing or writing."""
        start = begin()
        self.attempt(function, *arguments)
        self._recorder.record(state, start)

    def agree(self, value: Any = None) -> list[Any]:
        """Every rank's value. If any has failed, all raise the first one's error."""
        found = self.comm.allgather((self._error and messages.travelling(self._error), value))
        for rank, (error, _) in enumerate(found):
            if error:
                # The rank that failed raises its own, which still has its traceback.
                first: Any = self._error if rank == self.rank else error
                if rank:
                    first.add_note(f"on rank {rank}")
                self.agreed_error = first
                raise first
        return [value for _, value in found]

    def each(self, function: Callable[[], Value]) -> Value:
        """Runs it on every rank, and gives each its own result."""
        value = self.attempt(function)
        self.agree()
        return value  # type: ignore[return-value]

    def together(self, function: Callable[[], Value]) -> Value:
        """Runs one that itself exchanges. A refusal must come on all ranks at the same point."""
        try:
            return function()
        except UsageError as error:
            if error is not self.agreed_error:
                self._error = error
                self.agree()
            raise

    def first(self, function: Callable[[], Value]) -> Value:
        """Runs it on rank 0, and gives all its result."""
        value: Value = self.agree(None if self.rank else self.attempt(function))[0]
        return value

    def turns(self, activity: str, done_after: Sequence[int]) -> Iterator[int]:
        """`done_after` counts the items that all ranks have done after each turn."""
        for turn, done in enumerate(done_after):
            yield turn
            if self._progress and self.rank == 0:
                self.attempt(self._progress, activity, done, done_after[-1])
            if (turn + 1) % _TURNS_BETWEEN_CHECKS == 0:
                self.agree()
        self._tile_window.release()
        self._block_window.release()

    def local_rank(self) -> int:
        node: Any = self.comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.rank)
        rank: int = node.rank
        node.Free()
        return rank

    def add_up_times(self) -> None:
        for rank, recorder in enumerate(self.agree(self._recorder)):
            self.timeline.add(rank, "worker", "", recorder)

    def gather(self, wanted: Sequence[tuple[int, Array]], offers: Iterable[Offer]) -> None:
        """Fills the wanted views from their peers, whose offers must come in the same order."""
        own = deque(view for peer, view in wanted if peer == self.rank)
        arriving, leaving = self._windows_for(wanted)
        for peer, view in wanted:
            if peer != self.rank:
                arriving.receive(peer, view)
        for offer in offers:
            if offer.peer == self.rank:
                self.attempt(offer.copy_to, own.popleft())
            else:
                leaving.send(offer)
        arriving.drain()
        leaving.drain()

    def scatter(
        self, given: Sequence[tuple[int, Array]], wanted: Iterable[tuple[int, Any]]
    ) -> None:
        """The reverse of `gather`. The wanted views may be on a GPU."""
        own = deque(view for peer, view in given if peer == self.rank)
        leaving, arriving = self._windows_for(given)
        for peer, view in given:
            if peer != self.rank:
                leaving.send(Offer.of(peer, view))
        for peer, view in wanted:
            if peer == self.rank:
                self.attempt(assign, view, own.popleft())
            else:
                arriving.receive(peer, view)
        arriving.drain()
        leaving.drain()

    def _windows_for(self, pieces: Sequence[tuple[int, Array]]) -> tuple["_Window", "_Window"]:
        """One for these pieces of the rank's tiles, and one for the pieces of its blocks.

        The first has room for all, since a turn bounds them. So it never waits before all its
        transfers have started, and no two ranks can wait for each other.
        """
        travelling = (view.nbytes for peer, view in pieces if peer != self.rank)
        self._tile_window.reserve(sum(map(aligned, travelling)))
        self._block_window.reserve(_WINDOW_BYTES)
        return self._tile_window, self._block_window


class _Window:
    """Transfers under way, and the buffer in which their pieces travel dense.

    The buffer serves turn after turn, because a fresh page costs a fault. NumPy packs a view
    faster than MPI's derived types do.
    """

    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self._buffer, self._used = ranks, NO_BYTES, 0
        self._open: deque[tuple[MPI.Request, Array, Any]] = deque()

    def reserve(self, nbytes: int) -> None:
        if nbytes > self._buffer.size:
            self._buffer = np.empty(nbytes, np.uint8)

    def release(self) -> None:
        self._buffer = NO_BYTES

    def send(self, offer: Offer) -> None:
        room = self._take(offer.nbytes)
        if (piece := self._ranks.attempt(offer.dense, room)) is None:
            piece = room
            piece[...] = 0
        self._open.append((self._ranks.comm.Isend(as_bytes(piece).data, offer.peer), piece, piece))

    def receive(self, peer: int, view: Any) -> None:
        piece = _dense_place(view, self._take(view.nbytes))
        self._open.append((self._ranks.comm.Irecv(as_bytes(piece).data, peer), piece, view))

    def drain(self) -> None:
        while self._open:
            request, piece, destination = self._open.popleft()
            request.Wait()
            if destination is not piece:
                self._ranks.attempt(assign, destination, piece)
        self._used = 0

    def _take(self, nbytes: int) -> Bytes:
        """If the buffer is full, this waits for the transfers that are under way."""
        if self._used + nbytes > self._buffer.size:
            self.drain()
            self.reserve(nbytes)
        start, self._used = self._used, self._used + aligned(nbytes)
        return self._buffer[start : start + nbytes]


def aligned(nbytes: Any) -> Any:
    """Rounded up to whole cache lines, which suits values of every type."""
    return nbytes + -nbytes % 64


def _dense_place(view: Any, room: Bytes) -> Array:
    """The view itself if MPI can use its bytes, and otherwise the room in its shape and type."""
    dtype = view.dtype if view.dtype.isnative else view.dtype.newbyteorder("=")
    is_dense = not on_gpu(view) and view.dtype.isnative and view.flags.c_contiguous
    place: Array = view if is_dense else room.view(dtype).reshape(view.shape)
    return place


def assign(view: Any, values: Any) -> None:
    view[...] = to_gpu(values) if on_gpu(view) else to_host(values)


@contextmanager
def joined(callers_comm: Any, progress: Progress | None) -> Iterator[Ranks]:
    check_launcher()
    with signals.deferred():
        ranks = Ranks(callers_comm.Dup(), progress)
        try:
            yield ranks
        except BaseException as error:
            if error is not ranks.agreed_error:
                # The others know nothing of it, and would wait for ever.
                print(f"sz3_split: error: rank {ranks.rank}: {error!r}", file=sys.stderr)
                callers_comm.Abort(1)
            raise
        finally:
            ranks.comm.Free()
