"""A simulation: the real scheduler, workers and ledger, on simulated ranks with measured costs.

It asks whether one coordinator keeps the compute ranks busy where storage keeps up. What the
coordinator does is run and timed. Coding a tile and passing a message are measured here first.
"""

import argparse
import contextlib
import gc
import heapq
import itertools
import json
import random
import sys
import tempfile
import time
import timeit
from types import SimpleNamespace

import numpy as np
import sample_volume

from sz3_split.codec_table import NEWEST
from sz3_split.container.header import Header
from sz3_split.container.volume import Volume
from sz3_split.execution import messages
from sz3_split.execution.actors import Context, Outlet, Worker
from sz3_split.execution.job import Result
from sz3_split.execution.scheduler import Scheduler
from sz3_split.execution.team import Team, mpi_team
from sz3_split.passes.encoding import Assembly
from sz3_split.plan import plan_layers
from sz3_split.report import Report
from sz3_split.settings import Layout, Settings
from sz3_split.storage.destination import Writing, opened_destination
from sz3_split.storage.journal import Entry
from sz3_split.storage.runs import Extent
from sz3_split.tiles.coder import TileCoder

from support import harness

SHAPE, DEPTH, DTYPE = (1536, 7680, 10240), 4, np.dtype(np.float64)
RANKS_PER_NODE = 32
# Assumed, not measured: the network, the storage, and how much tiles differ.
LATENCY, BYTES_A_SECOND, SPREAD = 1e-5, 2e9, 0.1


def measure_messages():
    """Under mpirun -n 2: what rank 0 spends to send a message, and to receive one."""
    from mpi4py import MPI

    from sz3_split.execution.mpi_transport import MpiTransport

    comm, burst = MPI.COMM_WORLD, 32
    transport, costs = MpiTransport(comm), []
    report = messages.Done(1, bytes(40 * 32), 0.1, 2**24)
    for _ in range(200):
        start = time.perf_counter()
        for _ in range(burst):
            transport.send(
                1 - comm.rank, report if comm.rank else messages.Assign(range(2**16, 2**17))
            )
        sending = time.perf_counter() - start
        comm.Barrier()
        start = time.perf_counter()
        for _ in range(burst):
            while transport.receive(0) is None:
                pass
        costs.append((sending / burst, (time.perf_counter() - start) / burst))
        comm.Barrier()
    transport.close()
    if comm.rank == 0:
        print(json.dumps(np.median(costs, axis=0).tolist()))


def measure_costs(codec, tile_seconds=None):
    tile = np.stack(list(sample_volume.planes(plan_layers(SHAPE, DEPTH, 8).tile_shape))).astype(
        DTYPE
    )
    settings = Settings(DTYPE, NEWEST[codec], bound=0.01)
    seconds = min(timeit.repeat(lambda: TileCoder(settings).encode([tile]), number=1, repeat=5))
    done = harness.finish(
        harness.start([*harness.MPIRUN, "-n", 2, sys.executable, __file__, "--messages"])
    )
    send, receive = json.loads(done.stdout)
    size = TileCoder(settings).encode([tile])[0].size
    return SimpleNamespace(
        settings=settings,
        tile=tile_seconds or seconds,
        # Storage must keep up with a quicker codec too, or it would hide the coordinator.
        storage=max(BYTES_A_SECOND, 1.25 * tile.nbytes / (tile_seconds or seconds)),
        size=size,
        raw=tile.nbytes,
        send=send,
        receive=receive,
    )


class World:
    def __init__(self):
        self.now, self._events, self._order = 0.0, [], itertools.count()

    def at(self, moment, function, *arguments):
        heapq.heappush(self._events, (moment, next(self._order), function, arguments))

    def run(self):
        while self._events:
            self.now, _, function, arguments = heapq.heappop(self._events)
            function(*arguments)


class Rank:
    """A real Worker, whose transport and job are this. It sees its messages only between tiles."""

    reads_at_once = False
    appends, batch, batches_loaded, sink = True, 1, 2, SimpleNamespace(stripe=1)

    def __init__(self, member, world, costs, to_coordinator):
        self.member, self._world, self._costs = member, world, costs
        self._to_coordinator, self._random = to_coordinator, random.Random(member)
        self._extent = Extent.at(0, np.broadcast_to(np.uint8(0), costs.size))
        context = Context(self, Team([], []), self, self)
        outlet = Outlet(context)
        self._worker = worker = Worker(context, outlet)
        self._handlers = {
            messages.Assign: worker.assign,
            messages.Loaded: worker.loaded,
            messages.Offsets: worker.place,
            messages.Stored: outlet.stored,
        }
        self._inbox, self._computing = [], False
        self.busy, self.first, self.last = 0.0, np.inf, 0.0

    def tile_of(self, item):
        return item

    def compute(self, items, data):
        return Result(Entry(items[0], self._costs.size, 2**63, 2**63).sealed(0), self._extent)

    def record(self, *_):
        """As a recorder, it gives the seconds that the tile took."""
        return self._seconds

    def send(self, to, message):
        world = self._world
        if isinstance(message, messages.Done):
            world.at(world.now + LATENCY, self._to_coordinator, message)
        elif isinstance(message, messages.Fetch):
            loaded = messages.Loaded(message.ticket, self._extent.data)
            world.at(world.now + self._costs.raw / self._costs.storage, self.deliver, loaded)
        else:
            size = self._costs.size
            world.at(world.now + size / self._costs.storage, self.deliver, messages.Stored(size))

    def deliver(self, message):
        self._inbox.append(message)
        if not self._computing:
            self._look()

    def _look(self):
        for message in self._inbox:
            self._handlers[type(message)](message)
        self._inbox.clear()
        self._computing = self._worker.ready
        if self._computing:
            seconds = self._seconds = self._costs.tile * self._random.lognormvariate(0, SPREAD)
            self.first = min(self.first, self._world.now)
            self.busy += seconds
            self._world.at(self._world.now + seconds, self._computed)

    def _computed(self):
        self.last = self._world.now
        self._worker.compute()
        self._look()


