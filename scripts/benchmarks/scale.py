"""Checks sizes that the tests cannot afford. It needs SZ3_SPLIT_DATA, and 18 GiB of disk."""

import argparse
import contextlib
import filecmp
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from commands import SPEED, make_speed_volume

import sz3_split

from support import harness


def measured(*arguments):
    """Seconds, and the most MiB of any process."""
    start = time.perf_counter()
    memory = harness.peak_memory(harness.command(*arguments, "--force"), patience=1800)
    return time.perf_counter() - start, memory / 2**20


def repeat_speed_volume(times):
    make_speed_volume()
    data = Path("speed.f32").read_bytes()
    with open("in", "wb") as file:
        file.writelines([data] * times)
        file.flush()
        os.fsync(file.fileno())


def tenfold():
    """Time for a byte and peak memory, at one and at ten times the speed volume."""
    figures = {}
    for times in (1, 10):
        repeat_speed_volume(times)
        flags = ["-i", "in", "-o", "c", "-d", 512, 512, 512 * times, "-e", 0.1, "-t", 1]
        figures["compress", times] = measured("compress", *flags)
        figures["decompress", times] = measured("decompress", "-i", "c", "-o", "out", "-t", 1)
        os.unlink("out")
    for direction in ("compress", "decompress"):
        (short, small), (long, large) = figures[direction, 1], figures[direction, 10]
        pace = long / short / 10
        print(f"{direction}: {pace:.2f} times the time a byte; {small:.0f} and {large:.0f} MiB")


def round_trip(*flags):
    _, there = measured("compress", "-i", "in", "-o", "c", "-t", 2, *flags)
    _, back = measured("decompress", "-i", "c", "-o", "out", "-t", 2)
    os.replace("out", "in")
    # The decoded file must hold exactly the container's values, at every offset.
    assert (
        harness.succeed("verify", "-i", "c", "--original", "in", "-t", 2, patience=1800)[
            "max_error"
        ]
        == 0
    )
    print(
        f"round trip sound; at most {there:.0f} MiB a process compressing, {back:.0f} decompressing"
    )


def wide_layer():
    """One layer of the large example: 10240 x 7680 x 4 float64, 2.3 GiB."""
    row = 20 * np.sin(np.arange(10240) / 50)
    with open("in", "wb") as file:
        for plane in range(4):
            np.add.outer(np.cos(np.arange(7680) / 70 + plane), row).tofile(file)
    round_trip("-d", 10240, 7680, 4, "--float64", "--depth", 4, "-e", 1e-4, "--verify")


def many_values():
    """2048 x 2048 x 1030 uint16, which is 8 GiB and over 2^32 values, and one plane of it."""
    plane = np.add.outer(np.arange(2048) // 9, np.arange(2048) // 13).astype("u2")
    with open("in", "wb") as file:
        for z in range(1030):
            (plane + np.uint16(z // 5)).tofile(file)
    round_trip(
        "-d", 2048, 2048, 1030, "--data_type", "u16", "--compressor", "spline", "-e", 1, "--verify"
    )
    for key in (1000, np.s_[992:1024]):
        start = time.perf_counter()
        array = sz3_split.open("c")
        array[key]
        print(f"[{key}]: {array.cache_info().misses} tiles in {time.perf_counter() - start:.2f} s")
    assert np.abs(array[1029].astype(int) - plane - 1029 // 5).max() <= 1


def large_container():
    """Noise, so that the container too passes 4 GiB."""
    with open("in", "wb") as file:
        file.writelines(np.random.default_rng(seed).bytes(64 << 20) for seed in range(66))
    round_trip(
        "-d", 1024, 1024, 66 * 16, "--data_type", "u32", "--compressor", "lossless", "--verify"
    )
    assert os.path.getsize("c") > 4 << 30


def many_ranks():
    """64 ranks, with and without ranks that only read and write."""
    make_speed_volume()
    harness.succeed("compress", *SPEED, "-o", "serial", "-t", 1)
    harness.succeed("decompress", "-i", "serial", "-o", "in", "--force", "-t", 1)
    for threads in (1, 8):
        running = {"ranks": 64, "patience": 900}
        print(harness.succeed("compress", *SPEED, "-o", "c", "-t", threads, **running)["ran_on"])
        harness.succeed("decompress", "-i", "c", "-fo", "out", "-t", threads, **running)
        assert filecmp.cmp("c", "serial", shallow=False)
        assert filecmp.cmp("out", "in", shallow=False)
    print("the same bytes as one thread, both ways")


PARTS = {
    part.__name__: part for part in (tenfold, wide_layer, many_values, large_container, many_ranks)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}"
    )
    parser.add_argument("--folder", help="where to put the files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, contextlib.chdir(folder):
        for name in options.parts or PARTS:
            print(f"\n{PARTS[name].__doc__}", flush=True)
            PARTS[name]()
