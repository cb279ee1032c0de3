"""A timeline as Chrome's trace-event JSON, which Perfetto opens and `report` reads."""

import json
from collections.abc import Iterator
from typing import Any, BinaryIO

from sz3_split.execution.timeline import Timeline

# Reading and writing overlap the computing, and the spans of one thread must not overlap.
_THREADS = ("main", "read", "write")


def _events(timeline: Timeline) -> Iterator[dict[str, Any]]:
    for member, spans in sorted(timeline.spans.items()):
        name = f"{timeline.member_kind} {member} ({timeline.roles[member]})"
        yield {"ph": "M", "name": "process_name", "pid": member, "tid": 0, "args": {"name": name}}
        for thread, name in enumerate(_THREADS):
            yield {
                "ph": "M",
                "name": "thread_name",
                "pid": member,
                "tid": thread,
                "args": {"name": name},
            }
        for span in spans:
            details = {"tile": span.tile, "bytes": span.nbytes, "memory": span.memory}
            if span.state == "compute":
                details["cpu_us"] = round((span.processor_seconds or 0) * 1e6)
            yield {
                "ph": "X",
                "name": span.state,
                "cat": span.activity,
                "pid": member,
                "tid": _THREADS.index(span.state) if span.state in _THREADS else 0,
                # A node's clock is only known to within a round trip.
                "ts": round(max(span.start, 0) * 1e6, 1),
                "dur": round((span.end - span.start) * 1e6, 1),
                "args": {key: value for key, value in details.items() if value is not None},
            }


def write_trace(file: BinaryIO, timeline: Timeline, workers_offered: int) -> None:
    other = {
        "roles": timeline.roles,
        "member_kind": timeline.member_kind,
        "offered": workers_offered,
    }
    file.write(
        f'{{"displayTimeUnit": "ms", "otherData": {json.dumps(other)}, "traceEvents": ['.encode()
    )
    for index, event in enumerate(_events(timeline)):
        file.write(f"{',' if index else ''}\n{json.dumps(event)}".encode())
    file.write(b"\n]}\n")
