"""Damages files, kills processes and breaks storage, from a seed, and checks three things.

No wrong data with exit 0, no hang, and no lost earlier output. It stops at the first breach.
"""

import argparse
import collections
import contextlib
import io
import itertools
import os
import random
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import sample_volume
import xxhash
from whole_files import damaged_skeleton, forged_skeleton, payloads_of, sealed

import sz3_split
from sz3_split import cli
from sz3_split.container.reader import Container
from sz3_split.storage.files import InputFile

from support import contents, harness
from support.netcdf import write_run

EARLIER = b"an earlier output"
SHAPE = (96, 100, 120)
COMPRESS = ["compress", "-i", "in.f32", "-d", *SHAPE[::-1], "-e", 0.001, "--depth", 3]
COMPRESS += ["--data_type", "<f4", "--force"]
DECOMPRESS = ["decompress", "-i", "unbroken.szsplit", "--force"]
CODECS = {
    "sz3": {"error_bound": 0.01},
    "zfp": {"error_bound": 0.01, "entropy": "rans"},
    "spline": {"error_bound": 1e-4, "logscale": True},
    "lossless": {},
    "detail": {"compressor": "spline", "error_bound": "auto", "effort": "fast"},
}
# Each victim, with the ranks and --threads of a team that has one.
VICTIMS = {
    "reader": (5, 3),
    "writer": (5, 3),
    "compute rank": (4, 2),
    "coordinator": (3, 1),
    "pool worker": (0, 2),
    "pool parent": (0, 2),
    "everyone": (4, 2),
}


def read(path):
    return Path(path).read_bytes()


def small_container(codec):
    """Two tiles, one with a mask."""
    values = np.stack(list(sample_volume.planes((4, 5, 9))))
    values[0, 1, 2] = np.nan
    sz3_split.compress(values, "small", depth=2, **{"compressor": codec} | CODECS[codec])
    return read("small"), sz3_split.decompress("small")


def salvaged(data, wanted):
    """Checks that `data` is refused, and returns how many tiles salvage loses."""
    Path("damaged").write_bytes(data)
    for check in (sz3_split.decompress, sz3_split.verify):
        try:
            check("damaged")
        except sz3_split.DamageError:
            continue
        raise AssertionError(f"{check.__name__} accepted a damaged file")
    found, wanted = np.empty_like(wanted), wanted.copy()
    try:
        lost = sz3_split.decompress("damaged", found, salvage=True).lost
    except sz3_split.DamageError:
        return 2
    for region in lost:
        wanted[region] = np.nan
    assert found.tobytes() == wanted.tobytes(), "salvage made up values"
    return len(lost)


def damage(options, rng):
    """Flips every bit and cuts at every byte of a small file of each codec."""
    tried = 0
    for codec in CODECS:
        data, wanted = small_container(codec)
        ends = [sum(Container(InputFile("small")).locate(tile)[1:3]) for tile in (0, 1)]
        offsets = range(rng.randrange(3), len(data), 3) if options.quick else range(len(data))
        for offset in offsets:
            assert salvaged(data[:offset], wanted) == sum(offset < end for end in ends)
            for bit in [rng.randrange(8)] if options.quick else range(8):
                flipped = data[:offset] + bytes([data[offset] ^ 1 << bit]) + data[offset + 1 :]
                assert salvaged(flipped, wanted) <= 1
                tried += 1
        tried += len(offsets)
    return f"{tried} damaged files"


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data))
        extreme = rng.choice([0, 1, 2**31, 2**32, 2**63, 2**64 - 1]).to_bytes(8, "little")
        change = rng.choice([rng.randbytes(1), bytes([data[at] ^ 1 << rng.randrange(8)]), extreme])
        data[at : at + rng.choice([len(change)] * 6 + [0, 9])] = change
    return bytes(data)


