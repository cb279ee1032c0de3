"""What launchers and the system do to a job: their variables, their binding and their limits."""

import os
import resource
import sys
from pathlib import Path
from unittest import mock

import pytest

import sz3_split
from sz3_split.execution import pool
from sz3_split.execution.launcher import launch
from sz3_split.execution.team import mpi_team
from sz3_split.passes.encoding import EncodeJob
from sz3_split.passes.jobs import Chain
from sz3_split.passes.reading import TileRange
from sz3_split.plan import Plan

from support import COMPRESS, listing, read, refusal, smooth


@pytest.mark.parametrize(
    ("variables", "size", "speaks"),
    [
        ({"PALS_RANKID": "0", "PALS_LOCAL_SIZE": "4"}, 4, True),
        ({"PALS_RANKID": "5", "PALS_LOCAL_SIZE": "4"}, 6, False),
        ({"PMI_ID": "0", "MPI_LOCALNRANKS": "2"}, 2, True),
        ({"JSM_NAMESPACE_RANK": "3", "JSM_NAMESPACE_SIZE": "8"}, 8, False),
        ({"PMIX_RANK": "2"}, 3, True),
        ({"SLURM_PROCID": "0"}, 1, True),
    ],
)
def test_each_launchers_variables(variables, size, speaks):
    with mock.patch.dict(os.environ, variables, clear=True):
        assert (launch().size, launch().speaks) == (size, speaks)


def test_a_launcher_that_states_only_the_rank_is_refused_if_mpi_does_not_know_it(volume):
    message = refusal(*COMPRESS, "-o", "c", "--mpi", env={"PALS_RANKID": 1})
    assert "the launcher started 2 processes" in message
    assert listing() == ["in.f32"]


@pytest.mark.skipif(os.cpu_count() < 2, reason="binding changes nothing on one CPU")
def test_a_binding_that_leaves_one_core_is_named(monkeypatch):
    def notes(threads):
        summary = sz3_split.compress(smooth((9, 9)), "c", error_bound=1, threads=threads)
        return [note for note in summary.notes if "--bind-to none" in note]

    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert not notes(0)
        monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
        monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "1")
        assert notes(0)
        assert not notes(1)
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize(("device", "workers"), [("cpu", 28), ("gpu", 32)])
def test_with_one_rank_for_each_card_all_cards_compute(device, workers):
    source, coder = mock.Mock(holds_gil=False, portable=True), mock.MagicMock(device=device)
    team = mpi_team(
        Chain(
            [EncodeJob(TileRange(0, source, Plan((1,), (1,)), range(1)), coder, 0, 0, False)],
            mock.Mock(),
        ),
        [*range(4)] * 8,
        1,
    )
    assert (len(team.workers), len(team.writers)) == (workers, 3)


def test_workers_start_with_a_path_object_in_sys_path(volume, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("elsewhere")])
    monkeypatch.setattr(pool, "_can_fork", lambda: False)
    for threads in (1, 2):
        sz3_split.compress(volume, f"c{threads}", error_bound=0.1, depth=4, threads=threads)
    assert read("c1") == read("c2")


def test_more_threads_than_the_memory_allows():
    smooth((2000, 8, 8)).tofile("in.f32")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    flags = ["-d", 8, 8, 2000, "--depth", 1, "-e", 1, "--compressor", "spline", "-t", 2000]
    assert "--threads" in refusal("compress", "-i", "in.f32", "-o", "c", *flags, preexec_fn=cap)
    assert listing() == ["in.f32"]
