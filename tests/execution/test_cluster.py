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
JOB = f"--nodes=2 --ntasks-per-node=2 --output=log {ROOT}/slurm/sz3_split.sbatch"
COMPRESS_LINE = shlex.join(map(str, [*COMPRESS, "-o", "c"]))
OPEN_MPI = {"MPI4PY_LIBMPI": next(iter(glob.glob("/usr/lib/*/libmpi.so.40")), "libmpi.so.40")}


def beside_slurm(script, env=None):
    words = [ROOT / "scripts/cluster/local_slurm.sh", "bash", "-ec", script]
    return harness.finish(harness.start(words, env), patience=180)


@pytest.fixture
def serial(volume):
    sz3_split.compress(volume, "serial", error_bound=0.01, depth=4)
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
    sz3_split.compress(volume, "serial", error_bound=0.01, depth=1)
    slow = " ".join(f"{name}={value}" for name, value in faults(path="in.f32").items())
    Path("slow").write_text(
        "#!/bin/sh\n"
        f'[ -n "$SLURM_RESTART_COUNT" ] || export {slow} FAULT_READ_DELAY=2000000\n'
        f'exec {harness.PROGRAM} "$@"\n'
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


def test_the_large_example_is_a_valid_job():
    """Two nodes cannot run it, so it gets as far as finding that the input is too small."""
    Path("in.f64").touch()
    shrunk = "--nodes=2 --ntasks-per-node=17 --wait --output=log"
    assert beside_slurm(f"{ROOT}/slurm/large_example.sh in.f64 c 0.01 {shrunk}").returncode != 0
    assert "-d 10240 7680 1536 of float64 needs 966367641600" in Path("log").read_text()


def test_two_hosts_over_tcp():
    noise = np.random.default_rng(0).random((40, 500, 500), "f4")
    noise.tofile("in.f32")
    sz3_split.compress(noise, "serial", error_bound=1e-4, depth=4)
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


def test_one_mpis_launcher_with_anothers_library(volume):
    done = harness.run(*COMPRESS, "-o", "c", ranks=2, env=OPEN_MPI)
    assert done.returncode != 0
    assert done.stderr.count("the launcher started 2 processes") == 1
    assert listing() == ["in.f32"]
