"""Show where `--ratio` lands on the real and the simulated set, and what its search costs.

Those volumes are their own samples. The cost is for one of them grown to 512³ by reflection, in
processor time, over that of the rest of the job.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import sz3_split
from sz3_split.arrays import Array
from sz3_split.passes import targets

from support import harness

RATIOS = (5, 20, 100)


def timed(values: Array, path: Path, **keywords: Any) -> tuple[sz3_split.Summary, float, float]:
    """Also the seconds of the search, and those of the rest of the job."""
    choose, moments = targets.choose, []

    def watched(*arguments: Any) -> dict[int, float | None]:
        chosen = choose(*arguments)
        moments.append(time.process_time())
        return chosen

    start = time.process_time()
    with mock.patch.object(targets, "choose", watched):
        summary = sz3_split.compress(values, path, **keywords)
    return summary, moments[0] - start, time.process_time() - moments[0]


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
        summary, search, rest = timed(values, path, ratio=ratio, **coding)
        print(
            f"  {name} at 512³, ratio {ratio}: {summary.ratio / ratio:.3f} times the target, "
            f"search {search:.2f} s and the rest {rest:.2f} s ({search / rest:+.0%})"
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
