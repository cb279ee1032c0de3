"""Compares spline's sizes with its peers' in the worst cases, and at equal PSNR. Nothing is timed.

It takes the volumes without fill values in SZ3_SPLIT_DATA, and those in its folder `simulated`.
spline's sizes are those of whole containers, and the peers' those of their streams on the same
layers.
"""

import argparse
import contextlib
import os
import tempfile
from collections import defaultdict
from statistics import geometric_mean

import numpy as np
import peers
from peers import RELATIVE_BOUNDS, layers_of, psnr_of, range_of

import sz3_split

from support import harness

TARGETS = (50, 70, 90)


def volumes():
    for name, folder in (("real", ""), ("simulated", "simulated")):
        for entry, volume in harness.real_volumes(folder):
            if entry["fill_value"] is None:
                yield name, entry["file"].rsplit("_", 1)[0], volume


def flat_volumes(shape=(32, 192, 192)):
    z, y, x = np.indices(shape, sparse=True)
    rng = np.random.default_rng(0)
    for count in (1, 30, 3000):
        spikes = np.zeros(shape)
        spikes.flat[rng.integers(spikes.size, size=count)] = rng.uniform(0.1, 1, count)
        yield f"{count} spikes", spikes
    for count, width in ((1, 1.5), (1, 4), (1, 9), (5, 2), (5, 5)):
        squares = (
            (z - c) ** 2 + (y - b) ** 2 + (x - a) ** 2 for c, b, a in rng.random((count, 3)) * shape
        )
        yield f"{count} clumps of {width}", sum(np.exp(-r2 / (2 * width**2)) for r2 in squares)
    yield "a slanted step", x + 0.6 * y + 0.3 * z > 130
    yield "a ball", (z - 15) ** 2 + (y - 60) ** 2 + (x - 70) ** 2 < 900
    yield "cells", (x // 25 + y // 19 + z // 7) % 3


def our_size(volume, bound, **keywords):
    sz3_split.compress(volume, "out", compressor="spline", error_bound=bound, threads=1, **keywords)
    return os.path.getsize("out")


def size_of(contender):
    return contender.size(contender.encode())


def worst_cases():
    """Frames stand beside SZ3's streams here, since a container's header outweighs some of them."""
    cases = [(name, volume) for _, name, volume in volumes()]
    cases += [(name, volume.astype("f4")) for name, volume in flat_volumes()]
    over_sz3, growth = [], []
    for name, volume in cases:
        layers, span = layers_of(volume), range_of(volume)
        for relative in (1e-1, *RELATIVE_BOUNDS):
            ours, theirs = (
                size_of(codec(layers, relative * span)) for codec in (peers.spline, peers.sz3)
            )
            over_sz3.append((theirs / ours, name, relative))
        ladder = np.geomspace(1e-4, 1e-1, 61)
        sizes = np.array([our_size(volume, relative * span) for relative in ladder])
        over_tighter = sizes / np.minimum.accumulate(sizes)
        growth.append((over_tighter.max(), name, ladder[over_tighter.argmax()]))
    for title, rows in (
        ("The lowest ratios over SZ3's", sorted(over_sz3)[:3]),
        (
            "The largest files over that of any tighter bound",
            [row for row in sorted(growth)[::-1] if row[0] > 1.02],
        ),
    ):
        print(f"\n{title}:", "; ".join("{:.3f} for {} at {:.2g}".format(*row) for row in rows))


def point_of(contender, layers):
    """The PSNR, and the bytes."""
    coded = contender.encode()
    return psnr_of(layers, contender.decode(coded)), contender.size(coded)


def our_point(volume, target):
    size = our_size(volume, target, error_mode="psnr")
    return psnr_of([volume], [sz3_split.open("out")[...]]), size


def sperr_size_at(layers, psnr):
    """SPERR misses the PSNR that it is given, so this looks for two runs on either side."""
    low, high = psnr - 32, psnr + 4
    points = {target: point_of(peers.sperr(layers, psnr=target), layers) for target in (low, high)}
    for _ in range(7):
        middle = (low + high) / 2
        points[middle] = point_of(peers.sperr(layers, psnr=middle), layers)
        low, high = (middle, high) if points[middle][0] < psnr else (low, middle)
    psnrs, sizes = zip(points[low], points[high], strict=True)
    return np.exp(np.interp(psnr, psnrs, np.log(sizes)))


def at_the_same_psnr():
    gains, excess = defaultdict(list), []
    for group, name, volume in volumes():
        for target in TARGETS:
            psnr, size = our_point(volume, target)
            if np.isinf(psnr):
                print(f"{name} returns exactly at {target} dB, and is left out")
                continue
            gains[group].append(sperr_size_at(layers_of(volume), psnr) / size)
            excess.append((psnr - target, name, target))
    for group, each in gains.items():
        print(
            f"\n{group}: {geometric_mean(each):.3f} times SPERR's ratio at equal PSNR, "
            f"and {min(each):.2f} at worst"
        )
    rows = [*sorted(excess)[:1], *sorted(excess)[-3:]]
    print("\ndB above the target:", "; ".join("{:.2f} for {} at {}".format(*row) for row in rows))


def plot(path, names=("turb_wmag", "cesm_T", "mixing_velocity", "cosmos_density")):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6.5), layout="constrained")
    chosen = [(name, volume) for _, name, volume in volumes() if name in names]
    for panel, (name, volume) in zip(figure.subplots(2, 2).flat, chosen, strict=True):
        layers, targets = layers_of(volume), range(45, 100, 8)
        bounds = range_of(volume) * np.geomspace(1e-5, 1, 14)
        curves = {
            "spline": [our_point(volume, target) for target in targets],
            "SPERR": [point_of(peers.sperr(layers, psnr=target), layers) for target in targets],
            "SZ3": [point_of(peers.sz3(layers, bound), layers) for bound in bounds],
            "ZFP": [point_of(peers.zfp(layers, bound), layers) for bound in bounds],
        }
        for (codec, points), marker in zip(curves.items(), "oDs^", strict=True):
            psnrs, sizes = np.array([point for point in points if 40 < point[0] < 100]).T
            panel.semilogx(8 * sizes / volume.size, psnrs, f"{marker}-", label=codec, markersize=4)
        panel.set(title=name, xlabel="Bits a value", ylabel="PSNR, dB")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.grid(alpha=0.2)
    panel.legend()
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["worst", "psnr", "plot"])
    parser.add_argument("--plot", type=os.path.abspath, default="docs/rate-psnr.png")
    options = parser.parse_args()
    parts = {
        "worst": worst_cases,
        "psnr": at_the_same_psnr,
        "plot": lambda: plot(options.plot),
    }
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in options.parts:
            parts[part]()


if __name__ == "__main__":
    main()
