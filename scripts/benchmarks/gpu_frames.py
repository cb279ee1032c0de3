"""Times the public calls on arrays that are already on the card. It needs CuPy.

The arrays are the turbulence volume in SZ3_SPLIT_DATA, grown by reflection. It repeats itself, so
read the ratio only as a measure of how hard the coder works. docs/benchmarks.md has the method.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import time

import cupy
import cupyx
import numpy as np

import sz3_split

from support import gpu_from_c, harness

SHAPES = {1024: (512, 512, 1024), 512: (512, 512, 512), 128: (256, 256, 512), 16: (128, 128, 256)}
RELATIVE_BOUND = 1e-3
FILL = -9999.0


def seconds(work, calls=9):
    """The median by the wall clock, after a warm-up, and until the card is idle."""
    times = []
    for _ in range(2 + calls):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        work()
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def turbulence(mib):
    """The array, and its absolute bound."""
    entry, volume = next(v for v in harness.real_volumes() if v[0]["file"].startswith("turb_wmag"))
    growth = [(0, wanted - has) for wanted, has in zip(SHAPES[mib], volume.shape, strict=True)]
    values = cupy.pad(cupy.asarray(volume), growth, "reflect")
    return values, RELATIVE_BOUND * (entry["max"] - entry["min"])


def variants(values, bound):
    """Each is a name, an array and its keywords. Land covers a third of every plane."""
    rows, columns = (cupy.arange(length) for length in values.shape[1:])
    land = cupy.sin(rows / 37)[:, None] + cupy.sin(columns / 53) > 0.4
    yield "plain", values, {"error_bound": bound}
    yield "NaN", cupy.where(land, np.float32("nan"), values), {"error_bound": bound}
    filled = cupy.where(land, np.float32(FILL), values)
    yield "fill value", filled, {"error_bound": bound, "fill_value": FILL}
    yield "floor", cupy.maximum(values - 10, 0), {"error_bound": bound}
    yield "log scale", values, {"error_bound": 0.01, "logscale": True}
    yield "pwrel", values, {"error_bound": 0.01, "error_mode": "pwrel"}
    yield "rel", values, {"error_bound": RELATIVE_BOUND, "error_mode": "rel"}
    yield "psnr", values, {"error_bound": 65, "error_mode": "psnr"}
    yield "auto", values, {"error_bound": "auto"}
    yield "high effort", values, {"error_bound": bound, "effort": "high"}
    yield "float64", values[: len(values) // 2].astype("f8"), {"error_bound": bound}
    yield "lossless", values, {"compressor": "lossless"}
    yield "lossless, fast", values, {"compressor": "lossless", "effort": "fast"}
    yield "lossless, two decimals", values.round(2), {"compressor": "lossless"}
    yield "lossless, 4096 levels", cupy.sqrt((values * 15).round()), {"compressor": "lossless"}
    noise = cupy.random.default_rng(0).standard_normal(values.shape, "f4")
    yield "a rough walk", (noise**5).cumsum(axis=2), {"error_bound": 0.1}
    yield "a fixed pattern", 30 * noise[0] + 0.4 * noise, {"error_bound": 1}


def time_frames(name, values, keywords):
    arrays = values if isinstance(values, list) else [values]
    frames, outs = sz3_split.encode(arrays, **keywords), list(map(cupy.empty_like, arrays))
    frame, out = (frames, outs) if values is arrays else (frames[0], outs[0])
    there = seconds(lambda: sz3_split.encode(values, **keywords))
    back = seconds(lambda: sz3_split.decode(frame, out))
    if arrays[-1].nbytes <= 128 << 20:
        assert frames[-1].get().tobytes() == sz3_split.encode(arrays[-1].get(), **keywords)
    if list(keywords) == ["error_bound"] and keywords["error_bound"] != "auto":
        assert cupy.nanmax(abs(arrays[-1].astype("f8") - outs[-1])) <= keywords["error_bound"]
    show_row(name, sum(array.nbytes for array in arrays), sum(map(len, frames)), there, back)


def time_from_c(values, bound):
    """Through sz3_split.h, with scratch memory. ctypes adds a little to each call."""
    frame, out = cupy.empty(values.nbytes, "u1"), cupy.empty_like(values)
    gpu = gpu_from_c.in_scratch(cupy.empty((16 << 20) + 64 * values.size, "u1"))
    size = gpu_from_c.encode(gpu, frame, values, bound)
    assert cupy.array_equal(frame[:size], sz3_split.encode(values, error_bound=bound))
    there = seconds(lambda: gpu_from_c.encode(gpu, frame, values, bound))
    back = seconds(lambda: gpu_from_c.call("decode", gpu, out, out.nbytes, None, frame, size))
    assert abs(values - out).max() <= bound
    show_row("plain, from C", values.nbytes, size, there, back)


def show_row(name, size, coded_size, there, back):
    speeds = (f"{size / each / 1e9:.0f}" for each in (there, back))
    cells = name, f"{size >> 20}", f"{size / coded_size:.1f}", *speeds
    print("| " + " | ".join(cells) + " |", flush=True)


def time_small_calls(bound):
    """What a card finds hard, each beside the plain array that it is held against."""
    values = turbulence(128)[0]
    time_frames("plain, at ten times the bound", values, {"error_bound": 10 * bound})
    floor = float(np.quantile(values[::4, ::4].get(), 0.999))
    time_frames(
        "flat but for its top thousandth", cupy.maximum(values, floor), {"error_bound": bound}
    )
    whole = turbulence(512)[0][:256].copy()
    time_frames("plain", whole, {"error_bound": bound})
    cubes = whole.reshape(4, 64, 8, 64, 8, 64).transpose(0, 2, 4, 1, 3, 5).reshape(256, 64, 64, 64)
    time_frames("a list of 256 cubes", [cube.copy() for cube in cubes], {"error_bound": bound})


def time_moving(size):
    """The seconds to move so many bytes from the card to a new file, and back."""
    on_card, pinned = cupy.ones(size, np.uint8), cupyx.empty_pinned(size, np.uint8)

    def there():
        on_card.get(out=pinned)
        pinned.tofile("draft")
        os.replace("draft", "moved")

    def back():
        with open("moved", "rb", buffering=0) as file:
            file.readinto(pinned)
        on_card.set(pinned)

    return seconds(there), seconds(back)


def time_containers(values, bound):
    keywords = {"error_bound": bound, "compressor": "spline", "device": "gpu"}
    out = cupy.empty_like(values)
    plain = seconds(lambda: sz3_split.compress(values, "out", **keywords), 5)
    checked = seconds(lambda: sz3_split.compress(values, "out", verify=True, **keywords), 5)
    undone = seconds(lambda: sz3_split.decompress("out", out, device="gpu"), 5)
    assert abs(values - out).max() <= bound
    there, back = time_moving(os.path.getsize("out"))
    print("\n| Call | GB/s | Share of moving only the compressed bytes |\n|---|---|---|")
    for name, own, moving in (
        ("compress", plain, there),
        ("compress with verify", checked, there),
        ("decompress", undone, back),
    ):
        print(f"| {name} | {values.nbytes / own / 1e9:.1f} | {moving / own:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--folder", default="/dev/shm", help="where to put the container")
    options = parser.parse_args()

    values, bound = turbulence(max(options.mib))
    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"An {card}, which copies {values.nbytes / seconds(values.copy) / 1e9:.0f} GB/s\n")
    print("| Array | MiB | Ratio | encode, GB/s | decode, GB/s |\n" + "|---" * 5 + "|")
    for mib in sorted(options.mib)[:-1]:
        time_frames("plain", turbulence(mib)[0], {"error_bound": bound})
    for mib in options.mib:
        time_from_c(turbulence(mib)[0], bound)
    time_small_calls(bound)
    for variant in variants(values, bound):
        time_frames(*variant)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, contextlib.chdir(folder):
        time_containers(values, bound)


if __name__ == "__main__":
    main()
