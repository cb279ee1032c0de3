"""A trace, read back as arrays."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from sz3_split.arrays import Array
from sz3_split.errors import DamageError
from sz3_split.execution.timeline import MAIN_ACTIVITIES, STATES
from sz3_split.storage import streams

_SPAN = np.dtype(
    [
        ("member", "i8"),
        ("state", "i8"),
        ("activity", "i8"),
        *((name, "f8") for name in ("start", "seconds", "bytes", "memory", "cpu_seconds")),
    ]
)
# A rank reads and writes while it computes or waits. Of states that overlap, the first is shown.
SHOWN_FIRST = ("compute", "write", "read", "exchange", "wait")


@dataclass(frozen=True)
class Run:
    spans: Array
    activities: list[str]
    member_kind: str
    roles: dict[str, str]
    offered: int
    """The threads or ranks that the user gave."""

    @property
    def members(self) -> list[int]:
        return sorted(set(self.spans["member"].tolist()))

    @property
    def start(self) -> float:
        return float(self.spans["start"].min())

    @property
    def seconds(self) -> float:
        return max(float((self.spans["start"] + self.spans["seconds"]).max()) - self.start, 1e-9)

    def in_state(self, state: str) -> Array:
        spans: Array = self.spans[self.spans["state"] == STATES.index(state)]
        return spans

    def only(self, activity: str) -> "Run":
        spans = self.spans[self.spans["activity"] == self.activities.index(activity)]
        return Run(spans, self.activities, self.member_kind, self.roles, self.offered)

    def main_part(self) -> "Run":
        main = [name for name in self.activities if name in MAIN_ACTIVITIES]
        return self.only(main[0]) if main else self

    def name(self, member: int) -> str:
        return f"{self.member_kind} {member}"

    def shares(self, columns: int) -> Array:
        """For each member, slot of time and state in SHOWN_FIRST, the share of the slot."""
        edges = self.start + np.linspace(0, self.seconds, columns + 1)
        members = self.members
        shares = np.zeros((len(members), columns, len(SHOWN_FIRST)))
        for layer, state in enumerate(SHOWN_FIRST):
            spans = np.sort(self.in_state(state), order=["member", "start"])
            owners, firsts = np.unique(spans["member"], return_index=True)
            for member, own in zip(owners, np.split(spans, firsts[1:]), strict=False):
                # The time spent so far is piecewise linear, with a knot at each end of a span.
                knots = np.stack([own["start"], own["start"] + own["seconds"]], axis=1).reshape(-1)
                spent = np.repeat(np.cumsum([0, *own["seconds"]]), 2)[1:-1]
                covered = np.diff(np.interp(edges, np.maximum.accumulate(knots), spent))
                row = shares[np.searchsorted(members, member)]
                row[:, layer] = np.clip(covered * columns / self.seconds, 0, 1 - row.sum(axis=1))
        return shares


def read_run(path: str) -> Run:
    with streams.opened_input(path) as file:
        try:
            if not file.read(0, 256).tobytes().lstrip().startswith(b"{"):
                raise ValueError("it is no JSON object")
            return _parse(json.loads(file.read(0, file.size).tobytes()))
        except (
            AttributeError,
            KeyError,
            OverflowError,
            RecursionError,
            TypeError,
            ValueError,
        ) as error:
            raise DamageError(f"{file.name} is not a trace that --trace wrote: {error}") from error


def _parse(trace: dict[str, Any]) -> Run:
    activities: dict[str, int] = {}
    rows = []
    for event in trace["traceEvents"]:
        if event.get("ph") == "X" and event["name"] in STATES:
            details = event.get("args", {})
            rows.append(
                (
                    event["pid"],
                    STATES.index(event["name"]),
                    activities.setdefault(str(event.get("cat", "")), len(activities)),
                    event["ts"] / 1e6,
                    event["dur"] / 1e6,
                    details.get("bytes", 0),
                    details.get("memory", np.nan),
                    details.get("cpu_us", event["dur"]) / 1e6,
                )
            )
    spans = np.array(rows, _SPAN)
    if not (spans.size and np.isfinite(spans["start"] + spans["seconds"]).all()):
        raise ValueError("it has no spans, or endless ones")
    other = trace.get("otherData", {})
    roles = {str(member): str(role) for member, role in other.get("roles", {}).items()}
    kind = "worker" if other.get("member_kind") == "worker" else "rank"
    return Run(spans, list(activities), kind, roles, int(other.get("offered", 0)))
