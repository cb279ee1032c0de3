"""Measures whole commands and sizes on the CPU, each beside its baseline in the same run.

Run it on an idle machine, with SZ3_SPLIT_DATA set. docs/benchmarks.md has the method.
"""

import argparse
import collections
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import bare_loop
import numpy as np
import zstandard

import sz3_split
from sz3_split import rans

from support import harness

SPEED = ["-i", "speed.f32", "-d", 512, 512, 512, "-e", 0.1, "--depth", 32, "--force"]
BOUNDS = (1e-2, 1e-3, 1e-4)


def real_volume(name):
    return next(values for entry, values in harness.real_volumes() if name in entry["file"])


@functools.cache
def make_speed_volume():
    np.pad(real_volume("turb_wmag"), (0, 512 - 91), mode="reflect").tofile("speed.f32")
    os.sync()


def time_in_turn(commands, rounds):
    """The median seconds of each command. They take turns, so that a slow spell hits all alike.

    Under (name, "job") are those that a summary gave, which leave out starting Python and MPI.
    """
    seconds = collections.defaultdict(list)
    for _ in range(rounds):
        for name, words in commands.items():
            Path("out").unlink(missing_ok=True)
            start = time.perf_counter()
            process = harness.start(words)
            stdout, stderr = process.communicate()
            seconds[name].append(time.perf_counter() - start)
            assert process.returncode == 0, stderr
            if stdout.startswith("{"):
                seconds[name, "job"].append(json.loads(stdout)["seconds"])
    return {name: statistics.median(times) for name, times in seconds.items()}


def best(function, number=1, repeat=7):
    return min(timeit.repeat(function, number=number, repeat=repeat)) / number


def ways(*arguments):
    return {
        "1 thread": harness.command(*arguments, "-t", 1),
        "-t 2": harness.command(*arguments, "-t", 2),
        "mpirun -n 2": harness.command(*arguments, ranks=2),
        "mpirun -n 4, -t 2": harness.command(*arguments, "-t", 2, ranks=4),
    }


def commands(options):
    """Whole commands on the speed volume."""
    make_speed_volume()
    bare, shape = [sys.executable, bare_loop.__file__], ["512", "512", "512", "0.1"]
    subprocess.run([*bare, "compress", "speed.f32", "bare", *shape], check=True)
    for codec in ("sz3", "spline"):
        harness.succeed("compress", *SPEED, "-o", codec, "--compressor", codec)
    for direction, source in (("compress", "speed.f32"), ("decompress", "bare")):
        lines = {"bare loop": [*bare, direction, source, "out", *shape]}
        for codec in ("sz3", "spline"):
            flags = [*SPEED, "--compressor", codec] if direction == "compress" else ["-i", codec]
            lines |= {
                (codec, way): words
                for way, words in ways(direction, "--json", "-o", "out", *flags).items()
            }
        seconds = time_in_turn(lines, options.rounds)
        del lines["bare loop"]
        print(f"{direction}: the bare loop takes {seconds['bare loop']:.2f} s")
        for name in lines:
            one = name[0], "1 thread"
            print(
                f"  {name[0]:7}{name[1]:19}{seconds[name]:5.2f} s; speed over the loop's "
                f"{seconds['bare loop'] / seconds[name]:.2f}, over one thread's "
                f"{seconds[one] / seconds[name]:.2f}, and that without start-up "
                f"{seconds[one, 'job'] / seconds[name, 'job']:.2f}"
            )


def roles(options):
    """How many of a node's ranks should only read and write."""
    make_speed_volume()
    ranks = len(os.sched_getaffinity(0))
    for codec in ("sz3", "spline"):
        compress = ["compress", *SPEED, "--compressor", codec]
        harness.succeed(*compress, "-o", codec, "-t", 0)
        for arguments in (compress, ["decompress", "-i", codec, "--force"]):
            seconds = {
                threads: statistics.median(
                    harness.succeed(*arguments, "-o", "out", "-t", threads, ranks=ranks)["seconds"]
                    for _ in range(options.rounds)
                )
                for threads in (1, 2, 4, 8)
                if threads < ranks
            }
            figures = ", ".join(f"-t {t}: {seconds[1] / spent:.2f}" for t, spent in seconds.items())
            print(f"{codec} {arguments[0]}, {ranks} ranks, speed over the default's: {figures}")


def summarise(name, ratios):
    worst = max(ratios, key=ratios.get)
    mean = statistics.geometric_mean(ratios.values())
    print(f"{name}: {mean:.4f} times the bare loop's size, at worst {ratios[worst]:.4f} {worst}")


