"""Compare the HDF5 filter with hdf5plugin's SZ3, ZFP and SPERR, and netCDF's quantize with deflate.

It runs on every float volume in SZ3_SPLIT_DATA that has no fill values, at three bounds. All get
the same chunks, in a memory-backed file. Each time is the best of several turns, from opening the
file to closing it. Only netCDF4 can quantize, so it writes that file; h5py does all else.
"""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import hdf5plugin
import netCDF4
import numpy as np

from sz3_split.arrays import Array, Shape
from sz3_split.hdf5 import Filter

from support import harness

RELATIVE_BOUNDS = (1e-2, 1e-3, 1e-4)
BASELINE = "spline, write_once"

Writer = Callable[[Path, Array, Shape, float], None]


class Result(NamedTuple):
    ratio: float
    write_speed: float
    read_speed: float
    worst_error: float
    """As a multiple of the bound."""


def with_filter(keywords_for: Callable[[float], Mapping[str, Any]]) -> Writer:
    def write(path: Path, values: Array, chunks: Shape, bound: float) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("v", data=values, chunks=chunks, **keywords_for(bound))

    return write


def quantize(path: Path, values: Array, chunks: Shape, bound: float) -> None:
    """With the fewest bits that keep the bound, and netCDF4's usual shuffle and deflate."""
    exponent = math.floor(math.log2(max(-values.min(), values.max())))
    bits = min(max(math.ceil(exponent - 1 - math.log2(bound)), 1), np.finfo(values.dtype).nmant)
    with netCDF4.Dataset(path, "w") as file:
        axes = [file.createDimension(f"axis{i}", n) for i, n in enumerate(values.shape)]
        rounding = {"significant_digits": bits, "quantize_mode": "BitRound"}
        variable = file.createVariable(
            "v", values.dtype, axes, compression="zlib", chunksizes=chunks, **rounding
        )
        variable[...] = values


WRITERS = {
    BASELINE: with_filter(lambda bound: Filter(error_bound=bound, write_once=True)),
    "spline, default": with_filter(lambda bound: Filter(error_bound=bound)),
    "spline, fast": with_filter(lambda bound: Filter(error_bound=bound, effort="fast")),
    "SZ3": with_filter(lambda bound: hdf5plugin.SZ3(absolute=bound)),
    "ZFP": with_filter(lambda bound: hdf5plugin.Zfp(accuracy=bound)),
    # Without `swap`, its ratio halves.
    "SPERR": with_filter(lambda bound: hdf5plugin.Sperr(absolute=bound, swap=True)),
    "quantize, deflate": quantize,
}


def measure(write: Writer, path: Path, values: Array, chunks: Shape, bound: float) -> Result:
    start = time.perf_counter()
    write(path, values, chunks, bound)
    written = time.perf_counter()
    with h5py.File(path) as file:
        found, size = file["v"][...], file["v"].id.get_storage_size()
    end = time.perf_counter()
    megabytes = values.nbytes / 1e6
    error = np.abs(found.astype(float) - values).max() / bound
    return Result(
        values.nbytes / size, megabytes / (written - start), megabytes / (end - written), error
    )


def even_chunks(shape: Shape, limits: Shape) -> Shape:
    """Nearly equal ones, so that the peers have little padding to code."""
    return tuple(
        math.ceil(n / math.ceil(n / most))
        for n, most in zip(shape, limits[-len(shape) :], strict=True)
    )


def show(results: dict[str, list[Result]]) -> None:
    print(f"Geometric means of {len(results[BASELINE])} cases.")
    print("In brackets: the figure of write_once over this one, in the case where that is least.\n")
    print("| Filter | Ratio | Write, MB/s | Read, MB/s | Largest error over the bound |")
    print("|---|---|---|---|---|")
    for name, own in results.items():
        cells = []
        for column, digits in enumerate((1, 0, 0)):
            mean = statistics.geometric_mean(result[column] for result in own)
            pairs = zip(results[BASELINE], own, strict=True)
            least = min(ours[column] / theirs[column] for ours, theirs in pairs)
            cells.append(f"{mean:.{digits}f}" + f" ({least:.2f})" * (name != BASELINE))
        print(f"| {name} | {' | '.join(cells)} | {max(one.worst_error for one in own):.3f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--chunks", type=int, nargs=3, default=(32, 256, 256), help="at most")
    parser.add_argument("--folder", default="/dev/shm")
    options = parser.parse_args()
    results: dict[str, list[Result]] = {name: [] for name in WRITERS}
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder, "volume.h5")
        for entry, values in harness.real_volumes():
            if values.dtype.kind != "f" or entry["fill_value"] is not None:
                continue
            chunks = even_chunks(values.shape, options.chunks)
            for share in RELATIVE_BOUNDS:
                case = path, values, chunks, share * (entry["max"] - entry["min"])
                for name, write in WRITERS.items():
                    turns = [measure(write, *case) for _ in range(options.turns)]
                    results[name].append(Result(*map(max, zip(*turns, strict=True))))
    show(results)


if __name__ == "__main__":
    main()