def forged(header, payloads, rng):
    """A container whose checksums all hold, with a mutated header, payload or index."""
    part = rng.choice(["header", "payload", "payload", "index"])
    fields = mutated(header[16:-8], rng) if part == "header" else header[16:-8]
    header = header[:8] + struct.pack("<Q", len(fields) + 24) + fields
    header += struct.pack("<Q", xxhash.xxh3_64_intdigest(header))
    payloads = [mutated(payload, rng) if part == "payload" else payload for payload in payloads]
    if part != "index":
        return sealed(header, payloads)
    return sealed(header, payloads, lambda t: mutated(t, rng).ljust(len(t))[: len(t)])


def fuzz(options, rng):
    """Forges containers with valid checksums. SZ3 is left out: it trusts what passes them."""
    import h5py
    import zarr
    from astropy.io import fits

    values = np.stack(list(sample_volume.planes((8, 10, 12))))
    values[0, :3] = -1
    with h5py.File("in.h5", "w") as file:
        file["t"] = values
        file["t"].attrs.update(units="K", _FillValue=np.float32(-1))
    fits.writeto("in.fits", values, checksum=True)
    zarr.create_array("in.zarr", data=values, chunks=(4, 10, 6), attributes={"units": "K"})
    labels = {"dims": ("z", "y", "x"), "attrs": {"note": None, "b": {"n": [1, 2]}}}
    seeds = []
    for source, keywords in (
        ("in.h5", {"dataset": "t", "error_bound": 60, "error_mode": "psnr"}),
        (values - 280, {"compressor": "spline", "error_bound": 0.1, "logscale": True}),
        (values.astype("i8"), {"compressor": "zfp", "error_bound": 2, "entropy": "rans"}),
        (values.astype("u2"), {"compressor": "lossless"}),
        ("in.h5", {"compressor": "spline", "variables": {"t": {"error_bound": 0.1}}}),
        ({"a": values, "b/c": values[0, 0]}, {"compressor": "spline", "error_bound": 0.1}),
        ({"b/c": values, "time": 0.5}, {"error_bound": 0.1, "effort": "fast", **labels}),
        (values, {"error_bound": "auto"}),
        (values.round(1), {"compressor": "lossless"}),
        ("in.fits", {"error_bound": 0.1}),
        ("in.zarr", {"error_bound": 0.1}),
    ):
        sz3_split.compress(source, "seed", depth=4, **keywords)
        seeds.append((Container(InputFile("seed")).header.packed, payloads_of("seed")))

    outcomes = collections.Counter()
    for _ in range(1500 if options.quick else 30_000):
        Path("forged").write_bytes(forged(*rng.choice(seeds), rng))
        outputs = (["decompress", "-fo", name] for name in ("out", "out.h5", "out.zarr"))
        arguments = rng.choice([["info"], ["verify"], *outputs])
        shutil.rmtree("out", ignore_errors=True)
        text = io.StringIO()
        with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
            outcomes[cli.run([*arguments, "-i", "forged"])] += 1
        assert "error: unexpected" not in text.getvalue(), text.getvalue()
        assert text.getvalue().replace("\n", "").isprintable()
    return f"{outcomes.total()} forged files, of which {outcomes[0]} were still valid"


def both_directions():
    """Each command, and what it writes when nothing goes wrong."""
    sample_volume.write("in.f32", SHAPE)
    harness.succeed(*COMPRESS, "-o", "unbroken.szsplit")
    harness.succeed(*DECOMPRESS, "-o", "unbroken.f32")
    return [(COMPRESS, read("unbroken.szsplit")), (DECOMPRESS, read("unbroken.f32"))]


def whole_file_directions():
    """The same for a NetCDF-4 file, whose chunks are packed again on the way back."""
    write_run("run.nc", records=12)
    there = ["compress", "-i", "run.nc", "--var", "*:abs=0.01", "--depth", 2, "--force"]
    back = ["decompress", "-i", "run.szsplit", "--force"]
    harness.succeed(*there, "-o", "run.szsplit")
    harness.succeed(*back, "-o", "unbroken.nc")
    return [(there, read("run.szsplit")), (back, read("unbroken.nc"))]


