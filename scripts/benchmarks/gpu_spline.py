"""Time the spline codec on 1 GiB of tiles that are already on the card, beside a device copy.

The tiles are cut from the turbulence volume in SZ3_SPLIT_DATA, grown by reflection. It repeats
itself, so read the ratio only as a measure of how hard the coder works. Times are between device
events around the whole call, after a warm-up, and each is the median of several.
"""

import argparse
import functools
import json
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np

from sz3_split.core.binding import spline as on_cpu
from sz3_split.gpu import spline

from support import harness

TILE = (32, 128, 512)
RELATIVE_BOUNDS = (1e-2, 1e-3, 1e-4)
CALLS = 7


def seconds(work: Callable[[], Any]) -> float:
    times = []
    for _ in range(1 + CALLS):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(cupy.cuda.get_elapsed_time(start, end) / 1e3)
    return statistics.median(times[1:])


def cut_tiles(volume: Any, count: int) -> list[Any]:
    """Each starts somewhere else in the volume."""
    grown = cupy.pad(volume, [(0, length) for length in TILE], "reflect")
    corners = np.random.default_rng(0).integers(volume.shape, size=(count, len(TILE))).tolist()
    return [grown[z:, y:, x:][tuple(map(slice, TILE))].copy() for z, y, x in corners]


def measure(tiles: list[Any], bound: float) -> dict[str, float]:
    encode = functools.partial(spline.encode, tiles, [bound] * len(tiles), [None] * len(tiles))
    streams, outs = encode(), [cupy.empty_like(tile) for tile in tiles]
    size = sum(tile.nbytes for tile in tiles)
    figures = {
        "ratio": size / sum(stream.size for stream in streams),
        "encode_gb_s": size / seconds(encode) / 1e9,
        "decode_gb_s": size / seconds(lambda: spline.decode(streams, outs)) / 1e9,
    }
    assert np.array_equal(streams[-1].get(), on_cpu.encode(tiles[-1].get(), bound))
    for tile, out in zip(tiles, outs, strict=True):
        assert abs(tile.astype(np.float64) - out).max() <= bound
    return figures


def measure_all(size: int) -> Iterator[dict[str, Any]]:
    entry, volume = next(v for v in harness.real_volumes() if v[0]["file"].startswith("turb_wmag"))
    source, target = cupy.ones(size, np.uint8), cupy.empty(size, np.uint8)
    copy = size / seconds(lambda: cupy.copyto(target, source)) / 1e9
    for dtype in map(np.dtype, (np.float32, np.float64)):
        count = max(size // (int(np.prod(TILE)) * dtype.itemsize), 1)
        tiles = cut_tiles(cupy.asarray(volume, dtype), count)
        for relative in RELATIVE_BOUNDS:
            figures = measure(tiles, relative * (entry["max"] - entry["min"]))
            yield {"type": dtype.name, "relative_bound": relative, **figures, "copy_gb_s": copy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="the size of a batch")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    options = parser.parse_args()

    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    rows = list(measure_all(options.mib << 20))
    if options.json:
        print(json.dumps({"card": card, "mib": options.mib, "cases": rows}, indent=1))
        return
    print(f"{options.mib} MiB on an {card}, which copies {rows[0]['copy_gb_s']:.0f} GB/s\n")
    print("| Type | Bound / range | Ratio | Encode, GB/s | Decode, GB/s |\n" + "|---" * 5 + "|")
    line = "| {type} | {relative_bound:g} | {ratio:.1f} | {encode_gb_s:.0f} | {decode_gb_s:.0f} |"
    print("\n".join(map(line.format_map, rows)))


if __name__ == "__main__":
    main()
