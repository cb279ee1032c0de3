"""Times `compress` and `decompress` with `offset`, against every rank coding its own block.

    mpirun -n 16 python scripts/benchmarks/in_situ.py --folder /dev/shm

Each rank holds a block of a smooth field as a view inside ghost cells. "encode" and "decode" code
that view as frames of a tile's size, and touch no file. "own file" also writes and syncs them.
The default tiles span several cubes, so most values travel. In the last case `tile` divides the
cubes, and none does. Where ranks share cores, compare by `--cpu-time`.
"""

import argparse
import math
import os
import statistics
import tempfile
import time

import numpy as np
from mpi4py import MPI

import sz3_split

WORLD = MPI.COMM_WORLD
TILE_VALUES = 1 << 21


def field(start, shape):
    """Waves, and noise of about the bound."""
    values = np.random.default_rng(WORLD.rank).random(shape, np.float32) * np.float32(4e-3)
    z, y, x = np.ix_(*(np.arange(a, a + n, dtype="f4") for a, n in zip(start, shape, strict=True)))
    values += np.sin(x / 23 + z / 31) * np.cos(y / 17 - z / 41)
    return np.pad(values, 2)[2:-2, 2:-2, 2:-2]


def seconds(function, clock):
    """Until the last rank is done."""
    WORLD.barrier()
    start = clock()
    function()
    return WORLD.allreduce(clock() - start, MPI.MAX)


def dividing_tile(grid, shape):
    """Of the usual size, with rows as long as a block's."""
    depth, height, width = (whole // parts for whole, parts in zip(shape, grid, strict=True))
    return math.gcd(depth, 32), math.gcd(height, TILE_VALUES // (32 * width)), width


def measure(name, grid, tile, folder, options):
    shape, cell = tuple(options.shape), np.unravel_index(WORLD.rank, grid)
    start = np.multiply(shape, cell) // grid
    block = field(start, np.multiply(shape, np.add(cell, 1)) // grid - start)
    rows = max(TILE_VALUES // (32 * block.shape[2]), 1)
    corners = np.ndindex(-(-block.shape[0] // 32), -(-block.shape[1] // rows))
    views = [block[32 * z :][:32, rows * y :][:, :rows] for z, y in corners]
    path, frames = os.path.join(folder, name), []
    where, coding = {"comm": WORLD, "offset": start}, {"error_bound": 1e-3, "compressor": "spline"}

    def encode():
        frames[:] = [sz3_split.encode(view, **coding) for view in views]

    def write_own_file():
        encode()
        with open(f"{path}.{WORLD.rank}", "wb") as file:
            file.writelines(frames)
            file.flush()
            os.fsync(file)

    steps = {
        "encode": encode,
        "own file": write_own_file,
        "compress": lambda: sz3_split.compress(
            block, path, shape=shape, tile=tile, **where, **coding
        ),
        "decode": lambda: list(map(sz3_split.decode, frames, views)),
        "decompress": lambda: sz3_split.decompress(path, block, **where),
    }
    clock = time.process_time if options.cpu_time else time.perf_counter
    # Decoding overwrites the block, so it comes after all rounds of encoding.
    times = {
        step: statistics.median(seconds(run, clock) for _ in range(options.rounds))
        for step, run in steps.items()
    }
    if WORLD.rank == 0:
        nbytes = 4 * np.prod(shape)
        speeds = ", ".join(f"{step} {nbytes / spent / 1e9:.2f}" for step, spent in times.items())
        print(f"{name} {grid}, ratio {nbytes / os.path.getsize(path):.1f}, GB/s: {speeds}")
        for ours, base in (
            ("compress", "encode"),
            ("compress", "own file"),
            ("decompress", "decode"),
        ):
            print(f"  {ours} runs at {times[base] / times[ours]:.0%} of {base}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, default=(1024, 1024, 1024), help="Z Y X")
    parser.add_argument("--folder", default=".", help="where the files go")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as own:
        folder = WORLD.bcast(own)
        cubes = MPI.Compute_dims(WORLD.size, 3)[::-1]
        measure("slabs", [WORLD.size, 1, 1], None, folder, options)
        measure("cubes", cubes, None, folder, options)
        measure("tiled cubes", cubes, dividing_tile(cubes, options.shape), folder, options)
        WORLD.barrier()
