"""A real Slurm, a real network and a really full disk. These need root; .ci/run runs them."""

import glob
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import sz3_split

from support import COMPRESS, harness, listing, read, smooth

pytestmark = pytest.mark.cluster

ROOT = Path(__file__).parents[2]
SCRIPT = "$(sz3_split config --sbatch)"
JOB = f"--nodes=2 --ntasks-per-node=2 --output=log {SCRIPT}"
COMPRESS_LINE = shlex.join(map(str, [*COMPRESS, "-o", "c"]))
OPEN_MPI = {"MPI4PY_LIBMPI": next(iter(glob.glob("/usr/lib/*/libmpi.so.40")), "libmpi.so.40")}


def beside_slurm(script, env=None):
    words = [ROOT / "scripts/cluster/local_slurm.sh", "bash", "-ec", script]
    return harness.finish(harness.start(words, env), patience=180)


@pytest.fixture
def serial(volume):
    sz3_split.compress(volume, "serial", error_bound=0.01, depth=4, compressor="sz3")
    return read("serial")


def test_the_batch_script_on_two_nodes(serial):
    submit = f"sbatch --wait {JOB}"
    done = beside_slurm(
        f"{submit} {COMPRESS_LINE} --threads 2\n"
        f"SZ3_SPLIT_LAUNCHER='srun --mpi=pmi2' {submit} decompress -i c -o out\n"
        f"if SZ3_SPLIT_LAUNCHER='srun --mpi=none' {submit} decompress -i c -o no; then exit 1; fi"
    )
    log = Path("log").read_text()
    assert done.returncode == 0, done.stderr + log
    assert (read("c"), read("out")) == (serial, sz3_split.decompress("c").tobytes())
    assert "4 MPI ranks (1 read, 2 compute, 1 write)" in log
    assert "4 MPI ranks (3 compute, 1 write)" in log
    assert log.count("the launcher started 4 processes") == 1


def test_the_batch_script_requeues_itself_before_its_time_limit(faults):
    """Slurm looks at time limits every 30 s, and so warns after 15 to 45 s."""
    # Smaller tiles would be read in batches, and the first might not be done by then.
    volume = smooth((38, 512, 512))
    volume.tofile("in.f32")
    sz3_split.compress(volume, "serial", error_bound=0.01, depth=1, compressor="sz3")
    # The many small reads that tell the input's format must not use up the time.
    delays = faults(path="in.f32", read_delay=2_000_000, delay_size=volume[0].nbytes)
    slow = " ".join(f"{name}={value}" for name, value in delays.items())
    Path("slow").write_text(
        f'#!/bin/sh\n[ -n "$SLURM_RESTART_COUNT" ] || export {slow}\nexec {harness.PROGRAM} "$@"\n'
    )
    os.chmod("slow", 0o755)
    compress = f"{COMPRESS_LINE} -d 512 512 38 --depth 1 --threads 2"
    done = beside_slurm(
        f"sbatch --time=2 --signal=B:USR1@75 {JOB} {compress}\n"
        # Hurrying it with StartTime=now can start it in the second in which its credential was
        # revoked, and Slurm then kills it.
        "while [[ $(squeue -h) ]]; do sleep 1; done\n"
        "scontrol show job 1\n"
        "grep JobId=1 /run/slurm/controller.log",
        {"SZ3_SPLIT": Path("slow").absolute()},
    )
    log = Path("log").read_text()
    assert "JobState=COMPLETED" in done.stdout, done.stdout + done.stderr + log
    assert "requeueing job 1" in log
    assert re.search(r"38 tiles \([1-9]\d* resumed\)", log), log
    assert read("c") == read("serial")


def test_the_batch_script_uses_every_core_without_a_number_of_tasks(serial):
    done = beside_slurm(f"sbatch --wait --nodes=2 --output=log {SCRIPT} {COMPRESS_LINE}")
    assert "6 MPI ranks" in Path("log").read_text(), done.stderr
    assert read("c") == serial