def check(done, wanted, output="out"):
    """A run that is killed after its rename fails, and yet has written the whole output."""
    assert "Traceback" not in done.stderr, done.stderr
    assert read(output) in ((wanted,) if done.returncode == 0 else (EARLIER, wanted)), done


def pick(victim, process, arguments, rng):
    if victim.startswith("pool"):
        workers = sorted(set(harness.processes_of(process)) - {process.pid})
        return (
            [process.pid] if victim == "pool parent" else rng.sample(workers, min(len(workers), 1))
        )
    ranks = harness.ranks_of(process)
    # The container's side has rank 0, and the raw side the next two.
    on_raw_side = (victim == "reader") == (arguments[0] == "compress")
    chosen = {"compute rank": [rng.choice([2, 3])], "coordinator": [0], "everyone": ranks}.get(
        victim, [rng.choice([1, 2]) if on_raw_side else 0]
    )
    return [ranks[rank] for rank in chosen if rank in ranks]


def kills(options, rng):
    """Kills a process at a random moment, and resumes, often with another team."""
    directions, faults = both_directions(), harness.build_fault_library(".")
    slow = faults(path=os.getcwd(), read_delay=25_000, write_delay=5_000)
    directions += [] if options.quick else whole_file_directions()
    landed, victims = collections.Counter(), itertools.cycle(VICTIMS)
    while len(+landed) < len(VICTIMS) or landed.total() < (0 if options.quick else 200):
        arguments, wanted = rng.choice(directions)
        Path("out").write_bytes(EARLIER)
        for _ in range(rng.randint(1, 3)):
            victim = next(victims)
            ranks, threads = VICTIMS[victim]
            words = harness.command(*arguments, "-o", "out", "--resume", "-t", threads, ranks=ranks)
            moment = rng.randint(
                harness.journal_length("out"), 33 + harness.journal_length("out") // 4
            )
            process = harness.start(words, slow)
            harness.wait_until(
                lambda process=process, moment=moment: (
                    process.poll() is not None
                    or harness.journal_length("out") > moment
                    or (moment == 0 and Path("out.resume").exists())
                ),
                "the moment",
            )
            time.sleep(rng.uniform(0, 0.03))
            harness.send(pick(victim, process, arguments, rng))
            done = harness.finish(process)
            check(done, wanted)
            landed[victim] += done.returncode != 0
            if read("out") == wanted:
                break
        harness.succeed(*arguments, "-o", "out", "--resume", ranks=rng.choice([0, 0, 2]))
        assert read("out") == wanted
        assert list(Path().glob("out.*")) == []
    return ", ".join(f"{count} x {victim}" for victim, count in landed.items())


def store_kills(options, rng):
    """Kills a job that writes a Zarr store. The store is then the earlier one, or whole."""
    import zarr

    values = np.stack(list(sample_volume.planes((96, 300, 300))))
    zarr.create_array("in.zarr", data=values, chunks=(1, 100, 100), shards=(4, 300, 300))
    harness.succeed("compress", "in.zarr", "-e", 0.01)
    zarr.create_array("earlier.zarr", data=values[0])
    earlier, landed = contents("earlier.zarr"), 0
    for command in (
        ["repack", "in.zarr", "-e", 0.01, "--verify"],
        ["decompress", "in.zarr.szsplit"],
    ):
        harness.succeed(*command, "-fo", "unbroken.zarr")
        wanted = contents("unbroken.zarr")
        for _ in range(1 if options.quick else 20):
            shutil.rmtree("out.zarr", ignore_errors=True)
            shutil.copytree("earlier.zarr", "out.zarr")
            words = [*command, "-fo", "out.zarr", "--resume", "-t", 1]
            process, moment = harness.start(harness.command(*words)), rng.randint(1, 4)
            harness.wait_until(
                lambda process=process, moment=moment: (
                    process.poll() is not None or harness.journal_length("out.zarr") >= moment
                ),
                "the moment",
            )
            time.sleep(rng.uniform(0, 0.1))
            harness.send([process.pid])
            landed += harness.finish(process).returncode != 0
            assert contents("out.zarr") in (earlier, wanted)
            harness.succeed(*words)
            assert contents("out.zarr") == wanted
            assert list(Path().glob("out.zarr.*")) == []
    return f"{landed} kills"


