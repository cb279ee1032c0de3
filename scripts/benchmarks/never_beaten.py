"""Holds exact and lossy coding against the best simple method for each array, on one core.

It takes the sets in SZ3_SPLIT_DATA, and needs the packages pcodec and imagecodecs.
docs/benchmarks.md has the method.
"""

import argparse
import zlib
from statistics import geometric_mean

import imagecodecs
import numpy as np
import peers
from cpu_codecs import measure
from pcodec import ChunkConfig, standalone
from peers import RELATIVE_BOUNDS, Contender, range_of

from sz3_split import rans

from support import harness


def pcodec(layers):
    return Contender(
        lambda: [standalone.simple_compress(layer.ravel(), ChunkConfig()) for layer in layers],
        lambda streams: list(map(standalone.simple_decompress, streams)),
    )


def byte_planes(layers):
    return Contender(lambda: rans.encode(layers), rans.decode)


def size_of(contender):
    return contender.size(contender.encode())


def exact(options):
    """The wide set: the default effort over pcodec, and the fast one over two simple methods."""
    print("| Array | Ratio | Over pcodec | Over deflate | Speed over pcodec's | ", end="")
    print("Fast: over deflate | Its speed over that of byte planes |\n" + "|---" * 7 + "|")
    rows = {}
    for name, values in harness.wide_arrays():
        contenders = {
            effort: peers.spline([values], 0, effort=effort) for effort in ("default", "fast")
        }
        contenders |= {"pcodec": pcodec([values]), "planes": byte_planes([values])}
        found = measure(contenders, options.turns)
        deflated = len(zlib.compress(values.reshape(-1, 1).view("u1").T.copy(), 4))
        size, (ratio, *speeds) = found["default"][0], found["pcodec"] / found["default"]
        quick = deflated / found["fast"][0], *(found["planes"] / found["fast"])[1:]
        rows[f"`{name}`"] = values.nbytes / size, ratio, deflated / size, *speeds, *quick
    rows["The mean"] = map(geometric_mean, zip(*rows.values(), strict=True))
    for name, row in rows.items():
        cells = "{:.2f} | {:.2f} | {:.2f} | {:.1f} / {:.2f} | {:.2f} | {:.1f} / {:.1f}".format(*row)
        print(f"| {name} | {cells} |")


def jpeg_xl_size(indices):
    """Planes are stacked into one image, which holds at most 16 bits."""
    if indices.max() > 65535:
        return np.inf
    image = indices.reshape(-1, indices.shape[-1]).astype("u2" if indices.max() > 255 else "u1")
    return len(imagecodecs.jpegxl_encode(image, lossless=True, effort=3, numthreads=1))


def peer_sizes(layers, bound):
    """On a grid, NaN has an index of its own."""
    whole = np.concatenate(layers)
    step, least = 2 * bound + (whole.dtype.kind != "f"), float(np.nanmin(whole))
    grids = [np.rint((layer.astype("f8") - least) / step) + 1 for layer in layers]
    grids = [(np.nan_to_num(grid) - (not np.isnan(whole).any())).astype("i4") for grid in grids]
    return {
        "SZ3": size_of(peers.sz3(layers, bound)),
        "SPERR": size_of(peers.sperr(layers, bound)) if whole.ndim > 1 else np.inf,
        "pcodec": size_of(pcodec(grids)),
        "JPEG XL": sum(map(jpeg_xl_size, grids)),
    }


def particles():
    wide = dict(harness.wide_arrays())
    cosmos, water = wide["hacc_particles"], wide["md_solvated"][0].T
    for name, values in {"positions": cosmos[:3], "velocities": cosmos[3:], "water": water}.items():
        yield "particles", f"{name} as (3, N)", [values.copy()]
        yield "particles", f"{name} as (N, 3)", [values.T.copy()]


def lossy(options):
    """The default and the high effort over the best of four peers, at the three bounds."""
    gains = {}
    for group, name, layers in (*peers.all_sets(), *particles()):
        for relative in RELATIVE_BOUNDS:
            bound = relative * range_of(np.concatenate(layers))
            if not (bound := bound if layers[0].dtype.kind == "f" else int(bound)):
                continue
            peer, size = min(peer_sizes(layers, bound).items(), key=lambda pair: pair[1])
            own = [
                size / size_of(peers.spline(layers, bound, effort=e)) for e in ("default", "high")
            ]
            gains.setdefault(group, []).append(own)
            if own[0] < 0.97:
                print(
                    f"{name} at {relative:g}: {own[0]:.2f} of {peer}; {own[1]:.2f} at high effort"
                )
    for group, rows in gains.items():
        default, high = zip(*rows, strict=True)
        means = f"{geometric_mean(default):.3f} | {geometric_mean(high):.3f}"
        print(f"| {group} | {len(rows)} | {means} | {min(default):.2f} |")


PARTS = {part.__name__: part for part in (exact, lossy)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--turns", type=int, default=4, help="how often to time each case")
    options = parser.parse_args()
    for name in options.parts or PARTS:
        print(f"\n{PARTS[name].__doc__}")
        PARTS[name](options)
