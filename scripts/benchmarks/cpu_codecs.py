"""Times `encode` and `decode` beside SZ3, ZFP and SPERR, in memory and on one core.

It takes the volumes without fill values in SZ3_SPLIT_DATA, in layers of 32, at three bounds. Each
time is the best of several turns. docs/benchmarks.md has the method.
"""

import argparse
import functools
import math
import time
from collections import defaultdict
from statistics import geometric_mean

import numpy as np
import peers
from peers import RELATIVE_BOUNDS, layers_of, range_of

from support import harness

CODECS = {
    "spline": peers.spline,
    "spline, high effort": functools.partial(peers.spline, effort="high"),
    "SZ3": peers.sz3,
    "ZFP": peers.zfp,
    "SPERR": peers.sperr,
}


def timed(work, *arguments):
    """The better of two calls, since a job runs one codec again and again."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        result = work(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(contenders, turns):
    """Each one's bytes, and its seconds each way. Taking turns gives all the same noisy spells."""
    found = dict.fromkeys(contenders, np.full(3, math.inf))
    for _ in range(turns):
        for name, contender in contenders.items():
            encoding, coded = timed(contender.encode)
            decoding, _ = timed(contender.decode, coded)
            found[name] = np.minimum(found[name], (contender.size(coded), encoding, decoding))
    return found


def cases(folder=""):
    for entry, volume in harness.real_volumes(folder):
        for relative in RELATIVE_BOUNDS if entry["fill_value"] is None else ():
            yield volume, relative * range_of(volume)


def means(rows):
    return np.array([geometric_mean(column) for column in zip(*rows, strict=True)])


def codecs(options):
    """Each codec's ratio and speeds, and those over SZ3's."""
    groups = defaultdict(lambda: defaultdict(list))
    for folder in ("", "simulated"):
        for volume, bound in cases(folder):
            contenders = {name: CODECS[name](layers_of(volume), bound) for name in options.codecs}
            found = measure(contenders, options.turns)
            is_high = volume.nbytes > 100 * found["spline"][0]
            for group in [folder or "real", *["ratio over 100"] * bool(is_high)]:
                for name, figures in found.items():
                    groups[group][name].append(volume.nbytes / figures)
    print("| Set | Codec | Ratio | Compress, MB/s | Over SZ3 | Decompress, MB/s | Over SZ3 |")
    print("|---" * 7 + "|")
    for group, of_codecs in groups.items():
        for name, rows in of_codecs.items():
            own = means(rows)
            speeds = (
                f"{own[i] / 1e6:.0f} | {own[i] / means(of_codecs['SZ3'])[i]:.2f}" for i in (1, 2)
            )
            print(f"| {group} | {name} | {own[0]:.1f} | {' | '.join(speeds)} |")


def stages(options):
    """The time of the calls on float32, over that of the bare codec on the plain values."""
    rows = defaultdict(list)
    for volume, bound in cases():
        if volume.dtype != np.float32:
            continue
        y, x = np.indices(volume.shape[1:], sparse=True)
        land = np.sin(y / 11) + np.sin(x / 17) > 0.4
        contenders = {
            "bare": peers.bare_spline(layers_of(volume), bound),
            "plain": peers.spline(layers_of(volume), bound),
            "a third NaN": peers.spline(layers_of(np.where(land, np.nan, volume)), bound),
            "a third fills": peers.spline(
                layers_of(np.where(land, -999, volume)), bound, fill_value=-999
            ),
            "a third markers": peers.spline(layers_of(np.where(land, -1e9, volume)), bound),
        }
        found = measure(contenders, options.turns)
        for name in list(found)[1:]:
            rows[name].append(found[name] / found["bare"])
    for name, each in rows.items():
        print("{}: encode {:.2f}, decode {:.2f}".format(name, *means(each)[1:]))


def promises(options):
    """The bytes and the times of the calls, over those of the bare codec, at each bound."""
    for folder in ("", "simulated"):
        for entry, volume in harness.real_volumes(folder):
            if volume.dtype != np.float32 or entry["fill_value"] is not None:
                continue
            cells = []
            for relative in RELATIVE_BOUNDS:
                layers, bound = layers_of(volume), relative * range_of(volume)
                contenders = {"bare": peers.bare_spline, "all": peers.spline}
                found = measure(
                    {k: make(layers, bound) for k, make in contenders.items()}, options.turns
                )
                cells.append("{:.2f}; {:.2f} / {:.2f}".format(*found["all"] / found["bare"]))
            print(f"| {entry['file'].rpartition('_')[0]} | {' | '.join(cells)} |")


def small(options):
    """The speed for a byte of calls on 32 x 32 x 32, over that of a call on 8 MiB."""
    volume = next(v for entry, v in harness.real_volumes() if "turb_wmag" in entry["file"])
    whole, bound = np.pad(volume, (0, 128 - 91), "reflect"), 1e-3 * range_of(volume)
    cubes = list(whole.reshape([4, 32] * 3).transpose(0, 2, 4, 1, 3, 5).reshape(-1, 32, 32, 32))
    contenders = {"large": peers.spline([whole], bound), "small": peers.spline(cubes, bound)}
    found = measure(contenders, 4 * options.turns)
    print("encode {:.2f}, decode {:.2f}".format(*(found["large"] / found["small"])[1:]))


PARTS = {part.__name__: part for part in (codecs, stages, promises, small)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--turns", type=int, default=4, help="how often to time each case")
    parser.add_argument("--codecs", nargs="+", choices=CODECS, default=list(CODECS))
    options = parser.parse_args()
    for name in options.parts or PARTS:
        print(f"\n{PARTS[name].__doc__}")
        PARTS[name](options)
