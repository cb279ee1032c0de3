"""Ranks that each hold a block. support/in_situ.py has the checks, since MPI is slow to start."""

import os
import sys
from pathlib import Path

import pytest

import sz3_split

from support import harness, smooth

TESTS = Path(__file__).parents[1]


def run(ranks, *words):
    # Through mpi4py, so that a failed assertion on one rank ends all.
    program = [*harness.MPIRUN, "-n", ranks, sys.executable, "-W", "error", "-m", "mpi4py", *words]
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    done = harness.finish(harness.start(program, {"PYTHONPATH": path}))
    assert done.returncode == 0, done.stderr


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("checks", "ranks"), [("host", 4), pytest.param("memory", 2, marks=pytest.mark.slow)]
)
def test_blocks_on_the_host(checks, ranks):
    run(ranks, "-m", "support.in_situ", checks)


@pytest.mark.mpi
def test_blocks_on_a_card(card):
    run(4, "-m", "support.in_situ", "card")


def test_offset_needs_comm():
    with pytest.raises(sz3_split.UsageError, match="give comm too"):
        sz3_split.compress(smooth((4,)), "c", error_bound=1, shape=(4,), offset=(0,))
