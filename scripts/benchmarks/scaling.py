"""Times whole commands on two cores and on one, with files in memory. Run it on an idle machine.

The volume is the turbulence in SZ3_SPLIT_DATA, grown by reflection. docs/benchmarks.md has the
method.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from sz3_split.core.binding.library import keep_freed_memory
from sz3_split.plan import plan_layers

from support import harness

BOUND, PLANE = 0.265, (1024, 1024)
CORES = sorted(os.sched_getaffinity(0))
LAYER_BYTES = 128 << 20


def layer():
    volume = next(v for entry, v in harness.real_volumes() if "turb_wmag" in entry["file"])
    return np.pad(volume[:32], [(0, 0), *((0, length - 91) for length in PLANE)], "reflect")


def tiles():
    values = layer()
    plan = plan_layers(values.shape, 32, 4)
    return [plan.box(tile).of(values).copy() for tile in plan.tiles]


def prepare(gib, codec):
    """Writes the volume, and returns the arguments of each direction."""
    layers = (gib << 30) // LAYER_BYTES
    with open("in.f32", "wb") as file:
        file.writelines([layer().data] * layers)
    there = [
        "compress",
        "-i",
        "in.f32",
        "-d",
        *PLANE,
        32 * layers,
        "-e",
        BOUND,
        "--compressor",
        codec,
    ]
    harness.succeed(*there, "-o", "in.szsplit", "--force", "-t", 0)
    return {"compress": there, "decompress": ["decompress", "-i", "in.szsplit"]}


def run(arguments, **how):
    """The seconds of the whole command, and those that its summary gives."""
    Path("out").unlink(missing_ok=True)
    start = time.perf_counter()
    summary = harness.succeed(*arguments, "-o", "out", **how)
    return time.perf_counter() - start, summary["seconds"]


@contextlib.contextmanager
def on_one_core():
    os.sched_setaffinity(0, CORES[:1])
    yield
    os.sched_setaffinity(0, CORES)


def code_a_layer(codec):
    import peers  # Its codecs are missing on some machines that run jobs.py.

    contender = {"sz3": peers.sz3, "spline": peers.bare_spline}[codec](tiles(), BOUND)
    start = time.perf_counter()
    contender.decode(contender.encode())
    return time.perf_counter() - start


def two_cores(options):
    """Whole commands on two cores, over the same pinned to one."""
    for codec in ("sz3", "spline"):
        for direction, arguments in prepare(options.gib, codec).items():
            gains = []
            for _ in range(options.rounds):
                with on_one_core():
                    one = run([*arguments, "-t", 1])[0]
                gains.append(
                    (one / run([*arguments, "-t", 2])[0], one / run(arguments, ranks=2)[0])
                )
            print(
                "{} {}: -t 2 {:.2f}, two ranks {:.2f}".format(
                    codec, direction, *np.median(gains, 0)
                )
            )
        with ProcessPoolExecutor(2, get_context("fork")) as pool:
            limits = [
                2
                * pool.submit(code_a_layer, codec).result()
                / max(pool.map(code_a_layer, [codec] * 2))
                for _ in range(options.rounds)
            ]
        print(f"{codec}: two bare processes {statistics.median(limits):.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", default="/dev/shm")
    options = parser.parse_args()
    keep_freed_memory()  # As the command line does.
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, contextlib.chdir(folder):
        two_cores(options)
