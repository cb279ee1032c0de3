"""Every way of running gives the same bytes, and fails cleanly."""

import itertools
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

import sz3_split
from sz3_split.execution.job import Job
from sz3_split.execution.team import mpi_team

from support import CODECS, COMPRESS, flip, harness, listing, read, refusal, smooth


def on_ranks(ranks, threads=1, *marks):
    name = f"{ranks} ranks, -t {threads}"
    return pytest.param(ranks, threads, marks=[pytest.mark.mpi, *marks], id=name)


PARALLEL = [pytest.param(0, 3, id="-t 3"), on_ranks(2), on_ranks(4, 2)]
EVERY_WAY = [pytest.param(0, 1, id="serial"), *PARALLEL]


@pytest.mark.parametrize(
    ("ranks", "threads"),
    [
        *PARALLEL,
        (0, 0),
        on_ranks(1),
        on_ranks(3, 2),
        on_ranks(4, 3),
        on_ranks(8, 4, pytest.mark.slow),
        on_ranks(12, 0, pytest.mark.slow),
    ],
)
def test_same_bytes_both_ways(volume, ranks, threads):
    sz3_split.compress(volume, "serial", error_bound=0.01, depth=4, compressor="sz3")
    harness.succeed(*COMPRESS, "-o", "c", "-t", threads, ranks=ranks)
    harness.succeed("decompress", "-i", "c", "-o", "out", "-t", threads, ranks=ranks)
    assert read("c") == read("serial")
    assert read("out") == sz3_split.decompress("serial").tobytes()


@pytest.mark.parametrize("compressor", CODECS)
def test_threads_with_arrays_give_the_same_bytes(compressor):
    values = smooth((40, 150, 200))
    keywords = {
        "compressor": compressor,
        "error_bound": 0.01 * (compressor != "lossless"),
        "depth": 4,
    }
    sz3_split.compress(values, "serial", **keywords)
    summary = sz3_split.compress(values, "c", threads=3, **keywords)
    assert summary.ran_on == ("3 processes" if compressor == "sz3" else "3 threads")
    assert read("c") == read("serial")
    assert np.array_equal(sz3_split.decompress("c", threads=3), sz3_split.decompress("c"))


@pytest.mark.mpi
def test_too_many_io_ranks_are_refused(volume):
    assert "none of the 3 to compute" in refusal(*COMPRESS, "-o", "c", "-t", 3, ranks=3)


@pytest.mark.mpi
def test_bad_flags_give_one_message_from_many_ranks(volume):
    assert "--depth" in refusal(*COMPRESS, "-o", "c", "--depth", "deep", ranks=3)
    assert "needs regular files" in refusal(*COMPRESS, "-o", "-", ranks=3)


@pytest.mark.parametrize(("ranks", "threads"), EVERY_WAY)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"path": ".partial", "full_at": 20_000}, "cannot write c: No space left"),
        ({"path": ".partial", "sync_error": 1}, "cannot write c: Input/output error"),
        ({"path": "in.f32", "read_error": 400_000}, "cannot read in.f32: Input/output error"),
    ],
    ids=["full", "sync", "read"],
)
def test_failing_storage_is_one_message(volume, faults, fault, words, ranks, threads):
    Path("c").write_text("earlier")
    assert words in refusal(*COMPRESS, "-fo", "c", "-t", threads, ranks=ranks, env=faults(**fault))
    assert (listing(), read("c")) == (["c", "in.f32"], b"earlier")


@pytest.mark.parametrize(("ranks", "threads"), PARALLEL)
def test_damage_found_by_any_worker_is_one_message(volume, ranks, threads):
    sz3_split.compress(volume, "c", error_bound=0.01, depth=4, compressor="sz3")
    flip("c", os.path.getsize("c") - 500)
    assert "tile 9" in refusal("decompress", "-i", "c", "-o", "out", "-t", threads, ranks=ranks)
    assert listing() == ["c", "in.f32"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGRTMIN + 6])
def test_a_killed_worker_is_one_message(volume, faults, number):
    env = faults(path=os.getcwd(), read_delay=300_000, delay_size=4096, hold="sync")
    process = harness.start(harness.command(*COMPRESS, "-o", "c", "-t", 2), env)
    harness.wait_until(lambda: harness.journal_length("c"), "the first tile")
    harness.send([max(set(harness.processes_of(process)) - {process.pid})], number)
    harness.release()
    done = harness.finish(process)
    assert done.returncode == 1
    assert re.fullmatch(".*was killed by .*; run the same command with --resume.*\n", done.stderr)
    assert not os.path.exists("c")


def test_workers_do_not_outlive_a_killed_parent(volume, faults):
    env = faults(path=os.getcwd(), read_delay=300_000, delay_size=4096, hold="sync")
    process = harness.start(harness.command(*COMPRESS, "-o", "c", "-t", 2), env)
    harness.wait_until(lambda: len(harness.processes_of(process)) == 3, "the workers")
    process.kill()
    harness.release()
    assert harness.finish(process).returncode == -signal.SIGKILL


@pytest.mark.mpi
def test_a_launcher_that_does_not_match_the_library_is_refused(volume):
    """As under `srun --mpi=none`: Slurm starts two tasks, and MPI knows of none but itself."""
    tasks = [
        harness.start(
            harness.command(*COMPRESS, "-o", "c", "--mpi"),
            {"SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": rank},
        )
        for rank in (0, 1)
    ]
    first, second = map(harness.finish, tasks)
    assert first.returncode == second.returncode == 2
    assert "the launcher started 2 processes" in first.stderr
    assert (second.stderr, listing()) == ("", ["in.f32"])


