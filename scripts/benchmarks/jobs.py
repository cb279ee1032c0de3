"""Times whole jobs beside the codec, with files in memory and without start-up.

The volume is the turbulence in SZ3_SPLIT_DATA, grown by reflection. docs/benchmarks.md has the
method. Under mpirun, it times the jobs on ranks.
"""

import argparse
import contextlib
import mmap
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from scaling import BOUND, LAYER_BYTES, layer, tiles

import sz3_split
from sz3_split.execution.launcher import launch

CODING = {"error_bound": BOUND, "compressor": "spline"}
PIECE = 8 << 20


class Table:
    """Runs all cases in turn, round after round, so that the machine's moods reach all alike."""

    def __init__(self, nbytes, comm=None):
        self._nbytes, self._comm, self._cases = nbytes, comm, {}

    def add(self, name, work, *baselines):
        """Of several baselines, the quickest counts."""
        self._cases[name] = work, baselines

    def _once(self, work):
        if not (self._comm and self._comm.rank):
            for path in Path().glob("out*"):
                path.unlink()
        if self._comm:
            self._comm.barrier()
        faults, start = resource.getrusage(resource.RUSAGE_SELF).ru_minflt, time.perf_counter()
        result = work()
        if self._comm:
            self._comm.barrier()
        seconds = time.perf_counter() - start
        del result
        return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults

    def show(self, rounds):
        runs = [
            {n: self._once(work) for n, (work, _) in self._cases.items()} for _ in range(rounds)
        ]
        for name, (_, baselines) in (
            self._cases.items() if not (self._comm and self._comm.rank) else ()
        ):
            seconds, faults = np.median([run[name] for run in runs], 0)
            line = f"{name:46} {self._nbytes / seconds / 1e9:6.2f} GB/s"
            line += f" {faults * 2**30 / self._nbytes:7.0f} faults a GiB"
            if baselines:
                shares = [min(run[one][0] for one in baselines) / run[name][0] for run in runs]
                line += f"  {statistics.median(shares):.2f} of {' or '.join(baselines)}"
            print(line, flush=True)


def plain_writes(pool, nbytes):
    """The ways in which all cores can write so many bytes into one new file."""
    piece, starts = np.ones(PIECE, np.uint8), range(0, nbytes, PIECE)

    def write(fill):
        with open("out", "w+b") as file:
            file.truncate(nbytes)
            list(pool.map(lambda at: fill(file.fileno(), at), starts))

    def through_a_mapping(descriptor, at):
        with mmap.mmap(descriptor, PIECE, offset=at) as window:
            np.frombuffer(window, np.uint8)[:] = piece

    return {
        "pwrite": lambda: write(lambda descriptor, at: os.pwrite(descriptor, piece, at)),
        "mapping": lambda: write(through_a_mapping),
    }


