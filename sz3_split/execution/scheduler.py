"""Hands out items on demand and learns their results. It has no clock and no thread of its own.

A worker reads and computes a *batch* of items at once. A *lot* is the batches that one message
assigns, and one report answers.
"""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from sz3_split.execution.job import Job, Ledger
from sz3_split.execution.messages import Assign, Place, Report

# How far, in lots per worker, the team may run ahead of the oldest item not yet recorded.
_WINDOW = 8
# A lot grows by a batch for every so many workers, so that messages do not swamp the coordinator.
_WORKERS_PER_BATCH = 1536


class Scheduler:
    """A worker computes its items in the order given, so messages need not name them."""

    def __init__(
        self,
        ledger: Ledger[Any, Any],
        workers: Sequence[int],
        send: Callable[[int, object], None],
        job: Job[Any, Any],
    ) -> None:
        self._ledger = ledger
        self._send = send
        self._in_order = job.appends
        self._lots_ahead = job.batches_loaded
        self._items = iter(ledger.items)
        self._full_lot = job.batch * (1 + len(workers) // _WORKERS_PER_BATCH)
        self._window = _WINDOW * len(workers) * self._full_lot
        self._unassigned = ledger.count
        # The workers that may want another lot, and the lots that each has yet to report.
        self._hungry = deque(workers)
        self._owed: dict[int, deque[list[Any]]] = {worker: deque() for worker in workers}
        # Only in order: results that wait for earlier ones, and who has each unrecorded item.
        self._early: dict[int, deque[tuple[Any, Any]]] = {worker: deque() for worker in workers}
        self._turns: deque[int] = deque()
        self.recorded = 0

    @property
    def done(self) -> bool:
        return self.recorded == self._ledger.count

    def receive(self, report: Report) -> None:
        """Call `dispatch` after one report or many. The more, the fewer messages it sends."""
        results = list(zip(self._owed[report.worker].popleft(), report.notes, strict=True))
        if self._in_order:
            self._early[report.worker].extend(results)
        else:
            for result in results:
                self._ledger.record(*result)
            self.recorded += len(results)
        self._hungry.append(report.worker)

    def dispatch(self) -> None:
        offsets: dict[int, list[Any]] = {}
        while self._turns and (early := self._early[self._turns[0]]):
            offset = self._ledger.record(*early.popleft())
            offsets.setdefault(self._turns.popleft(), []).append(offset)
            self.recorded += 1
        self._ledger.flush()
        self._assign()
        for worker, its_offsets in offsets.items():
            self._send(worker, Place(its_offsets))

    def _assign(self) -> None:
        workers = len(self._owed)
        while self._hungry and self._unassigned and len(self._turns) < self._window:
            worker = self._hungry.popleft()
            # Towards the end lots shrink, and queues shorten, so that all finish together.
            share = -(-self._unassigned // (3 * workers)) if workers > 1 else self._unassigned
            lot = min(self._full_lot, share)
            # Single items go so quickly that one more must cover a message's trip.
            owed, plenty = self._owed[worker], self._unassigned >= 3 * workers * self._full_lot
            if len(owed) >= self._lots_ahead + (plenty and sum(map(len, owed)) == self._lots_ahead):
                continue
            items = list(itertools.islice(self._items, lot))
            self._unassigned -= lot
            owed.append(items)
            if self._in_order:
                self._turns.extend([worker] * lot)
            self._send(worker, Assign(items))
            self._hungry.append(worker)
