"""Times `encode` and `decode` beside SZ3, ZFP and SPERR, in memory and on one core.

It takes the real, simulated and wide sets in SZ3_SPLIT_DATA, at three bounds. Each time
is the best of several turns. docs/benchmarks.md has the method.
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
    "spline, fast effort": functools.partial(peers.spline, effort="fast"),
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


def cases():
    for entry, volume in harness.real_volumes():
        for relative in RELATIVE_BOUNDS if entry["fill_value"] is None else ():
            yield volume, relative * range_of(volume)


def means(rows):
    return np.array([geometric_mean(column) for column in zip(*rows, strict=True)])


def codecs(options):
    """Each codec's ratio and speeds, and those over SZ3's: as a mean, and in the worst case."""
    sets = defaultdict(lambda: defaultdict(dict))
    for group, name, layers in peers.all_sets():
        whole = np.concatenate(layers)
        for relative in RELATIVE_BOUNDS:
            bound = relative * range_of(whole)
            # SPERR has no coder for a line.
            usable = [one for one in options.codecs if one != "SPERR" or whole.ndim > 1]
            found = measure({one: CODECS[one](layers, bound) for one in usable}, options.turns)
            for codec, figures in found.items():
                row = *whole.nbytes / figures, *found["SZ3"] / figures
                sets[group][codec][f"{name} at {relative:g}"] = row
    print("| Set | Codec | Ratio | MB/s | Over SZ3: ratio | Speed | At worst: ratio | Speed |")
    print("|---" * 8 + "|")
    for group, of_codecs in sets.items():
        for codec, rows in of_codecs.items():
            own, least = means(rows.values()), np.min([*rows.values()], axis=0)
            cells = "{:.1f} | {:.0f} / {:.0f}".format(*own[:3] / (1, 1e6, 1e6))
            over = " | ".join("{:.2f} | {:.2f} / {:.2f}".format(*one[3:]) for one in (own, least))
            print(f"| {group} | {codec} | {cells} | {over} |")
    for case, row in sets["wide"]["spline"].items():
        if min(row[4:]) < 1.5:
            print("spline on {}: {:.2f} / {:.2f} times SZ3's speed".format(case, *row[4:]))
    if options.plot:
        plot(sets, options.plot)


def plot(sets, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(2, len(sets), sharex="col", sharey="row")
    for column, (group, of_codecs) in zip(panels.T, sets.items(), strict=True):
        for way, panel in enumerate(column, 1):
            for (codec, rows), marker in zip(of_codecs.items(), "ooos^D", strict=False):
                own = means(rows.values())
                panel.semilogy(own[0], own[way] / 1e6, marker, label=codec, markersize=8)
            panel.set_xlim(left=0)
            panel.yaxis.set_major_formatter("{x:g}")
            panel.grid(alpha=0.2, which="both")
        column[0].set_title(f"The {group} set")
        column[1].set_xlabel("Ratio")
    panels[0, 0].set_ylabel("Compressing, MB/s")
    panels[1, 0].set_ylabel("Decompressing, MB/s")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(path, dpi=100)


def stages(options):
    """The time of the calls on float32, over that of the call on the plain values."""
    rows = defaultdict(list)
    for volume, bound in cases():
        if volume.dtype != np.float32:
            continue
        y, x = np.indices(volume.shape[1:], sparse=True)
        land = np.sin(y / 11) + np.sin(x / 17) > 0.4
        contenders = {
            "plain": peers.spline(layers_of(volume), bound),
            "the bare codec": peers.bare_spline(layers_of(volume), bound),
            "a third NaN": peers.spline(layers_of(np.where(land, np.nan, volume)), bound),
            "a third fills": peers.spline(
                layers_of(np.where(land, -999, volume)), bound, fill_value=-999
            ),
            "a third markers": peers.spline(layers_of(np.where(land, -1e9, volume)), bound),
            "pwrel": peers.spline(
                layers_of(volume), 10 * bound / range_of(volume), error_mode="pwrel"
            ),
        }
        found = measure(contenders, options.turns)
        for name in list(found)[1:]:
            rows[name].append(found[name] / found["plain"])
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
    parser.add_argument("--plot", help="where `codecs` is to draw speed against ratio")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        print(f"\n{PARTS[name].__doc__}")
        PARTS[name](options)