def simulate(costs, ranks, shape, destination, *, weight=1):
    """At a `weight` of 0, all that the coordinator does takes no time."""
    sink = SimpleNamespace(portable=True)
    job = SimpleNamespace(sink=sink, appends=True, portable_input=True, uses_gpu=False)
    team = mpi_team(job, [*range(RANKS_PER_NODE)] * (ranks // RANKS_PER_NODE), ranks // 8)
    plan = plan_layers(shape, DEPTH, 8)
    assembly = Assembly(Header((Volume(Layout(shape, DTYPE), costs.settings, plan),)), destination)
    ledger = assembly.ledger(plan.tiles)
    world, inbox, outbox, clock = World(), [], [], SimpleNamespace(free=0.0, busy=0.0, is_due=True)

    def arrive(report):
        inbox.append(report)
        come_back()

    def come_back():
        if not clock.is_due:
            clock.is_due = True
            world.at(max(clock.free, world.now), coordinate)

    def coordinate():
        start = time.perf_counter()
        for report in inbox:
            scheduler.receive(report)
        has_more = scheduler.dispatch()
        running = time.perf_counter() - start
        # Rank 0 is also one of the writers, and takes in its share of the records.
        records = sum(report.nbytes for report in inbox)
        waited = len(inbox) * costs.receive + records / len(team.writers) / costs.storage
        for moment, member, message in outbox:
            waited += costs.send
            sent = world.now + weight * (moment - start + waited)
            world.at(sent + LATENCY, workers[member].deliver, message)
        clock.free = world.now + weight * (running + waited)
        clock.busy += running + waited
        inbox.clear()
        outbox.clear()
        clock.is_due = False
        if has_more:
            come_back()

    workers = {member: Rank(member, world, costs, arrive) for member in team.workers}
    scheduler = Scheduler(
        ledger, team.workers, lambda *sent: outbox.append((time.perf_counter(), *sent)), Rank
    )
    coordinate()
    world.run()
    assert scheduler.done
    busy = sum(rank.busy for rank in workers.values()) / len(workers)
    engaged = sum(rank.last - rank.first for rank in workers.values()) / len(workers)
    return SimpleNamespace(
        tiles=plan.tile_count / len(workers),
        seconds=world.now,
        engaged=busy / engaged,
        whole=busy / world.now,
        coordinator=clock.busy / world.now,
    )


def show_case(costs, ranks, times):
    def once(weight):
        gc.collect()
        with opened_destination("out", [], Writing(force=True), Report()) as destination:
            destination.begin({})
            shape = (SHAPE[0] * times, *SHAPE[1:])
            return simulate(costs, ranks, shape, destination, weight=weight)

    run = sorted((once(1) for _ in range(3)), key=lambda each: each.seconds)[1]
    print(
        f"  {ranks} ranks, {times} x the reference job: {run.tiles:.0f} tiles each in "
        f"{run.seconds:.1f} s; compute ranks busy {run.engaged:.1%} from their first tile to their "
        f"last, and {run.whole:.1%} of the job, or {once(0).whole:.1%} if the coordinator took no "
        f"time; coordinator {run.coordinator:.0%}",
        flush=True,
    )


# A codec, the seconds of its tiles unless they are measured, and ranks with sizes of the job.
CASES = {
    "sz3": ("sz3", None, [(256, 1), (4096, 4)]),
    "spline": ("spline", None, [(256, 1), (1024, 1), (4096, 4)]),
    "4 ms": ("spline", 0.004, [(4096, 4), (4096, 16), (4096, 32)]),
}


def main(names):
    # The collector would walk the objects of thousands of ranks, on the coordinator's time.
    gc.disable()
    for name in names:
        codec, seconds, cases = CASES[name]
        costs = measure_costs(codec, seconds)
        print(
            f"\n{name}: a tile takes {costs.tile * 1e3:.0f} ms and {costs.size} bytes; sending a "
            f"message {costs.send * 1e6:.1f} us, and receiving one {costs.receive * 1e6:.1f} us"
        )
        for ranks, times in cases:
            show_case(costs, ranks, times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    if options.messages:
        measure_messages()
    else:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            main(options.cases)