def test_no_mpi_is_needed_without_the_flag(volume):
    env = {"MPI4PY_LIBMPI": "absent.so"}
    assert harness.succeed(*COMPRESS, "-o", "c", "-t", 2, env=env)["tiles"] == 10
    assert "needs an MPI library" in refusal(*COMPRESS, "-o", "c", "--mpi", env=env)


def test_a_short_wait_ends_even_if_a_signal_comes_at_its_deadline():
    program = (
        "import signal; from sz3_split.execution.local import _ThreadTransport as Transport\n"
        "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(0, 1e-4, 1e-4)\n"
        "transport = Transport(0, [])\n"
        "assert not any(transport.receive(2e-5) for _ in range(5000)); signal.setitimer(0, 0)"
    )
    assert (
        harness.finish(harness.start([sys.executable, "-c", program]), patience=30).returncode == 0
    )


def logged_calls():
    calls = [line.split() for line in Path("log").read_text().splitlines()]
    os.unlink("log")
    return [(call, *map(int, numbers)) for call, *numbers in calls]


@pytest.mark.mpi
def test_writers_share_no_stripe_and_all_sync_before_the_rename(faults):
    noise = np.random.default_rng(0).random((9, 1100, 601), "f4")
    noise.tofile("in.f32")
    running = {"ranks": 6, "env": faults(path=".partial", log=Path("log").absolute())}
    raw = ["-d", 601, 1100, 9, "--compressor", "lossless", "--depth", 8]
    for arguments in (
        ["compress", "-i", "in.f32", "-o", "c", *raw],
        ["decompress", "-i", "c", "-o", "out"],
    ):
        harness.succeed(*arguments, "-t", 4, **running)
        calls = logged_calls()
        owners = {}
        for _, process, offset, size in (call for call in calls if call[0] == "write"):
            for stripe in range(offset >> 22, (offset + size - 1 >> 22) + 1):
                assert owners.setdefault(stripe, process) == process
        assert len(set(owners.values())) == 2
        if arguments[0] == "compress":
            assert calls[-1][0] == "rename"
            last_calls = {process: call for call, process, *_ in calls[:-1]}
            assert last_calls == dict.fromkeys(owners.values(), "sync")
    assert read("out") == noise.tobytes()


class Idle(Job):
    sink = type("Sink", (), {"portable": True})
    read = compute = tile_of = None


def test_every_team_computes_and_nodes_never_write_for_themselves():
    for nodes, per_node, appends in itertools.product((1, 2, 8), (1, 2, 5, 32), (False, True)):
        job, size = Idle(), nodes * per_node
        job.appends = appends
        for io_ranks in range(max(size, 2)):
            team = mpi_team(job, [*range(per_node)] * nodes, io_ranks)
            assert team.workers
            assert team.writers or nodes == 1
            if io_ranks >= 2:
                assert sorted([*team.readers, *team.writers, *team.workers]) == [*range(size)]
                assert len(team.readers) + len(team.writers) == io_ranks
                assert min(len(team.readers), len(team.writers)) >= min(io_ranks // 2, 2)


def test_io_ranks_are_spread_over_the_nodes():
    team = mpi_team(Idle(), [*range(32)] * 8, 32)
    assert np.bincount([rank // 32 for rank in (*team.readers, *team.writers)]).tolist() == [4] * 8


COLLECTIVE_PROGRAM = """
import numpy as np, sz3_split
from mpi4py import MPI
from sz3_split.execution import mpi_transport

mpi_transport.LARGEST_MESSAGE = 30_000
comm = MPI.COMM_WORLD.Split(MPI.COMM_WORLD.rank // 3)
name = f"c{MPI.COMM_WORLD.rank // 3}"
values = np.fromfile("in.f32", "f4").reshape(38, 60, 70) if comm.rank == 0 else None
try:
    sz3_split.compress(values, name, error_bound=-1, comm=comm)
    raise SystemExit("no rank may miss the error")
except sz3_split.UsageError:
    pass
assert sz3_split.compress(values, name, error_bound=0.01, depth=4, comm=comm).tiles == 10
decoded = sz3_split.decompress(name, comm=comm)
assert np.array_equal(decoded, sz3_split.decompress(name)) if comm.rank == 0 else decoded is None
assert sz3_split.verify(name, values, comm=comm).bound_holds
"""


@pytest.mark.mpi
def test_the_python_functions_take_any_communicator(volume):
    words = [*harness.MPIRUN, "-n", 5, sys.executable, "-m", "mpi4py", "-c", COLLECTIVE_PROGRAM]
    done = harness.finish(harness.start(words))
    assert done.returncode == 0, done.stderr
    sz3_split.compress(volume, "serial", error_bound=0.01, depth=4)
    assert read("c0") == read("c1") == read("serial")


@pytest.mark.parametrize("before", ["", "import threading as t; t.Timer(9, int).start()"])
def test_workers_start_from_a_script_without_a_guard(volume, before):
    Path("script.py").write_text(
        f"import os, sz3_split\nprint('top', flush=True)\n{before}\n"
        "sz3_split.compress('in.f32', 'c', shape=(38, 60, 70), error_bound=1, depth=4, threads=2)\n"
        "os._exit(0)\n"
    )
    done = harness.finish(harness.start([sys.executable, "script.py"], {"OPENBLAS_NUM_THREADS": 1}))
    assert (done.returncode, done.stdout, done.stderr) == (0, "top\n", "")
    assert sz3_split.verify("c", "in.f32").bound_holds
