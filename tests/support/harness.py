"""Starts and watches real sz3_split commands, for the tests, the fault campaign and benchmarks."""

import atexit
import contextlib
import glob
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

_PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
PROGRAM = shutil.which("sz3_split", path=_PATH) or "sz3_split"
MPIRUN = shlex.split(os.environ.get("SZ3_SPLIT_MPIRUN", "mpirun"))
MPIRUN[0] = shutil.which(MPIRUN[0], path=_PATH) or MPIRUN[0]
DATA = Path(os.environ["SZ3_SPLIT_DATA"]) if os.environ.get("SZ3_SPLIT_DATA") else None
# Open MPI's ways to allow root, and more ranks than cores.
_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
PATIENCE = 120

_unfinished = set()


def command(*arguments, ranks=0):
    words = [PROGRAM, *map(str, arguments)]
    return [*MPIRUN, "-n", str(ranks), *words, "--mpi"] if ranks else words


def start(words, env=None, **keywords):
    """In a session of its own, by which `processes_of` finds all that it starts."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    mark = {"SZ3_SPLIT_HARNESS": os.urandom(8).hex()}
    variables = {name: str(value) for name, value in (env or {}).items()}
    process = subprocess.Popen(
        list(map(str, words)),
        env=os.environ | _OPEN_MPI | {"PATH": _PATH} | variables | mark,
        start_new_session=True,
        text=True,
        **(streams | keywords),
    )
    process.mark = mark["SZ3_SPLIT_HARNESS"]
    _unfinished.add(process)
    return process


def processes_of(process):
    """Every live process that came from this one, orphans too, as {id: its variables}."""
    found = {}
    for entry in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            text = Path(f"/proc/{entry}/environ").read_text(errors="replace")
            if f"SZ3_SPLIT_HARNESS={process.mark}" in text:
                found[int(entry)] = dict(line.partition("=")[::2] for line in text.split("\0"))
    return found


def ranks_of(process):
    """{rank: process id}"""
    return {
        int(rank): number
        for number, variables in processes_of(process).items()
        if (rank := variables.get("PMI_RANK") or variables.get("OMPI_COMM_WORLD_RANK"))
    }


def has_open(process, rank, name):
    """The rank may not have started yet, and closes files while we look."""
    for link in glob.glob(f"/proc/{ranks_of(process).get(rank)}/fd/*"):
        with contextlib.suppress(OSError):
            if os.path.basename(os.readlink(link)) == name:
                return True
    return False


def send(numbers, which=signal.SIGKILL):
    for number in numbers:
        with contextlib.suppress(ProcessLookupError):
            os.kill(number, which)


def wait_until(condition, what, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience} s for {what}")
        time.sleep(0.005)


def finish(process, patience=PATIENCE):
    """Raises if the command hangs or leaves a process behind."""
    try:
        stdout, stderr = process.communicate(timeout=patience)
        wait_until(lambda: not processes_of(process), "orphans to end", 10)
    except BaseException:
        _end(process)
        raise
    _unfinished.discard(process)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@atexit.register
def end_unfinished():
    """For the commands that a failure between `start` and `finish` has left running."""
    for process in list(_unfinished):
        _end(process)


def _end(process):
    _unfinished.discard(process)
    with process:
        process.kill()
        # A launcher may still be starting ranks.
        while found := processes_of(process):
            send(found)


def run(*arguments, ranks=0, patience=PATIENCE, **keywords):
    return finish(start(command(*arguments, ranks=ranks), **keywords), patience)


def succeed(*arguments, **keywords):
    """Returns what the command prints with --json."""
    done = run(*arguments, "--json", **keywords)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def peak_memory(words, patience=PATIENCE):
    """The most bytes that any one of the command's processes held."""
    # A small parent, because a child starts with its parent's peak.
    watcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )
    done = finish(start([sys.executable, "-c", watcher, *words]), patience)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


def build_fault_library(folder):
    """Returns a function from settings, as io_faults.cpp lists them, to variables for a command."""
    library = Path(folder) / "io_faults.so"
    source = Path(__file__).with_name("io_faults.cpp")
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, "-shared", "-fPIC", "-O1", source, "-o", library, "-ldl"], check=True)

    def faults(**settings):
        return {"LD_PRELOAD": library} | {f"FAULT_{k.upper()}": v for k, v in settings.items()}

    return faults


def release():
    """Lets a command with the fault `hold` go on. Until then it cannot end before we have acted."""
    Path("released").touch()


def journal_length(output):
    """How many tiles an unfinished run has noted."""
    with contextlib.suppress(FileNotFoundError):
        return len(b"".join(Path(f"{output}.resume").read_bytes().split(b"\n", 2)[2:])) // 40
    return 0


def wide_arrays():
    """The name and the values of each .npy file that the manifest in the folder `wide` lists."""
    for entry in manifest_in("wide")["arrays"]:
        yield entry["file"].removesuffix(".npy"), np.load(DATA / "wide" / entry["file"])


def manifest_in(subfolder):
    if DATA is None:
        sys.exit("set SZ3_SPLIT_DATA to a folder of volumes with a manifest.json")
    return json.loads((DATA / subfolder / "manifest.json").read_text())


def real_volumes(subfolder=""):
    """Each entry of the manifest in SZ3_SPLIT_DATA or a folder of it, with its values."""
    for entry in manifest_in(subfolder)["volumes"]:
        yield (
            entry,
            np.fromfile(DATA / subfolder / entry["file"], entry["data_type"]).reshape(
                entry["dims"][::-1]
            ),
        )
