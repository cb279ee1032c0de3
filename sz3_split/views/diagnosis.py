"""Says in plain sentences what limited a run, and which setting to change."""

import math
from collections.abc import Iterator

import numpy as np

from sz3_split.arrays import Array
from sz3_split.errors import counted
from sz3_split.execution.timeline import MAIN_ACTIVITIES
from sz3_split.views.runs import Run

# Workers that compute for this share of the time have little left to gain.
_BUSY = 0.8
_SLOW_FACTOR = 1.8
# Seconds. Below this, loading a library would look like a slow rank.
_LEAST_EVIDENCE = 0.25


def diagnose(whole: Run) -> list[str]:
    """The first sentence gives the figures, and the second the bottleneck."""
    run = whole.main_part()
    computing = run.in_state("compute")
    if not computing.size:
        return [f"Nothing was left to compute, and the run took {whole.seconds:.3g} s."]
    planned = sum("worker" in role for role in run.roles.values())
    workers = started = max(np.unique(computing["member"]).size, planned)
    if run.member_kind == "worker":
        workers = max(workers, run.offered)
    busy = computing["seconds"].sum() / (workers * run.seconds)
    team = counted(started, "compute rank" if run.member_kind == "rank" else "worker")
    share = busy * workers / started
    figures = f"The run took {whole.seconds:.3g} s. Its {team} computed {share:.0%} of the time."
    findings = [*_bottlenecks(run, workers, busy), *_shared_cores(computing)]
    if not findings:
        findings = [_computing(run) if busy >= _BUSY / 2 else _overhead(run)]
    return [figures, *findings, *_other_activities(whole)]


def _by_member(spans: Array, field: str) -> tuple[Array, Array]:
    members, index = np.unique(spans["member"], return_inverse=True)
    return members, np.bincount(index, spans[field])


def _bottlenecks(run: Run, workers: int, busy: float) -> Iterator[str]:
    tiles = run.in_state("compute").size
    if tiles < _BUSY * workers * math.ceil(tiles / workers):
        yield (
            f"The bottleneck is too few tiles: {tiles} for {counted(workers, run.member_kind)}. "
            f"Lower --depth (with --mode layer), or use fewer {run.member_kind}s."
        )
    elif busy < _BUSY and (storage := _storage(run)):
        yield storage
    if slow := _slowest(run, "compute"):
        yield (
            f"{slow[0].capitalize()} is a straggler: it computed {slow[1]:.1f} times slower than "
            "the others. Look for other load on its core or node, and bind ranks to cores or leave "
            "that node out."
        )


def _slowest(run: Run, state: str) -> tuple[str, float] | None:
    """The member that took much longer for a byte than the others did, and by what factor."""
    spans = run.in_state(state)
    members, seconds = _by_member(spans, "seconds")
    nbytes = _by_member(spans, "bytes")[1]
    pace = seconds / (nbytes if nbytes.all() else np.unique(spans["member"], return_counts=True)[1])
    if members.size < 2 or seconds[pace.argmax()] < max(0.3 * run.seconds, _LEAST_EVIDENCE):
        return None
    factor = pace.max() / max(float(np.median(np.delete(pace, pace.argmax()))), 1e-30)
    return (run.name(members[pace.argmax()]), factor) if factor >= _SLOW_FACTOR else None


def _storage(run: Run) -> str | None:
    loads = {
        state: _by_member(run.in_state(state), "seconds")[1].max(initial=0) / run.seconds
        for state in ("read", "write")
    }
    state = max(loads, key=loads.__getitem__)
    if loads[state] < 0.5:
        return None
    doing, doer = ("reading", "reader") if state == "read" else ("writing", "writer")
    found = (
        f"The bottleneck is {doing}: the busiest {doer} was at it {loads[state]:.0%} of the time."
    )
    if slow := _slowest(run, state):
        return (
            f"{found} That is {slow[0]}, {slow[1]:.1f} times slower than the other {doer}s. "
            "Check its node's path to the storage, or raise --threads to give it a smaller share."
        )
    more = f"{run.member_kind}s {doing}"
    return f"{found} Raise --threads for more {more}, or use faster or more widely striped storage."


def _shared_cores(computing: Array) -> Iterator[str]:
    share = computing["cpu_seconds"].sum() / max(computing["seconds"].sum(), 1e-9)
    if share < 0.6:
        yield (
            f"While computing, the workers had a core for only {share:.0%} of the time. Start no "
            "more ranks or --threads than there are free cores."
        )


def _computing(run: Run) -> str:
    more = "Add ranks" if run.member_kind == "rank" else "Raise --threads"
    return (
        f"The bottleneck is computing, which is as it should be. {more}, or give "
        "--compressor spline with --effort fast."
    )


def _overhead(run: Run) -> str:
    return (
        "The time went into starting and exchanging, as it does in a very short run or on a slow "
        f"network. Use fewer {run.member_kind}s, or with --mpi leave --threads out."
    )


def _other_activities(whole: Run) -> Iterator[str]:
    for activity in whole.activities:
        if activity and activity not in MAIN_ACTIVITIES:
            spent = whole.only(activity).spans["seconds"].sum() / whole.spans["seconds"].sum()
            if spent >= 0.1 and len(whole.activities) > 1:
                yield f"{spent:.0%} of the time went into {activity}."