def size_over_bare_loop(values, bound, depth):
    coding = {"compressor": "sz3", "error_bound": bound, "depth": depth}
    ours = sz3_split.compress(values, "out", force=True, **coding).compressed_bytes
    return ours / bare_loop.size(values, bound, depth)


def sizes(options):
    """SZ3's files on the ratio set."""
    for depth in (32, 4):
        ratios = {
            (entry["file"], share): size_over_bare_loop(
                values, share * (entry["max"] - entry["min"]), depth
            )
            for entry, values in harness.real_volumes()
            for share in BOUNDS
        }
        summarise(f"depth {depth}", ratios)


def wide_layer(values, depth, rows):
    """Mirrored out to 10240 columns. A slowly changing gain keeps the copies from being equal."""
    values = values[:depth, :rows]
    growth = [
        (0, want - have) for want, have in zip((depth, rows, 10240), values.shape, strict=True)
    ]
    gain = 1 + np.add.outer(np.linspace(0, 0.05, rows), np.linspace(0, 0.1, 10240))
    return np.pad(values, growth, mode="reflect") * gain.astype(np.float32)


def wide(options):
    """What cutting a layer 10240 wide into tiles costs."""
    for depth, rows in ((4, 1536), (32, 384)):
        ratios = {}
        for name in ("turb_wmag", "turb_vorticity", "cesm_T", "cesm_PRECT"):
            values = real_volume(name)
            layer = wide_layer(values, depth, rows)
            for share in BOUNDS:
                ratios[name, share] = size_over_bare_loop(
                    layer, share * float(np.ptp(values)), depth
                )
        summarise(f"depth {depth}", ratios)


def entropy(options):
    """CPU rANS beside zstd level 1, on 32 MiB of geometrically distributed bytes."""
    for chance, bits in ((0.987, 0.1), (0.773, 1), (0.29, 3), (0.058, 5.5)):
        data = (np.random.default_rng(0).geometric(chance, 32 << 20) - 1).clip(0, 255).astype("u1")
        ours, theirs = rans.encode([data]), zstandard.compress(data, 1)
        speeds = (
            best(functools.partial(zstandard.compress, data, 1))
            / best(functools.partial(rans.encode, [data])),
            best(functools.partial(zstandard.decompress, theirs))
            / best(functools.partial(rans.decode, ours)),
        )
        print(
            f"{bits} bits a byte: encoding {speeds[0]:.2f} and decoding {speeds[1]:.2f} times "
            f"zstd's speed, at {ours[0].size / len(theirs):.2f} times its size"
        )


def overheads(options):
    """Start-up, the trace and estimate."""
    make_speed_volume()
    lines = {"help": harness.command("--help"), "python": [sys.executable, "-c", ""]}
    seconds = time_in_turn(lines, 4 * options.rounds)
    print(f"--help: {seconds['help']:.3f} s, and Python alone {seconds['python']:.3f} s")

    bounds = (0.03, 0.1, 0.3, 1)
    plain = harness.command("compress", *SPEED, "-o", "out", "-t", 1)
    lines = {"plain": plain, "traced": [*plain, "--trace", "trace.json"]}
    lines["estimate"] = harness.command(
        "estimate", *SPEED[:6], "--compressor", "sz3", "-t", 1, "-e", *bounds
    )
    seconds = time_in_turn(lines, 2 * options.rounds)
    print(f"--trace: {seconds['traced'] / seconds['plain']:.3f} times the time without")
    share = seconds["estimate"] / len(bounds) / seconds["plain"]
    print(f"estimate: a row, of {len(bounds)} and with start-up, takes {share:.1%} of the full run")


def slices(options):
    """Slices from the lazy array's cache, beside NumPy's copy of the same."""
    make_speed_volume()
    harness.succeed("compress", *SPEED, "-o", "spline", "--compressor", "spline")
    array, values = sz3_split.open("spline", cache_bytes=1 << 30), sz3_split.decompress("spline")
    for key in ("100", "96:128", ":, 77", "..., 300", "50:150, 50:150, 50:150", "9, 9"):
        index = eval(f"np.s_[{key}]")
        ours = best(functools.partial(array.__getitem__, index), 20)
        numpy = best(values[index].copy, 20)
        print(f"[{key}]: {ours * 1e6:.0f} us, {ours / numpy:.2f} times NumPy's copy")


PARTS = {part.__name__: part for part in (commands, sizes, wide, entropy, overheads, slices, roles)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}"
    )
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", help="where to put the files, about 2 GiB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, contextlib.chdir(folder):
        for name in options.parts or PARTS:
            print(f"\n{PARTS[name].__doc__}")
            PARTS[name](options)
