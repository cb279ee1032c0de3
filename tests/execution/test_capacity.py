"""The default number of workers, on a made-up /proc and made-up control groups."""

import os
from pathlib import Path

import pytest

from sz3_split.execution import capacity

GIB = 1 << 30
V2 = "0::/job/step\n", "30 1 0:2 / {}/v2 rw shared:9 - cgroup2 cgroup2 rw\n"
V1 = (
    "4:memory:/job/step\n2:cpu,cpuacct:/job\n",
    "31 1 0:3 / {0}/memory rw - cgroup cgroup rw,memory\n"
    "32 1 0:4 /job {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
)
UNLIMITED = {"v2/job/memory.max": "max\n", "v2/job/cpu.max": "max 100000\n"}
V1_QUOTA = {"cpu/cpu.cfs_period_us": 100_000, "cpu/cpu.cfs_quota_us": -1}


@pytest.fixture(autouse=True)
def large_host(monkeypatch, folder):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(capacity, "_PROCESS", folder)


@pytest.mark.parametrize(
    ("version", "files", "workers"),
    [
        (V2, UNLIMITED, 16),
        (V2, {"v2/job/memory.max": GIB, "v2/job/step/memory.max": "max"}, 4),
        (V2, {"v2/job/step/memory.high": 2 * GIB}, 8),
        (V2, {"v2/memory.max": GIB, "v2/memory.stat": f"anon {GIB // 2}\nfile {GIB // 2}\n"}, 2),
        (V2, {"v2/job/memory.max": 1000}, 1),
        (V2, {"v2/job/cpu.max": "250000 100000\n"}, 3),
        (V1, {"memory/job/memory.limit_in_bytes": 2**63 - 4096, **V1_QUOTA}, 16),
        (V1, {"memory/job/memory.limit_in_bytes": GIB}, 4),
        (V1, V1_QUOTA | {"cpu/cpu.cfs_quota_us": 500_000}, 5),
    ],
)
def test_the_limits_of_a_group_and_its_parents_hold(folder, version, files, workers):
    for name, text in (
        {"cgroup": version[0], "mountinfo": version[1].format(folder)} | files
    ).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(str(text))
    assert capacity.default_workers() == workers


def test_only_the_cores_of_the_affinity_count(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6))
    assert capacity.default_workers() == 6


def test_the_processes_of_a_launcher_take_only_their_share(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "8")
    monkeypatch.setenv("SLURM_PROCID", "3")
    assert capacity.default_workers() == 1
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert capacity.default_workers() == 4
