"""Hands out items on demand and learns their results. It has no clock and no thread of its own.

A worker reads and computes a *batch* of items at once. A *lot* is the batches that one message
assigns, and one answers. The coordinator's time goes by lots, however many items each has.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sz3_split.execution.job import Job, Ledger
from sz3_split.execution.messages import Assign, Done, Offsets

# How far, in lots per worker, the team may run ahead of the oldest lot not yet recorded.
_WINDOW = 8
# A lot should last long enough for the coordinator to spend this on one of every worker.
_SECONDS_FOR_A_LOT = 40e-6
# A worker holds a lot's records until all are done. This limits what they are expected to take.
_RECORD_BYTES_IN_A_LOT = 32 << 20
# This limits them where noise follows a long stretch of quick, empty tiles.
_BATCHES_IN_A_LOT = 32
# After so many lots, a dispatch lets the coordinator hear how the first ones went.
_LOTS_AT_ONCE = 256


@dataclass(slots=True)
class _Lot:
    worker: int
    items: Sequence[Any]
    done: Done | None = None


class Scheduler:
    """A worker computes its lots in the order given, so messages need not name them."""

    def __init__(
        self,
        ledger: Ledger[Any],
        workers: Sequence[int],
        send: Callable[[int, object], None],
        job: Job[Any],
    ) -> None:
        self._ledger, self._send, self._job = ledger, send, job
        self._assigned = self._finished = self.recorded = 0
        self._seconds, self._largest_record = 0.0, 1
        self._end = ledger.append_at
        # The workers that may want another lot, and the lots that each has yet to finish.
        self._hungry = OrderedDict.fromkeys(workers)
        self._owed: dict[int, deque[_Lot]] = {worker: deque() for worker in workers}
        # What each has yet to get of an equal part of the items.
        self._due = dict.fromkeys(workers, -(-len(ledger.items) // len(workers)))
        # Only if the job appends: all lots that are not yet recorded, in order.
        self._unrecorded: deque[_Lot] = deque()

    @property
    def done(self) -> bool:
        return self.recorded == len(self._ledger.items)

    def receive(self, done: Done) -> None:
        """Call `dispatch` after one message or many."""
        lot = self._owed[done.worker].popleft()
        lot.done, count = done, len(lot.items)
        self._finished += count
        self._seconds += done.seconds
        if self._job.appends:
            self._largest_record = max(self._largest_record, done.nbytes // count)
        else:
            self._record(lot, done)
        self._hungry[done.worker] = None

    def dispatch(self) -> bool:
        """True if it should be called again, though no message may come."""
        offsets: dict[int, list[int]] = {}
        while self._unrecorded and (done := self._unrecorded[0].done):
            self._record(self._unrecorded.popleft(), done)
            offsets.setdefault(done.worker, []).append(self._end)
            self._end += done.nbytes
        self._ledger.flush()
        has_more = self._assign()
        for worker, its_offsets in offsets.items():
            self._send(worker, Offsets(its_offsets))
        return has_more

    def _record(self, lot: _Lot, done: Done) -> None:
        self._ledger.record(lot.items, done.notes)
        self.recorded += len(lot.items)

    def _full_lot(self) -> int:
        """In items. It is one batch until some have been timed, and in all but large teams."""
        if not self._seconds:
            return self._job.batch
        wanted = len(self._owed) * _SECONDS_FOR_A_LOT * self._finished / self._seconds
        fitting = min(wanted, _RECORD_BYTES_IN_A_LOT / self._largest_record)
        return self._job.batch * min(max(round(fitting / self._job.batch), 1), _BATCHES_IN_A_LOT)

    def _assign(self) -> bool:
        items, workers, full = self._ledger.items, len(self._owed), self._full_lot()
        total = len(items)
        for _ in range(_LOTS_AT_ONCE):
            left = total - self._assigned
            if not (self._hungry and left) or len(self._unrecorded) >= _WINDOW * workers:
                return False
            worker, _ = self._hungry.popitem(last=False)
            if count := min(self._share(worker, left, full), left):
                lot = _Lot(worker, items[self._assigned : self._assigned + count])
                self._assigned += count
                self._due[worker] -= count
                self._owed[worker].append(lot)
                if self._job.appends:
                    self._unrecorded.append(lot)
                self._send(worker, Assign(lot.items))
                self._hungry[worker] = None
        return True

    def _share(self, worker: int, left: int, full: int) -> int:
        """How many more items a worker should get now. All should finish together."""
        owed, workers, ahead = self._owed[worker], len(self._owed), self._job.batches_loaded
        queued = sum([len(lot.items) for lot in owed])
        if full > self._job.batch:
            if len(owed) >= ahead and queued >= full:
                return 0
            # Large lots cannot shrink towards the end without swamping the coordinator. So each
            # worker stops at its equal part, and takes more only while others lag far behind.
            return min(full, max(self._due[worker], left // (2 * workers)))
        # Single items go so quickly that one more must cover a message's trip.
        has_plenty = left >= 3 * workers * full
        if len(owed) >= ahead + (has_plenty and queued == ahead):
            return 0
        return min(full, -(-left // (3 * workers)) if workers > 1 else left)