def teams(options):
    return [(0, 2), (4, 2)] if options.quick else [(0, 1), (0, 2), (2, 1), (4, 2), (6, 4)]


def short_calls(options, rng):
    """Makes reads and writes short, or interrupts them."""
    env = harness.build_fault_library(".")(path=os.getcwd(), short=1)
    cases = list(itertools.product(both_directions(), teams(options)))
    for (arguments, wanted), (ranks, threads) in cases:
        harness.succeed(*arguments, "-o", "out", "-t", threads, ranks=ranks, env=env)
        assert read("out") == wanted
    return f"{len(cases)} runs"


def full_disk(options, rng):
    """Fills a small disk. It needs root, to mount one."""
    cases = list(itertools.product(both_directions(), teams(options)))
    os.mkdir("disk")
    for (arguments, wanted), (ranks, threads) in cases:
        size = rng.randrange(8192, len(wanted) - 8192)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", "disk"], check=True)
        try:
            Path("disk/out").write_bytes(EARLIER)
            done = harness.run(*arguments, "-o", "disk/out", "-t", threads, ranks=ranks)
            check(done, wanted, "disk/out")
            assert done.stderr.count("No space left on device") == 1, done.stderr
            assert os.listdir("disk") == ["out"]
        finally:
            subprocess.run(["umount", "disk"], check=True)
    return f"{len(cases)} runs"


def changed_input(options, rng):
    """Shrinks, changes or replaces the input during a run."""
    slow = harness.build_fault_library(".")(path=os.getcwd(), read_delay=100_000, hold="write")
    harms = ("shrink", "change", "replace")
    cases = list(
        itertools.product(both_directions(), teams(options), [None] if options.quick else harms)
    )
    for (arguments, wanted), (ranks, threads), harm in cases:
        Path("out").write_bytes(EARLIER)
        Path("released").unlink(missing_ok=True)
        source, sound = Path(arguments[2]), read(arguments[2])
        process = harness.start(
            harness.command(*arguments, "-o", "out", "-t", threads, ranks=ranks), slow
        )
        harness.wait_until(lambda: harness.journal_length("out"), "the first tile")
        at, harm = rng.randrange(len(sound)), harm or rng.choice(harms)
        if harm == "replace":
            source.unlink()
            source.write_bytes(sound)
        with source.open("r+b") as file:
            file.seek(at)
            file.truncate() if harm == "shrink" else file.write(bytes([sound[at] ^ 1]))
        harness.release()
        done = harness.finish(process)
        check(done, wanted)
        assert done.stderr.count("sz3_split: error:") == 1, done.stderr
        source.write_bytes(sound)
    return f"{len(cases)} runs"


PARTS = {
    part.__name__: part
    for part in (
        damage,
        fuzz,
        damaged_skeleton,
        forged_skeleton,
        kills,
        store_kills,
        short_calls,
        full_disk,
        changed_input,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"default: all of {', '.join(PARTS)}"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="the part that CI runs")
    options = parser.parse_args()
    if not __debug__:
        sys.exit("the checks are assertions, so -O would turn them off")
    warnings.simplefilter("error")
    for name in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            started = time.monotonic()
            outcome = PARTS[name](options, random.Random(f"{options.seed} {name}"))
            print(f"{name}: passed: {outcome}, in {time.monotonic() - started:.0f} s", flush=True)
