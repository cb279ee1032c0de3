"""Time strided slices beside the full decode, on the turbulence in SZ3_SPLIT_DATA.

Each volume is mirrored to one size, so that it has tiles of the usual shape. Each time is the least
CPU time of several turns, from opening a cached container to holding the values, on one thread.
"""

import argparse
import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import sz3_split
from sz3_split.arrays import Array

from support import harness

RELATIVE_BOUNDS = (1e-2, 1e-3, 1e-4)
STEPS = (1, 2, 4, 8)


def sliced(path: Path, step: int) -> Array:
    with sz3_split.open(path, cache_bytes=0) as array:
        return array[::step, ::step, ::step]


def as_region(path: Path, step: int) -> Array:
    return sz3_split.decompress(path, region=np.s_[::step, ::step, ::step])


def least_time(work: Callable[[], Array], wanted: Array, turns: int) -> float:
    times = []
    for _ in range(turns):
        start = time.process_time()
        found = work()
        times.append(time.process_time() - start)
        assert found.tobytes() == wanted.tobytes()
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--size", type=int, default=256, help="values along each axis")
    options = parser.parse_args()
    print("| Volume | Bound | Way | Full decode, ms | Times sooner at ::2 | ::4 | ::8 |")
    print("|---" * 7 + "|")
    for entry, values in harness.real_volumes():
        if not entry["file"].startswith("turb"):
            continue
        grown = np.pad(values, [(0, options.size - n) for n in values.shape], mode="reflect")
        for share in RELATIVE_BOUNDS:
            with tempfile.TemporaryDirectory() as folder:
                path, bound = Path(folder, "c"), share * (entry["max"] - entry["min"])
                sz3_split.compress(grown, path, error_bound=bound, compressor="spline")
                whole = sz3_split.decompress(path)
                for name, way in (("slice", sliced), ("region", as_region)):
                    full, *coarse = (
                        least_time(
                            functools.partial(way, path, n), whole[::n, ::n, ::n], options.turns
                        )
                        for n in STEPS
                    )
                    gains = " | ".join(f"{full / seconds:.1f}" for seconds in coarse)
                    print(f"| {entry['file']} | {share:g} | {name} | {full * 1e3:.0f} | {gains} |")


if __name__ == "__main__":
    main()
