"""Show where `--ratio` lands on the real and the simulated set, and what its search costs.

Those volumes are their own samples. The cost is for one of them grown to 512³ by reflection, in
processor time, over that of the same job with the chosen bound given as `-e`.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import sz3_split
from sz3_split.arrays import Array

from support import harness

RATIOS = (5, 20, 100)


def timed(values: Array, path: Path, **keywords: Any) -> tuple[sz3_split.Summary, float]:
    """The better of two turns."""
    seconds = []
    for _ in range(2):
        start = time.process_time()
        summary = sz3_split.compress(values, path, **keywords)
        seconds.append(time.process_time() - start)
    return summary, min(seconds)


def landing(values: Array, path: Path, ratio: float, **coding: Any) -> str:
    try:
        return f"{sz3_split.compress(values, path, ratio=ratio, **coding).ratio / ratio:.3f}"
    except sz3_split.UsageError:
        return "never"


def show_landings(path: Path, compressor: str) -> None:
    print(f"{compressor}: ratio over the target, at", *RATIOS)
    for subfolder in ("", "simulated"):
        for entry, values in harness.real_volumes(subfolder):
            coding = {"compressor": compressor, "fill_value": entry.get("fill_value")}
            landings = (landing(values, path, ratio, **coding) for ratio in RATIOS)
            print(f"  {entry['file']:36}", *landings, flush=True)


def show_cost(path: Path, compressor: str, name: str) -> None:
    volumes = (*harness.real_volumes(), *harness.real_volumes("simulated"))
    entry, small = next(one for one in volumes if one[0]["file"].startswith(name))
    values = np.pad(small, [(0, 512 - length) for length in small.shape], mode="reflect")
    coding = {"compressor": compressor, "fill_value": entry.get("fill_value")}
    for ratio in RATIOS:
        summary, seconds = timed(values, path, ratio=ratio, **coding)
        _, plain_seconds = timed(values, path, error_bound=summary.error_bound, **coding)
        print(
            f"  {name} at 512³, ratio {ratio}: {summary.ratio / ratio:.3f} times the target, "
            f"{seconds:.2f} s against {plain_seconds:.2f} s ({seconds / plain_seconds - 1:+.0%})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compressor", nargs="+", default=["spline", "sz3"])
    parser.add_argument("--grow", nargs="*", default=["turb_wmag"], help="the volumes to grow")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "target.szsplit")
        for compressor in options.compressor:
            show_landings(path, compressor)
            for name in options.grow:
                show_cost(path, compressor, name)


if __name__ == "__main__":
    main()
