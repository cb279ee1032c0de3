"""What both directions have in common when they end."""

from typing import Any

from sz3_split.execution.executor import Executor
from sz3_split.execution.local import binding_notes
from sz3_split.execution.timeline import now
from sz3_split.plan import Plan
from sz3_split.results import Summary
from sz3_split.settings import Layout, Settings


def summarize(
    executor: Executor,
    layout: Layout,
    settings: Settings,
    plan: Plan,
    device: str = "cpu",
    ran_on: str = "",
    notes: tuple[str, ...] = (),
    **rest: Any,
) -> Summary:
    seconds, tile_shape = executor.timeline.seconds, plan.tile_shape
    fields: dict[str, Any] = {
        "shape": layout.array_shape,
        "dtype": layout.dtype.name,
        "compressor": settings.compressor,
        "error_bound": settings.bound,
        "logscale": settings.logscale,
        "tile_shape": tile_shape[::-1] if layout.transposed else tile_shape,
        "tiles": plan.tile_count,
        "seconds": now() - executor.timeline.started,
        "read_seconds": seconds["read"],
        "compute_seconds": seconds["compute"],
        "write_seconds": seconds["write"],
        "ran_on": "; ".join([ran_on or executor.description, *sorted(executor.timeline.remarks)]),
        "notes": (*notes, *binding_notes(executor.wants_cores or device == "gpu")),
    }
    return Summary(**(fields | rest))
