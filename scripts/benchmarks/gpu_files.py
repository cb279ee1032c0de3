"""Times whole files through the GPU, beside plain threaded reads, writes and copies.

The file must fit in the page cache, twice. docs/benchmarks.md has the method.
"""

import argparse
import contextlib
import filecmp
import os
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cupy
import cupyx
import numpy as np
import sample_volume

import sz3_split
from sz3_split.core.binding.library import keep_freed_memory

from support import harness

PIECE, PLANE, BLOCK_DEPTH = 8 << 20, (1024, 1024), 64
CORES = len(os.sched_getaffinity(0))


def plain(move, path, flags, size):
    """The best GB/s of one thread and of one for each core."""
    own = threading.local()

    def one(offset):
        if not hasattr(own, "buffer"):
            own.buffer = np.ones(PIECE, np.uint8)
        assert move(file, [own.buffer], offset) == PIECE

    speeds = []
    for threads in (1, CORES):
        file = os.open(path, flags)
        with ThreadPoolExecutor(threads) as pool:
            start = time.perf_counter()
            list(pool.map(one, range(0, size, PIECE)))
            speeds.append(size / (time.perf_counter() - start) / 1e9)
        os.close(file)
        if flags & os.O_CREAT:
            os.unlink(path)
    return max(speeds)


def synced_write_speed(data):
    """GB/s to the disk itself, which a container must reach before its job ends."""
    start, copies = time.perf_counter(), 8
    with open("out", "wb") as file:
        file.writelines([data] * copies)
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    os.unlink("out")
    return copies * data.nbytes / seconds / 1e9


def copy_speeds():
    host, device = cupyx.empty_pinned(256 << 20, np.uint8), cupy.empty(256 << 20, np.uint8)
    for copy in (lambda: device.set(host), lambda: device.get(out=host)):
        start = time.perf_counter()
        for _ in range(8):
            copy()
        cupy.cuda.Device().synchronize()
        yield 8 * host.size / (time.perf_counter() - start) / 1e9


def steady(function, size, *arguments, **keywords):
    """GB/s after the first tenth of the tiles, MiB of GPU memory, and the summary."""
    marks, pool = [], cupy.get_default_memory_pool()
    pool.free_all_blocks()

    def progress(activity, done, total):
        if done >= total / 10:
            marks.append((time.perf_counter(), done / total, pool.total_bytes()))

    summary = function(*arguments, progress=progress, **keywords)
    (start, before, _), (end, _, _) = marks[0], marks[-1]
    return size * (1 - before) / (end - start) / 1e9, max(mark[2] for mark in marks) >> 20, summary


def main(options):
    keep_freed_memory()  # As the command line does.
    block = np.stack(list(sample_volume.planes((BLOCK_DEPTH, *PLANE))))
    copies = (options.gib << 30) // block.nbytes
    with open("in", "wb") as file:
        file.writelines([block.data] * copies)
    os.sync()
    size, shape = copies * block.nbytes, (copies * BLOCK_DEPTH, *PLANE)
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}, {CORES} cores, {options.gib} GiB")

    reading = plain(os.preadv, "in", os.O_RDONLY, size)
    writing = plain(os.pwritev, "out", os.O_WRONLY | os.O_CREAT, size)
    syncing, (up, down) = synced_write_speed(block.data), copy_speeds()
    print(
        f"GB/s: read {reading:.1f}, to the GPU {up:.1f}, back {down:.1f}, write {writing:.1f}, "
        f"write and sync {syncing:.1f}"
    )

    cases = [(bound, "gpu", threads) for bound in options.bounds for threads in options.threads]
    for bound, device, threads in [*cases, (cases[-1][0], "cpu", 0)]:
        running = {"device": device, "threads": threads}
        coding = {"shape": shape, "error_bound": bound, "compressor": "spline"}
        rounds = 3 if device == "gpu" else 1
        there, memory, summary = sorted(
            (
                steady(sz3_split.compress, size, "in", device, **coding, **running)
                for _ in range(rounds)
            ),
            key=lambda found: found[0],
        )[rounds // 2]
        back, _, undone = steady(sz3_split.decompress, size, device, "out", **running)
        os.unlink("out")
        print(
            f"-e {bound}, ratio {summary.ratio:.1f}, on {summary.ran_on}, in {memory} MiB\n"
            f"  compress {there:.1f} GB/s, {there / min(reading, up):.2f} of the baseline; "
            f"whole call {summary.throughput / 1e9:.1f}; "
            f"its output {there / summary.ratio / syncing:.2f} of the synced write\n"
            f"  decompress {back:.1f} GB/s, {back / min(writing, down):.2f} of the baseline; "
            f"whole call {undone.throughput / 1e9:.1f}",
            flush=True,
        )
    assert filecmp.cmp("cpu", "gpu", shallow=False)
    print("The CPU wrote the same bytes.")

    block[:8].tofile("small")
    for device in ("gpu", "cpu"):
        start = time.perf_counter()
        flags = ["-d", *PLANE, 8, "-e", 1, "--compressor", "spline", "--device", device]
        harness.succeed("compress", "-i", "small", "-o", "out", "--force", "-t", 1, *flags)
        print(
            f"A command on 32 MiB takes {time.perf_counter() - start:.2f} s on the {device.upper()}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=int, default=16)
    parser.add_argument("--bounds", type=float, nargs="+", default=[1e-4, 0.01])
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    parser.add_argument("--folder", help="where to put the files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, contextlib.chdir(folder):
        main(options)