def prepare(gib):
    values = np.concatenate([layer()] * ((gib << 30) // LAYER_BYTES))
    values.tofile("in.f32")
    sz3_split.compress(values, "in.szsplit", **CODING, threads=0)
    return values


def add_jobs(table, values, shape, **how):
    """`values` is None on all ranks but the first."""
    raw = {"shape": shape, "dtype": "<f4", **CODING, **how}
    out = None if values is None else values.copy()
    table.add(
        "an array to a container",
        lambda: sz3_split.compress(values, "out", **CODING, **how),
        "encode",
    )
    table.add(
        "a container into an array",
        lambda: sz3_split.decompress("in.szsplit", out, **how),
        "decode",
    )
    table.add(
        "a raw file to a container", lambda: sz3_split.compress("in.f32", "out", **raw), "encode"
    )
    table.add(
        "the same with verify",
        lambda: sz3_split.compress("in.f32", "out", **raw, verify=True),
        "a raw file to a container",
    )
    table.add(
        "a container to a raw file",
        lambda: sz3_split.decompress("in.szsplit", "out", **how),
        "pwrite",
        "mapping",
    )
    return out


def on_threads(options, values, threads):
    pieces = tiles()
    frames, frame = (
        [sz3_split.encode(one, **CODING) for one in pieces],
        sz3_split.encode(values, **CODING, threads=0),
    )
    times = values.nbytes // LAYER_BYTES
    print(f"\n{threads} threads")
    with ThreadPoolExecutor(threads) as pool:
        table, how = Table(values.nbytes), {"threads": threads}
        table.add(
            "encode",
            lambda: list(
                pool.map(lambda one: len(sz3_split.encode(one, **CODING)), pieces * times)
            ),
        )
        table.add(
            "decode", lambda: list(pool.map(lambda one: len(sz3_split.decode(one)), frames * times))
        )
        for name, work in plain_writes(pool, values.nbytes).items():
            table.add(name, work)
        out = add_jobs(table, values, values.shape, **how)
        table.add(
            "a container to a new array",
            lambda: sz3_split.decompress("in.szsplit", **how),
            "decode",
        )
        table.add(
            "encode with threads", lambda: sz3_split.encode(values, **CODING, **how), "encode"
        )
        table.add(
            "decode with threads, into an array",
            lambda: sz3_split.decode(frame, out, **how),
            "decode",
        )
        table.add(
            "decode with threads, to a new array", lambda: sz3_split.decode(frame, **how), "decode"
        )
        table.add(
            "a slice of open with threads",
            lambda: sz3_split.open("in.szsplit", **how)[...],
            "decode",
        )
        table.show(options.rounds)


def on_ranks(options, comm):
    values, pieces = None if comm.rank else prepare(options.gib), tiles()
    shape, nbytes = comm.bcast(None if comm.rank else values.shape), options.gib << 30
    own = (pieces * (nbytes // LAYER_BYTES))[comm.rank :: comm.size]
    frames, table = [sz3_split.encode(one, **CODING) for one in own], Table(nbytes, comm)
    table.add("encode", lambda: [len(sz3_split.encode(one, **CODING)) for one in own])
    table.add("decode", lambda: [len(sz3_split.decode(one)) for one in frames])
    with ThreadPoolExecutor(comm.size) as pool:
        for name, work in plain_writes(pool, nbytes).items():
            table.add(name, work if comm.rank == 0 else tuple)
        add_jobs(table, values, shape, comm=comm)
        if comm.rank == 0:
            print(f"\n{comm.size} ranks")
        table.show(options.rounds)


def chunks(options):
    """On one core: a NetCDF-4 file of 256 MiB is restored."""
    import netCDF4

    values, pieces = np.concatenate([layer()] * 2), tiles()
    frames, table = [sz3_split.encode(one, **CODING) for one in pieces] * 2, Table(values.nbytes)
    table.add("decode", lambda: [len(sz3_split.decode(one)) for one in frames])
    for shape in ((1, 1024, 1024), (8, 128, 128), (64, 32, 32), (10, 300, 300)):
        for compression in (None, "zlib"):
            name = f"{'deflated' if compression else 'plain'} chunks of {shape}"
            with netCDF4.Dataset("in.nc", "w") as file:
                axes = list(map(file.createDimension, "zyx", values.shape))
                more = {"chunksizes": shape, "compression": compression, "complevel": 1}
                file.createVariable("v", "f4", axes, **more)[...] = values
            sz3_split.compress("in.nc", name, **CODING)
            table.add(name, lambda name=name: sz3_split.decompress(name, "out.nc"), "decode")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    table.show(options.rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, nargs="+", help="default: all cores")
    parser.add_argument("--chunks", action="store_true", help="time NetCDF-4 files instead")
    parser.add_argument("--folder", default="/dev/shm")
    options, comm = parser.parse_args(), None
    if launch().size > 1:
        from mpi4py.MPI import COMM_WORLD as comm
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as own,
        contextlib.chdir(comm.bcast(own) if comm else own),
    ):
        if comm:
            on_ranks(options, comm)
            comm.barrier()
        elif options.chunks:
            chunks(options)
        else:
            values = prepare(options.gib)
            for threads in options.threads or [len(os.sched_getaffinity(0))]:
                on_threads(options, values, threads)


if __name__ == "__main__":
    main()
