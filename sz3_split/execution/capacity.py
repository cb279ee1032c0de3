"""How many workers this process has room for, by its cores and its control groups."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from sz3_split.execution.launcher import launch

_MOST_WORKERS = 16
_BYTES_FOR_A_WORKER = 256 << 20
_PROCESS = Path("/proc/self")
# The files with a limit on memory, and the rows of memory.stat that cannot be reclaimed.
# Those of cgroup v2 come first, and then those of v1.
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")
_MEMORY_HELD = ("anon", "shmem", "total_rss", "total_shmem")


def usable_cores() -> int:
    """Those that this process may run on, which under Slurm is fewer than the machine has."""
    return len(os.sched_getaffinity(0))


def default_workers() -> int:
    """For a command with no `--threads`."""
    limits = [_MOST_WORKERS, usable_cores()]
    if launch().size > 1:
        # The launcher's other processes may share these cores, unless Slurm has dealt them out.
        stated = os.environ.get("SLURM_CPUS_PER_TASK", "")
        limits.append(int(stated) if stated.isdecimal() else 1)
    for group in _control_groups():
        limits += [*_cores_of_quota(group), *_workers_in_memory(group)]
    return max(min(limits), 1)


def _control_groups() -> Iterator[Path]:
    """The folders of this process's groups, and of their parents, whose limits hold too."""
    # Each line is ID:CONTROLLERS:PATH, and that of v2 names no controllers.
    own = dict(line.split(":", 2)[1:] for line in _text(_PROCESS / "cgroup").splitlines())
    for line in _text(_PROCESS / "mountinfo").splitlines():
        _, _, _, root, mount, *_, kind, _, options = line.split(" ")
        for controllers, path in own.items():
            is_v1 = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            is_v2 = kind == "cgroup2" and not controllers
            if (is_v1 or is_v2) and Path(path).is_relative_to(root):
                inner = Path(path).relative_to(root)
                yield from (mount / part for part in (inner, *inner.parents))


def _cores_of_quota(group: Path) -> Iterator[int]:
    names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    match [word for name in names for word in _text(group / name).split()]:
        case [quota, period] if quota.isdecimal():
            yield math.ceil(int(quota) / int(period))


def _workers_in_memory(group: Path) -> Iterator[int]:
    rows = map(str.split, _text(group / "memory.stat").splitlines())
    held = sum(int(row[1]) for row in rows if row[0] in _MEMORY_HELD)
    for name in _MEMORY_LIMITS:
        if (limit := _text(group / name).strip()).isdecimal():
            yield (int(limit) - held) // _BYTES_FOR_A_WORKER


def _text(path: Path) -> str:
    """A file that is absent sets no limit."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
