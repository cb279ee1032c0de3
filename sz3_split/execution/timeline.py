"""Where each member's time goes: always as totals, and span by span for a trace."""

import os
import resource
import time
from typing import NamedTuple

from sz3_split.core.binding.files import busy_seconds

STATES = ("read", "compute", "exchange", "wait", "write")
MAIN_ACTIVITIES = ("compressing", "decompressing")

now = time.perf_counter


class Span(NamedTuple):
    state: str
    start: float
    end: float
    tile: int | None
    nbytes: int
    memory: int | None
    processor_seconds: float | None = None
    activity: str = ""


class Start(NamedTuple):
    time: float
    busy: float
    processor: float


def begin() -> Start:
    return Start(now(), busy_seconds(), time.thread_time())


def resident_bytes() -> int:
    try:
        with open("/proc/self/statm", "rb", buffering=0) as statistics:
            return int(statistics.read(128).split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        # Only the peak is portable.
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Recorder:
    """One member's. Each state is recorded by one thread only, so it needs no lock."""

    def __init__(self, tracing: bool) -> None:
        self.tracing = tracing
        self.seconds = dict.fromkeys(STATES, 0.0)
        self.spans: list[Span] = []
        self._last_idle = -1

    def copy(self) -> "Recorder":
        other = Recorder(self.tracing)
        other.seconds, other.spans = dict(self.seconds), list(self.spans)
        return other

    def record(self, state: str, start: Start, tile: int | None = None, nbytes: int = 0) -> float:
        """A span from `start` until now. Returns its seconds."""
        seconds = now() - start.time
        if state != "compute":
            # The core's own clock leaves out the waits for the GIL, if the core did the I/O.
            seconds = busy_seconds() - start.busy or seconds
        self.seconds[state] += seconds
        if self.tracing:
            end, used = start.time + seconds, time.thread_time() - start.processor
            self.spans.append(Span(state, start.time, end, tile, nbytes, resident_bytes(), used))
        return seconds

    def record_idle(self, state: str, start: float) -> None:
        """Like `record`, but one span stands for all the short sleeps of one wait."""
        end = now()
        self.seconds[state] += end - start
        if not self.tracing:
            return
        last = self.spans[self._last_idle] if self._last_idle >= 0 else None
        if last and last.state == state and start - last.end < 2e-4:
            self.spans[self._last_idle] = last._replace(end=end)
        else:
            span = Span(state, start, end, None, 0, None)
            index = len(self.spans)
            self.spans.append(span)
            # Another thread may have appended meanwhile.
            self._last_idle = self.spans.index(span, index)


class Timeline:
    """All members' records over all the jobs of a command, on the coordinator's clock."""

    def __init__(self, tracing: bool, member_kind: str) -> None:
        self.tracing = tracing
        self.member_kind = member_kind
        self.started = now()
        self.seconds = dict.fromkeys(STATES, 0.0)
        self.spans: dict[int, list[Span]] = {}
        self.roles: dict[int, str] = {}
        self.remarks: set[str] = set()
        self.notes: list[str] = []
        """For the summary."""
        self.clock_offsets: dict[int, float] = {}
        """How far a member's clock is ahead of the coordinator's."""

    def add(self, member: int, role: str, activity: str, recorder: Recorder) -> None:
        if activity in MAIN_ACTIVITIES or member not in self.roles:
            self.roles[member] = role
        for state, seconds in recorder.seconds.items():
            self.seconds[state] += seconds
        origin = self.started + self.clock_offsets.get(member, 0.0)
        self.spans.setdefault(member, []).extend(
            span._replace(start=span.start - origin, end=span.end - origin, activity=activity)
            for span in recorder.spans
        )