def test_jobs_that_share_a_node_or_use_its_cards():
    """The launcher only tells where it would start ranks."""
    Path("launcher").write_text('#!/bin/sh\necho "$2 as $SLURM_TASKS_PER_NODE" >>placed\n')
    os.chmod("launcher", 0o755)
    submit = "sbatch --wait --nodes=2 --output=log"
    done = beside_slurm(
        f"{submit} --exclusive=user {SCRIPT} compress\n"
        f"SLURM_GPUS_ON_NODE=2 {submit} {SCRIPT} compress --device gpu",
        {"SZ3_SPLIT_LAUNCHER": Path("launcher").absolute()},
    )
    assert Path("placed").read_text() == "2 as 1(x2)\n4 as 2(x2)\n", done.stderr


def test_the_last_task_of_an_array_requeues_itself_alone():
    """That task has the id of the whole array. A launcher that only waits stands for the ranks."""
    Path("launcher").write_text(
        "#!/bin/sh\n"
        'echo "$SLURM_ARRAY_TASK_ID" >>started\n'
        '[ "$SLURM_ARRAY_TASK_ID" = 0 ] || exec sleep infinity\n'
    )
    os.chmod("launcher", 0o755)
    done = beside_slurm(
        f"touch started; sbatch --array=0-1%1 --output=log {SCRIPT} compress\n"
        "until grep -q 1 started; do sleep 0.1; done\n"
        "scancel --batch --signal=USR1 1_1\n"
        "until scontrol show job 1_1 | grep -q Restarts=1; do sleep 0.1; done\n"
        "scontrol show job 1_0",
        {"SZ3_SPLIT_LAUNCHER": Path("launcher").absolute()},
    )
    assert "JobState=COMPLETED" in done.stdout, done.stdout + done.stderr
    assert "Restarts=0" in done.stdout


def test_the_large_example_is_a_valid_job():
    """Two nodes cannot run it, so it gets as far as finding that the input is too small."""
    Path("in.f64").touch()
    shrunk = "--nodes=2 --wait --output=log"
    assert beside_slurm(f"{ROOT}/slurm/large_example.sh in.f64 c 0.01 {shrunk}").returncode != 0
    assert "-d 10240 7680 1536 of float64 needs 966367641600" in Path("log").read_text()


def test_two_hosts_over_tcp():
    noise = np.random.default_rng(0).random((40, 500, 500), "f4")
    noise.tofile("in.f32")
    sz3_split.compress(noise, "serial", error_bound=1e-4, depth=4, compressor="sz3")
    compress = ["compress", "-i", "in.f32", "-o", "c", "-d", 500, 500, 40, "-e", 1e-4, "--depth", 4]
    for arguments in (
        compress,
        ["decompress", "-i", "c", "-o", "out", "-t", 4, "--trace", "trace"],
    ):
        words = [ROOT / "scripts/cluster/two_hosts.sh", "-n", 6, "-x", "MPI4PY_LIBMPI"]
        done = harness.finish(
            harness.start([*words, *harness.command(*arguments, "--mpi")], OPEN_MPI)
        )
        assert done.returncode == 0, done.stderr
        assert "write)" in done.stdout
        assert int(re.search(r"sent (\d+)", done.stderr)[1]) > len(read("serial")) / 5
    assert (read("c"), read("out")) == (read("serial"), sz3_split.decompress("c").tobytes())


def test_open_mpis_default_binding_is_named(volume):
    words = ["mpirun.openmpi", "-n", 1, *harness.command(*COMPRESS, "-o", "c", "-t", 0)]
    done = harness.finish(harness.start(words))
    # Where one core is the whole machine, there is nothing to say.
    affinity = ["mpirun.openmpi", "-n", 1, "nproc"]
    is_bound = int(harness.finish(harness.start(affinity)).stdout) < os.cpu_count()
    assert ("--bind-to none" in done.stdout) == is_bound, done.stdout + done.stderr


@pytest.mark.parametrize("flags", [[], ["-pmi-port"]])
def test_one_mpis_launcher_with_anothers_library(volume, flags):
    words = [*harness.MPIRUN, *flags, "-n", 2, *harness.command(*COMPRESS, "-o", "c", "--mpi")]
    done = harness.finish(harness.start(words, OPEN_MPI))
    assert done.returncode != 0
    assert done.stderr.count("the launcher started 2 processes") == 1
    assert listing() == ["in.f32"]
