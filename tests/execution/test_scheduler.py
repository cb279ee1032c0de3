"""The scheduler alone, with teams larger than any that a test could start."""

import heapq
import random
from types import SimpleNamespace

import numpy as np
import pytest

from sz3_split.execution.job import Ledger
from sz3_split.execution.messages import Assign, Done
from sz3_split.execution.scheduler import Scheduler

SECONDS, START = 0.004, 100


def schedule(workers, tiles, *, record_bytes=1000, seconds_of=lambda worker: SECONDS, appends=True):
    """Each worker does its lots one after another, and messages take no time."""
    lots, offsets = ({worker: [] for worker in range(workers)} for _ in range(2))
    run = SimpleNamespace(now=0.0, lots=lots, offsets=offsets, order=[])
    free, reports, spread = [0.0] * workers, [], random.Random(0)

    def send(worker, message):
        if not isinstance(message, Assign):
            offsets[worker] += message.offsets
            return
        items = message.items
        seconds = sum(seconds_of(worker) * spread.uniform(0.9, 1.1) for _ in items)
        lots[worker].append(items)
        free[worker] = max(free[worker], run.now) + seconds
        done = Done(worker, list(items), seconds, len(items) * record_bytes)
        heapq.heappush(reports, (free[worker], done))

    def record(items, notes):
        assert list(items) == notes
        run.order += notes

    job = SimpleNamespace(appends=appends, batch=1, batches_loaded=2)
    ledger = Ledger("compressing", range(tiles), record, append_at=START)
    scheduler = Scheduler(ledger, range(workers), send, job)
    while not scheduler.done:
        if not scheduler.dispatch() and reports:
            run.now, done = heapq.heappop(reports)
            scheduler.receive(done)
    run.sizes = [len(lot) for own in lots.values() for lot in own]
    return run


@pytest.mark.parametrize(
    ("workers", "tiles"), [(1, 5), (3, 100), (900, 1), (900, 2001), (900, 40_003)]
)
def test_every_record_gets_its_place_in_tile_order(workers, tiles):
    run = schedule(workers, tiles)
    assert run.order == list(range(tiles))
    for worker, lots in run.lots.items():
        assert run.offsets[worker] == [START + 1000 * lot[0] for lot in lots]


def test_a_job_that_does_not_append_does_each_tile_once():
    run = schedule(900, 40_003, appends=False)
    assert sorted(run.order) == list(range(40_003))
    assert not any(run.offsets.values())


def test_a_small_team_gets_single_tiles():
    assert set(schedule(16, 2000).sizes) == {1}


def test_a_large_team_gets_few_lots_and_finishes_together():
    run = schedule(2000, 200_000)
    assert len(run.sizes) < 2000 * 10
    assert run.now < 1.05 * 100 * SECONDS


def test_quick_workers_take_over_from_slow_ones():
    run = schedule(1000, 300_000, seconds_of=lambda worker: SECONDS * (1 + worker % 2))
    counts = np.array([sum(map(len, lots)) for lots in run.lots.values()])
    assert counts[::2].mean() > 1.7 * counts[1::2].mean()


def test_what_a_worker_must_hold_limits_a_lot():
    assert max(schedule(2000, 100_000, record_bytes=8 << 20).sizes) == 4
    assert max(schedule(2000, 200_000, seconds_of=lambda worker: 1e-5).sizes) == 32
